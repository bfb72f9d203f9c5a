import numpy as np

from tests.made_predictions import predictions
from wce_lightning.reporting.run.samples import mistakes


def test_confident_confusions_do_not_crowd_out_a_missed_lesion():
    rows = [("ulcer", [0.99, 0.005, 0.005])] * 30  # each is read as an erosion
    rows += [("ulcer", [0.2, 0.6, 0.2]), ("erosion", [0.1, 0.8, 0.1]), ("normal", [0.3, 0.3, 0.4])]
    rows += [("normal", [0.1, 0.8, 0.1]), ("ulcer", [0.1, 0.1, 0.8])]
    truth, probabilities = zip(*rows, strict=True)
    found = mistakes(predictions(["erosion", "normal", "ulcer"], np.array(probabilities), truth))
    assert {kind: list(frames.index) for kind, frames in found.items()} == {
        "missed": [31, 30],
        "false": [32],
        "confused": list(range(30)),
    }
