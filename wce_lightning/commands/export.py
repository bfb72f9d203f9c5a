"""`wce export`: a model as one ONNX file."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.errors import InputError
from wce_lightning.inference.adaptation.unfamiliar import is_unfamiliar
from wce_lightning.inference.backends.onnx_runtime import OnnxPredictor
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.export import calibration_files, finished, is_export, quantised, to_onnx
from wce_lightning.inference.held_out import held_out
from wce_lightning.inference.tables import output_table
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.storage.files import write_bytes
from wce_lightning.storage.owned_files import claim_file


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
        model: A run folder, a cross-validation or a .ckpt.
        out: The .onnx file to write.
        int8: Quantise it on training frames, and print the accuracy before and after on validation frames.
        data_root: Where the run's data now is, for --int8.
        overwrite: Replace an earlier export.
    """
    out = Path(out).expanduser()
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out is {out}. Name an .onnx file.")
    claim_file(out, overwrite=overwrite, ours=is_export)
    trained = load_model(model)
    if int8:
        training, validation = calibration_files(trained, data_root), _validation_frames(trained, data_root)
    graph = to_onnx(trained)
    content = finished(graph, trained)
    if int8:
        plain, content = content, finished(quantised(graph, trained, training), trained)
        print(_comparison(plain, content, validation, training))
    write_bytes(out, content)
    print(f"Saved {out} ({len(content) / 1e6:.1f} MB).")
    return out


def _validation_frames(model: TrainedModel, root: Sequence[str] | None) -> pd.DataFrame | None:
    """None if there are none that the model has not seen, and for several labels, which have no accuracy."""
    if model.classes.several_labels:
        return None
    try:
        return held_out(model, "val", root).frames
    except InputError:
        return None


def _comparison(plain: bytes, int8: bytes, validation: pd.DataFrame | None, training: list[str]) -> str:
    frames = pd.DataFrame({"file": training, "path": "", "label": ""}) if validation is None else validation
    tables = [
        output_table(frames, predictor.run_files(frames["file"].tolist()), predictor)
        for predictor in map(OnnxPredictor, (plain, int8))
    ]
    before, after = (table["predicted"].to_numpy() for table in tables)
    if validation is None:
        text = f"fp32 and int8 differ on {(before != after).sum():,} of {len(frames):,} training frames."
    else:
        text = (
            f"Accuracy on {len(frames):,} validation frames: {(frames['label'] == before).mean():.3f} in fp32, "
            f"{(frames['label'] == after).mean():.3f} in int8. The two differ on {(before != after).sum():,}."
        )
    if "strangeness" in tables[0]:
        shares = (is_unfamiliar(table["strangeness"]).mean() for table in tables)
        text += "\nOf those frames, {:.0%} count as unfamiliar in fp32, and {:.0%} in int8.".format(*shares)
    return text


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(export, args)
