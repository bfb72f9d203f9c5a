import shutil

import numpy as np
import pytest

from tests.helpers import read_csv, save, wce
from tests.made_studies import on_canvas, planted, use_blue_spot
from wce_lightning.data.frames.identity import with_identity
from wce_lightning.data.frames.images import read_image
from wce_lightning.data.phantom_study import write_video
from wce_lightning.data.sources import read_table
from wce_lightning.data.splits.groups import recorded_groups
from wce_lightning.data.studies.opening import open_cameras
from wce_lightning.errors import InputError


@pytest.fixture
def videos(shared, tmp_path):
    def make(folder):
        (folder / "p07").mkdir(parents=True)
        write_video(folder / "p07/exam.mp4", [on_canvas(frame, "white") for frame in planted()[:12]])
        write_video(folder / "two.mp4", [np.hstack(pair) for pair in zip(planted()[18:24], planted()[:6], strict=True)])

    return shutil.copytree(shared("labelled-videos", make), tmp_path / "videos")


def test_labelled_frames_are_the_pictures_that_a_scan_sees(videos, tmp_path, monkeypatch):
    (videos / "labels.csv").write_text(
        "Video;Frame;Finding\nEXAM;7;ulcer\np07\\exam.mp4;7;blood\nexam.mp4;0;normal\ntwo;2;ulcer\ntwo-camera2;2;normal\n"
    )
    frames = read_table(videos).frames
    assert frames[["video", "frame", "labels"]].sort_values(["video", "frame"]).to_numpy().tolist() == [
        ["exam", 0, ("normal",)],
        ["exam", 7, ("ulcer", "blood")],
        ["two", 2, ("ulcer",)],
        ["two", 2, ("normal",)],
    ]
    assert sorted(recorded_groups(frames)) == ["p7", "p7", "video two", "video two"]
    cameras = [*open_cameras(videos / "p07/exam.mp4") * 2, *open_cameras(videos / "two.mp4")]
    for row, camera in zip(frames.itertuples(), cameras, strict=True):
        np.testing.assert_array_equal(read_image(row.file), list(camera)[row.frame].pixels)
        assert max(read_image(row.file).shape) <= 96

    monkeypatch.setenv("WCE_CACHE", str(tmp_path / "other-cache"))
    moved = read_table(videos.rename(tmp_path / "moved") / "labels.csv").frames
    save(tmp_path / moved["file"][0], read_image(moved["file"][0]), compress_level=9)  # as another encoder would
    assert with_identity(moved)["key"].tolist() == with_identity(frames)["key"].tolist()


def test_a_column_of_paths_may_name_videos_and_what_is_unused_is_named(videos):
    (videos / "labels.csv").write_text("filename,frame,label,patient\ntwo.mp4,1,ulcer,007\n")
    found = read_table(videos)
    assert found.frames[["path", "video", "patient"]].to_numpy().tolist() == [["two.mp4/0000001", "two", "007"]]
    assert "camera 2 of two.mp4" in " ".join(found.notes) and "p07/exam.mp4" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("exam,12,ulcer", "whose last is 11"),
        ("exam,,ulcer", "row 2 lacks"),
        ("exam-camera2,1,ulcer", "which has 1"),
        ("other,1,ulcer", "other, which is not in"),
        ("two,1,ulcer", "Give its path"),
    ],
)
def test_a_row_that_names_no_frame_is_refused(videos, row, cause):
    shutil.copy(videos / "two.mp4", videos / "p07")
    (videos / "labels.csv").write_text(f"video,frame,label\n{row}\n")
    with pytest.raises(InputError, match=cause):
        read_table(videos)


def test_suggestions_from_videos_are_a_data_set_once_labelled(videos, monkeypatch):
    use_blue_spot(monkeypatch)
    out = videos / "ask.csv"
    wce("suggest", "model", videos, "--count", 30, "--out", out)
    assert "24 frames of 2 videos" in wce("suggest", "model", videos, "--count", 30, "--out", out, "--overwrite")
    listed = read_csv(out)
    assert listed.loc[0, ["video", "frame"]].tolist() in (["exam", 7], ["two", 2], ["two", 3])
    listed.assign(label="ulcer").to_csv(out, index=False)
    frames = read_table(out).frames
    assert recorded_groups(frames).value_counts().to_dict() == {"p7": 12, "video two": 12}
    still = frames.set_index(["video", "frame"]).sort_index()["file"]["exam"][7]
    np.testing.assert_array_equal(read_image(still), list(open_cameras(videos / "p07/exam.mp4")[0])[7].pixels)
