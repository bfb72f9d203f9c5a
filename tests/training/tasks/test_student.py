"""A student, its teacher and its unlabelled frames."""

import shutil

import av
import numpy as np
import pytest
import torch
from PIL import Image

from tests.helpers import fit, fit_args, picture, read_csv, refused, save, wce
from tests.training.bare import FORMAT_1, SMALL, module
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.training.tasks import Student
from wce_lightning.training.unlabelled import UnlabelledDataModule

TEACHER, FRAMES = FORMAT_1 / "fast", FORMAT_1 / "frames"


def video(path, pictures, **options):
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream("ffv1", rate=2, width=64, height=64, pix_fmt="yuv444p")
        for pixels in pictures:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(stream.encode())


@pytest.fixture
def archive(tmp_path):
    """A hospital's folder, in which only `new/` and `other.mkv` are safe to learn from."""
    folder, held = tmp_path / "archive", read_csv(TEACHER / "split.csv").query("role != 'train'")
    patient = held["path"].iloc[0].partition("/")[2][:3]
    copy, twin = (np.asarray(Image.open(FRAMES / path).resize((64, 64))) for path in held["path"].iloc[[1, -1]])
    for seed in range(4):
        save(folder / "new" / f"{seed}.png", picture(900 + seed))
    save(folder / f"{patient.upper()} again" / "0.png", picture(910))
    save(folder / "mixed" / "mirrored.png", twin[:, ::-1])
    shutil.copy(FRAMES / held["path"].iloc[0], folder / "mixed" / "copy.jpg")
    video(folder / "other.mkv", [picture(920 + seed // 2) for seed in range(6)])
    video(folder / "renamed.mkv", [picture(930), copy, picture(931)])
    return folder


def test_a_students_data_holds_no_held_out_frame(archive):
    data = module(kind=UnlabelledDataModule, unlabelled=str(archive))
    extra = data.frames["train"][data.labels["train"] == -1]
    assert extra["path"].str.split("/").str[1].value_counts().to_dict() == {"new": 4, "other.mkv": 3}
    assert data.fold.fingerprints == load_model(TEACHER).origin.fingerprints
    for cause in ("names a held-out patient", "holds a copy", "7 unlabelled frames join"):
        assert cause in " ".join(data.fold.summary())


def taken(source, **options):
    data = module(kind=UnlabelledDataModule, unlabelled=str(source), **options)
    return data.frames["train"]["path"][data.labels["train"] == -1].tolist(), " ".join(data.fold.notes)


@pytest.mark.parametrize("folder", ["p{:02}", "Patient {}", "scans of P-{}", "{}"])
def test_a_held_out_patient_is_found_higher_up_in_the_path(tmp_path, folder):
    patients = read_csv(TEACHER / "split.csv").groupby("role")["group"].first().str[1:].astype(int)
    for role, count in (("test", 0), ("train", 1)):
        study = save(tmp_path / folder.format(patients[role]) / "exam" / "frames" / "0.png", picture(900)).parent
        assert len(taken(study)[0]) == count


@pytest.mark.parametrize("kind", ["folder", "video"])
def test_a_study_stays_out_if_a_frame_that_is_not_taken_is_a_held_out_one_in_another_format(tmp_path, kind):
    held = read_csv(TEACHER / "split.csv").query("role == 'test'")["path"].iloc[0]
    for name, second in (("known", np.asarray(Image.open(FRAMES / held).resize((64, 64)))), ("new", picture(950))):
        pictures = [picture(940), second, picture(941), picture(942)]
        if kind == "video":
            video(tmp_path / f"{name}.mkv", pictures)
        else:
            for number, pixels in enumerate(pictures):
                save(tmp_path / name / f"{number}.webp", pixels)
    assert [path.split("/")[1].removesuffix(".mkv") for path in taken(tmp_path, per_study=2)[0]] == ["new", "new"]


def test_each_video_gives_as_many_frames_as_asked_and_other_files_are_named(tmp_path):
    pictures = [picture(960 + seed // 3) for seed in range(24)]
    video(tmp_path / "streamed.mkv", pictures, live="1")  # its header has no duration
    shutil.copy(tmp_path / "streamed.mkv", tmp_path / "second.TS")
    (tmp_path / "third.gvi").write_bytes(b"a maker's own format")
    paths, notes = taken(tmp_path, per_study=4)
    assert [int(path[-11:-4]) for path in paths] == [0, 6, 12, 18] * 2 and "third.gvi" in notes


def test_two_tracks_share_a_videos_frames(tmp_path):
    pictures = [np.hstack([picture(970 + seed), picture(980 + seed)]) for seed in range(6)]
    with av.open(str(tmp_path / "two.mkv"), "w") as file:
        tracks = [file.add_stream("ffv1", rate=2, width=64, height=64, pix_fmt="yuv444p") for _ in range(2)]
        for pair in pictures:
            for track, pixels in zip(tracks, np.hsplit(pair, 2), strict=True):
                file.mux(track.encode(av.VideoFrame.from_ndarray(pixels.copy(), "rgb24")))
    names = [path.rpartition("/")[2] for path in taken(tmp_path, per_study=4)[0]]
    assert sorted(names) == ["0000000-camera2.jpg", "0000000.jpg", "0000003-camera2.jpg", "0000003.jpg"]


def test_a_student_learns_from_unlabelled_frames_and_keeps_the_split(archive, tmp_path):
    settings = ["--data.root", FRAMES, "--data.unlabelled", archive, "--data.image_size", 24]
    fit("distil", tmp_path / "run", "--model.teacher", TEACHER, *settings)
    student, teacher = load_model(tmp_path / "run"), load_model(TEACHER)
    assert student.origin.fingerprints == teacher.origin.fingerprints and student.network.architecture.views == 1
    assert len(student.origin.seen) == len(teacher.origin.seen) + 7 and student.gallery.labels.min() == 0
    assert Student.load_from_checkpoint(tmp_path / "run", teacher="gone").classes == teacher.classes
    wce("test", tmp_path / "run")
    family = ["--data.class_path", "wce_lightning.training.unlabelled.UnlabelledDataModule"]
    assert "Only a student" in refused(*fit_args("ce", tmp_path / "ce", *family, *settings))


def test_the_loss_is_the_divergence_from_the_teacher_plus_that_of_the_labels():
    data, teacher = module(), load_model(TEACHER)
    task = Student(teacher=TEACHER, classes=data.classes, rotations=1, softening=3, label_weight=0.2, **SMALL)
    task.prepare(data.info())
    torch.nn.init.normal_(task.eval().network.classifier.weight)
    frames = torch.from_numpy(np.stack([picture(seed, size=32) for seed in range(3)]))
    terms, logits = task.losses(frames[:, None], torch.tensor([2, -1, 0])), task(frames).logits
    single = teacher.network.heads(teacher.network.pool(teacher.network.encode(frames.movedim(-1, 1) / 255))).logits
    said, own = (single / 3).softmax(1), (logits / 3).softmax(1)
    torch.testing.assert_close(terms["teacher"], 0.8 * 9 * (said * (said / own).log()).sum() / 3, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(terms["cross_entropy"], -0.2 * logits.log_softmax(1)[[0, 2], [2, 0]].sum() / 3)


def test_a_teacher_that_trained_on_the_test_frames_is_refused(tmp_path):
    settings = ["--model.teacher", TEACHER, "--data.root", FRAMES, "--data.test_fraction", 0.6]
    assert "of this run's test frames" in refused(*fit_args("distil", tmp_path / "run", *settings))


@pytest.mark.slow
def test_a_cross_validation_teaches_with_the_members_that_may(tmp_path, in_process):
    wce("cv", *fit_args("ce", tmp_path / "cv", "--data.root", FRAMES, "--data.folds", 2)[1:])
    assert "1 of the 2 members" in fit("distil", tmp_path / "one", "--model.teacher", tmp_path / "cv", "--data.fold", 2)
    assert not load_model(tmp_path / "one").origin.leaks
    printed = fit("distil", tmp_path / "all", "--model.teacher", tmp_path / "cv", "--data.test_fraction", 0)
    assert f"The teacher is {tmp_path / 'cv'}." in printed
    wce("export", tmp_path / "all", "--int8", "--out", tmp_path / "student.onnx")
