"""Several labels a frame, as a matrix of marks: present, absent, or unknown because nobody judged it."""

import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from wce_lightning.classes import role_by_name

PRESENT, ABSENT, UNKNOWN = 1, 0, -1
SECTIONS = ("mouth", "esophagus", "stomach", "small intestine", "colon")  # in the capsule's order
GOOD_VIEW = "good view"
_ROLES = {
    **dict.fromkeys(SECTIONS, "section"),
    **dict.fromkeys(("z line", "pylorus", "ampulla of vater", "ileocecal valve"), "landmark"),
    **dict.fromkeys(("bubbles", "dirt", "no view", "reduced view", "reduced mucosal view"), "poor_view"),
    GOOD_VIEW: "normal",
}
_SPELLINGS = {
    "oesophagus": "esophagus",
    "small bowel": "small intestine",
    "ampulla": "ampulla of vater",
    **dict.fromkeys(("ileocaecal valve", "ileo cecal valve"), "ileocecal valve"),
}


def plain_name(name: str) -> str:
    """One spelling for `Small_Bowel` and `small intestine`."""
    words = re.sub(r"[\s_-]+", " ", normalize("NFC", name).strip().casefold())
    return _SPELLINGS.get(words, words)


def known_role(name: str) -> str:
    """The role of a label that nobody gave one. The names are those of Galar and Kvasir-Capsule."""
    return _ROLES.get(plain_name(name)) or role_by_name(name)


def names_where(chosen: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Booleans `[N, C]` to a tuple of names for each row. Equal rows share one tuple, so millions stay small."""
    packed = np.ascontiguousarray(np.packbits(np.column_stack([chosen, np.ones(len(chosen), bool)]), axis=1))
    _, first, kind = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    tuples = (tuple(names[index] for index in np.flatnonzero(chosen[row]).tolist()) for row in first)
    return np.fromiter(tuples, object, len(first))[kind]


def rarest(present: np.ndarray, names: Sequence[str], otherwise: str) -> np.ndarray:
    """Booleans `[N, C]` to the name of each row's rarest label."""
    order = np.argsort(present.sum(0), kind="stable")
    first = np.column_stack([present[:, order], np.ones(len(present), bool)]).argmax(1)
    return np.array([*(names[index] for index in order), otherwise], object)[first]
