"""What a scan leaves on disk. The files of a study take their places together, once all are complete."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.errors import InputError
from wce_lightning.inference.predictor import Predictor
from wce_lightning.names import natural_key
from wce_lightning.storage.files import atomic, read_json
from wce_lightning.storage.owned_files import OwnedFiles

FORMAT = 1
FINDINGS, FRAMES, EMBEDDINGS, DISTINCT = "findings.json", "frames.csv", "embeddings.npy", "distinct.npy"
REVIEW, SCORES, EVENTS = "review.html", "scores.json", "events.json"
PARTS = (FINDINGS, FRAMES, EMBEDDINGS, DISTINCT, REVIEW)  # of every finished scan
_PICTURE = re.compile(r"frames/[0-9]{6,}\.jpg|heatmaps/[0-9]{6,}\.png")
_OWNER = "scan"


def model_stem(out: Path, fingerprint: str) -> Path:
    """A scan keeps its model, so that a query embeds its examples in the same way."""
    return out / f"model-{fingerprint}"


def keep_model(out: Path, predictor: Predictor, overwrite: bool) -> None:
    """Its name is a digest of its weights, so a file of that name is this model."""
    stem = model_stem(out, predictor.fingerprint)
    if overwrite or not any(out.glob(f"{stem.name}.*")):
        predictor.save(stem)


def scanned_studies(out: Path) -> list[Path]:
    folders = (file.parent for file in out.glob(f"*/{FINDINGS}") if is_scan(file.parent))
    return sorted(folders, key=lambda folder: natural_key(folder.name))


def is_scan(folder: Path) -> bool:
    """Other programs write a `findings.json` too. One that is damaged counts if a scan's embeddings lie beside it."""
    with suppress(OSError, InputError):
        record = read_json(folder / FINDINGS)
        return isinstance(record, dict) and {"format", "model", "findings"} <= record.keys()
    return (folder / FINDINGS).exists() and (folder / EMBEDDINGS).exists()


def results(folder: Path) -> OwnedFiles:
    return OwnedFiles(folder, _OWNER, _written_without_list)


def _written_without_list(folder: Path) -> list[str]:
    """By version 0.1.0, which left no `findings.json` if it was stopped while scanning again."""
    others = [FRAMES, EMBEDDINGS, DISTINCT, REVIEW, SCORES, *pictures(folder)]
    if is_scan(folder):
        return [FINDINGS, *others]
    return others if (folder / EMBEDDINGS).exists() and (folder / DISTINCT).exists() else []


def pictures(folder: Path) -> list[str]:
    """The files that are named as a scan names its stills and heatmaps."""
    return [name for file in folder.glob("*/*") if _PICTURE.fullmatch(name := f"{file.parent.name}/{file.name}")]


def finish_moves(out: Path) -> None:
    """A scan that was killed while its files took their places left them whole beside those."""
    for ready in [*out.glob(f".wce-{_OWNER}.ready"), *out.glob(f"*/.wce-{_OWNER}.ready")]:
        results(ready.parent).check(overwrite=True)


def remove_leftovers(out: Path) -> None:
    """Of killed scans, those of version 0.1.0 too. The caller holds the lock of `out`."""
    finish_moves(out)
    for stage in out.glob(f"*/.wce-{_OWNER}.partial"):
        shutil.rmtree(stage, ignore_errors=True)
    for file in [*out.glob("*/.*.partial"), *out.glob("*/frames/.*.jpg.*.partial")]:
        name = re.sub(r"^\.(.*)\.[0-9]+\.partial$", r"\1", file.name)
        if name in (*PARTS, SCORES) or _PICTURE.fullmatch(f"{file.parent.name}/{name}"):
            file.unlink()


def read_findings(folder: Path) -> dict[str, Any]:
    record = None
    with suppress(InputError):
        record = read_json(folder / FINDINGS)
    if not isinstance(record, dict) or not isinstance(record.get("format"), int) or "model" not in record:
        raise InputError(
            f"{folder / FINDINGS} is damaged, or was not written by `wce scan`. Move it away and scan again."
        )
    if record["format"] > FORMAT:
        raise InputError(
            f"{folder} has format {record['format']}, and this version reads {FORMAT}. Upgrade wce-lightning."
        )
    return record


def read_frame_scores(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / FRAMES, usecols=["frame", "time", "repeat", "score"], float_precision="round_trip")


@contextmanager
def growing_array(path: Path) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends rows to a half-precision `.npy` file, which never has to fit in memory."""
    shape = [0, 0]
    with atomic(path) as partial, partial.open("wb") as file:

        def header() -> None:  # NumPy pads it to one length for any number of rows
            np.lib.format.write_array_header_1_0(file, {"descr": "<f2", "fortran_order": False, "shape": tuple(shape)})

        def append(rows: np.ndarray) -> None:
            shape[:] = shape[0] + len(rows), rows.shape[1]
            if not file.tell():
                header()
            file.write(rows.astype("<f2").tobytes())

        yield append
        file.seek(0)
        header()
