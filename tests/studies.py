"""Studies with planted lesions, and a model that is never wrong about them."""

from functools import cache

import numpy as np

from tests.helpers import picture
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.inference.predictor import Outputs, Predictor

LESIONS = [(7, 7), (20, 21), (40, 49)]


@cache
def planted(count=60):
    frames = [picture(seed, size=96) for seed in range(count)]
    for start, end in LESIONS:
        for number in range(start, end + 1):
            frames[number][40:56, 40:56] = (0, 0, 250 if number == end else 190)
    return frames


class BlueSpot(Predictor):
    """Sees a lesion where the centre is blue, so that a test measures the scan and not a network."""

    fingerprint = "blue"

    def __init__(self):
        super().__init__(["N", "<i>=spot"], Preprocessing(32), [], None)
        self.scored = 0

    def run(self, frames):
        self.scored += len(frames)
        red, _, blue = frames[:, 15:17, 15:17].mean((1, 2)).T
        lesion = ((blue - red) / 256).clip(0.01)
        return Outputs(
            np.stack([1 - lesion, lesion], 1), frames[:, ::8, ::8, 0].reshape(len(frames), -1) * 1.0, red, red
        )

    def save(self, stem):
        return stem


def use_blue_spot(monkeypatch):
    model = BlueSpot()
    monkeypatch.setattr(Predictor, "load", lambda _: model)
    return model
