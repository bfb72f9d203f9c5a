"""Every shipped experiment through the command line, and what is refused before training."""

import shutil

import numpy as np
import pytest
import torch

from tests.helpers import TINY, configs, fit, fit_args, picture, read_csv, read_json, refused, same_weights, save, wce
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.runs.callbacks import progress
from wce_lightning.training.batches import Needs
from wce_lightning.training.datamodule import FrameDataModule
from wce_lightning.training.tasks import DSCL, CrossEntropy


@pytest.mark.parametrize("name", sorted(file.stem for file in EXPERIMENTS.glob("*.yaml")))
def test_every_experiment_leaves_a_whole_run(runs, name):
    run = runs(name)
    assert list(read_csv(run / "split.csv")) == ["path", "label", "group", "role", "digest"]
    curves, record = read_csv(run / "metrics.csv"), read_json(run / "run.json")
    assert curves["epoch"][0] == 0 and curves["train/loss"][1:].notna().all()
    assert record["finished"] and record["seed"] == 0 and record["versions"]["torch"] in torch.__version__
    assert load_model(run).origin.fingerprints == record["fingerprints"]


@pytest.mark.parametrize("name", ["ce", "fast", "lesion2vec"])
def test_a_model_learns(runs, name):
    assert read_json(runs(name) / "metrics.json")["accuracy"] > 0.8


def test_pretraining_logs_both_losses_a_score_and_its_views(runs):
    logged = set(read_csv(runs("dscl") / "metrics.csv"))
    assert {"train/contrastive", "train/cross_entropy", "train/saliency_entropy_4", "val/knn_accuracy"} <= logged
    assert (runs("dscl") / "views.png").stat().st_size > 10_000


def test_the_maps_learn_from_the_contrastive_loss_and_their_backbone_does_not():
    torch.manual_seed(0)
    task = DSCL(classes=["a", "b"], image_size=64, backbone="test_resnet")
    terms = task.losses(torch.from_numpy(np.stack([picture(n) for n in range(4)]))[:, None], torch.arange(4) % 2)

    def learning(term, module):
        gradients = torch.autograd.grad(terms[term], list(module.parameters()), retain_graph=True, allow_unused=True)
        return [gradient is not None and bool(gradient.any()) for gradient in gradients]

    assert learning("contrastive", task.augmentor.maps) == [True] * 4
    assert not any(learning("contrastive", task.augmentor.backbone))
    assert any(learning("cross_entropy", task.augmentor.backbone))
    assert not any(learning("cross_entropy", task.augmentor.maps))
    assert sum(len(list(part)) for part in task.parameters_by_rate().values()) == len(list(task.parameters()))


def test_the_probe_leaves_its_encoder_as_it_was(runs):
    before, after = (load_model(runs(name)).network.encoder.state_dict() for name in ("dscl", "probe"))
    assert all(before[name].equal(after[name]) for name in before)
    assert read_csv(runs("dscl") / "split.csv").equals(read_csv(runs("probe") / "split.csv"))


def test_the_probe_refuses_an_encoder_that_saw_its_test_frames(runs, tmp_path):
    args = fit_args("probe", tmp_path / "run", "--model.encoder", runs("dscl"), "--data.fold", 2)
    assert "of this run's test frames" in refused(*args) and not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_stored_config_repeats_the_run_with_any_number_of_workers(runs, tmp_path):
    wce("fit", "--config", runs("dscl") / "config.yaml", "--data.num_workers", 2, "--out", tmp_path / "again")
    assert same_weights(runs("dscl"), tmp_path / "again")


@pytest.mark.slow
def test_checkpointed_activations_give_the_same_parameters(runs, frames, tmp_path):
    fit("dscl", tmp_path / "run", "--data.root", frames, "--model.checkpoint_activations", "true")
    torch.testing.assert_close(*(load_model(run).network.state_dict() for run in (runs("dscl"), tmp_path / "run")))


