"""The folder that `wce scan` writes: where each file lies, who may write it, and what may be replaced."""

import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wce_lightning.errors import InputError
from wce_lightning.names import natural_key
from wce_lightning.storage.files import read_json, writing
from wce_lightning.storage.migrations.ownership import scan_leftovers
from wce_lightning.storage.owned_files import OwnedFiles

EVENTS = "events.json"

FINDINGS = "findings.json"
FRAMES = "frames.csv"
EMBEDDINGS = "embeddings.npy"
DISTINCT = "distinct.npy"
UNADAPTED = "unadapted.npz"  # the outputs of an adapted or enrolled model, as it was trained
REVIEW = "review.html"
SCORES = "scores.json"
EVENT_NUMBERS = "event_numbers.npy"  # by which the labels count each frame, where that is not its position
PARTS = (FINDINGS, FRAMES, EMBEDDINGS, DISTINCT, REVIEW)  # of every finished scan

_STILL = re.compile(r"frames/([0-9]{6}|[1-9][0-9]{6,})\.jpg")
_HEATMAP = re.compile(r"heatmaps/([0-9]{6}|[1-9][0-9]{6,})\.png")
_OWNER = "scan"


def still_name(frame: int) -> str:
    """Return the name of a frame's still inside a study's folder."""
    return f"frames/{frame:06d}.jpg"


def heatmap_name(frame: int) -> str:
    """Return the name of a frame's heatmap inside a study's folder."""
    return f"heatmaps/{frame:06d}.png"


@dataclass(frozen=True)
class StudyFolder:
    """The results of one study. Its files take their places together, once all are complete."""

    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        """The name of the study."""
        return self.path.name

    def is_scan(self) -> bool:
        """Tell whether a finished scan lies here. Other programs write a `findings.json` too.

        A damaged one counts if a scan's embeddings lie beside it.
        """
        with suppress(OSError, InputError):
            record = read_json(self / FINDINGS)
            return isinstance(record, dict) and {"format", "model", "findings"} <= record.keys()
        return self.has(FINDINGS, EMBEDDINGS)

    def has(self, *names: str) -> bool:
        """Tell whether all these files exist."""
        return all((self / name).exists() for name in names)

    def stills(self) -> list[int]:
        """Return the frames that have a still, in order."""
        return self._numbered(_STILL)

    def heatmaps(self) -> list[int]:
        """Return the frames that have a heatmap, in order."""
        return self._numbered(_HEATMAP)

    def embeddings(self) -> np.ndarray:
        """Return the embedding of each distinct frame, `[rows, D]`, which is read from disk as it is used."""
        try:
            return np.load(self / EMBEDDINGS, mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"The embeddings of {self} cannot be read. Scan it again with --overwrite.") from error

    def save_unadapted(self, probabilities: np.ndarray, strangeness: np.ndarray) -> None:
        """Keep what the model gave each distinct frame before it was adapted, so that it can be adapted again."""
        np.savez(self / UNADAPTED, probabilities=probabilities, strangeness=strangeness)

    def unadapted(self) -> dict[str, np.ndarray]:
        """Return what `save_unadapted` kept, by name."""
        self.require_unedited(UNADAPTED)
        with np.load(self / UNADAPTED) as arrays:
            return dict(arrays)

    def pictures(self) -> list[str]:
        """Return the names of all stills and heatmaps."""
        return [*map(still_name, self.stills()), *map(heatmap_name, self.heatmaps())]

    def require_unedited(self, name: str) -> None:
        """Refuse a file that is not as the scan wrote it, since scores from it would be wrong."""
        if not self._owned.is_unedited(name):
            raise InputError(f"{self / name} is missing, or was edited. Move it away, and scan the study again.")

    def require_replaceable(self) -> None:
        """Refuse, before the work starts, if a file that a scan writes is someone else's or was edited."""
        self._owned.check(*PARTS, UNADAPTED, *self.pictures(), overwrite=True)

    @contextmanager
    def replacing(self, keep: Collection[str] = ()) -> Iterator["StudyFolder"]:
        """Yield an empty folder whose files then take the place of all earlier ones, except those in `keep`."""
        with self._owned.replacing(keep) as stage:
            yield StudyFolder(stage)

    def adding(self, keep: Collection[str] = ()) -> AbstractContextManager["StudyFolder"]:
        """Yield an empty folder whose files then join the scan. What earlier labels gave goes, unless in `keep`."""
        return self.replacing(keep={*PARTS, UNADAPTED, *self.pictures(), *keep})

    def copy_from(self, other: "StudyFolder", names: Iterable[str]) -> None:
        """Copy those of these files that are not here yet."""
        for name in names:
            if not self.has(name):
                (self / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(other / name, self / name)

    @property
    def _owned(self) -> OwnedFiles:
        return OwnedFiles(self.path, _OWNER)

    def _numbered(self, pattern: re.Pattern[str]) -> list[int]:
        matches = (pattern.fullmatch(f"{file.parent.name}/{file.name}") for file in self.path.glob("*/*"))
        return sorted(int(match[1]) for match in matches if match)


@dataclass(frozen=True)
class ScanFolder:
    """The `--out` folder of `wce scan`: a folder for each study, the events of all, and a copy of the model."""

    path: Path

    def study(self, name: str) -> StudyFolder:
        """Return the folder of a study, which need not exist yet."""
        return StudyFolder(self.path / name)

    def studies(self) -> list[StudyFolder]:
        """Return the folders that hold a finished scan, in natural order."""
        folders = (StudyFolder(file.parent) for file in self.path.glob(f"*/{FINDINGS}"))
        return sorted(filter(StudyFolder.is_scan, folders), key=lambda folder: natural_key(folder.name))

    def model_stem(self, fingerprint: str) -> Path:
        """Return where a model's copy lies, without the extension. A query embeds its examples with it."""
        return self.path / f"model-{fingerprint}"

    def model(self, fingerprint: str) -> Path | None:
        """Return the copy of a model, or None if it is missing. Its name is a digest, so it is that model."""
        files = (self.model_stem(fingerprint).with_suffix(kind) for kind in (".ckpt", ".onnx"))
        return next(filter(Path.exists, files), None)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the only scan that writes here. What killed scans and stopped workers leave is removed."""
        with writing(self.path):
            self._remove_leftovers()
            self._claim_events()
            try:
                yield
            finally:
                self._remove_leftovers()

    def replacing_events(self) -> AbstractContextManager[Path]:
        """Yield an empty folder, whose `events.json` then takes the place of the earlier one."""
        return self._events.replacing()

    def finish_moves(self) -> None:
        """Complete any scan that was killed while its files took their places."""
        for ready in [*self.path.glob(f".wce-{_OWNER}.ready"), *self.path.glob(f"*/.wce-{_OWNER}.ready")]:
            OwnedFiles(ready.parent, _OWNER).check(overwrite=True)

    @property
    def _events(self) -> OwnedFiles:
        return OwnedFiles(self.path, "events")

    def _claim_events(self) -> None:
        """Refuse a user's file. One of ours is put on the list now, while the findings beside it still match it."""
        self._events.check(EVENTS, overwrite=True)
        if (self.path / EVENTS).exists():
            with self._events.replacing(keep=[EVENTS]):
                pass

    def _remove_leftovers(self) -> None:
        self.finish_moves()
        for stage in self.path.glob(f"*/.wce-{_OWNER}.partial"):
            shutil.rmtree(stage, ignore_errors=True)
        for file in scan_leftovers(self.path):
            file.unlink()
