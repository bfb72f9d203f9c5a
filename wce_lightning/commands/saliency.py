"""`wce saliency`: score a model's heatmaps against lesion masks or boxes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.console import note
from wce_lightning.data.frames.identity import with_identity
from wce_lightning.data.labels.labelled_frames import LabelledFrames
from wce_lightning.data.sources import read_table
from wce_lightning.errors import InputError
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.checkpoint import model_folder
from wce_lightning.inference.heatmaps.marked_lesions import marked_frames
from wce_lightning.inference.heatmaps.mask_scores import HEATMAP, blind_maps, map_scores, score_frames, zoom_maps
from wce_lightning.inference.held_out import HeldOut, held_out, training_frames
from wce_lightning.inference.predictor import Predictor
from wce_lightning.reporting.plots.figures import save
from wce_lightning.reporting.plots.saliency import saliency_figure, saliency_table
from wce_lightning.storage.files import write_csv, write_json
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.text import as_cells, counted

_MASK_SIZE = 512  # for a model that stores no size of its own


def saliency(
    run: PathLike,
    *,
    frames: Literal["test", "val"] = "test",
    data_root: Sequence[str] | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a model's heatmaps against lesion masks or boxes, beside maps that see no pixels.

    Args:
        run: A run folder, a cross-validation, a .ckpt or an exported .onnx.
        frames: The run's held-out frames to measure. Choose settings on `val`.
        data_root: Other data that has masks or boxes, or where the run's own now is.
        out: The folder for saliency-test.json, .csv and .png, or saliency-val. By default, the model's folder.
        overwrite: Replace earlier results.
    """
    predictor, stem = Predictor.load(run), f"saliency-{frames}"
    model = predictor.model if isinstance(predictor, TorchPredictor) else None
    folder = Path(out).expanduser() if out else model_folder(run) if model else Path(run).expanduser().parent
    results = OwnedFiles(folder, stem)
    results.check(*(f"{stem}.{kind}" for kind in ("json", "csv", "png")), overwrite=overwrite)
    held = held_out(model, frames, data_root) if model else _all_frames(run, data_root)
    for line in held.notes:
        note(line)
    size = model.origin.settings.get("source_size", _MASK_SIZE) if model else _MASK_SIZE
    large = replace(predictor.preprocessing, size=size)
    roles = {**held.stated_roles, **held.labels.roles}
    training = marked_frames(training_frames(model, data_root), roles) if model and held.fold is not None else None
    marked = marked_frames(held.frames, roles)
    rows = score_frames(predictor, zoom_maps(run, model), marked, large, blind_maps(training, large))
    if rows.empty:
        raise InputError(
            f"None of the {len(held.frames):,} {frames} frames has a mask or a box that marks a lesion. "
            "Name a set with masks or boxes with --data.root."
        )
    scored = rows["path"].nunique()
    if scored < len(held.frames):
        note(f"Not scored, with no marked lesion in the model's view: {counted(len(held.frames) - scored, 'frame')}.")
    result = {
        "maps": {name: map_scores(own) for name, own in rows.groupby("map", sort=False)},
        "frames": scored,
        "groups": rows["group"].nunique(),
        "unit": held.unit,
        "split": held.description,
    }
    with results.replacing() as stage:
        write_json(stage / f"{stem}.json", result)
        write_csv(stage / f"{stem}.csv", as_cells(rows.drop(columns=["file", "mask", "boxes"])))
        save(saliency_figure(predictor, rows[rows["map"] == HEATMAP]), stage / f"{stem}.png")
    table = saliency_table(result)
    print(f"{held.description}.\n\n{table.text()}\n\n{table.caption}\nSaved {folder / stem}.json, .csv and .png.")
    return result


def _all_frames(export: PathLike, root: Sequence[str] | None) -> HeldOut:
    if not root:
        raise InputError(
            f"{export} is an export, which does not know its data. Name a set with masks or boxes with --data.root."
        )
    data = LabelledFrames.of(read_table(root))
    frames = with_identity(data.table.frames)
    held = HeldOut.of_other_data(data, frames, verdict="")
    unchecked = "An export does not know its training frames, so any that are in this set are not left out."
    return replace(held, split=f"{data.table.layout}, all frames", notes=(*held.notes, unchecked))


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(saliency, args)
