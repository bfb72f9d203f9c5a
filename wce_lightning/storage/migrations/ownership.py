"""Which files a command wrote, where it has no list of them. They are then known by their content and dates.

Release 0.1.0 kept no lists, and 0.2.0 none for a single table. A copy of a folder may also leave its list behind.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote
from zipfile import BadZipFile

import pandas as pd

from wce_lightning.errors import InputError
from wce_lightning.storage.files import digest, read_json

_FOOTER = b"<footer>Made by wce-lightning "
_SAME_COMMAND = 60  # seconds between two files that were written, or copied, together
_FIGURES = [f"figures/{name}.pdf" for name in ("confusion", "roc", "calibration", "tsne", "pretraining", "training")]
_SCAN_FILES = ("findings.json", "frames.csv", "embeddings.npy", "distinct.npy", "review.html", "scores.json")
_SCAN_COLUMNS = {"frame", "time", "repeat", "path", "predicted", "score", "strangeness", "unreadable", "section"}
_PREDICT_COLUMNS = ["path", "label", "predicted", "fold", "nearest", "distance"]
_PREDICT_EXTRAS = {"strangeness", "disagreement", "lesion_score", "flagged", "heatmap"}
_PREDICT_EXTRAS |= {"box_left", "box_top", "box_width", "box_height"}
_SUBMISSION_COLUMNS = [
    "image_path",
    "Angioectasia",
    "Bleeding",
    "Erosion",
    "Erythema",
    "Foreign Body",
    "Lymphangiectasia",
    "Normal",
    "Polyp",
    "Ulcer",
    "Worms",
    "predicted_class",
]
_QUERY_COLUMNS = ["study", "frame", "time", "similarity", "example"]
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
        case ["predict", name] if _is_prediction(folder / unquote(name)):
            return [unquote(name)]
        case ["query", name] if _is_query(folder / unquote(name)):
            return [unquote(name)]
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
        edited = [] if _has_own_table(folder) else ["frames.csv"]
        return [name for name in (*_SCAN_FILES, *stills, *heatmaps) if name not in edited]
    if (folder / "embeddings.npy").exists() and (folder / "distinct.npy").exists():
        return [*_SCAN_FILES[1:], *stills, *heatmaps]
    return []


def _is_scan(folder: Path) -> bool:
    return {"format", "model", "findings"} <= _keys(folder / "findings.json")


def _has_own_table(folder: Path) -> bool:
    """Formats 1 and 2 kept no digest of `frames.csv`. Theirs must have a scan's columns, and every frame in order."""
    record, file = read_json(folder / "findings.json"), folder / "frames.csv"
    if record.get("frames_digest"):
        return file.is_file() and digest(file) == record["frames_digest"]
    with suppress(OSError, ValueError, KeyError):
        table = pd.read_csv(file)
        in_order = table["frame"].is_monotonic_increasing and table["frame"].is_unique
        return in_order and len(table) == record["frames_read"] and set(_plain_columns(table)) <= _SCAN_COLUMNS
    return False


def _is_prediction(file: Path) -> bool:
    """A table with labels or other columns may hold someone's work. `wce test` writes other columns too."""
    with suppress(OSError, ValueError, BadZipFile):
        if not file.stat().st_size:
            return True
        if file.suffix.lower() == ".xlsx":
            return [list(sheet) for sheet in pd.read_excel(file, None, nrows=0).values()] == [_SUBMISSION_COLUMNS]
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
        names, first = _plain_columns(table), len(_PREDICT_COLUMNS)
        return names[:first] == _PREDICT_COLUMNS and set(names[first:]) <= _PREDICT_EXTRAS and not any(table["label"])
    return False


def _is_query(file: Path) -> bool:
    with suppress(OSError, ValueError):
        return not file.stat().st_size or list(pd.read_csv(file, nrows=0)) == _QUERY_COLUMNS
    return False


def _plain_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table if not name.startswith("p_")]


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
    record = read_json(folder / "findings.json")
    stretches = record.get("stretches") or record["findings"]
    events = [{"start": one["start"], "end": one["end"], "label": [one["label"]]} for one in stretches]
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
