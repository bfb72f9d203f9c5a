"""Studies as they are exported: on a canvas, with two cameras, stretched or turned."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

import wce_lightning
from tests.helpers import FIXTURES, picture, read_csv, read_json, refused, wce
from tests.made_studies import LESIONS, BlueSpot, on_canvas, planted, use, write_frames
from wce_lightning.data.frames.images import read_image
from wce_lightning.data.phantom_study import write_video
from wce_lightning.data.studies.opening import open_cameras
from wce_lightning.errors import InputError

SCAN = ["scan", "model", "s.mkv", "--out", "out"]


class Watching(BlueSpot):
    """Remembers the pixels that it was given."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def run(self, frames):
        self.seen += list(frames)
        return super().run(frames)


@pytest.fixture(autouse=True)
def here(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(monkeypatch):
    return use(monkeypatch, Watching())


def found(name="s"):
    return sorted((one["start"], one["end"]) for one in read_json(Path("out", name, "findings.json"))["findings"])


def write_tracks(file, *tracks, aspect=None, **rotation):
    with av.open(file, "w") as container:
        streams = [container.add_stream("libx264", 25, {"crf": "12"}) for _ in tracks]
        for stream, frames in zip(streams, tracks, strict=True):
            stream.height, stream.width = frames[0].shape[:2]
            if aspect:
                stream.codec_context.sample_aspect_ratio = aspect
            if rotation:
                stream.set_display_rotation(**rotation)
        for stream, frames in zip(streams, tracks, strict=True):
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
            container.mux(stream.encode())


@pytest.mark.parametrize("kind", ["black", "panel", "white", "shaded"])
def test_the_model_gets_the_pixels_of_the_bare_frames(model, kind):
    frames = [frame.copy() for frame in planted()[:24]]
    frames[3][:, 40:] = 0  # the wall hides half of the view
    frames[4] //= 12
    write_frames(Path("s"), [on_canvas(frame, kind, number) for number, frame in enumerate(frames)])
    said = wce("scan", "model", "s", "--out", "out")
    assert np.array_equal(model.seen, [model.preprocessing(frame) for frame in frames])
    assert "96 x 96 px from left 22 and top 30" in said and read_image(Path("out/s/frames/000000.jpg")).shape[1] <= 96


@pytest.mark.parametrize(("suffix", "codec", "copies"), [("mp4", "libx264", 1), ("mpg", "mpeg2video", 13)])
def test_a_video_with_a_title_card_and_a_running_clock_is_found_by_its_picture(model, suffix, codec, copies):
    frames = [on_canvas(planted()[number // copies], "panel", number) for number in range(60 * copies)]
    frames[0] = np.full_like(frames[0], 200)
    write_video(Path(f"s.{suffix}"), frames, codec)
    record = wce_lightning.scan("model", f"s.{suffix}", out="out")["s"]
    assert record["camera"]["box"] == pytest.approx([22, 30, 96, 96], abs=3) and record["frames_scored"] < 75
    assert found() == [(start * copies, (end + 1) * copies - 1) for start, end in LESIONS]


def test_frames_that_fill_their_image_and_dark_scenes_are_not_cropped():
    y, x = np.mgrid[:96, :96]
    glow = np.exp(-((np.hypot(x - 40, y - 50) / 14) ** 2))[..., None]
    spots = np.full((8, 96, 96, 3), (180, 110, 70), np.uint8)
    spots[::2, 30:70, 30:70] = (250, 240, 200)
    studies = {
        "bare": planted()[:8],
        "between bars": [np.pad(frame, ((0, 0), (24, 24), (0, 0))) for frame in planted()[:8]],
        "dark": [(frame * glow).astype(np.uint8) for frame in planted()[:8]],
        "a lesion that comes and goes": spots,
    }
    for name, frames in studies.items():
        assert [one.camera.box for one in open_cameras(write_frames(Path(name).absolute(), frames))] == [None], name


def test_a_box_takes_the_place_of_the_search_and_a_new_one_scores_again(model):
    write_frames(Path("s"), [on_canvas(frame, "black") for frame in planted()[:9]])
    args = ["scan", "model", "s", "--out", "out"]
    wce(*args, "--box", 0, 0, 48, 48)
    assert found() == [] and "already scanned" in wce(*args, "--box", 0, 0, 48, 48)
    wce(*args, "--box", 22, 30, 96, 96)
    assert found() == [(7, 7)] and np.array_equal(model.seen[-1], model.preprocessing(planted()[8]))
    assert "240 x 160 px" in refused(*args, "--box", 200, 0, 96, 96) and "--box is" in refused(*args, "--box", 1, 2, 3)


@pytest.mark.parametrize("layout", ["tracks", "beside", "touching", "above"])
def test_both_cameras_are_scanned(model, layout):
    front, back = planted()[:24], planted()[36:]
    if layout == "tracks":
        write_tracks("s.mkv", front, back)
    else:
        between = np.zeros((96, 20 if layout == "beside" else 0, 3), np.uint8)
        pairs = [(one[16:80, 16:80], other[16:80, 16:80]) for one, other in zip(front, back, strict=True)]
        frames = [np.hstack(pair) for pair in pairs]
        if layout != "touching":
            pairs = zip(front, back, strict=True)
            frames = [np.vstack([a, b]) if layout == "above" else np.hstack([a, between, b]) for a, b in pairs]
        write_tracks("s.mkv", frames)
    Path("l.csv").write_text("frame,label\n13,ulcer\n21,ulcer\n")
    assert "Found 2 of 2" in wce(*SCAN, "--labels", "l.csv")
    assert (found(), found("s-camera2")) == ([(7, 7), (20, 21)], [(4, 13)])
    assert [one["video_id"] for one in read_json(Path("out/events.json"))["videos"]] == ["s", "s-camera2"]
    assert wce(*SCAN).count("already scanned") == 2


def test_labels_may_name_a_camera_and_a_camera_never_takes_another_studys_name(model):
    write_tracks("s.mkv", planted()[:9], planted()[41:50])
    Path("l.csv").write_text("video,frame,label\ns,8,ulcer\ns-camera2,8,ulcer\n")
    assert "Found 1 of 2" in wce(*SCAN, "--labels", "l.csv")
    assert read_json(Path("out/s-camera2/findings.json"))["recording"] == "s"
    with pytest.raises(InputError, match="name of another study"):
        wce_lightning.scan("model", ["s.mkv", write_frames(Path("s-camera2"), 2)], out="other")


@pytest.mark.parametrize(
    ("store", "flags"),
    [
        (lambda frame: cv2.resize(frame, (192, 96)), {"aspect": Fraction(1, 2)}),
        (lambda frame: cv2.resize(frame, (72, 96)), {"aspect": Fraction(4, 3)}),
        (lambda frame: np.rot90(frame, -1), {"degrees": 90}),
        (lambda frame: np.rot90(frame, 2), {"degrees": 180}),
        (lambda frame: cv2.resize(np.rot90(frame), (72, 96)), {"degrees": -90, "aspect": Fraction(4, 3)}),
        (lambda frame: frame[:, ::-1], {"degrees": 0, "hflip": True}),
    ],
)
def test_a_video_is_read_as_a_player_shows_it(store, flags):
    write_tracks("s.mp4", [store(frame) for frame in planted()[:3]], **flags)
    (study,) = open_cameras(Path("s.mp4").absolute())
    shown = np.array([frame.pixels for frame in study], float)
    assert shown.shape == (3, 96, 96, 3) and np.abs(shown - planted()[:3]).mean() < 6


def test_a_real_model_gives_a_canvas_the_probabilities_of_the_bare_frames_in_scan_and_predict():
    model, frames = FIXTURES / "format-2" / "model.onnx", [picture(seed, size=96) for seed in range(4)]
    bare = wce_lightning.predict(model, write_frames(Path("bare"), frames), out="bare.csv").filter(regex="^p_")
    study = write_frames(Path("s"), [on_canvas(frame, "panel") for frame in frames])
    wce("scan", model, study, "--out", "out")
    for table in (wce_lightning.predict(model, study, out="s.csv"), read_csv(Path("out/s/frames.csv"))):
        np.testing.assert_allclose(table.filter(regex="^p_"), bare, atol=1e-6)
