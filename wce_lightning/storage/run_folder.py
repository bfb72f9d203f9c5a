"""The folders of a run and of a cross-validation: their files, their records and their locks."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from wce_lightning.arguments.config_text import load
from wce_lightning.console import note
from wce_lightning.errors import InputError
from wce_lightning.storage import files
from wce_lightning.storage.migrations import FORMAT, Record
from wce_lightning.storage.migrations.settings import migrated_config, migrated_plan, migrated_record

CHECKPOINT = "last.ckpt"
CONFIG = "config.yaml"
RECORD = "run.json"
SPLIT = "split.csv"
CURVES = "metrics.csv"
VIEWS = "views.png"
PRETRAINING_CURVES = "pretraining.csv"  # a probe's copies of its encoder's files
PRETRAINING_CONFIG = "pretraining.yaml"

PREDICTIONS = "predictions.csv"
UNMATCHED = "unmatched.csv"  # the predictions for frames of a class that the model lacks
METRICS = "metrics.json"
THUMBNAILS = "thumbnails.npz"

PLAN = "cv.json"
PROBE = "probe.yaml"  # the settings of each fold's second stage, if it has two
SOURCES = "ensemble.json"  # the cross-validations that `wce ensemble` joined, relative to its folder

# What a probe keeps of its encoder's run, and under which name.
_FROM_PRETRAINING = {VIEWS: VIEWS, CURVES: PRETRAINING_CURVES, CONFIG: PRETRAINING_CONFIG}


def is_used(folder: Path) -> bool:
    """Tell whether a path is a file, or a folder that holds more than hidden files."""
    return folder.is_file() or any(not entry.name.startswith(".") for entry in folder.glob("*"))


@contextmanager
def undamaged(file: Path) -> Iterator[None]:
    """Refuse a stored file whose content the block cannot make sense of."""
    try:
        yield
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is damaged. Restore it, or choose another --out.") from error


@dataclass(frozen=True)
class _Folder:
    path: Path

    @classmethod
    def at(cls, path: str | Path) -> Self:
        """Return the folder at a path as a user typed it."""
        return cls(Path(path).expanduser().absolute())

    def __str__(self) -> str:
        return str(self.path)

    def settings(self, name: str = CONFIG) -> Record | None:
        """Return the stored settings as plain values, or None if there are none. Nothing that they name is imported."""
        file = self.path / name
        if not file.is_file():
            return None
        with undamaged(file):
            return migrated_config(load(file.read_text(encoding="utf-8")), file)

    def write_settings(self, settings: Mapping[str, Any], name: str = CONFIG) -> None:
        """Store the settings, unless a person has laid out or annotated the file."""
        file = self.path / name
        text = file.read_text(encoding="utf-8") if file.exists() else ""
        if text and text != _as_yaml(yaml.safe_load(text)):
            note(f"{file} was edited by hand, so it is kept as it is.")
        else:
            files.write_text(file, _as_yaml({"format": FORMAT, **settings}))

    def _marker(self, name: str, *keys: str) -> Record | None:
        """Return the content of the JSON file that marks this folder as ours, which it does by having `keys`."""
        file = self.path / name
        content = files.read_json(file) if file.is_file() else None
        return content if isinstance(content, dict) and all(key in content for key in keys) else None


class RunFolder(_Folder):
    """The folder of one `wce fit`, or of one stage of a fold. It need not exist yet."""

    @property
    def checkpoint(self) -> Path:
        """The file that holds the model and the state of its training."""
        return self.path / CHECKPOINT

    @property
    def curves(self) -> Path:
        """The table with a row for each epoch."""
        return self.path / CURVES

    @property
    def split(self) -> Path:
        """The table with the role of each frame."""
        return self.path / SPLIT

    @property
    def views(self) -> Path:
        """The picture of the Saliency Augmentor's views."""
        return self.path / VIEWS

    @property
    def is_trained(self) -> bool:
        """Whether its training has ended."""
        return bool(self.record().get("finished"))

    @property
    def is_tested(self) -> bool:
        """Whether it holds the scores of its test frames."""
        return (self.path / METRICS).exists()

    def record(self) -> Record:
        """Return the content of `run.json`, which marks the folder as a run. It is empty for any other folder."""
        stored = self._marker(RECORD, "fingerprints")
        return migrated_record(stored, self.path / RECORD) if stored else {}

    def write_record(self, record: Mapping[str, Any]) -> None:
        """Store what was run, and how far it came."""
        files.write_json(self.path / RECORD, {"format": FORMAT, **record})

    def require_free(self, resume: bool) -> None:
        """Refuse a folder that is in use, unless it is a run that is being resumed."""
        if not is_used(self.path):
            return
        if not self.record():
            raise InputError(f"{self} already exists and is not a run, so its files are kept. Choose another --out.")
        if not resume:
            raise InputError(f"{self} already exists. Choose another --out, or add --resume to continue it.")

    def writing(self) -> AbstractContextManager[None]:
        """Be the only process that writes this run, or refuse."""
        return files.writing(self.path)

    def copy_pretraining(self, encoder: "RunFolder") -> None:
        """Keep the curves, settings and views of a probe's encoder, so that the probe's report can show them."""
        for name, copy in _FROM_PRETRAINING.items():
            if (encoder.path / name).exists():
                files.write_bytes(self.path / copy, (encoder.path / name).read_bytes())


class CvFolder(_Folder):
    """The folder of one `wce cv`. It holds a run for each fold, or a cross-validation for each seed."""

    def fold(self, number: int) -> RunFolder:
        """Return the run of a fold that is tested."""
        return RunFolder(self.path / f"fold-{number}")

    def pretraining(self, number: int) -> RunFolder:
        """Return the first stage of a fold that has two."""
        return RunFolder(self.path / "pretrain" / f"fold-{number}")

    def seed(self, seed: int) -> "CvFolder":
        """Return the cross-validation of one seed."""
        return CvFolder(self.path / f"seed-{seed}")

    def any_checkpoint(self) -> Path | None:
        """Return the checkpoint of some fold, or None if no fold has one yet."""
        return min([*self.path.glob(f"fold-*/{CHECKPOINT}"), *self.path.glob(f"pretrain/*/{CHECKPOINT}")], default=None)

    def plan(self) -> Record:
        """Return the content of `cv.json`. It is empty for a free folder, and a folder of other files is refused."""
        if not is_used(self.path):
            return {}
        stored = self._marker(PLAN, "folds", "data")
        if not stored:
            raise InputError(f"{self} already exists and is not from `wce cv`. Choose another --out.")
        return migrated_plan(stored, self.path / PLAN)

    def write_plan(self, plan: Mapping[str, Any]) -> None:
        """Store the `folds`, the fingerprint of the `data`, and the `seeds` or None."""
        files.write_json(self.path / PLAN, {"format": FORMAT, **plan})

    def writing(self) -> AbstractContextManager[None]:
        """Wait for a turn at the files that all folds share, since folds may run at the same time."""
        return files.locked(self.path, ".cv.lock", wait=True)


def _as_yaml(settings: Any) -> str:
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
