"""`wce suggest`: the frames that are most worth labelling."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.data.frames.inputs import find_frames
from wce_lightning.errors import InputError
from wce_lightning.inference.adaptation.suggestion import unsure_and_varied
from wce_lightning.inference.predictor import Predictor
from wce_lightning.names import readable
from wce_lightning.storage.files import write_csv
from wce_lightning.storage.owned_files import claim_file
from wce_lightning.text import cell


def suggest(
    model: PathLike, frames: PathLike, *, out: PathLike, count: int = 20, overwrite: bool = False
) -> pd.DataFrame:
    """List a small, varied set of frames that the model is least sure of, as a manifest to fill in.

    Args:
        model: A run folder, a cross-validation, a .ckpt or an exported .onnx.
        frames: A folder of images, or a manifest. If only some frames have labels, those are skipped.
        out: The CSV file to write.
        count: How many frames to list.
        overwrite: Replace an earlier list, unless it has been filled in.
    """
    out = Path(out).expanduser()
    claim_file(out, overwrite=overwrite, ours=_is_unfilled)
    if count < 1:
        raise InputError(f"--count is {count}. Use 1 or more.")
    predictor = Predictor.load(model)
    rows = find_frames(frames, list(predictor.classes))
    files = (rows[rows["label"] == ""] if (rows["label"] == "").any() else rows)["file"].tolist()
    outputs = predictor.run_files(files)
    picked = unsure_and_varied(outputs.probabilities, outputs.embeddings, count, predictor.classes.independent)
    table = pd.DataFrame(
        {
            "path": [cell(readable(Path(os.path.relpath(files[row], out.parent)).as_posix())) for row in picked],
            "label": "",
            "predicted": [cell(predictor.classes[number]) for number in outputs.probabilities[picked].argmax(1)],
            "confidence": np.round(outputs.probabilities[picked].max(1), 3),
        }
    )
    write_csv(out, table)
    print(f"Wrote {len(table)} of {len(files):,} frames to {out}. Fill in `label` for `wce enroll` or `wce fit`.")
    return table


def _is_unfilled(file: Path) -> bool:
    """An earlier list is this command's own only until someone has put a label in it."""
    with suppress(ValueError):
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
        return list(table) == ["path", "label", "predicted", "confidence"] and not any(table["label"])
    return False


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(suggest, args)
