import os
import shutil
import struct
import sys
import wave
from array import array
from contextlib import closing
from itertools import count

import av
import numpy as np
import pytest

from tests.helpers import picture, read_csv, read_json, refused, save, wce
from tests.made_studies import LESIONS, BlueSpot, planted, use_blue_spot, write_frames
from wce_lightning.data.phantom_study import write_video
from wce_lightning.data.studies.opening import open_study
from wce_lightning.data.studies.repeats import Repeats
from wce_lightning.studies.scoring import reading

FORMATS = [
    ("mp4", "libx264"),
    ("mp4", "mpeg4"),
    ("avi", "mpeg4"),
    ("avi", "libx264"),
    ("mpg", "mpeg1video"),
    ("mpg", "mpeg2video"),
    ("mkv", "libx264"),
]


@pytest.fixture(autouse=True)
def model(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return use_blue_spot(monkeypatch)


@pytest.fixture
def video(tmp_path):
    write_video(tmp_path / "study.avi", planted())
    return tmp_path / "study.avi"


def with_sound(file, codec, sound, frames, rate=None, **options):
    with av.open(str(file), "w", options=options) as container:
        video = container.add_stream(codec, 25, {"g": "10"}, width=96, height=96)
        if sound:
            track = container.add_stream(sound, rate, layout="mono", bit_rate=32000)
        for frame in planted()[:frames]:
            container.mux(video.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(video.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, rate * frames // 25), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = rate, 0
            container.mux([*track.encode(silence), *track.encode()])
    return file.read_bytes()


def spans(folder):
    return sorted(
        (one["start"], one["end"], one["best_frame"]) for one in read_json(folder / "findings.json")["findings"]
    )


@pytest.mark.parametrize(
    "kind", ["plain", "B-frames", "variable rate", pytest.param("repeats", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(("suffix", "codec"), FORMATS)
def test_lesions_come_out_at_their_frame_numbers(tmp_path, model, suffix, codec, kind):
    copies = 5 if kind == "repeats" else 1
    frames = [frame for frame in planted() for _ in range(copies)]
    ticks = np.cumsum([0, *(1 + 4 * (n % 7 == 0) * (kind == "variable rate") for n in range(len(frames) - 1))])
    write_video(tmp_path / f"exam10:30.{suffix}", frames, codec, ticks.tolist(), bf="0" if kind == "plain" else "2")
    wce("scan", "model", f"exam10:30.{suffix}", "--out", "out")
    folder = tmp_path / "out" / "exam10:30"
    assert spans(folder) == [(start * copies, (end + 1) * copies - 1, end * copies) for start, end in LESIONS]
    record, table = read_json(folder / "findings.json"), read_csv(folder / "frames.csv")
    assert record["complete"] and record["frames_read"] == len(table) == len(frames)
    assert model.scored == record["frames_scored"] == 60
    if (suffix, kind) != ("mpg", "variable rate"):  # MPG stamps only some of its frames
        np.testing.assert_allclose(table["time"], ticks / 25, atol=0.002)


def test_a_folder_is_read_by_number_and_keeps_its_numbers_past_a_bad_frame(tmp_path):
    for number, frame in enumerate(planted()):
        save(tmp_path / "study" / f"frame_{number + 1}.png", frame)
    (tmp_path / "study" / "frame_12.png").write_text("broken")
    assert "frame_12.png is not a readable image" in refused("scan", "model", "study", "--out", "out")
    assert spans(tmp_path / "out" / "study") == [(start, end, end) for start, end in LESIONS]
    assert read_csv(tmp_path / "out" / "study" / "frames.csv").set_index("frame")["path"][40] == "frame_41.png"
    assert "among its own frames" in refused("scan", "model", "study", "--out", ".")


def test_one_small_change_or_a_slow_drift_is_no_repeat():
    frame, repeats = picture(size=320), Repeats()
    spotted = frame.copy()
    spotted[100:105, 100:105] = (255, 255, 255)
    assert [repeats.is_repeat(one) for one in (frame, frame, spotted, frame)] == [False, True, False, False]
    assert not all(repeats.is_repeat(frame + np.uint8(step)) for step in range(12))


@pytest.mark.parametrize(("suffix", "codec"), FORMATS[2:])
def test_a_cut_off_video_keeps_what_was_read_and_the_others_go_on(tmp_path, video, suffix, codec):
    write_video(cut := tmp_path / f"cut.{suffix}", planted(), codec)
    whole = cut.read_bytes()
    cut.write_bytes(whole[: len(whole) * 7 // 10])
    assert "is incomplete" in refused("scan", "model", cut, video, "--out", "out")
    record = read_json(tmp_path / "out" / "cut" / "findings.json")
    assert (
        not record["complete"] and 22 < record["frames_read"] < 60 and spans(tmp_path / "out" / "cut")[0] == (7, 7, 7)
    )
    assert len(spans(tmp_path / "out" / "study")) == 3
    cut.write_bytes(whole)
    wce("scan", "model", cut, "--out", "out")
    assert len(spans(tmp_path / "out" / "cut")) == 3


@pytest.mark.parametrize(("suffix", "codec"), FORMATS)
def test_damage_in_the_middle_is_noticed(tmp_path, suffix, codec):
    write_video(file := tmp_path / f"bad.{suffix}", planted(), codec)
    content = bytearray(file.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 2500] = bytes(2500)
    file.write_bytes(content)
    assert "is incomplete" in refused("scan", "model", file, "--out", "out")
    assert spans(tmp_path / "out" / "bad")[0] == (7, 7, 7)


@pytest.mark.parametrize("options", [{}, {"movflags": "faststart"}])
def test_a_trimmed_mp4_is_whole_and_a_cut_one_is_not(tmp_path, options):
    content = bytearray(with_sound(tmp_path / "whole.mp4", "libx264", None, 60, **options))
    (tmp_path / "cut.mp4").write_bytes(content[: len(content) * 7 // 10])
    at = content.index(b"elst") + 12  # the length that the edit list shows
    struct.pack_into(">I", content, at, struct.unpack_from(">I", content, at)[0] // 4)
    (tmp_path / "trimmed.mp4").write_bytes(content)
    said = refused("scan", "model", "trimmed.mp4", "cut.mp4", "--out", "out")
    assert "trimmed.mp4" not in said and ("cut off" if options else "lost its index") in said
    record = read_json(tmp_path / "out" / "trimmed" / "findings.json")
    assert record["complete"] and record["frames_read"] == 15


@pytest.mark.parametrize("rate", [8000, 44100])
@pytest.mark.parametrize(("suffix", "codec", "sound"), [("wmv", "wmv2", "wmav2"), ("mkv", "libx264", "aac")])
def test_a_short_video_with_sound_is_whole_and_a_cut_one_is_not(tmp_path, suffix, codec, sound, rate):
    content = with_sound(tmp_path / f"whole.{suffix}", codec, sound, 25, rate)
    (tmp_path / f"cut.{suffix}").write_bytes(content[: len(content) * 6 // 10])
    said = refused("scan", "model", f"whole.{suffix}", f"cut.{suffix}", "--out", "out")
    assert f"whole.{suffix}" not in said and "cut off" in said
    assert read_json(tmp_path / "out" / "whole" / "findings.json")["frames_read"] == 25


def test_what_is_no_study_is_named(tmp_path, video):
    with wave.open("sound.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    (tmp_path / "list.mp4").write_text(f"ffconcat version 1.0\nfile {video.name}\n")
    (tmp_path / "empty").mkdir()
    said = refused("scan", "model", "sound.wav", "list.mp4", "empty", "gone.avi", video, "--out", "out").splitlines()
    for line, words in zip(said, ("is not an MP4", "is not an MP4", "no images", "does not exist"), strict=True):
        assert words in line
    assert [path.name for path in (tmp_path / "out").glob("*/")] == ["study"]
    assert "have one name" in refused("scan", "model", video, shutil.copy(video, "STUDY.mkv"), "--out", "other")
    assert "--normal" in refused("scan", "model", video, "--normal", "healthy", "--out", "other")


def test_an_interrupted_scan_does_not_repeat_finished_studies(tmp_path, video, model, monkeypatch):
    args, run = ["scan", "model", video, shutil.copy(video, "second.avi"), "--out", "out"], BlueSpot.run

    def interrupted(self, frames):
        if self.scored > 60:
            raise KeyboardInterrupt
        return run(self, frames)

    with monkeypatch.context() as patch:
        patch.setattr(BlueSpot, "run", interrupted)
        wce(*args, code=130)
    model.scored = 0
    assert "study is already scanned" in wce(*args) and model.scored == 60
    events = read_json(tmp_path / "out" / "events.json")["videos"]
    assert [one["video_id"] for one in events] == ["second", "study"]
    assert {"start": 20, "end": 21, "label": ["<i>=spot"]} in events[0]["events"]


def test_threads_change_neither_the_results_nor_their_order(tmp_path, monkeypatch):
    write_video(tmp_path / "video.avi", [frame for n, frame in enumerate(planted()) for _ in range(1 + n % 3)])
    write_frames(tmp_path / "folder", planted())
    for broken in (3, 44):
        (tmp_path / "folder" / f"frame_{broken:06d}.png").write_text("broken")
    for cores in (1, 16):
        monkeypatch.setattr(reading, "cores", lambda cores=cores: cores)
        refused("scan", "model", "video.avi", "folder", "--out", cores)
    for name in ("video/frames.csv", "video/embeddings.npy", "folder/frames.csv", "folder/findings.json"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "16" / name).read_bytes()


@pytest.mark.parametrize("cores", [1, 16])
def test_the_reader_stays_a_bounded_way_ahead(video, model, monkeypatch, cores):
    monkeypatch.setattr(reading, "cores", lambda: cores)
    study, taken = open_study(video), count()
    decoded = list(study.pending())
    endless = ((number, 0.0, decoded[number % 60][2]) for number in taken)
    with closing(reading.distinct_batches(study, endless, model.preprocessing, 16, array("d"))) as batches:
        assert [frame.number for _ in range(2) for frame in next(batches)] == list(range(32))
    assert next(taken) < 200


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name")
def test_latin_1_names_are_read_and_other_files_are_named(tmp_path):
    folder = tmp_path / os.fsdecode(b"Jos\xe9")
    for number, frame in enumerate(planted()[:9]):
        save(folder / os.fsdecode(b"\xe9_%d.png" % number), frame)
    (folder / "9.dcm").write_bytes(bytes(200))
    assert "9.dcm" in wce("scan", "model", folder, "--out", "out")
    assert read_json(tmp_path / "out" / "José" / "findings.json")["findings"][0]["file"] == "é_7.png"
