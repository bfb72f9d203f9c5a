"""Each fault is really caused, and nothing is lost to it."""

import resource
import shlex
import shutil
import signal
from pathlib import Path

import pytest

import wce_lightning
from tests.helpers import finish, fit, fit_args, picture, read_csv, refused, same_weights, save, start, wce
from wce_lightning.calibration import Calibration
from wce_lightning.inference.checkpoint import load_model, read_checkpoint
from wce_lightning.training.tasks import CrossEntropy, Task

EPOCHS = ["--trainer.max_epochs", "6"]


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights_and_curves(frames, tmp_path):
    args = fit_args("dscl", tmp_path / "killed", "--data.root", frames, *EPOCHS)
    process = start(*args)
    next(line for line in process.stdout if line.startswith("Epoch 2/"))
    process.send_signal(signal.SIGSTOP)
    assert "Another process is writing" in refused(*args, "--resume")
    process.kill()
    finish(process, -signal.SIGKILL)
    assert read_checkpoint(tmp_path / "killed")["epoch"] < 5
    wce(*args, "--resume")
    fit("dscl", tmp_path / "unbroken", "--data.root", frames, *EPOCHS)
    assert same_weights(tmp_path / "killed", tmp_path / "unbroken")
    assert read_csv(tmp_path / "killed" / "metrics.csv").equals(read_csv(tmp_path / "unbroken" / "metrics.csv"))


