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
    "normal": (GOOD_VIEW,),
    "section": SECTIONS,
    "landmark": ("z line", "pylorus", "ampulla of vater", "ileocecal valve"),
    "poor_view": ("bubbles", "dirt", "no view", "reduced view", "reduced mucosal view"),
}

# The patterns below are matched against a whole name, after the words that say nothing were taken out of it.
_FILLER = re.compile(r"[0-9]+|(frame|image|img|picture|sample|case|patient|label)s?|class|category|group|data|set|all")
_PLACE = "|".join(
    (*_GUT, "small bowel", "oesophagus", "sb", "z line", "pylorus", "gastric", "mucosa", "tissue", "villi")
)
_ANY_LESION = "lesion|finding|bleed|bleeding|blood|abnormality|abnormalities|anomaly|pathology|pathological|disease"
_HEALTHY = (
    "normal(s|e|es)?|healthy|neg|negatives?|controls?|ctrl|clean|unremarkable|gesund|sain|sano|正常"
    rf"|(no|non|not|without) ?({_ANY_LESION})s?|({_ANY_LESION}) free"
)
_QUALIFIER = f"{_PLACE}|appearing|looking|clear|variants?|view|only"
_NORMAL = re.compile(rf"n|(({_QUALIFIER}) )*({_HEALTHY})( ({_HEALTHY}|{_QUALIFIER}))*")
_UNTAGGED = re.compile(
    r"no ?(label|tag|class|annotation)s?|to ?do|to (be )?(labell?ed|sort|annotate|review)"
    r"|(un|not|non) ?(labell?ed|tagged|annotated|sorted|classified|categori[sz]ed|assigned|reviewed)"
)
_CODE = re.compile(
    r"[a-z]?|others?|misc|miscellaneous|rest|remaining|unknown|none|null|na|n a|nan|background|bg|default"
    r"|yes|true|false|good|bad|ok|clear|benign|absent|present|mucosa|(no|non|not|without) \w+"
)
_LESION_WORD = re.compile(
    r"ulcer|ero[sd]|polyp|angi|ectas|bleed|blood|eryth|o?edema|steno|strict|tumou?r|lesion|inflam|vascul|aphth"
)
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


def words_of(name: str) -> list[str]:
    """Return a name's words and numbers, in lower case and without leading zeros: `P-07` gives "p" and "7"."""
    return [word.lstrip("0") or "0" for word in re.findall(r"[^\W\d_]+|[0-9]+", folded(name))]


def role_by_name(name: str) -> str:
    """Return the role of a class that nobody gave one. A name that is not known as a whole is a lesion."""
    plain = plain_name(name)
    if _NORMAL.fullmatch(_telling_words(name)):
        return "normal"
    return next((role for role, names in _NAMES_BY_ROLE.items() if plain in names), "lesion")


def means_no_lesion(name: str, role: str) -> bool:
    """Return whether a class with this role marks a frame as free of lesions. A good view does not."""
    return role == "normal" and plain_name(name) != GOOD_VIEW


def is_untagged(name: str) -> bool:
    """Return whether a name such as `no_label` or `Unlabelled frames` marks frames that nobody has labelled."""
    words = _telling_words(name)
    if words in ("no", "to"):  # what is left of `no_label` and `to_label`
        return "label" in folded(name) or "class" in folded(name)
    return bool(_UNTAGGED.fullmatch(words))


def could_be_either(name: str) -> bool:
    """Return whether a name such as `0`, `other` or `non-polyp` could mean normal frames as well as a lesion."""
    if role_by_name(name) != "lesion":
        return False
    words = _telling_words(name)
    if words == "no" or _CODE.fullmatch(words):
        return True
    hints_at_normal = re.search(rf"\b({_HEALTHY})\b|^normal", words)
    if not hints_at_normal:
        return False
    the_rest = words.replace(hints_at_normal[0], "")
    return not _LESION_WORD.search(the_rest)


def _telling_words(name: str) -> str:
    """Return a name's words without numbers and fillers: `01_NormalFrames` gives "normal"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name)
    return " ".join(word for word in words_of(spaced) if not _FILLER.fullmatch(word))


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
