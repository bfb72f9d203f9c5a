"""Comparing and sorting names that people and file systems spell in more than one way."""

import re
import unicodedata

# Python reads a file name's bytes that are not UTF-8 as these surrogates.
_STRAY_BYTES = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
# Zero-width spaces, marks of direction and the soft hyphen, which come along with pasted text.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\u00ad"))


def readable(name: str) -> str:
    """Return a file name that can be printed and saved. Bytes that are not UTF-8 are shown as Latin-1."""
    return name if name.isascii() else name.translate(_STRAY_BYTES)


def composed(name: str) -> str:
    """Return a name without invisible characters, and with each accented letter as one character.

    macOS writes such a letter as two characters, so one name can come in two spellings.
    """
    return name if name.isascii() else unicodedata.normalize("NFC", readable(name).translate(_INVISIBLE))


def folded(name: str) -> str:
    """Return a key that is equal for names that differ only in letter case, spacing or the spelling of an accent."""
    return " ".join(composed(name).casefold().split())


def natural_key(name: str) -> list[tuple[int, str]]:
    """Return a key that sorts `frame_9` before `frame_10`."""
    parts = re.split(r"([0-9]+)", name)  # text and numbers alternate, starting with text
    return [(int(part), part) if position % 2 else (0, part) for position, part in enumerate(parts)]
