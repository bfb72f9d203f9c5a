"""`wce predict`: classify frames."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.console import note
from wce_lightning.data.frames.inputs import find_frames
from wce_lightning.errors import InputError
from wce_lightning.inference.adaptation.unfamiliar import MANY, REMEDY, is_unfamiliar
from wce_lightning.inference.heatmaps.folder import ARRAY, picture_names, write_heatmaps
from wce_lightning.inference.predictor import Precision, Predictor
from wce_lightning.inference.submission import submission_names, submission_order, write_submission
from wce_lightning.inference.tables import output_table
from wce_lightning.storage.files import write_csv
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.text import as_cells, counted

NONE_OF_THESE = "none of these"


def predict(
    model: PathLike,
    frames: PathLike,
    *,
    out: PathLike,
    sensitivity: float | None = None,
    threshold: float | None = None,
    reject: bool = False,
    submission: bool = False,
    heatmaps: PathLike | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    overwrite: bool = False,
) -> pd.DataFrame:
    """Classify frames, one row each.

    Args:
        model: A run folder, a cross-validation, a .ckpt or an exported .onnx.
        frames: An image, a folder of images, or a manifest.
        out: The CSV file to write.
        sensitivity: Flag frames at the threshold for this share of lesions. By default, 0.95.
        threshold: Flag frames from this lesion score instead.
        reject: Answer "none of these" for a frame farther from every example than 95% of validation frames are.
        submission: Write a Capsule Vision 2024 submission, to an .xlsx file, instead.
        heatmaps: A folder for a picture of each frame. A flagged frame is marked, and gets a box in the table.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: auto is half where that is faster and `wce fit` found that the decisions hold. full is fp32.
        overwrite: Replace this command's earlier results, unless they were edited.
    """
    out = Path(out).expanduser()
    if submission != (out.suffix.lower() == ".xlsx"):
        raise InputError("--submission writes an .xlsx file, and nothing else does. Change --out or that flag.")
    result = OwnedFiles.of_file(out, "predict")
    result.check(out.name, overwrite=overwrite)
    if out.resolve() == Path(frames).expanduser().resolve():
        raise InputError(f"--out is {out}, which lists the frames. Choose another --out.")
    predictor = Predictor.load(model, device, precision)
    predictor.calibration = predictor.calibration.at(sensitivity, threshold)
    order = submission_order(predictor.classes) if submission else []
    reject_distance = predictor.calibration.reject_distance
    if reject and reject_distance is None:
        raise InputError(
            "--reject needs a single run's examples and validation frames. Finish the run with --resume, or for an "
            "ensemble read the columns disagreement and strangeness."
        )
    rows = find_frames(frames, list(predictor.classes))
    files = rows["file"].tolist()
    submitted = submission_names(files) if submission else []
    if heatmaps:
        pictures, names = OwnedFiles(Path(heatmaps).expanduser(), "heatmaps"), picture_names(rows["path"])
        pictures.check(ARRAY, *names, overwrite=overwrite)
        predictor.require_heatmaps(predictor.preprocessing.load(files[0])[None])
    outputs = predictor.run_files(files)
    table = output_table(rows, outputs, predictor)
    with ExitStack() as stack:
        if heatmaps:
            marked = table["flagged"].tolist() if "flagged" in table else [True] * len(table)
            boxes = write_heatmaps(predictor, files, names, marked, stack.enter_context(pictures.replacing()))
            table = table.assign(heatmap=names).join(boxes)
        if reject:
            table.loc[table["distance"] > reject_distance, "predicted"] = NONE_OF_THESE
        with result.replacing() as stage:
            if submission:
                write_submission(stage / out.name, submitted, outputs.probabilities[:, order])
            else:
                write_csv(stage / out.name, as_cells(table))
    _summarise(table, predictor, out)
    if heatmaps:
        print(f"Wrote their heatmaps to {heatmaps}.")
    return table


def _summarise(table: pd.DataFrame, predictor: Predictor, out: Path) -> None:
    predicted = table["predicted"].str.split(";").explode() if predictor.classes.several_labels else table["predicted"]
    counts = ", ".join(f"{count:,} {name or 'with no label'}" for name, count in predicted.value_counts().items())
    print(f"Wrote {counted(len(table), 'frame')} to {out}: {counts}.")
    if "flagged" in table:
        print(f"Flagged {table['flagged'].sum():,} as lesions. {predictor.calibration.in_words()}")
    if "strangeness" in table and (unfamiliar := is_unfamiliar(table["strangeness"])).mean() >= MANY:
        note(
            f"Warning: {unfamiliar.sum():,} of them look unlike the training frames (strangeness above 1), as frames "
            f"of another camera do. Do not rely on the model there before testing it on such frames. {REMEDY}"
        )


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(predict, args)
