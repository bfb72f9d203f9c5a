"""Choosing the frames most worth labelling."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wce_lightning.data.studies.camera import Place
from wce_lightning.data.studies.opening import open_cameras
from wce_lightning.data.studies.stills import distinct_frames
from wce_lightning.inference.predictor import Predictor


class Candidate(NamedTuple):
    """A frame that could be suggested, with what the model makes of it."""

    file: str  # an image or a video
    place: Place | None  # in the video
    probabilities: np.ndarray
    embedding: np.ndarray


def image_candidates(predictor: Predictor, files: Sequence[str]) -> list[Candidate]:
    """Score image files."""
    outputs = predictor.run_files(files)
    scored = zip(files, outputs.probabilities, outputs.embeddings, strict=True)
    return [Candidate(file, None, probabilities, embedding) for file, probabilities, embedding in scored]


def video_candidates(predictor: Predictor, video: str, count: int) -> list[Candidate]:
    """Score every distinct frame of a video. Only its best `count` are kept, so that many videos fit in memory."""
    candidates = []
    for camera, study in enumerate(open_cameras(Path(video)), 1):
        frames = distinct_frames(study)
        while batch := list(islice(frames, predictor.batch)):
            outputs = predictor.run(np.stack([predictor.preprocessing(frame.pixels) for frame in batch]))
            for frame, probabilities, embedding in zip(batch, outputs.probabilities, outputs.embeddings, strict=True):
                candidates.append(Candidate(video, Place(camera, frame.number), probabilities, embedding))
    return pick(candidates, count, predictor.classes.independent)


def pick(candidates: Sequence[Candidate], count: int, independent: int) -> list[Candidate]:
    """Return the candidates that `unsure_and_varied` picks."""
    probabilities = np.stack([one.probabilities for one in candidates])
    embeddings = np.stack([one.embedding for one in candidates])
    return [candidates[row] for row in unsure_and_varied(probabilities, embeddings, count, independent)]


def unsure_and_varied(probabilities: np.ndarray, embeddings: np.ndarray, count: int, independent: int = 0) -> list[int]:
    """Return rows, picked one by one for their doubt times their distance from those already picked."""
    if independent:  # each label competes with its own absence
        nearest_half = np.minimum(probabilities, 1 - probabilities)[:, :independent].max(1)
        best_two = np.stack([nearest_half, 1 - nearest_half], 1)
    else:
        best_two = np.sort(probabilities, 1)[:, -2:]
    doubt = (best_two[:, 0] / best_two[:, 1]).clip(1e-12)
    apart = np.full(len(doubt), 2 * np.linalg.norm(embeddings, axis=1).max())
    picked: list[int] = []
    for _ in range(min(count, len(doubt))):
        worth = doubt * apart**2
        worth[picked] = -1
        picked.append(int(worth.argmax()))
        apart = np.minimum(apart, np.linalg.norm(embeddings - embeddings[picked[-1]], axis=1))
    return picked
