"""Whether a scan on disk is of this study. Names, sizes and dates do not tell."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wce_lightning.data.studies.study import Study
from wce_lightning.inference.predictor import Predictor
from wce_lightning.studies.scan_folder import EMBEDDINGS
from wce_lightning.studies.scoring.frame_scores import Scored

_SAMPLE = 32  # frames spread over a study, and at most as many best frames of its findings
_ROUNDING = 0.03  # in a probability or a unit embedding, between two devices
_MOST = 0.8  # of the sample from a damaged copy, in which a broken frame need not be marked


def is_same_study(
    folder: Path, record: Mapping[str, Any], study: Study, source: Mapping[str, Any], predictor: Predictor
) -> bool:
    """Version 0.1.0 kept no digest, so a sample of frames must then give the stored outputs."""
    earlier = record["source"]
    if "digest" in earlier:
        return bool(earlier["digest"] == source["digest"])
    if (earlier["files"], earlier["bytes"]) != (source["files"], source["bytes"]):
        return False
    return _agreement(folder, record, study, predictor) >= (1 if record["complete"] else _MOST)


def is_better_copy(folder: Path, record: Mapping[str, Any], study: Study, predictor: Predictor) -> bool:
    """Whether the scan is of a damaged copy of `study`: the frames before the damage are the same."""
    return not record["complete"] and _agreement(folder, record, study, predictor) >= _MOST


def _agreement(folder: Path, record: Mapping[str, Any], study: Study, predictor: Predictor) -> float:
    """The share of a sample of frames for which the model gives what the scan stored."""
    if record["model"] != predictor.fingerprint:
        return 0
    try:
        scored, embeddings = Scored.read(folder, record["classes"]), np.load(folder / EMBEDDINGS, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return 0
    numbers = scored.numbers[scored.firsts[:-1]]
    sound = numbers if record.get("damaged_from") is None else numbers[: max(1, sum(numbers < record["damaged_from"]))]
    best = [finding["best_frame"] for finding in record["findings"][:_SAMPLE]]
    sample = np.union1d(sound[np.linspace(0, len(sound) - 1, _SAMPLE).astype(int)], np.intersect1d(best, sound))
    agreeing = 0
    for number, _, pixels in study.frames_at(sample.astype(int).tolist()):
        outputs, row = predictor.run(predictor.preprocessing(pixels)[None]), np.searchsorted(numbers, number)
        unit = outputs.embeddings[0] / max(1e-12, float(np.linalg.norm(outputs.embeddings)))
        errors = np.linalg.norm(unit - embeddings[row]), abs(outputs.probabilities - scored.probabilities[row]).max()
        agreeing += bool(max(errors) < _ROUNDING)
    return agreeing / len(sample)
