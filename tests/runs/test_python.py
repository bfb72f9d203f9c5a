"""`wce.fit` and `wce.cv` with Python's values."""

import logging
import subprocess
import sys
import warnings

import numpy as np
import pytest
from pytorch_lightning.callbacks import EarlyStopping

import wce_lightning as wce
from tests.helpers import FIXTURES, TINY, configs, finish, read_csv, same_weights, start
from wce_lightning.errors import InputError
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.runs import crossval
from wce_lightning.storage.run_folder import RunFolder
from wce_lightning.training.optimizers import Optimizer
from wce_lightning.training.tasks import CrossEntropy

FRAMES = FIXTURES / "format-2" / "frames"
DEMO = [EXPERIMENTS / "ce.yaml", EXPERIMENTS / "overlays" / "demo.yaml"]
SMALL = {
    "data": {"root": FRAMES, "image_size": 32, "source_size": 64, "folds": 2},
    "trainer": {"max_epochs": 2, "accelerator": "cpu", "precision": "32-true"},
}


def test_values_and_words_make_the_same_run(tmp_path):
    flags = ["--data.root", FRAMES, "--data.folds", 2, "--model.optimizer.lr", 0.002, "--model.label_smoothing", 0.2]
    typed = wce.fit(*configs("ce", "overlays/demo"), *TINY, *flags, "--seed_everything", 4, "--out", tmp_path / "words")
    given = wce.fit(
        config=[*DEMO, {"trainer": SMALL["trainer"] | {"max_epochs": 9}}],
        model={"optimizer": {"lr": np.float64(0.002)}},
        data=SMALL["data"],
        seed=4,
        out=tmp_path / "values",
        model_label_smoothing=0.2,
        trainer_max_epochs=2,
    )
    assert RunFolder(given).settings() == RunFolder(typed).settings() and same_weights(given, typed)
    wce.fit(out=given, resume=True, trainer={"max_epochs": 3})
    assert read_csv(given / "metrics.csv")["epoch"].tolist() == [0, 1, 2, 3]


def test_the_folds_of_a_class_that_only_this_process_knows_run_here(tmp_path, monkeypatch, no_reports):
    class Doubled(CrossEntropy):
        def __init__(self, factor: float = 1.0, **kwargs):
            super().__init__(**kwargs)
            self.factor = factor

        def losses(self, frames, labels):
            plain = sum(super().losses(frames, labels).values())
            return {"plain": plain, "more": self.factor * plain}

    monkeypatch.setattr(crossval, "spawn_fold", lambda out, fold: pytest.fail("no other process knows the class"))
    model = {"class_path": Doubled, "factor": 2, "backbone": "test_resnet", "optimizer": Optimizer("adamw", 0.002)}
    scores = wce.cv(model=model, **SMALL, out=tmp_path, folds=[2], seeds=range(1, 2))
    curves = read_csv(tmp_path / "seed-1" / "fold-2" / "metrics.csv")[1:]
    assert curves["train/more"].tolist() == pytest.approx(2 * curves["train/plain"]) and scores["missing_folds"] == [1]
    assert "Doubled" not in globals()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"folds": 3}, 'data={"folds": 3} makes three'),
        ({"trainer": {"callbacks": [EarlyStopping("val/accuracy")]}}, '{"class_path": EarlyStopping'),
        ({"data": {"bacth_size": 3}}, "Did you mean data.batch_size?"),
        ({"max_epochs": 3}, "Did you mean trainer.max_epochs?"),
        ({"model": {"class_path": dict}}, 'Setting "model"'),
        ({"data": {"fold": 1}}, "chooses the fold itself"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(tmp_path, arguments, message):
    with pytest.raises(InputError) as error:
        wce.cv(config=DEMO, out=tmp_path / "cv", **arguments)
    assert message in str(error.value) and not (tmp_path / "cv").exists()


def test_a_users_own_log_lines_and_warnings_still_show(tmp_path, monkeypatch, caplog):
    def speak(self):
        logging.getLogger("mine").warning("my line")
        warnings.warn("my warning", stacklevel=1)

    monkeypatch.setattr(CrossEntropy, "on_train_start", speak)
    lightning = logging.getLogger("pytorch_lightning")
    level, filters = lightning.level, list(warnings.filters)
    with pytest.warns(UserWarning) as caught:
        wce.fit(config=DEMO, **SMALL, out=tmp_path)
    assert [str(one.message) for one in caught] == ["my warning"] and caplog.messages == ["my line"]
    assert lightning.level == level < logging.ERROR and warnings.filters == filters


NOTEBOOK = """
import sys

import wce_lightning as wce
from wce_lightning.training.tasks import CrossEntropy


class Mine(CrossEntropy):
    def __init__(self, scale: float = 1.0, **kwargs):
        super().__init__(**kwargs)


settings = {"config": sys.argv[1:3], "data": {"root": sys.argv[3], "image_size": 32, "folds": 2}}
wce.cv(model=Mine, model_scale=2, trainer={"max_epochs": 1, "accelerator": "cpu"}, out="cv", **settings)
wce.test("cv/fold-1", out="again")
"""


@pytest.mark.slow
def test_a_notebooks_class_is_cross_validated_without_a_librarys_notice(tmp_path):
    process = start(*DEMO, FRAMES, program=("-c", NOTEBOOK), cwd=tmp_path, stdin=subprocess.DEVNULL)
    printed = finish(process)
    assert len(read_csv(tmp_path / "cv" / "predictions.csv")) == 30
    notices = ("Seed set", "GPU available", "Tip:", "Warning: Jsonargparse", "Trainer.fit", ".py:", sys.prefix)
    assert [notice for notice in notices if notice in printed] == [], printed