@pytest.mark.slow
def test_the_bare_command_reads_data_and_names_the_next(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wce("init")
    (tmp_path / "data").symlink_to(frames)
    overlays = [word for name in ("quick", "demo") for word in ("--config", f"experiments/overlays/{name}.yaml")]
    printed = wce("fit", "--config", "experiments/dscl.yaml", *overlays, *TINY, "--trainer.max_epochs", 1)
    assert "grouped by patient" in printed and "Warning" not in printed
    assert "wce test runs/dscl-probe" in wce(*printed.splitlines()[-1].split()[1:], *TINY)


def test_two_sets_train_as_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sets = {
        "CAD-CAP": "normal inflammatory vascularlesions",
        "KID": "normal-small-bowel inflammatory vascular polypoids",
    }
    folders = [f"data/{name}/{label}" for name, labels in sets.items() for label in labels.split()]
    for number in range(70):
        save(tmp_path / folders[number % 7] / f"{number}.png", picture(number))
    assert "leaves out 10 frames of polypoids" in fit("ce overlays/cadcap_kid", "run")
    counts = read_csv(tmp_path / "run" / "split.csv")["label"].value_counts().to_dict()
    assert counts == {"normal": 20, "inflammatory": 20, "vascular": 20}


@pytest.mark.slow
def test_real_crohnipi_trains_as_lesion_or_normal(real, tmp_path):
    data = ["--data.root", real / "DataCrohnIPI", "--data.split", "official", "--trainer.max_epochs", 1]
    assert "Warning: This split leaks" in fit("ce overlays/crohnipi_binary", tmp_path / "run", *data)
    assert read_csv(tmp_path / "run" / "split.csv")["label"].value_counts().to_dict() == {
        "normal": 2124,
        "lesion": 1360,
    }


def test_no_unseen_or_test_frame_reaches_training(frames, tmp_path, monkeypatch):
    opened, load = set(), Preprocessing.load

    def watched(self, file):
        if self.size > 32:  # the split itself compares smaller thumbnails
            opened.add(str(file).removeprefix(f"{frames}/"))
        return load(self, file)

    monkeypatch.setattr(Preprocessing, "load", watched)
    settings = ["--data.unseen", "vascular", "--data.cache_gb", 0, "--data.image_size", 40]
    fit("lesion2vec", tmp_path / "run", "--data.root", frames, *settings)
    split = read_csv(tmp_path / "run" / "split.csv")
    assert set(split.query("label == 'vascular'")["role"]) == {"test"}
    assert opened == set(split.query("role != 'test'")["path"])
    assert list(load_model(tmp_path / "run").classes) == ["inflammatory", "normal"]


def test_class_weights_even_out_the_classes(frames):
    data = FrameDataModule(str(frames), label_map={"normal": "normal", "*": "lesion"}, image_size=32)
    task = CrossEntropy(classes=data.classes, image_size=32, backbone="test_resnet", class_weights=1)
    task.prepare(data.info())
    lesion, normal = task.loss_weights.numpy() * np.bincount(data.labels["train"])
    assert lesion == pytest.approx(normal) and data.needs == Needs()


@pytest.mark.slow
def test_warnings_come_for_a_slow_recipe_accumulation_and_a_leak(frames, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_TOO_LONG", 0)
    settings = ["--trainer.accumulate_grad_batches", 2, "--data.split", "random"]
    printed = fit("dscl", tmp_path / "run", "--data.root", frames, *settings)
    for words in ("overlays/quick.yaml", "does not enlarge a contrastive batch", "patients on both sides"):
        assert words in printed


@pytest.mark.parametrize(
    ("experiment", "flags", "message"),
    [
        ("ce", "--data.root nowhere", "nowhere does not exist"),
        ("ce", "--data.root .", "holds no images"),
        ("ce", '--data.label_map {"*":"one"}', "two classes or more"),
        ("ce", "--data.bacth_size 8", "Did you mean data.batch_size?"),
        ("dscl", "--model.temprature 1", "Did you mean model.temperature?"),
        ("ce", "--data.batch_size 0", "data.batch_size is 0"),
        ("ce", "--data.image_size 100000", "from 16 to 8192"),
        ("ce", "--data.fold 9", "one of 1, 2, 3, 4, 5"),
        ("ce", "--data.split official", "no official split"),
        ("ce", "--model.backbone resnet81", "no backbone called"),
        ("ce", "--model.pretrained true", "--model.weights FILE"),
        ("ce", "--config missing.yaml", "missing.yaml does not exist"),
        ("ce", "--trainer.accelerator abacus", "abacus"),
        ("fast", "--model.rotations 8", "from 1 to 4"),
        ("fast", "--model.stages 0 --model.second_view zoom", "Set model.stages from 1 to 4"),
        ("probe", "", "encoder"),
        ("lesion2vec", "--data.unseen polyp", "vascular (50 frames)"),
        ("lesion2vec", "--data.frames_per_class 1", "holds no triplet"),
    ],
)
def test_bad_input_is_refused_before_training(frames, tmp_path, monkeypatch, experiment, flags, message):
    monkeypatch.chdir(tmp_path)
    assert message in refused(*fit_args(experiment, "run", "--data.root", frames, *flags.split()))
    assert not (tmp_path / "run").exists()


def test_an_unreadable_frame_is_named(frames, tmp_path):
    data = shutil.copytree(frames, tmp_path / "data")
    (data / "frames" / "p03_004.jpg").write_bytes((data / "frames" / "p03_004.jpg").read_bytes()[:700])
    assert "p03_004.jpg is not a readable image" in refused(*fit_args("ce", tmp_path / "run", "--data.root", data))


def test_an_existing_run_is_kept(runs, frames):
    before = (runs("ce") / "last.ckpt").read_bytes()
    assert "--resume" in refused("fit", *configs("ce"), "--data.root", frames, "--out", runs("ce"))
    assert (runs("ce") / "last.ckpt").read_bytes() == before


def test_a_config_reads_1e_2_as_a_number(frames, tmp_path):
    (tmp_path / "rate.yaml").write_text("model:\n  init_args:\n    optimizer:\n      lr: 1e-2\n")
    fit("ce", tmp_path / "run", "--data.root", frames, "--config", tmp_path / "rate.yaml")
    assert "  lr: 0.01\n" in (tmp_path / "run" / "config.yaml").read_text()
