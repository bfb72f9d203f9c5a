"""Opening checkpoints, which hold tensors and plain values, so that none of a file's code runs."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.errors import InputError
from wce_lightning.inference.adaptation.gallery import Gallery
from wce_lightning.inference.ensembles.averaging import MEMBER_PREFIX, joined
from wce_lightning.inference.ensembles.members import FILE_NAME, is_ensemble, member_runs, pooled_choices
from wce_lightning.inference.predictor import Precision, Predictor
from wce_lightning.inference.rebuilding import offline, rebuild
from wce_lightning.inference.recogniser import TorchPredictor
from wce_lightning.inference.trained_model import FORMAT, PREFIX, SINCE_FORMAT_2, Origin, TrainedModel
from wce_lightning.models.saliency import SaliencyAugmentor
from wce_lightning.models.weight_files import check_archive
from wce_lightning.storage.files import digest


def checkpoint_path(model: str | Path) -> Path:
    path = Path(model).expanduser().absolute()
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{path} is an exported model. This command needs the run folder or .ckpt that it came from.")
    if is_ensemble(path):
        raise InputError(f"{path} holds a model for each fold, and this needs one. Name one of their run folders.")
    if path.is_dir() and not (path / FILE_NAME).is_file():
        raise InputError(f"{path} holds no {FILE_NAME}. Name a run folder that has finished an epoch, or a .ckpt file.")
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a run folder or a .ckpt file.")
    return path / FILE_NAME if path.is_dir() else path


def model_folder(model: str | Path) -> Path:
    """Where results about a model go by default."""
    path = Path(model).expanduser().absolute()
    return path if is_ensemble(path) else checkpoint_path(path).parent


def model_digest(model: str | Path) -> str:
    """Of its checkpoint, or of those of an ensemble's members."""
    if not is_ensemble(path := Path(model).expanduser().absolute()):
        return digest(checkpoint_path(path))
    return sha256("".join(digest(run / FILE_NAME) for run in member_runs(path)).encode()).hexdigest()[:16]


def read_checkpoint(model: str | Path) -> dict[str, Any]:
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
    if record["format"] > FORMAT:
        raise InputError(
            f"{path} has format {record['format']}, and this version reads {FORMAT}. Upgrade wce-lightning."
        )
    return dict(content)


def load_model(model: str | Path) -> TrainedModel:
    """Open a run folder, a `.ckpt` file, or a cross-validation as the ensemble of its folds. Nothing is fetched."""
    if is_ensemble(folder := Path(model).expanduser().absolute()):
        return joined([load_model(run) for run in member_runs(folder)], str(folder), **pooled_choices(folder))
    content = read_checkpoint(model)
    with _as_written(model):
        return _from_record(content["wce"], _under(content["state_dict"], PREFIX), str(checkpoint_path(model)))


def open_predictor(model: Path, device: str, precision: Precision) -> Predictor:
    return TorchPredictor(load_model(model), device, precision)


def load_augmentor(model: str | Path) -> SaliencyAugmentor | None:
    """None unless this is the first stage of DSCL, with its Saliency Augmentor."""
    content = read_checkpoint(model)
    if "augmentor" not in content["wce"]:
        return None
    with _as_written(model), offline(content["wce"]):
        augmentor = SaliencyAugmentor(**{key: one for key, one in content["wce"]["augmentor"].items() if key != "hub"})
        augmentor.load_state_dict(_under(content["state_dict"], "augmentor."))
    return augmentor.eval()


def _from_record(record: Mapping[str, Any], weights: Mapping[str, Tensor], name: str) -> TrainedModel:
    if "members" in record:
        members = [
            _from_record(member, _under(weights, MEMBER_PREFIX.format(number)), name)
            for number, member in enumerate(record["members"])
        ]
        return joined(members, name, record["operating"], record["label_thresholds"])
    return TrainedModel(
        rebuild(record, weights, name).eval(),
        [str(one) for one in record["classes"]],
        Preprocessing(**record["preprocessing"]),
        record["gallery"] and Gallery(**record["gallery"]),
        float(record["temperature"]),
        Origin(**record["origin"]),
        str(record["method"]),
        **{key: record[key] for key in SINCE_FORMAT_2 if key in record},
    )


def _under(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}


@contextmanager
def _as_written(model: str | Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(f"{checkpoint_path(model)} is incomplete or was edited. Copy it again.") from error
