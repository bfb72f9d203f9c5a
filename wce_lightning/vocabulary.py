"""The class names whose meaning is known without asking, and the rule by which a typed name finds its class."""

import re
from collections.abc import Collection, Iterable
from typing import Literal, get_args

from wce_lightning.names import folded

Role = Literal["normal", "lesion", "landmark", "section", "poor_view"]
CLASS_ROLES: tuple[str, ...] = get_args(Role)

GOOD_VIEW = "good view"
SECTIONS = ("mouth", "esophagus", "stomach", "small intestine", "colon")  # Galar's, in the capsule's order
_GUT = (
    *("mouth", "pharynx", "esophagus", "stomach", "duodenum", "small intestine", "jejunum", "ileum"),
    *("terminal ileum", "cecum", "caecum", "large intestine", "large bowel", "colon", "rectum"),
)
_NAMES_BY_ROLE = {
    "normal": ("n", "healthy", "negative", "control", "clean", GOOD_VIEW),
    "section": SECTIONS,
    "landmark": ("z line", "pylorus", "ampulla of vater", "ileocecal valve"),
    "poor_view": ("bubbles", "dirt", "no view", "reduced view", "reduced mucosal view"),
}
_NO_LESION = re.compile(r"normal.*|non? ?(lesion|finding|bleed|bleeding)s?")
_SPELLINGS = {
    "oesophagus": "esophagus",
    "small bowel": "small intestine",
    "ampulla": "ampulla of vater",
    "ileocaecal valve": "ileocecal valve",
    "ileo cecal valve": "ileocecal valve",
}


def plain_name(name: str) -> str:
    """Return one spelling for names such as `Small_Bowel` and `small intestine`."""
    words = re.sub(r"[\s_-]+", " ", folded(name))
    return _SPELLINGS.get(words, words)


def role_by_name(name: str) -> str:
    """Return the role of a class that nobody gave one. A name that is not known is a lesion."""
    plain = plain_name(name)
    if _NO_LESION.fullmatch(plain):
        return "normal"
    return next((role for role, names in _NAMES_BY_ROLE.items() if plain in names), "lesion")


def match_name(typed: str, names: Collection[str]) -> str | None:
    """Return the one of `names` that `typed` means, whatever its letter case, spacing or way to store an accent."""
    if typed in names:
        return typed
    for spelling in (folded, plain_name):
        wanted = spelling(typed)
        for name in sorted(names):
            if spelling(name) == wanted:
                return name
    return None


def section_order(sections: Collection[str], listed: Iterable[str] = ()) -> tuple[str, ...]:
    """Return the sections in the order in which a capsule passes them, or nothing if that is not known.

    Parts of the gut have their own order. Other names take the order of `listed`, if that has them all.
    """
    if all(plain_name(name) in _GUT for name in sections):
        return tuple(sorted(sections, key=lambda name: _GUT.index(plain_name(name))))
    matches = (match_name(name, sections) for name in listed)
    order = tuple(dict.fromkeys(name for name in matches if name is not None))
    return order if len(order) == len(sections) else ()
