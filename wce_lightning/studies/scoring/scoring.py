"""The one pass of a model over a study's frames."""

from array import array
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.console import progress
from wce_lightning.data.studies.study import Study
from wce_lightning.errors import InputError
from wce_lightning.inference.predictor import Predictor, unit_rows
from wce_lightning.names import readable
from wce_lightning.storage.files import atomic
from wce_lightning.storage.scan_folder import DISTINCT, EMBEDDINGS, StudyFolder
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.scoring.exposure import exposure
from wce_lightning.studies.scoring.frame_scores import FrameScores
from wce_lightning.studies.scoring.reading import distinct_batches
from wce_lightning.studies.stills.keeping import StillKeeper


def score_study(predictor: Predictor, rule: Rule, study: Study, folder: StudyFolder) -> FrameScores:
    """Run the model on every distinct frame, and write the embeddings and the stills to `folder`."""
    log = array("d")
    stills = StillKeeper(folder, rule.threshold)
    is_lesion = rule.classes.having("lesion")
    parts: list[tuple[np.ndarray, ...]] = []
    unadapted = []
    pending = progress(study.pending(), f"Scanning {readable(study.path.name)}", study.expected)
    batches = distinct_batches(study, pending, predictor.preprocessing, predictor.batch, log)
    with closing(batches), _growing_array(folder / EMBEDDINGS) as append:
        for batch in batches:
            pixels = np.stack([frame.pixels for frame in batch])
            outputs = predictor.run(pixels)
            append(unit_rows(outputs.embeddings))
            if outputs.unadapted is not None:
                unadapted.append(outputs.unadapted)
            probabilities = outputs.probabilities.astype(np.float32)
            strangeness = np.full(len(batch), np.nan) if outputs.strangeness is None else outputs.strangeness
            parts.append((probabilities, strangeness.astype(np.float32), exposure(pixels)))
            lesion_scores = rule.classes.lesion_score(probabilities)
            for frame, score, lesions in zip(batch, lesion_scores, probabilities[:, is_lesion], strict=True):
                stills.add(frame.number, frame.view, frame.box, score, lesions)
        if not parts:
            raise InputError(f"No frame of {study.path} could be read. Copy or export it again.")
    stills.finish()

    numbers, times, repeats = np.reshape(log, (-1, 3)).T
    frames = pd.DataFrame({"frame": numbers.astype(int), "time": times.round(3), "repeat": repeats > 0})
    np.save(folder / DISTINCT, frames.loc[~frames["repeat"], ["frame", "time"]].to_numpy(float))
    if study.images:
        frames["path"] = np.array([readable(image) for image in study.images], object)[frames["frame"]]
    probabilities, strangeness, light = map(np.concatenate, zip(*parts, strict=True))
    if predictor.trained_fingerprint != predictor.fingerprint:
        folder.save_unadapted(np.concatenate(unadapted), strangeness * predictor.familiar_up_to)
    return FrameScores(frames, probabilities, strangeness, light, folder.embeddings())


@contextmanager
def _growing_array(path: Path) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends rows to a half-precision `.npy` file, which never has to fit in memory."""
    shape = [0, 0]
    with atomic(path) as partial, partial.open("wb") as file:

        def write_header() -> None:  # NumPy pads it to one length for any number of rows
            np.lib.format.write_array_header_1_0(file, {"descr": "<f2", "fortran_order": False, "shape": tuple(shape)})

        def append(rows: np.ndarray) -> None:
            shape[0] += len(rows)
            shape[1] = rows.shape[1]
            if not file.tell():
                write_header()
            file.write(rows.astype("<f2").tobytes())

        yield append
        file.seek(0)
        write_header()