@pytest.fixture
def foreground():
    """A shell starts its background jobs with Ctrl-C ignored, and the tests may be one."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("foreground")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_prints_the_command_that_resumes(frames, tmp_path, monkeypatch, number):
    losses = CrossEntropy.losses

    def interrupted(self, *batch):
        if self.global_step == 9:
            signal.raise_signal(number)
        return losses(self, *batch)

    with monkeypatch.context() as patch:
        patch.setattr(CrossEntropy, "losses", interrupted)
        printed = wce(*fit_args("ce", tmp_path / "a run", "--data.root", frames, *EPOCHS), code=128 + number)
    assert "has not finished" in wce("validate", tmp_path / "a run")
    wce(*shlex.split(printed.splitlines()[-1])[1:])
    fit("ce", tmp_path / "unbroken", "--data.root", frames, *EPOCHS)
    assert same_weights(tmp_path / "a run", tmp_path / "unbroken")


def stop_at(monkeypatch, epoch):
    """Send SIGTERM in the first step of an epoch, which is counted from 1."""
    monkeypatch.setattr(
        Task, "on_after_backward", lambda self: self.current_epoch + 1 == epoch and signal.raise_signal(signal.SIGTERM)
    )


@pytest.mark.parametrize("command", ["fit", "cv"])
def test_a_stop_in_the_first_epoch_does_not_say_that_anything_is_saved(
    frames, tmp_path, monkeypatch, in_process, command
):
    stop_at(monkeypatch, 1)
    printed = wce(command, *fit_args("fast", tmp_path, "--data.root", frames)[1:], code=143)
    assert "holds no model yet" in printed and "saved" not in printed and not list(tmp_path.rglob("*.ckpt"))


@pytest.mark.parametrize("average", [0, 0.5])
@pytest.mark.slow
def test_a_stop_between_validations_loses_one_epoch_and_keeps_no_stale_calibration(
    either_kind, tmp_path, monkeypatch, average
):
    experiment, data = either_kind
    settings = ["--data.root", data, "--data.batch_size", 12, "--model.average", average]
    settings += ["--trainer.max_epochs", 5, "--trainer.check_val_every_n_epoch", 2]
    run, unbroken = tmp_path / "run", tmp_path / "unbroken"
    with monkeypatch.context() as patch:
        stop_at(patch, 4)
        assert "is saved up to epoch 3" in wce(*fit_args(experiment, run, *settings), code=143)
    assert load_model(run).calibration == Calibration()
    fit(experiment, run, *settings, "--resume")
    fit(experiment, unbroken, *settings)
    assert same_weights(run, unbroken) and read_csv(run / "metrics.csv").equals(read_csv(unbroken / "metrics.csv"))
    assert load_model(run).calibration == load_model(unbroken).calibration != Calibration()
    assert "Validation frames of" in wce("validate", run)
    assert wce_lightning.test(run)["frames"] == (read_csv(run / "split.csv")["role"] == "test").sum()


@pytest.mark.slow
def test_a_stopped_run_that_is_given_no_more_epochs_ends_calibrated(frames, tmp_path, monkeypatch):
    settings = ["--data.root", frames, "--model.average", 0.5, "--model.optimizer.schedule", "constant"]
    settings += ["--model.optimizer.warmup", 0]
    run, planned = tmp_path / "run", tmp_path / "planned"
    with monkeypatch.context() as patch:
        stop_at(patch, 3)
        wce(*fit_args("fast", run, *settings, *EPOCHS), code=143)
    fit("fast", run, *settings, "--resume")
    fit("fast", planned, *settings)
    assert same_weights(run, planned) and read_checkpoint(run)["epoch"] == 1
    assert load_model(run).calibration == load_model(planned).calibration != Calibration()
    assert load_model(run).gallery.embeddings.equal(load_model(planned).gallery.embeddings)


@pytest.mark.slow
def test_resuming_names_what_changed_and_allows_more_epochs_and_a_move(frames, tmp_path):
    data, run = shutil.copytree(frames, tmp_path / "data"), tmp_path / "run"
    fit("ce", run, "--data.root", data)
    wce("test", run)
    assert "data.batch_size from 24 to 8" in refused("fit", "--out", run, "--resume", "--data.batch_size", 8)
    data, run = data.rename(tmp_path / "moved data"), run.rename(tmp_path / "moved run")
    assert "give --data.root" in refused("validate", run)
    wce("fit", "--out", run, "--resume", "--data.root", data, "--trainer.max_epochs", 3)
    assert read_csv(run / "metrics.csv")["epoch"].tolist() == [0, 1, 2, 3]
    assert "trained further after its test" in refused("report", run)
    save(data / "frames" / "p01_000.jpg", picture(5))
    assert "the data (a frame or label" in refused("fit", "--out", run, "--resume", "--trainer.max_epochs", 4)


@pytest.mark.slow
def test_a_full_disk_keeps_the_previous_checkpoint(own_run):
    run = own_run("sampler")
    before, limits = (run / "last.ckpt").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        printed = wce("fit", "--out", run, "--resume", "--trainer.max_epochs", 3, code=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Could not write" in printed and "last.ckpt" in printed
    assert (run / "last.ckpt").read_bytes() == before and not list(run.glob(".*.partial"))


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(frames, tmp_path, monkeypatch):
    def explode(self):
        if self.current_epoch == 1:
            self.network.classifier.weight.data.fill_(float("inf"))

    monkeypatch.setattr(CrossEntropy, "on_train_epoch_start", explode)
    assert "loss is not finite" in wce(*fit_args("ce", tmp_path / "run", "--data.root", frames), code=1)
    saved = read_checkpoint(tmp_path / "run")
    assert saved["epoch"] == 0 and all(weight.isfinite().all() for weight in saved["state_dict"].values())


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux's limit on memory")
@pytest.mark.slow
def test_running_out_of_memory_names_what_to_lower(frames, tmp_path, monkeypatch):
    limits = resource.getrlimit(resource.RLIMIT_AS)

    def squeeze(self):
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000, limits[1]))

    monkeypatch.setattr(CrossEntropy, "on_train_epoch_start", squeeze)
    sizes = ["--data.image_size", 512, "--data.batch_size", 100, "--model.backbone", "resnet18"]
    try:
        printed = wce(*fit_args("ce", tmp_path / "run", "--data.root", frames, *sizes), code=1)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    assert "ran out of memory. Lower data.batch_size" in printed


def test_an_unwritable_folder_is_refused(frames, tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot write" in refused(*fit_args("ce", tmp_path / "file" / "run", "--data.root", frames))


def test_a_strangers_run_folder_cannot_name_a_class_of_its_own(own_run, tmp_path):
    run = own_run("sampler")
    logger = f"logger:\n    class_path: pytorch_lightning.loggers.CSVLogger\n    init_args:\n      save_dir: {tmp_path}"
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("logger: false", logger))
    assert "CSVLogger" in refused("fit", "--out", run, "--resume", "--trainer.max_epochs", 3)
    assert not (tmp_path / "lightning_logs").exists()
