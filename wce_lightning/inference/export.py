"""A trained model as one ONNX file, in fp32 or with its encoder in int8."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from wce_lightning.inference.backends.onnx_runtime import INPUT, RECORD_KEY, UNSEALED, sealed
from wce_lightning.inference.held_out import Roots, training_frames
from wce_lightning.inference.predictor import BATCH
from wce_lightning.inference.recogniser import Recogniser
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.models.backbones import Backbone
from wce_lightning.storage.migrations import FORMAT

_CALIBRATION_FRAMES = 256
_ENCODER = "network.encoder.model"
# Residual sums and pooling too: between int8 layers, each would cost a round trip through floats.
_QUANTISED = ("Conv", "Gemm", "MatMul", "Add", "Relu", "Clip", "MaxPool")


class _AllOutputs(nn.Module):
    def __init__(self, recogniser: Recogniser) -> None:
        super().__init__()
        self.recogniser = recogniser

    def forward(self, frames: Tensor) -> dict[str, Tensor]:
        return self.recogniser.outputs(frames, maps=True)


def to_onnx(model: TrainedModel) -> onnx.ModelProto:
    """Return the model as an fp32 graph for batches of any size."""
    size = model.preprocessing.size
    recogniser = deepcopy(Recogniser(model)).cpu().to(memory_format=torch.contiguous_format)
    # The runtime normalises a whole row at a time far faster than three channels at a time.
    for encoder in (part for part in recogniser.modules() if isinstance(part, Backbone)):
        encoder.mean, encoder.std = (one.repeat(1, 1, 1, encoder.image_size) for one in (encoder.mean, encoder.std))
    module, frames = _AllOutputs(recogniser).eval(), torch.zeros(2, size, size, 3, dtype=torch.uint8)
    program = torch.onnx.export(
        module,
        (frames,),
        input_names=[INPUT],
        output_names=list(module(frames)),
        dynamic_shapes=({0: "batch"},),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    return program.model_proto


def calibration_files(model: TrainedModel, root: Roots) -> list[str]:
    """Return training frames to quantise on, about equally many of each class."""
    shuffled = training_frames(model.members[0] if model.members else model, root).sample(frac=1, random_state=0)
    turns = shuffled.groupby("label").cumcount().sort_values(kind="stable")
    return list(shuffled.loc[turns.index[:_CALIBRATION_FRAMES], "file"])


def quantised(graph: onnx.ModelProto, model: TrainedModel, files: Sequence[str]) -> onnx.ModelProto:
    """Return the graph with its encoder in int8. The zoom, the classifier and the gallery stay in fp32."""
    batches = (files[start : start + BATCH] for start in range(0, len(files), BATCH))
    inputs = ({INPUT: np.stack([model.preprocessing.load(file) for file in batch])} for batch in batches)

    class Frames(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(inputs, None)

    nodes = [node.name for node in graph.graph.node if any(_ENCODER in entry.value for entry in node.metadata_props)]
    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        onnx.save(graph, before)
        quantization.quantize_static(
            before,
            after,
            Frames(),
            op_types_to_quantize=list(_QUANTISED),
            nodes_to_quantize=nodes,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return onnx.load(after)


def is_export(file: Path) -> bool:
    """Tell whether `wce export` wrote this file."""
    with suppress(Exception):  # protobuf's, for a file that is not ONNX
        return any(entry.key == RECORD_KEY for entry in onnx.load_from_string(file.read_bytes()).metadata_props)
    return False


def finished(graph: onnx.ModelProto, model: TrainedModel) -> bytes:
    """Return the file's bytes: with classes and preprocessing, and without the exporter's notes of local paths."""
    result = onnx.ModelProto()
    result.CopyFrom(graph)
    _remove_notes(result.graph)
    record = {
        "format": FORMAT,
        **model.classes.record(),
        "preprocessing": asdict(model.preprocessing),
        "calibration": model.calibration.record(),
        "lesion_threshold": model.calibration.threshold,  # for other programs, which cannot read it off the curve
        "examples": model.gallery.ids if model.gallery else [],
        "seal": UNSEALED,
    }
    onnx.helper.set_model_props(result, {RECORD_KEY: json.dumps(record)})
    return sealed(result.SerializeToString())


def _remove_notes(graph: onnx.GraphProto) -> None:
    """Clear a graph's notes, and those in the bodies of its loops and branches."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _remove_notes(attribute.g)
