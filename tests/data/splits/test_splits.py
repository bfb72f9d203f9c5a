from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.data.splits.folds import make_fold
from tests.helpers import picture, read_csv, save
from wce_lightning.data.sources import read_frames
from wce_lightning.data.splits.groups import find_groups
from wce_lightning.data.splits.plan import SplitPlan, assign_folds, assign_roles, fold_numbers
from wce_lightning.data.table import frame_table
from wce_lightning.errors import InputError


def random_frames(seed):
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(count := rng.integers(6, 30)), rng.geometric(0.1, count))
    labels = (patient + rng.geometric(0.6, len(patient))) % rng.integers(2, 6)
    rows = pd.DataFrame({"path": range(len(patient)), "label": labels, ("patient", "video")[seed % 2]: patient})
    return frame_table(Path("/"), rows.astype(str), "test").frames, patient


@pytest.mark.parametrize("kind", ["grouped", "random"])
def test_each_frame_is_tested_once_and_no_group_crosses(kind):
    for seed in range(12):
        frames, patient = random_frames(seed)
        groups, plan = find_groups(frames, None), SplitPlan(kind, folds=2 + seed % 4, seed=seed)
        folds = assign_folds(frames, groups, plan)
        assert fold_numbers(folds) == list(range(1, plan.folds + 1))
        roles = np.array(
            [assign_roles(frames["label"].to_numpy(), folds, k, groups, plan) for k in fold_numbers(folds)]
        )
        assert ((roles == "test").sum(0) == 1).all()
        for one in roles:
            assert set(one) == {"train", "val", "test"}
            assert not set(patient[one == "train"]) & set(patient[one == "val"])
            assert kind == "random" or not set(patient[one == "test"]) & set(patient[one != "test"])


def test_a_70_30_split_is_stratified():
    frames = frame_table(
        Path("/"), pd.DataFrame({"path": range(200), "label": [0] * 160 + [1] * 40}).astype(str), ""
    ).frames
    folds = assign_folds(frames, find_groups(frames, None), SplitPlan("random", test_fraction=0.3))
    assert frames["label"][folds == "1"].value_counts().to_dict() == {"0": 48, "1": 12}


def test_without_ids_copies_stay_together(tmp_path):
    for number in range(20):
        pixels = picture(number, size=96)
        save(tmp_path / "ab"[number % 2] / f"{chr(97 + number)}x.png", pixels)
        save(tmp_path / "ab"[number % 2] / f"{chr(97 + number)}y.jpg", np.rot90(pixels))
    fold = make_fold(read_frames(tmp_path), SplitPlan())
    assert (fold.frames.groupby(fold.frames["path"].str[:3])["role"].nunique() == 1).all()
    assert "grouped by look-alike cluster" in fold.description and not fold.leakage.leaks


def test_a_fold_names_the_class_that_it_cannot_test(frames, tmp_path):
    rows = read_csv(frames / "manifest.csv").assign(path=lambda rows: f"{frames}/" + rows["path"])
    rows.loc[:1, "label"] = "polyp"
    rows.to_csv(tmp_path / "m.csv", index=False)
    said = [" ".join(make_fold(read_frames(tmp_path / "m.csv"), SplitPlan(), k).summary()) for k in range(1, 6)]
    assert sum("cannot test polyp" in text for text in said) == 4
    assert sum("cannot learn polyp" in text for text in said) == 1


def test_too_few_patients_are_refused(frames):
    with pytest.raises(InputError, match=r"10 groups \(by patient\), too few for 11 folds"):
        make_fold(read_frames(frames), SplitPlan(folds=11))
