"""Where a flagged frame is marked, in the pixels of the frame as it was given."""

from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import wce_lightning
from tests.helpers import picture, read_csv
from tests.made_studies import on_canvas, use, write_frames
from tests.studies.test_exports import write_tracks
from wce_lightning.classes import Classes
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.inference.heatmaps.drawing import place_in
from wce_lightning.inference.predictor import Outputs, Predictor

BOX = ["box_left", "box_top", "box_width", "box_height"]


class Blue(Predictor):
    """Flags a frame with blue pixels, and maps them. Any other frame's map peaks too."""

    fingerprint = "blue"

    def run(self, frames):
        lesion = np.array([0.9 if is_blue(frame).any() else 0.1 for frame in frames])
        return Outputs(np.stack([1 - lesion, lesion], 1), frames[:, 16, :, 0] * 1.0, np.full(len(frames), -1), lesion)

    def heatmaps(self, frames):
        maps = [cv2.resize(is_blue(frame) + 0.01, (31, 31), interpolation=cv2.INTER_AREA) for frame in frames]
        return np.array([heat / heat.max() for heat in maps], np.float32)

    def save(self, stem):
        return stem


def is_blue(frame):
    return frame[..., 2].astype(int) - frame[..., 0] > 100


@pytest.fixture(autouse=True, params=[1.0, 0.8], ids="centre crop {}".format)
def model(request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return use(monkeypatch, Blue(Classes.of(["N", "spot"]), Preprocessing(62, center_crop=request.param)))


def frames():
    """Off-centre pictures on a canvas, of which frame 2 has a spot."""
    pictures = [picture(seed, size=96) for seed in range(6)]
    pictures[2][20:32, 52:72] = (0, 0, 250)
    return [on_canvas(one, "black") for one in pictures]


def spot_in(frame):
    return pytest.approx(cv2.boundingRect(is_blue(frame).astype(np.uint8)), abs=3)


def test_predict_marks_only_flagged_frames_and_gives_their_boxes(model):
    given = frames()
    wce_lightning.predict("model", write_frames(Path("s"), given), out="p.csv", heatmaps="maps")
    table = read_csv(Path("p.csv"))
    assert table.loc[2, BOX].tolist() == spot_in(given[2]) and table[BOX].drop(2).isna().all(axis=None)
    large = Preprocessing(320, center_crop=model.preprocessing.center_crop)
    pictures = [np.asarray(Image.open(Path("maps", name))) for name in table["heatmap"]]
    assert [number for number in range(6) if not np.array_equal(pictures[number], large(given[number]))] == [2]


@pytest.mark.parametrize(
    ("store", "flags"),
    [
        (lambda frame: frame, {}),
        (lambda frame: np.rot90(frame, 2), {"degrees": 180}),
        (lambda frame: cv2.resize(np.rot90(frame), (120, 240)), {"degrees": -90, "aspect": Fraction(4, 3)}),
        (lambda frame: np.rot90(frame, -1), {"degrees": 90}),
    ],
)
def test_a_findings_box_is_in_the_pixels_of_the_stored_video(store, flags):
    stored = [store(frame) for frame in frames()]
    write_tracks("s.mp4", stored, **flags)
    (finding,) = wce_lightning.scan("model", "s.mp4", out="out")["s"]["findings"]
    assert finding["box"] == spot_in(stored[2])
    assert [file.name for file in Path("out/s/heatmaps").iterdir()] == ["000002.png"]


def test_a_box_outlives_a_new_threshold_and_pictures_that_carry_none():
    study = write_frames(Path("s"), frames())
    first = wce_lightning.scan("model", study, out="out")["s"]["findings"][0]["box"]
    assert first == spot_in(frames()[2])
    for file in Path("out/s").glob("*/000002.*"):
        Image.fromarray(np.asarray(Image.open(file))).save(file)
    Path("out/s/.wce-scan.json").unlink()
    assert wce_lightning.scan("model", study, out="out", threshold=0.6)["s"]["findings"][0]["box"] == first


def test_only_the_region_of_the_peak_is_boxed():
    heatmap = np.zeros((31, 31), np.float32)
    assert place_in(picture(size=31), heatmap, Preprocessing(31)) is None
    heatmap[2:20, 2:9], heatmap[25:28, 20:24] = 0.8, 1
    assert place_in(picture(size=31), heatmap, Preprocessing(31)) == (20, 25, 4, 3)
