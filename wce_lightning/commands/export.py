"""`wce export`: a model as one ONNX file."""

from collections.abc import Sequence
from pathlib import Path

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.console import note
from wce_lightning.errors import InputError
from wce_lightning.evaluation.agreement import Agreement, Answers
from wce_lightning.inference.adaptation.unfamiliar import is_unfamiliar
from wce_lightning.inference.backends.onnx_runtime import OnnxPredictor
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.export import calibration_files, finished, is_export, quantised, to_onnx
from wce_lightning.inference.held_out import HeldOut, held_out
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
        int8: Quantise it on training frames, and compare its scores and flags with fp32 on validation frames.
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
        _compare(plain, content, validation, training)
    write_bytes(out, content)
    print(f"Saved {out} ({len(content) / 1e6:.1f} MB).")
    return out


def _validation_frames(model: TrainedModel, root: Sequence[str] | None) -> HeldOut | None:
    """None if there are none that the model has not seen."""
    try:
        return held_out(model, "val", root)
    except InputError:
        return None


def _compare(plain: bytes, int8: bytes, validation: HeldOut | None, training: list[str]) -> None:
    """Say what quantising changed, and warn if the decisions do not hold."""
    files = validation.frames["file"].tolist() if validation else training
    predictors = [OnnxPredictor(content) for content in (plain, int8)]
    both = [predictor.run_files(files) for predictor in predictors]
    classes, calibration = predictors[0].classes, predictors[0].calibration
    marks = validation.labels.marks(classes) if validation else None
    full, coarse = (Answers(outputs.probabilities, outputs.embeddings) for outputs in both)
    agreement = Agreement.of(full, coarse, classes, calibration, marks)

    print(f"Compared on {'validation' if validation else 'training'} frames. {agreement.in_words('int8')}")
    if marks is not None and not classes.several_labels:
        accuracies = ((one.probabilities.argmax(1) == marks.argmax(1)).mean() for one in both)
        print("Their accuracy is {:.3f} in fp32, and {:.3f} in int8.".format(*accuracies))
    if shares := [is_unfamiliar(one.strangeness).mean() for one in both if one.strangeness is not None]:
        print("Of those frames, {:.0%} count as unfamiliar in fp32, and {:.0%} in int8.".format(*shares))
    if not agreement.holds:
        note(
            "Warning: in int8 this model does not decide as it was tested, so its scores and its threshold may not "
            "hold. Use the model itself, or export it without --int8."
        )


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(export, args)
