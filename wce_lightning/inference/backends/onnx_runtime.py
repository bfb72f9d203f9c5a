"""Running an exported model through ONNX Runtime, without torch or Lightning."""

import hashlib
import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.errors import InputError, WCEError
from wce_lightning.inference.heatmaps.drawing import from_evidence
from wce_lightning.inference.predictor import Outputs, Precision, Predictor
from wce_lightning.storage.files import write_bytes
from wce_lightning.storage.migrations.checkpoints import migrated_export
from wce_lightning.text import counted

RECORD_KEY, INPUT = "wce", "frames"
UNSEALED = "checksum " + "0" * 64  # in the record, until `sealed` fills it in

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_GPU_BATCH = 64
_EVIDENCE = "evidence"


def sealed(content: bytes) -> bytes:
    """Return the file with its own checksum inside it. ONNX has none, so damaged weights would run."""
    return content.replace(UNSEALED.encode(), f"checksum {hashlib.sha256(content).hexdigest()}".encode())


class OnnxPredictor(Predictor):
    """A predictor around an export. `content` is the file's bytes, which cannot refer to other files."""

    def __init__(self, content: bytes, name: str = "The exported model", device: str = "auto") -> None:
        options, providers = onnxruntime.SessionOptions(), _providers(device)
        options.log_severity_level = 4
        if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():  # which torch follows too
            options.intra_op_num_threads = int(threads)
        # Waiting threads would otherwise take the time of the one that decodes.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=providers)
            record = migrated_export(json.loads(self._session.get_modelmeta().custom_metadata_map[RECORD_KEY]), name)
            if record["seal"] and sealed(content.replace(record["seal"].encode(), UNSEALED.encode())) != content:
                raise ValueError("The checksum differs.")
            super().__init__(
                Classes.from_record(record),
                Preprocessing(**record["preprocessing"]),
                Calibration.from_record(record["calibration"]),
                record["examples"],
            )
        except InputError:
            raise
        except Exception as error:  # the runtime's errors share no base class
            raise InputError(f"{name} is damaged, or was not written by `wce export`. Export it again.") from error
        if _CUDA in self._session.get_providers():
            self.batch = _GPU_BATCH
        elif device.startswith("cuda"):  # the runtime falls back without a word
            raise InputError(f"ONNX Runtime could not start on {device}. Check CUDA, or use --device cpu.")
        self._content = content
        self._outputs = [output.name for output in self._session.get_outputs() if output.name != _EVIDENCE]
        self._has_maps = len(self._outputs) < len(self._session.get_outputs())

    @classmethod
    def open(cls, path: Path, device: str = "auto") -> "OnnxPredictor":
        """Open a file that `wce export` wrote."""
        if not path.is_file():
            raise InputError(f"{path} does not exist. Name a file written by `wce export`.")
        return cls(path.read_bytes(), str(path), device)

    @property
    def hardware(self) -> str:
        """Where and in which precision the model runs."""
        numbers = "int8" if b"DequantizeLinear" in self._content else "fp32"
        if gpu := self._session.get_provider_options().get(_CUDA):
            return f"cuda:{gpu['device_id']} (1 GPU) in {numbers}"
        threads = self._session.get_session_options().intra_op_num_threads
        return f"the CPU ({counted(threads, 'thread') if threads else 'all cores'}) in {numbers}"

    def run(self, frames: Pixels) -> Outputs:
        """Score one batch of prepared frames."""
        outputs = Outputs(**dict(zip(self._outputs, self._computed(self._outputs, frames), strict=True)))
        if not np.isfinite(outputs.probabilities).all():
            raise WCEError("The exported model's outputs are not finite. Test the checkpoint that it came from.")
        return outputs

    def heatmaps(self, frames: Pixels) -> np.ndarray | None:
        """Return the heatmaps of a batch, or None if the export holds none."""
        return from_evidence(self._computed([_EVIDENCE], frames)[0], frames) if self._has_maps else None

    def save(self, stem: Path) -> Path:
        """Write a copy of the export."""
        path = stem.with_suffix(".onnx")
        write_bytes(path, self._content)
        return path

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the file."""
        return hashlib.sha256(self._content).hexdigest()[:16]

    def _computed(self, names: list[str], frames: Pixels) -> list[np.ndarray]:
        parts = self.in_parts(lambda part: self._session.run(names, {INPUT: part}), frames)
        return [np.concatenate(values) for values in zip(*parts, strict=True)]


def _providers(device: str) -> list[Any]:
    kind, _, number = device.partition(":")
    has_cuda = _CUDA in onnxruntime.get_available_providers()
    if device == "cpu" or (device == "auto" and not has_cuda):
        return [_CPU]
    if kind not in ("auto", "cuda") or not has_cuda or not (number or "0").isdecimal():
        raise InputError(
            f"An exported model cannot run on {device!r} here. Use --device cpu, or cuda with onnxruntime-gpu "
            "installed in place of onnxruntime."
        )
    return [(_CUDA, {"device_id": int(number or 0), "use_tf32": 0}), _CPU]


def open_predictor(model: Path, device: str, precision: Precision) -> Predictor:
    """Open an `.onnx` file."""
    if precision == "half":
        raise InputError(f"{model} runs in the precision that it was exported in. Leave out --precision.")
    return OnnxPredictor.open(model, device)
