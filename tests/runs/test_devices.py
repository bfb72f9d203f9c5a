"""What a fit says of the machine, and what it refuses there."""

import itertools
import resource
import shutil
import sys

import pytest
import torch

from tests.helpers import FIXTURES, configs, fit_args, read_json, refused, wce
from tests.training.bare import SMALL, module, trainer
from wce_lightning.console import duration
from wce_lightning.errors import InputError
from wce_lightning.runs import forecast, memory, settings
from wce_lightning.runs.layers import read_words
from wce_lightning.storage.run_folder import RunFolder
from wce_lightning.training.tasks import CrossEntropy

FRAMES = ["--data.root", FIXTURES / "format-1" / "frames"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on memory")


def unprecise(out, *args):
    """The words of a brief fit that leaves the precision and the kind of device open."""
    brief = ["--data.image_size", 32, "--trainer.max_epochs", 1, "--trainer.limit_train_batches", 1]
    return ["fit", *configs("ce", "overlays/demo"), *FRAMES, *brief, *args, "--out", out]


def test_a_chosen_precision_is_named_and_follows_the_machine_when_the_run_resumes(tmp_path, monkeypatch):
    for epochs, precision in enumerate(("bf16-mixed", "32-true"), 1):
        monkeypatch.setattr(settings, "fastest_precision", lambda device, chosen=precision: chosen)
        printed = wce(*unprecise(tmp_path, "--trainer.accelerator", "cpu", "--trainer.max_epochs", epochs, "--resume"))
        assert f"Training on 1 x cpu, in {precision}." in printed and f"Epoch {epochs}/{epochs}" in printed
        assert read_json(tmp_path / "run.json")["hardware"]["precision"] == precision
        assert RunFolder(tmp_path).settings()["trainer"]["precision"] is None


def test_a_stored_precision_holds_on_any_machine(tmp_path, monkeypatch):
    """A release stored the precision that it chose as if the user had given it."""
    monkeypatch.setattr(settings, "fastest_precision", lambda device: "bf16-mixed")
    run = shutil.copytree(FIXTURES / "format-1" / "unfinished-dscl", tmp_path / "run")
    again = [*configs("dscl"), "--out", run, "--resume"]
    assert settings.FitSettings(read_words(again)).config.trainer.precision == "32-true"
    changed = refused("fit", "--out", run, "--resume", *FRAMES, "--trainer.precision", "bf16-mixed")
    assert "trainer.precision from 32-true to bf16-mixed" in changed


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that cannot start CUDA")
@pytest.mark.parametrize("command", ["fit", "cv"])
def test_a_gpu_that_torch_cannot_use_is_refused(tmp_path, monkeypatch, command):
    monkeypatch.setattr(torch.cuda, "_device_count_nvml", lambda: 1)
    printed = refused(command, *unprecise(tmp_path / "run")[1:])
    assert "cannot use it" in printed and "--trainer.accelerator cpu" in printed and not (tmp_path / "run").exists()


@pytest.fixture
def slurm_job(monkeypatch):
    """A function that sets the variables of the first task of a job."""

    def start(**counts):
        place = {"JOB_NAME": "job", "JOB_ID": 7, "PROCID": 0, "LOCALID": 0, "NODEID": 0, "NNODES": 1}
        for name, value in (place | counts).items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))

    return start


@pytest.mark.parametrize(
    ("job", "remedy"),
    [
        ({"NTASKS": 1}, "--nodes=1 --ntasks-per-node=4"),
        ({"NTASKS": 4}, "--ntasks-per-node=4"),
        ({"NTASKS": 8, "NTASKS_PER_NODE": 4, "NNODES": 2}, "trainer.num_nodes"),
    ],
)
def test_slurm_tasks_that_are_not_the_devices_are_refused(tmp_path, slurm_job, job, remedy):
    slurm_job(**job)
    assert remedy in refused(*fit_args("ce overlays/ddp", tmp_path / "run", *FRAMES, "--trainer.devices", 4))
    assert not (tmp_path / "run").exists()


def test_the_two_node_script_passes_that_check(slurm_job):
    slurm_job(NTASKS=8, NTASKS_PER_NODE=4, NNODES=2)
    words = fit_args("ce overlays/ddp", "unused", *FRAMES, "--trainer.devices", 4, "--trainer.num_nodes", 2)
    parsed = settings.FitSettings(read_words(words[1:]))
    parsed.build()
    assert parsed.trainer.world_size == 8


