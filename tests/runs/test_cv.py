import signal

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.helpers import TINY, configs, finish, fit, read_csv, read_json, refused, same_weights, start, wce
from wce_lightning.evaluation.frames.results import read_results
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.predictor import BATCH
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.reporting.run.methods.training import training_texts
from wce_lightning.reporting.run.recipes import read_recipes
from wce_lightning.runs import crossval
from wce_lightning.runs.cv_plan import probe_settings
from wce_lightning.runs.layers import Values, read_words
from wce_lightning.runs.report import task_description
from wce_lightning.runs.settings import FitSettings


def cv_args(experiment, frames, out, *args):
    files = configs(*experiment.split(), "overlays/demo")
    return ["cv", *files, *TINY, "--data.root", frames, "--data.folds", 2, "--out", out, *args]


def test_folds_pool_to_scikit_learns_scores(frames, tmp_path, in_process, no_reports):
    out = tmp_path / "cv"
    wce(*cv_args("ce", frames, out, "--data.batch_size", 6))
    rows, metrics = read_csv(out / "predictions.csv"), read_json(out / "metrics.json")
    assert sorted(rows["path"]) == sorted(read_csv(frames / "manifest.csv")["path"])
    true, called = rows["label"], rows["predicted"]
    expected = {
        "accuracy": sk.accuracy_score(true, called),
        "balanced_accuracy": sk.balanced_accuracy_score(true, called),
        "macro_f1": sk.f1_score(true, called, average="macro"),
        "kappa": sk.cohen_kappa_score(true, called),
        "mcc": sk.matthews_corrcoef(true, called),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    by_fold = (true == called).groupby(rows["fold"]).mean()
    assert metrics["over_folds"]["accuracy"]["deviation"] == pytest.approx(np.std(by_fold, ddof=1))


@pytest.mark.slow
def test_a_failed_fold_is_named_and_tried_again_alone(either_kind, tmp_path, in_process):
    args = cv_args(*either_kind, tmp_path / "cv")
    assert "incomplete" in wce(*args, "--folds", 1)
    (tmp_path / "cv" / "fold-2").write_text("in the way")
    assert "Fold 2 failed. These scores cover only the others" in wce(*args, code=1)
    assert read_json(tmp_path / "cv" / "metrics.json")["missing_folds"] == [2]
    page = (tmp_path / "cv" / "report.html").read_text()
    assert "Incomplete: fold 2" in page and "Fold 2 failed or did not run, so the scores cover 1 of the 2." in page
    (tmp_path / "cv" / "fold-2").unlink()
    assert "trainer.max_epochs from 2 to 3" in refused(*args, "--trainer.max_epochs", 3)
    wce(*args)
    tested = read_csv(tmp_path / "cv" / "predictions.csv")["path"]
    assert in_process == [1, 2, 2] and sorted(tested) == sorted(
        read_csv(tmp_path / "cv" / "fold-1" / "split.csv")["path"]
    )


@pytest.mark.parametrize("file", sorted((EXPERIMENTS / "ablations").glob("*.yaml")), ids=lambda file: file.stem)
def test_an_ablation_is_what_its_name_says(file):
    settings = FitSettings(read_words([*configs("dscl"), "--config", file])).config.model.init_args
    assert (settings.augmentor, settings.decoupled) == (file.stem.startswith("sa_"), file.stem.endswith("_dscl"))


@pytest.mark.slow
def test_two_stages_run_and_compare(frames, tmp_path, in_process, no_reports):
    run = tmp_path / "simclr_scl"
    wce(*cv_args("dscl ablations/simclr_scl", frames, run, "--folds", 1, "--trainer.max_epochs", 1))
    assert read_csv(run / "fold-1" / "split.csv").equals(read_csv(run / "pretrain" / "fold-1" / "split.csv"))
    results = read_results(run)
    said = training_texts(results, read_recipes(results), task_description)["Pretraining"]
    assert "(SCL;" in said and "SimCLR's scheme" in said and "DSCL" not in said and "Augmentor" not in said
    assert "Fold 1 is already finished" in wce("cv", "--config", run / "config.yaml", "--folds", 1, "--out", run)
    wce("compare", run, "--out", tmp_path / "table", "--quoted")
    table = read_csv(tmp_path / "table" / "compare.csv").set_index("run")
    assert table["source"]["Qiu et al."] == "quoted"
    assert table["accuracy"][run.name] == pytest.approx(read_json(run / "metrics.json")["accuracy"])


def test_the_probe_takes_its_recipe_except_where_overlays_and_flags_spoke():
    args = [*configs("dscl", "ablations/simclr_scl"), "--model.optimizer.lr", "1e-5", "--data.batch_size", "8"]
    pretraining = FitSettings(read_words([*args, "--model.label_smoothing", "0.1"])).resolved()
    probe = probe_settings(pretraining, "probe.yaml", Values.read(args[1]), [Values({"data": {"balance": 1}})])
    model, data = probe["model"]["init_args"], probe["data"]
    assert probe["model"]["class_path"].endswith("LinearProbe") and not {"temperature", "encoder"} & set(model)
    assert (probe["trainer"]["max_epochs"], model["optimizer"]["lr"], data["batch_size"]) == (10, 1e-5, 8)
    assert (model["label_smoothing"], data["balance"], data["augmentation"]["simclr"]) == (0.1, 1, False)


def test_without_test_frames_cv_refuses_and_fit_suggests_no_test(frames, tmp_path):
    assert "nothing to test on" in refused(*cv_args("ce", frames, tmp_path / "run", "--data.test_fraction", 0))
    printed = fit("ce", tmp_path / "run", "--data.root", frames, "--data.test_fraction", 0, "--trainer.max_epochs", 1)
    assert "wce predict" in printed and "wce test" not in printed


OWN_TASK = """
import threading

from wce_lightning.training.tasks import CrossEntropy


class Waiting(CrossEntropy):
    def on_fit_start(self):
        print("waiting", flush=True)
        threading.Event().wait(900)
"""


@pytest.mark.slow
def test_a_fold_finds_a_class_in_this_folder_and_ends_when_cv_is_killed(frames, tmp_path):
    (tmp_path / "my_task.py").write_text(OWN_TASK)
    process = start(*cv_args("ce", frames, "cv", "--model", "my_task.Waiting"), cwd=tmp_path)
    assert any(line == "waiting\n" for line in process.stdout)
    process.kill()
    finish(process, -signal.SIGKILL)  # it reads until the fold too has let go of the output


@pytest.mark.slow
def test_a_fold_trains_on_two_devices_and_is_tested_on_one(frames, tmp_path, no_reports):
    devices = ["--trainer.devices", 2, "--trainer.strategy", "ddp", "--trainer.max_epochs", 1]
    wce(*cv_args("ce overlays/wandb", frames, tmp_path, "--folds", 1, *devices))
    split = read_csv(tmp_path / "fold-1" / "split.csv")
    assert read_json(tmp_path / "fold-1" / "run.json")["hardware"]["devices"] == 2
    assert read_json(tmp_path / "metrics.json")["frames"] == (split["role"] == "test").sum()
    assert len(list(tmp_path.glob("wandb/offline-run-*"))) == 1


@pytest.mark.parametrize(("number", "memory"), [(signal.SIGKILL, True), (signal.SIGSEGV, False)])
def test_a_fold_that_a_signal_ends_is_given_a_cause(frames, tmp_path, monkeypatch, number, memory):
    monkeypatch.setattr(crossval, "spawn_fold", lambda out, fold: -number)
    printed = wce(*cv_args("ce", frames, tmp_path / "cv", "--folds", 2), code=1)
    assert f"Fold 2 was ended by signal {number:d}" in printed and ("memory runs out" in printed) == memory


@pytest.mark.slow
@pytest.mark.parametrize(("training", "scoring"), [(8, 8), (40, BATCH)])
def test_a_smaller_batch_holds_for_scoring_too(
    frames, tmp_path, in_process, no_reports, monkeypatch, training, scoring
):
    sizes, run_files = [], TorchPredictor.run_files

    def counted(self, *args):
        sizes.append(self.batch)
        return run_files(self, *args)

    monkeypatch.setattr(TorchPredictor, "run_files", counted)
    wce(*cv_args("ce", frames, tmp_path / "cv", "--folds", 1, "--trainer.max_epochs", 1, "--data.batch_size", training))
    assert max(sizes) == scoring


@pytest.mark.slow
def test_seeds_share_the_split_and_give_their_spread(frames, tmp_path, in_process, no_reports):
    out = tmp_path / "cv"
    args = cv_args("ce", frames, out, "--data.test_fraction", 0.3, "--trainer.max_epochs", 1)
    wce(*args, "--seeds", 5)
    assert "made with --seeds" in refused(*args)
    assert "data.batch_size from 24 to 8" in refused(*args, "--seeds", 6, "--data.batch_size", 8)
    wce(*args, "--seeds", 5, 0)
    runs, metrics = [out / f"seed-{seed}" / "fold-1" for seed in (0, 5)], read_json(out / "metrics.json")
    assert [read_json(run / "run.json")["seed"] for run in runs] == metrics["seeds"] == [0, 5] and in_process == [1, 1]
    assert read_csv(runs[0] / "split.csv").equals(read_csv(runs[1] / "split.csv")) and not same_weights(*runs)
    each = [read_json(run / "metrics.json")["accuracy"] for run in runs]
    spread = metrics["over_seeds"]["accuracy"]
    assert (spread["mean"], spread["deviation"]) == pytest.approx((np.mean(each), np.std(each, ddof=1)))
