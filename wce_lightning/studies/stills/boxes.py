"""The place of each finding, as a box in the pixels of the study's own frames."""

from dataclasses import replace

from wce_lightning.data.frames.canvas import Box
from wce_lightning.data.studies.study import Study
from wce_lightning.inference.predictor import Predictor
from wce_lightning.storage.scan_folder import StudyFolder, heatmap_name, still_name
from wce_lightning.studies.result import ScanResult
from wce_lightning.studies.stills.finding_stills import take_stills
from wce_lightning.studies.stills.overlays import write_overlays
from wce_lightning.studies.stills.pictures import box_of, has_box


def with_boxes(result: ScanResult, folder: StudyFolder, study: Study, predictor: Predictor) -> ScanResult:
    """Return the result with a box for each finding whose best frame has a heatmap in `folder`."""
    frames = sorted({finding.best_frame for finding in result.findings} & set(folder.heatmaps()))
    if not frames:
        return result
    take_stills(folder, [frame for frame in frames if not has_box(folder / still_name(frame))], study, predictor)
    write_overlays(folder, [frame for frame in frames if not has_box(folder / heatmap_name(frame))], predictor)
    height, width = next(iter(study.through(replace(study.camera, box=None)))).pixels.shape[:2]

    boxes: dict[int, Box] = {}
    for frame in frames:
        place, view = box_of(folder / heatmap_name(frame)), box_of(folder / still_name(frame))
        if place and view:
            boxes[frame] = study.camera.as_stored(place.moved(view.left, view.top), width, height)
    return replace(result, findings=[replace(one, box=boxes.get(one.best_frame)) for one in result.findings])
