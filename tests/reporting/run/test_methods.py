"""The text for a manuscript, against what a run's checkpoint and files show that it did."""

import re
from dataclasses import replace

import pytest
import torch
import yaml

from tests.helpers import read_csv
from tests.made_predictions import MADE_UP, pooled, predictions
from wce_lightning.evaluation.frames.pooling import pool_folds
from wce_lightning.evaluation.frames.results import pool_seeds, read_results
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.inference.checkpoint import load_model, read_checkpoint
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.reporting.run.methods.data import data_text
from wce_lightning.reporting.run.methods.evaluation import evaluation_text, results_text
from wce_lightning.reporting.run.methods.training import training_texts
from wce_lightning.reporting.run.recipes import read_recipes
from wce_lightning.reporting.run.score_tables import summary_text
from wce_lightning.runs.report import task_description
from wce_lightning.training.tasks import CrossEntropy

OWN_WORDS = {
    "ce": "the loss was cross-entropy.",
    "distil": "distilled from a teacher",
    "dscl": "decoupled supervised contrastive loss",
    "efficientnet": "label smoothing of 0.05",
    "fast": "label smoothing of 0.05",
    "lesion2vec": "triplet loss",
    "multilabel": "sigmoid output for each of 2 labels",
    "probe": "stayed frozen",
    "sampler": "saliency sampler",
    "strong": "at each position",
}


def training_of(run):
    results = read_results(run)
    return training_texts(results, read_recipes(results), task_description)


def views_in_testing(model):
    seen = []
    model.network.encoder.register_forward_hook(lambda module, given, output: seen.append(len(given[0])))
    model.network.eval()(torch.zeros(1, model.preprocessing.size, model.preprocessing.size, 3, dtype=torch.uint8))
    return sum(seen)


@pytest.mark.parametrize("name", sorted(file.stem for file in EXPERIMENTS.glob("*.yaml")))
def test_every_recipe_is_described_as_its_checkpoint_shows_it(runs, name):
    text = training_of(runs("probe"))["Pretraining"] if name == "dscl" else training_of(runs(name))["Training"]
    stored, model = read_checkpoint(runs(name)), load_model(runs(name))
    assert OWN_WORDS[name] in text and str(runs(name).parent) not in text
    assert ("[" in text) == (name == "distil")  # only the teacher is left to the authors

    assert f" epochs ({stored['global_step']} steps)" in text
    assert ("moving average" in text) == ("current_model_state" in stored) != ("the last step" in text)
    assert ("whitened" in text) == any("whitening" in key for key in stored["state_dict"])
    assert ("cut after stage 3" in text) == (not any("layer4" in key for key in model.network.encoder.state_dict()))
    views = views_in_testing(model)
    assert re.findall(r"averaged over (\d+) views", text) == ([str(views)] if views > 1 else [])

    groups = stored["optimizer_states"][0]["param_groups"]
    said = {float(rate) for rate in re.findall(r"([\d.]+) for ", text)}
    used = {group["initial_lr"] for group in groups}
    assert said <= used and (said == used) != ("times the rate of the one above" in text)
    decay = max(group["weight_decay"] for group in groups)
    assert (f"a weight decay of {decay:g}" if decay else "no weight decay") in text


def test_a_probe_is_described_after_its_pretraining(runs):
    texts = training_of(runs("probe"))
    assert list(texts) == ["Pretraining", "Training"] and "Saliency Augmentor" in texts["Pretraining"]


def test_the_data_is_counted_as_in_the_split(runs):
    results, split = read_results(runs("ce")), read_csv(runs("ce") / "split.csv")
    text, sizes = data_text(results.scores, read_recipes(results)), split["role"].value_counts()
    assert f"{len(split)} labelled frames from {split['group'].nunique()} patients" in text
    assert f"{sizes['train']} frames for training and {sizes['val']} for validation" in text
    assert f"The test set was {sizes['test']} frames" in text


@pytest.mark.parametrize("folds", [1, 2])
def test_one_test_set_is_not_called_a_cross_validation(folds):
    made = predictions(["normal", "ulcer"], [[0.9, 0.1], [0.2, 0.8]] * 4, ["normal", "ulcer"] * 4)
    leaking = replace(MADE_UP, leaks=True, verdict="It leaks.")
    parts = {
        fold: Scores(replace(made, frames=made.frames.assign(fold=str(fold))), leaking) for fold in range(1, folds + 1)
    }
    scores = pool_folds(parts, [])
    text = data_text(scores, []) + summary_text(scores)
    assert "It leaks." in text and ("The test set was 8 frames" in text) == (folds == 1)
    for words in ("cross-validated", "Pooled", "Over folds", "folds leak"):
        assert (words in text) == (folds > 1)


class Changed(CrossEntropy):
    pass


@pytest.mark.parametrize("class_path", [f"{__name__}.Changed", "not_imported.Task"])
def test_another_task_is_not_given_the_words_of_ours(own_run, class_path):
    file = own_run("ce") / "config.yaml"
    config = yaml.safe_load(file.read_text())
    config["model"]["class_path"] = class_path
    file.write_text(yaml.safe_dump(config))
    text = training_of(file.parent)["Training"]
    assert "[Describe its network, loss and optimiser.]" in text and "cross-entropy" not in text


def test_the_score_of_one_seed_is_not_given_as_that_of_all(tmp_path):
    for seed, wrong in enumerate((2, 6)):
        called = [[0.9, 0.1] if (row % 2 == 0) != (row < wrong) else [0.1, 0.9] for row in range(20)]
        made = predictions(["normal", "ulcer"], called, ["normal", "ulcer"] * 10, fold=["1"] * 10 + ["2"] * 10)
        pooled(tmp_path / f"seed-{seed}", made)
    scores = pool_seeds(tmp_path, [0, 1], [2]).scores
    over_seeds, one_seed = results_text(scores).split("With seed 0 alone")
    assert "Over 2 seeds" in over_seeds and ", accuracy 0.800 ± 0.141" in over_seeds and "CI" not in over_seeds
    assert ", accuracy 0.900 (95% CI" in one_seed and "With seed 2, a fold failed" in evaluation_text(scores, [])
