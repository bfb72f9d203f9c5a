"""Which files release 0.1.0 wrote. It kept no list of them, so they are known by their content and dates."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from wce_lightning.errors import InputError
from wce_lightning.storage.files import read_json

_FOOTER = b"<footer>Made by wce-lightning "
_SAME_COMMAND = 60  # seconds between two files that were written, or copied, together
_FIGURES = [f"figures/{name}.pdf" for name in ("confusion", "roc", "calibration", "tsne", "pretraining", "training")]
_SCAN_FILES = ("findings.json", "frames.csv", "embeddings.npy", "distinct.npy", "review.html", "scores.json")
_STILL = re.compile(r"[0-9]{6,}\.jpg")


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
        case ["scan"]:
            return _scan(folder)
        case ["events"] if _has_own_events(folder):
            return ["events.json"]
    return []


def scan_leftovers(out: Path) -> list[Path]:
    """Return the partial files that a killed scan left in the folders of its studies."""

    def target(partial: Path) -> str:
        return re.sub(r"^\.(.*)\.[0-9]+\.partial$", r"\1", partial.name)

    tables = [file for file in out.glob("*/.*.partial") if target(file) in _SCAN_FILES]
    return tables + [file for file in out.glob("*/frames/.*.partial") if _STILL.fullmatch(target(file))]


def _scan(folder: Path) -> list[str]:
    """A scan that was stopped while it scanned a study again left no `findings.json`."""
    stills = [f"frames/{file.name}" for file in folder.glob("frames/*.jpg") if _STILL.fullmatch(file.name)]
    heatmaps = [f"heatmaps/{file.name}" for file in folder.glob("heatmaps/*.png") if file.stem.isdecimal()]
    if _is_scan(folder):
        return [*_SCAN_FILES, *stills, *heatmaps]
    if (folder / "embeddings.npy").exists() and (folder / "distinct.npy").exists():
        return [*_SCAN_FILES[1:], *stills, *heatmaps]
    return []


def _is_scan(folder: Path) -> bool:
    return {"format", "model", "findings"} <= _keys(folder / "findings.json")


def _has_own_events(out: Path) -> bool:
    """A scan's `events.json` repeats the findings of a study beside it. The truth in that format does not."""
    with suppress(OSError, InputError, KeyError, TypeError):
        videos = read_json(out / "events.json")["videos"]
        finished = [_video(file.parent) for file in out.glob("*/findings.json") if _is_scan(file.parent)]
        if finished:
            return any(video in videos for video in finished)
        were_scanned = all((out / video["video_id"] / "distinct.npy").exists() for video in videos)
        return bool(videos) and were_scanned and any(out.glob("model-*"))
    return False


def _video(folder: Path) -> dict[str, object]:
    findings = read_json(folder / "findings.json")["findings"]
    events = [{"start": one["start"], "end": one["end"], "label": [one["label"]]} for one in findings]
    return {"video_id": folder.name, "events": events}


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
