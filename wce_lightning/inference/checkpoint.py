"""Opening checkpoints, which hold tensors and plain values, so that none of a file's code runs."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.errors import InputError
from wce_lightning.inference.ensembles.averaging import MEMBER_PREFIX, joined
from wce_lightning.inference.ensembles.members import is_ensemble, member_runs, pooled_calibration
from wce_lightning.inference.origin import Origin
from wce_lightning.inference.rebuilding import offline, rebuild
from wce_lightning.inference.trained_model import PREFIX, TrainedModel, read_adaptation
from wce_lightning.models.saliency import SaliencyAugmentor
from wce_lightning.models.weight_files import check_archive
from wce_lightning.storage.files import digest
from wce_lightning.storage.migrations.checkpoints import migrated_checkpoint
from wce_lightning.storage.private import with_paths
from wce_lightning.storage.run_folder import CHECKPOINT, SPLIT
from wce_lightning.text import uncell

ARGUMENTS = ("hyper_parameters", "datamodule_hyper_parameters")  # Lightning's keys


def checkpoint_path(model: str | Path) -> Path:
    """Return the one checkpoint that a run folder or a file name stands for."""
    path = Path(model).expanduser().absolute()
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{path} is an exported model. This command needs the run folder or .ckpt that it came from.")
    if is_ensemble(path):
        raise InputError(f"{path} holds a model for each fold, and this needs one. Name one of their run folders.")
    if path.is_dir() and not (path / CHECKPOINT).is_file():
        raise InputError(
            f"{path} holds no {CHECKPOINT}. Name a run folder that has finished an epoch, or a .ckpt file."
        )
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a run folder or a .ckpt file.")
    return path / CHECKPOINT if path.is_dir() else path


def model_folder(model: str | Path) -> Path:
    """Return the folder where results about a model go by default."""
    path = Path(model).expanduser().absolute()
    return path if is_ensemble(path) else checkpoint_path(path).parent


def model_digest(model: str | Path) -> str:
    """Return the digest of a model's checkpoint, or of those of an ensemble's members."""
    path = Path(model).expanduser().absolute()
    if not is_ensemble(path):
        return digest(checkpoint_path(path))
    return sha256("".join(digest(run / CHECKPOINT) for run in member_runs(path)).encode()).hexdigest()[:16]


def read_checkpoint(model: str | Path) -> dict[str, Any]:
    """Return all that a checkpoint holds, in today's format."""
    path = checkpoint_path(model)
    try:
        check_archive(path)
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # arbitrary bytes can fail in any way
        raise InputError(
            f"{path} is cut off, damaged, or holds more than weights and plain values, so it was not opened. "
            "Copy it again, or name a checkpoint written by `wce fit`."
        ) from error
    record = content.get("wce") if isinstance(content, dict) else None
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise InputError(
            f"{path} was not written by wce-lightning. To start from a backbone's weights, use --model.weights."
        )
    with _as_written(path):
        return opened(dict(content), path)


def opened(content: dict[str, Any], file: Path | None = None) -> dict[str, Any]:
    """Return a checkpoint's content in today's format, with the local paths that this machine knows."""
    content = migrated_checkpoint(content, file)
    for record in content["wce"].get("members", [content["wce"]]):
        record["origin"]["settings"] = with_paths(record["origin"]["settings"], file)
        record["built_by"] = with_paths(record["built_by"], file)
    return content | {key: with_paths(content[key], file) for key in ARGUMENTS if key in content}


def load_model(model: str | Path) -> TrainedModel:
    """Open a run folder, a `.ckpt` file, or a cross-validation as the ensemble of its folds. Nothing is fetched."""
    path = Path(model).expanduser().absolute()
    if is_ensemble(path):
        return joined([load_model(run) for run in member_runs(path)], str(path), pooled_calibration(path))
    content = read_checkpoint(path)
    with _as_written(path):
        loaded = _from_record(content["wce"], _under(content["state_dict"], PREFIX), str(checkpoint_path(path)))
    if loaded.gallery is None:
        return loaded
    return replace(loaded, example_names={**_example_names(checkpoint_path(path)), **loaded.example_names})


def examples_table(checkpoint: Path) -> Path:
    """Return the table that names a model's examples: its run's `split.csv`, or a file named after the checkpoint."""
    return checkpoint.with_name(SPLIT) if checkpoint.name == CHECKPOINT else checkpoint.with_suffix(".examples.csv")


def load_origin(model: str | Path) -> Origin:
    """Return what a model was trained on, without building its network."""
    path = Path(model).expanduser().absolute()
    if is_ensemble(path):
        return Origin.joined([load_origin(run) for run in member_runs(path)])
    record = read_checkpoint(path)["wce"]
    with _as_written(path):
        if "members" in record:
            return Origin.joined([Origin(**member["origin"]) for member in record["members"]])
        return Origin(**record["origin"])


def load_classes(run: str | Path) -> Classes:
    """Return the classes of a single run, without building its network."""
    record = read_checkpoint(run)["wce"]
    with _as_written(run):
        return Classes.from_record(record["classes"])


def load_augmentor(model: str | Path) -> SaliencyAugmentor | None:
    """Return the Saliency Augmentor of a DSCL pretraining, or None for any other run."""
    content = read_checkpoint(model)
    if "augmentor" not in content["wce"]:
        return None
    with _as_written(model), offline(content["wce"]):
        augmentor = SaliencyAugmentor(**{key: one for key, one in content["wce"]["augmentor"].items() if key != "hub"})
        augmentor.load_state_dict(_under(content["state_dict"], "augmentor."))
    return augmentor.eval()


def _example_names(checkpoint: Path) -> dict[str, str]:
    with suppress(OSError, ValueError):  # a checkpoint also works alone, and then points to examples by their ids
        table = pd.read_csv(examples_table(checkpoint), usecols=["digest", "path"], dtype=str, keep_default_na=False)
        return dict(zip(table["digest"], map(uncell, table["path"]), strict=True))
    return {}


def _from_record(record: Mapping[str, Any], weights: Mapping[str, Tensor], name: str) -> TrainedModel:
    if "members" not in record:
        return TrainedModel.from_record(record, rebuild(record, weights, name).eval())
    members = [
        _from_record(member, _under(weights, MEMBER_PREFIX.format(number)), name)
        for number, member in enumerate(record["members"])
    ]
    ensemble = joined(members, name, Calibration.from_record(record["calibration"]))
    return replace(ensemble, adaptation=read_adaptation(record))


def _under(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}


@contextmanager
def _as_written(model: str | Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(f"{checkpoint_path(model)} is incomplete or was edited. Copy it again.") from error
