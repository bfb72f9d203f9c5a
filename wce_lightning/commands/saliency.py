from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.errors import InputError
from wce_lightning.files import refuse_existing, write_json
from wce_lightning.inference.checkpoint import checkpoint_path, load_model
from wce_lightning.inference.held_out import held_out, training_frames
from wce_lightning.inference.saliency_scores import mapper, mean_mask, score_frames
from wce_lightning.reporting.tables import saliency_table


def saliency(
    run: PathLike,
    *,
    frames: Literal["test", "val"] = "test",
    data_root: Sequence[str] | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Measure how much of a run's saliency falls inside lesion masks, and how far its zooms enlarge them.

    Args:
        run: A run of dscl.yaml or fast.yaml, on data that has masks.
        frames: The held-out frames to measure. Choose settings on `val`.
        data_root: Where the run's data now is.
        out: The folder for saliency-test.json or saliency-val.json. By default, the run folder.
        overwrite: Replace earlier results.
    """
    file = (Path(out).expanduser() if out else checkpoint_path(run).parent) / f"saliency-{frames}.json"
    refuse_existing(file, overwrite=overwrite)
    model = load_model(run)
    to_maps = mapper(run, model)
    large = replace(model.preprocessing, size=model.origin.settings["source_size"])
    usual = mean_mask(training_frames(model.origin, data_root), large)
    if usual is None:
        raise InputError("No training frame of this run has a mask that marks a lesion. Train on a set with masks.")
    held = held_out(model, frames, data_root)
    rows = score_frames(to_maps, held.frames, large, usual)
    if rows.empty:
        raise InputError(f"None of the {len(held.frames):,} {frames} frames has a mask that marks a lesion.")
    by_map = rows.groupby("map", sort=False).agg({"inside": "mean", "enlargement": "median"})
    result = {
        "maps": by_map.to_dict("index"),
        "frames": rows["path"].nunique(),
        "groups": rows["group"].nunique(),
        "split": held.description,
    }
    write_json(file, result)
    table = saliency_table(result)
    print(f"{held.description}.\n\n{table.text()}\n\n{table.caption}\nSaved {file}.")
    return result


def main(args: Sequence[str]) -> None:
    call_with(saliency, args)
