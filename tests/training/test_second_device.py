"""Every task on a pretend GPU, which computes on the CPU and is as strict as CUDA about where a tensor is."""

import pytest

from tests.helpers import configs, finish, read_json, start
from wce_lightning.arguments.words import read_config_file
from wce_lightning.training import tasks

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("second device")]

RECIPES = ["dscl", "probe", "ce", "strong", "sampler", "lesion2vec", "multilabel", "distil"]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """A function from a case's name to what came of it. One process runs them all."""
    folder = tmp_path_factory.mktemp("second-device")
    finish(start(folder, *RECIPES, program=("-m", "tests.training.on_pretend_gpu")))
    outcomes = read_json(folder / "outcomes.json")

    def of(case):
        assert "error" not in outcomes[case], outcomes[case]["error"]
        return outcomes[case]

    return of


def test_the_recipes_cover_every_task():
    paths = [read_config_file(configs(name)[1])["model"]["class_path"] for name in RECIPES]
    assert {path.rpartition(".")[2] for path in paths} == set(tasks.__all__) - {"Task"}


@pytest.mark.parametrize("name", RECIPES)
def test_fit_test_and_predict_compute_on_the_device(outcome, name):
    operations = outcome(name)
    assert min(operations[command] for command in ("fit", "test", "predict")) > 100


def test_a_plain_trainer_predicts_there_and_no_fit_leaves_its_frames_behind(outcome):
    found = outcome("bare")
    assert found["predicted"] == found["frames"] > 0
    assert found["left"] < found["training pixels"] <= found["held"]


@pytest.mark.parametrize(("fault", "refusal"), [("ForgetsTheDevice", "with the CPU"), ("ReadsWithNumpy", ".numpy()")])
def test_a_planted_fault_that_passes_on_the_cpu_fails_there(outcome, fault, refusal):
    assert refusal in outcome(fault)["refusal"]
