"""Two real processes on the CPU."""

import os
import socket

import pytest
import torch
from torch.utils.data import DistributedSampler

from tests.helpers import finish, read_csv, read_json, start, wce
from tests.training.two_processes import EXPERIMENTS, TASKS, task_and_batch
from wce_lightning.data.sources.own_readers import CLEANED
from wce_lightning.inference.adaptation.familiarity import fit_familiarity
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.training.datamodule import FrameDataModule

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ddp")]


@pytest.fixture(scope="module")
def folder(frames, tmp_path_factory):
    """Both ranks are started here, as a cluster does, so that one pair serves all the tests."""
    folder = tmp_path_factory.mktemp("ddp")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "OMP_NUM_THREADS": "1"}
    program = ("-m", "tests.training.two_processes")
    ranks = [start(frames, folder, program=program, env=shared | {"LOCAL_RANK": str(rank)}) for rank in (0, 1)]
    try:
        first, second = map(finish, ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert "Epoch 2/2" in first and "Epoch 2/2" not in second
    return folder


@pytest.mark.parametrize("name", TASKS)
def test_gradients_equal_those_of_the_joined_batch(folder, name):
    task, frames, labels = task_and_batch(name)
    sum(task.losses(frames, labels).values()).backward()
    expected = {key: weight.grad for key, weight in task.named_parameters()}
    largest = max(float(gradient.abs().max()) for gradient in expected.values())
    assert largest > 0
    torch.testing.assert_close(torch.load(folder / f"{name}.pt"), expected, atol=1e-3 * largest, rtol=0)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_task_trains_and_validates_each_frame_once(folder, name):
    assert read_json(folder / name / "run.json")["hardware"]["devices"] == 2
    logged = read_csv(folder / name / "metrics.csv").filter(regex="val/(knn_)?accuracy").iloc[-1, 0]
    assert f"{logged:.3f}" == wce("validate", folder / name).partition("Accuracy")[2].split()[0]


def test_familiarity_is_fitted_to_the_frames_of_both_ranks(folder):
    model = load_model(folder / "ce")
    data = FrameDataModule(**{name: value for name, value in model.origin.settings.items() if name != CLEANED})
    frames = torch.cat([frames for frames, _ in data.examples(model.built_by[1]["gallery_per_class"])[0]])
    shards = (list(DistributedSampler(frames, 2, rank, shuffle=False)) for rank in (0, 1))
    first, second = (fit_familiarity(model.network, [frames[rows]])["centre"] for rows in shards)
    torch.testing.assert_close(model.familiarity["centre"], (first + second) / 2)
    assert not torch.allclose(first, second, atol=1e-4)


def test_an_odd_number_of_test_frames_scores_as_in_one_process(folder):
    wce("test", folder / "lesion2vec", "--out", folder / "one")
    one, two = read_json(folder / "one" / "metrics.json"), read_json(folder / "two.json")
    assert one["frames"] % 2 == 1
    assert read_json(folder / "first-rank" / "metrics.json")["accuracy"] == one["accuracy"]
    for name in ("accuracy", "macro_f1", "macro_auroc", "lesion_auroc"):
        assert two[f"test/knn_{name}"] == pytest.approx(one[name], abs=1e-5)
