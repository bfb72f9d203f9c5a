"""Which files of a folder are a command's own, also where version 0.1.0 wrote them and kept no list."""

from collections.abc import Iterable
from pathlib import Path

from wce_lightning.evaluation.frames.summary import METRICS, PREDICTIONS
from wce_lightning.inference.ensembles.members import FILE_NAME, PLAN
from wce_lightning.reporting.run.samples import SAMPLES
from wce_lightning.storage.owned_files import OwnedFiles

FOOTER = b"<footer>Made by wce-lightning "
_SAME_COMMAND = 60  # seconds between two files that were written, or copied, together


def scores_in(folder: Path, owner: str) -> OwnedFiles:
    """`owner` is `test`, or `pooled` for the scores of several folds."""

    def unlisted(_: Path) -> list[str]:
        if not (folder / METRICS).exists() and ((folder / FILE_NAME).exists() or (folder / PLAN).exists()):
            # What a command left that was stopped before its last file.
            return written_with(folder / PREDICTIONS, [b"path,label,predicted,fold,group,p_"], [SAMPLES])
        kind = b'"checkpoint":' if owner == "test" else b'"missing_folds":'
        return written_with(folder / METRICS, [b'"verdict":', kind], [PREDICTIONS, SAMPLES])

    return OwnedFiles(folder, owner, unlisted)


def written_with(last: Path, marks: Iterable[bytes], others: Iterable[str]) -> list[str]:
    """`last` if it holds all `marks`, and those of the `others` beside it that have not changed since."""
    if not last.is_file() or not all(map(last.read_bytes().__contains__, marks)):
        return []
    latest = last.stat().st_mtime + _SAME_COMMAND
    return [
        last.name,
        *(name for name in others if (file := last.parent / name).is_file() and file.stat().st_mtime <= latest),
    ]
