"""The kept predictions under results/, and the tables that are built from them."""

import pandas as pd
import pytest
import yaml

from results import build
from wce_lightning.storage.files import read_json

KEPT = sorted(config.parent for config in build.HERE.glob("*/config.yaml"))


@pytest.mark.parametrize("folder", KEPT, ids=lambda folder: folder.name)
def test_a_kept_run_holds_each_frame_once_and_no_label(folder):
    rows = pd.concat(map(pd.read_csv, folder.glob("fold-*.csv")))
    assert [column for column in rows if not column.startswith("p_")] == ["path", "fold"]
    assert rows["path"].is_unique
    assert rows.filter(regex="^p_").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-3)


@pytest.mark.slow
def test_the_pages_show_what_the_kept_predictions_give(real):
    tables = build.kept_tables(real / "DataCrohnIPI")
    assert {found[2] for page in build.PAGES for found in build.TABLE.finditer(page.read_text())} == set(tables)
    assert all(page.read_text() == build.rebuilt(page, tables) for page in build.PAGES), "Run `make results`."


def kept(folder, name, **folds):
    """Each fold lists its frames' probabilities of a lesion. Frames with an odd number have one."""
    (folder / name).mkdir()
    (folder / name / "config.yaml").write_text("data: {split: grouped, folds: 2}")
    for word, lesion in folds.items():
        fold, lesion = {"one": 1, "two": 2}[word], pd.Series(lesion)
        rows = pd.DataFrame({"path": 100 * fold + lesion.index, "fold": fold, "p_N": 1 - lesion, "p_U": lesion})
        rows.to_csv(folder / name / f"fold-{fold}.csv", index=False)


def test_rows_share_their_folds_and_an_ensemble_is_the_mean(tmp_path):
    kept(tmp_path, "a", one=[0.1, 0.9, 0.2, 0.8], two=[0.6, 0.9, 0.1, 0.4])
    kept(tmp_path, "b", two=[0.2, 0.3, 0.7, 0.8])
    (tmp_path / "ensembles.yaml").write_text("- [a, b]")
    labels = pd.Series({number: "NU"[number % 2] for number in range(300)})
    assert build.table(build.read_kept(tmp_path), labels).splitlines()[2:] == [
        "| Grouped, all 2 | `a` | 0.750 | 0.750 | 0.750 | 0.938 | 0.750 |",
        "| Grouped, fold 2 alone | `a` | 0.500 | 0.500 | 0.500 | 0.750 | 0.500 |",
        "| Grouped, fold 2 alone | `b` | 0.500 | 0.500 | 0.500 | 0.750 | 0.500 |",
        "| Grouped, fold 2 alone | `a` + `b` | 1.000 | 1.000 | 1.000 | 1.000 | 1.000 |",
    ]


@pytest.mark.parametrize("other", [{"one": [0.5, 0.5]}, {"two": [0.5, 0.5, 0.5]}])
def test_an_ensemble_of_runs_on_other_frames_is_refused(tmp_path, other):
    kept(tmp_path, "a", two=[0.5, 0.5])
    kept(tmp_path, "b", **other)
    (tmp_path / "ensembles.yaml").write_text("- [a, b]")
    with pytest.raises(SystemExit, match="a fold in common"):
        build.read_kept(tmp_path)


def test_a_student_is_kept_with_no_local_path_and_no_other_recipe_joins_it(runs, tmp_path):
    build.keep(runs("distil"), tmp_path)
    assert len(pd.read_csv(tmp_path / "fold-1.csv")) == read_json(runs("distil") / "metrics.json")["frames"]
    text = (tmp_path / "config.yaml").read_text()
    assert "Student" in yaml.safe_load(text)["model"]["class_path"] and str(runs("distil").parent) not in text
    with pytest.raises(SystemExit, match="other settings"):
        build.keep(runs("fast"), tmp_path)
