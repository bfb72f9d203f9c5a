from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.errors import InputError
from wce_lightning.files import refuse_existing, write_bytes
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.export import calibration_files, finished, quantised, to_onnx
from wce_lightning.inference.held_out import held_out
from wce_lightning.inference.runtime import OnnxPredictor


def export(
    model: PathLike,
    *,
    out: PathLike,
    int8: bool = False,
    data_root: Sequence[str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a model as one ONNX file that carries its classes and preprocessing.

    Args:
        model: A run folder or a .ckpt.
        out: The .onnx file to write.
        int8: Quantise it on training frames, and print the accuracy before and after on validation frames.
        data_root: Where the run's data now is, for --int8.
        overwrite: Replace an existing file.
    """
    out = Path(out).expanduser()
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out is {out}. Name an .onnx file.")
    refuse_existing(out, overwrite=overwrite)
    trained = load_model(model)
    if int8:
        training, validation = calibration_files(trained, data_root), held_out(trained, "val", data_root).frames
    graph = to_onnx(trained)
    content = finished(graph, trained)
    if int8:
        plain, content = content, finished(quantised(graph, trained, training), trained)
        files = validation["file"].tolist()
        before, after = (
            np.array(trained.classes)[OnnxPredictor(version).run_files(files).probabilities.argmax(1)]
            for version in (plain, content)
        )
        print(
            f"Accuracy on {len(files):,} validation frames: {(validation['label'] == before).mean():.3f} in fp32, "
            f"{(validation['label'] == after).mean():.3f} in int8. The two differ on {(before != after).sum():,}."
        )
    write_bytes(out, content)
    print(f"Saved {out} ({len(content) / 1e6:.1f} MB).")
    return out


def main(args: Sequence[str]) -> None:
    call_with(export, args)
