"""Running an exported model through ONNX Runtime, without torch or Lightning."""

import hashlib
import json
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from wce_lightning.data.images import Pixels
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.errors import InputError, WCEError
from wce_lightning.files import write_bytes
from wce_lightning.inference.predictor import Outputs, Predictor

FORMAT = 1
RECORD_KEY, INPUT = "wce", "frames"


class OnnxPredictor(Predictor):
    """`content` is the file's bytes, which cannot refer to other files. `name` is for messages."""

    def __init__(self, content: bytes, name: str = "The exported model") -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Waiting threads would otherwise take the time of the one that decodes.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
            record = json.loads(self._session.get_modelmeta().custom_metadata_map[RECORD_KEY])
            if (version := record["format"]) <= FORMAT:
                preprocessing = Preprocessing(**record["preprocessing"])
                super().__init__(record["classes"], preprocessing, record["examples"], record["threshold"])
        except Exception as error:  # the runtime's errors share no base class
            raise InputError(f"{name} is damaged, or was not written by `wce export`. Export it again.") from error
        if version > FORMAT:
            raise InputError(f"{name} has format {version}, and this version reads {FORMAT}. Upgrade wce-lightning.")
        self._content = content

    @classmethod
    def open(cls, path: Path) -> "OnnxPredictor":
        if not path.is_file():
            raise InputError(f"{path} does not exist. Name a file written by `wce export`.")
        return cls(path.read_bytes(), str(path))

    def run(self, frames: Pixels) -> Outputs:
        outputs = Outputs(*self._session.run(Outputs._fields, {INPUT: frames}))
        if not np.isfinite(outputs.probabilities).all():
            raise WCEError("The exported model's outputs are not finite. Test the checkpoint that it came from.")
        return outputs

    def save(self, stem: Path) -> Path:
        write_bytes(path := stem.with_suffix(".onnx"), self._content)
        return path

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self._content).hexdigest()[:16]
