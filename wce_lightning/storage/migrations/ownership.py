"""Which files release 0.1.0 wrote. It kept no list of them, so they are known by their content and dates."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from wce_lightning.errors import InputError
from wce_lightning.storage.files import read_json

_FOOTER = b"<footer>Made by wce-lightning "
_SAME_COMMAND = 60  # seconds between two files that were written, or copied, together
_FIGURES = [f"figures/{name}.pdf" for name in ("confusion", "roc", "calibration", "tsne", "pretraining", "training")]


def unlisted_files(folder: Path, owner: str) -> list[str]:
    """Return the files in `folder` that the command `owner` wrote without listing them."""
    match owner.split("-", 1):
        case ["test" | "pooled"]:
            return _scores(folder, owner)
        case ["report", page]:
            return _written_with(folder / unquote(page), [_FOOTER, b"Most confident mistakes"], _FIGURES)
        case ["compare"]:
            others = ["compare.md", "compare.tex", "compare.csv", "tsne.pdf"]
            return _written_with(folder / "compare.html", [_FOOTER], others)
        case ["audit"]:
            findings = _written_with(folder / "audit.json", [b'"lookalike_pairs_across_split"'])
            return findings + _written_with(folder / "audit.html", [b"Made by wce-lightning"])
        case ["fewshot"] if {"shots", "unseen", "episodes"} <= _keys(folder / "fewshot.json"):
            return ["fewshot.json", "fewshot.pdf", "fewshot.png"]
        case ["saliency", _] if _keys(folder / f"{owner}.json") == {"maps", "frames", "groups", "split"}:
            return [f"{owner}.json"]
    return []


def _scores(folder: Path, owner: str) -> list[str]:
    metrics = folder / "metrics.json"
    if not metrics.exists() and ((folder / "last.ckpt").exists() or (folder / "cv.json").exists()):
        # What a command left that was stopped before its last file.
        return _written_with(folder / "predictions.csv", [b"path,label,predicted,fold,group,p_"], ["thumbnails.npz"])
    kind = b'"checkpoint":' if owner == "test" else b'"missing_folds":'
    return _written_with(metrics, [b'"verdict":', kind], ["predictions.csv", "thumbnails.npz"])


def _written_with(last: Path, marks: Iterable[bytes], others: Iterable[str] = ()) -> list[str]:
    """Return `last` if it holds all `marks`, and those of the `others` beside it that have not changed since."""
    if not last.is_file():
        return []
    content = last.read_bytes()
    if not all(mark in content for mark in marks):
        return []
    latest = last.stat().st_mtime + _SAME_COMMAND
    present = [name for name in others if (last.parent / name).is_file()]
    return [last.name, *(name for name in present if (last.parent / name).stat().st_mtime <= latest)]


def _keys(file: Path) -> set[str]:
    with suppress(OSError, InputError, TypeError):
        return set(read_json(file))
    return set()