def test_a_plain_trainer_is_refused_one_task_for_four_devices(tmp_path, slurm_job, monkeypatch):
    slurm_job(NTASKS=1)
    data, own = module(), trainer(tmp_path, devices=4, strategy="ddp", max_epochs=1)
    monkeypatch.setattr(own.strategy, "setup_distributed", lambda: None)
    with pytest.raises(InputError, match="--ntasks-per-node=4"):
        own.fit(CrossEntropy(classes=data.classes, **SMALL), data)


def test_convolutions_keep_all_their_bits_for_as_long_as_a_trainer_runs(tmp_path):
    seen = []

    class Looks(CrossEntropy):
        def losses(self, frames, labels):
            seen.append(torch.backends.cudnn.allow_tf32)
            raise ZeroDivisionError

    data = module()
    with pytest.raises(ZeroDivisionError):
        trainer(tmp_path, max_epochs=1, num_sanity_val_steps=0).fit(Looks(classes=data.classes, **SMALL), data)
    assert seen == [False] and torch.backends.cudnn.allow_tf32


def before_training(monkeypatch, out, *args):
    """Return what a fit prints up to where it would decode its frames, and its data module."""
    built = []

    def stop(data, stage):
        built.append(data)
        raise InputError("Stopped.")

    monkeypatch.setattr(settings.FrameDataModule, "setup", stop)
    monkeypatch.setattr(forecast, "perf_counter", itertools.count(step=4).__next__)  # a second for each frame
    return wce(*fit_args("dscl", out, *FRAMES, "--data.batch_size", 8, *args), code=2), built[0]


def test_a_run_of_days_says_so_before_it_decodes_a_frame(tmp_path, monkeypatch):
    printed, data = before_training(monkeypatch, tmp_path, "--trainer.max_epochs", 2000)
    passes = 2000 * len(data.training_batches()) * 8 * 6
    assert f"takes about {duration(passes)}" in printed and "overlays/quick.yaml" in printed
    for limit in (["--trainer.max_steps", 200], ["--trainer.max_time", "00:01:00:00"]):
        assert "takes about" not in before_training(monkeypatch, tmp_path, "--trainer.max_epochs", 2000, *limit)[0]


def test_the_forecast_leaves_the_network_and_the_random_numbers_alone(tmp_path):
    data = module()
    task = CrossEntropy(classes=data.classes, **SMALL)
    before, state = {name: one.clone() for name, one in task.state_dict().items()}, torch.get_rng_state()
    assert forecast.seconds_on_cpu(trainer(tmp_path, max_epochs=1000), task, data) > 0
    torch.testing.assert_close(task.state_dict(), before, rtol=0, atol=0)
    assert torch.get_rng_state().equal(state) and all(one.grad is None for one in task.parameters())


@linux_only
def test_a_run_that_needs_more_memory_than_is_free_stops_with_advice(tmp_path, monkeypatch):
    limits, granted = resource.getrlimit(resource.RLIMIT_DATA), []

    def allocate(self):
        granted.append(torch.empty(2**33, dtype=torch.uint8).numel())  # never touched, so it takes no memory

    monkeypatch.setattr(memory, "free_memory", lambda: 2**30)
    monkeypatch.setattr(CrossEntropy, "on_train_start", allocate)
    printed = wce(*fit_args("ce", tmp_path, *FRAMES), code=1)
    assert "ran out of memory" in printed and "overlays/quick.yaml" in printed and not granted
    assert resource.getrlimit(resource.RLIMIT_DATA) == limits


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {}, 9_216_000),
        (
            "0::/job/step",
            {"2/job/step/memory.max": "max", "2/job/memory.max": "5000", "2/job/memory.stat": "anon 2000"},
            3000,
        ),
        ("4:memory:/job", {"1/job/memory.limit_in_bytes": "5000", "1/job/memory.stat": "rss 1\ntotal_rss 500"}, 4500),
        ("4:memory:/docker/1a", {"1/memory.limit_in_bytes": "7000"}, 7000),
    ],
)
def test_free_memory_heeds_the_limit_of_a_job_or_a_container(tmp_path, monkeypatch, membership, files, expected):
    machine = "MemTotal:  99000 kB\nMemAvailable:    8000 kB\nSwapFree:   1000 kB"
    for name, text in (files | {"self/cgroup": membership, "meminfo": machine}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    groups = [(name, tmp_path / ("1" if name else "2"), *rest) for name, _, *rest in memory._CONTROL_GROUPS]
    monkeypatch.setattr(memory, "_PROC", tmp_path)
    monkeypatch.setattr(memory, "_CONTROL_GROUPS", groups)
    assert memory.free_memory() == expected
