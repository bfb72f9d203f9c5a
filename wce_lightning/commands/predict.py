from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.data.inputs import find_frames
from wce_lightning.errors import InputError
from wce_lightning.files import refuse_existing, write_csv
from wce_lightning.inference.predictor import Predictor
from wce_lightning.inference.tables import prediction_table, submission_order, write_submission
from wce_lightning.text import counted

NONE_OF_THESE = "none of these"


def predict(
    model: PathLike,
    frames: PathLike,
    *,
    out: PathLike,
    reject: bool = False,
    submission: bool = False,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Classify frames, one row each.

    Args:
        model: A run folder, a .ckpt or an exported .onnx.
        frames: An image, a folder of images, or a manifest.
        out: The CSV file to write.
        reject: Answer "none of these" for a frame farther from every example than 95% of validation frames are.
        submission: Write a Capsule Vision 2024 submission, to an .xlsx file, instead.
        overwrite: Replace an existing file.
    """
    out = Path(out).expanduser()
    refuse_existing(out, overwrite=overwrite)
    if submission != (out.suffix.lower() == ".xlsx"):
        raise InputError("--submission writes an .xlsx file, and nothing else does. Change --out or that flag.")
    predictor = Predictor.load(model)
    order = submission_order(predictor.classes) if submission else []
    if reject and predictor.threshold is None:
        raise InputError("--reject needs the examples that a run stores in its last epoch. Finish it with --resume.")
    rows = find_frames(frames, predictor.classes)
    outputs = predictor.run_files(rows["file"].tolist())
    nearest = np.array([*predictor.examples, ""])[outputs.nearest]
    table = prediction_table(rows, outputs.probabilities, predictor.classes, nearest=nearest, distance=outputs.distance)
    if reject:
        table.loc[table["distance"] > predictor.threshold, "predicted"] = NONE_OF_THESE
    if submission:
        write_submission(out, table["path"].tolist(), outputs.probabilities[:, order])
    else:
        write_csv(out, table)
    counts = ", ".join(f"{count:,} {name}" for name, count in table["predicted"].value_counts().items())
    print(f"Wrote {counted(len(table), 'frame')} to {out}: {counts}.")
    return table


def main(args: Sequence[str]) -> None:
    call_with(predict, args)
