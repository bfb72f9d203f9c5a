"""The tables of the two papers. tests/slow/test_papers.py trains their runs."""

import numpy as np
import pandas as pd
import pytest

from results.papers import dscl, lesion2vec, tables
from results.papers.episodes import SHOTS, Embedded
from results.papers.job import RESULTS, Job
from tests.helpers import read_csv, wce
from wce_lightning.errors import InputError


def cells(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def test_a_dscl_row_has_its_scores_and_a_row_that_was_not_run_has_none():
    def run(called):
        labels = pd.DataFrame({"label": list("aaaaaabb"), "group": [1, 2, 3, 4] * 2})
        return labels.join(pd.get_dummies(pd.Series(list(called)), prefix="p", dtype=float))

    made = tables.dscl_tables({"Here": {"cross-entropy": run("aaabbbbb"), "sa-dscl": run("aaaaaaab")}})
    baseline, method, *others = [[cell.split(" (")[0] for cell in row] for row in cells(made["dscl measured"])]
    assert baseline == ["Here", "Cross-entropy", "0.500", "1.000", "0.625", "0.750", "0.333", ""]
    assert method == ["Here", "SA + DSCL", "1.000", "0.500", "0.875", "0.750", "0.600", "+0.250"]
    missing = ["Saliency sampler", "SA + SCL", "SimCLR views + DSCL", "SimCLR views + SCL"]
    assert others == [["Not run", title, *[""] * 6] for title in missing]
    assert "dscl margins" not in made

    here = {"cross-entropy": run("aaabbbbb"), "sa-dscl": run("aaaaaaab"), "sa-scl": run("bbbbaaab")}
    there = {"sa-dscl": run("aaaaaaab"), "sampler": run("aaaaaabb")}
    margins = cells(tables.dscl_tables({"Here": here, "There": there})["dscl margins"])
    assert [[cell.split(" (")[0] for cell in row] for row in margins] == [
        ["Saliency sampler", "", "-0.125"],
        ["SA + SCL", "+0.500", ""],
    ]


def test_counted_answers_give_the_accuracy_and_the_unseen_recall():
    answers = [("v1", "a", "a", 9), ("v2", "a", "new", 1), ("v1", "new", "new", 4), ("v2", "new", "a", 6)]
    counted = pd.DataFrame(answers, columns=["group", "label", "called", "queries"]).eval("unseen = label == 'new'")
    counted = counted.merge(pd.DataFrame({"shots": SHOTS}), how="cross")
    made = tables.episode_tables({"net": counted.merge(pd.DataFrame({"row": list(tables.PROTOCOLS)}), how="cross")})
    first = [cells(table)[0][2].split(" (")[0] for table in made.values()]
    assert first == ["0.650", "0.400", "0.700 / 0.627"]


@pytest.mark.slow
def test_the_enrolment_row_calls_frames_as_the_commands_do(runs, tmp_path):
    embedded = Embedded.of(runs("lesion2vec"), "other-groups")
    frames = embedded.pool.frames
    support = embedded.pool.draw(3, 1, 0)[0][0]
    # Examples under the wrong names make the answers differ from the trained model's.
    swapped = {"vascular": "inflammatory", "inflammatory": "vascular"}
    frames.iloc[support.ravel(), frames.columns.get_loc("label")] = (
        frames["label"].iloc[support.ravel()].replace(swapped)
    )
    examples = frames.iloc[support.ravel()]
    pd.DataFrame({"path": examples["file"], "label": examples["label"]}).to_csv(tmp_path / "examples.csv", index=False)
    pd.DataFrame({"path": frames["file"]}).to_csv(tmp_path / "queries.csv", index=False)

    wce("enroll", runs("lesion2vec"), tmp_path / "examples.csv", "--out", tmp_path / "new.ckpt")
    wce("predict", tmp_path / "new.ckpt", tmp_path / "queries.csv", "--out", tmp_path / "p.csv")
    called = embedded.enrolled_calls(support, np.arange(len(frames)), embedded.background(None))
    assert called.tolist() == read_csv(tmp_path / "p.csv")["predicted"].tolist()
    assert (called != np.array(embedded.model.classes.names)[embedded.outputs.probabilities.argmax(1)]).any()


def test_no_kept_file_gives_a_frames_label():
    files = list(RESULTS.glob("paper-*/**/*.csv"))
    assert files and not [file for file in files if {"path", "label"} <= set(pd.read_csv(file, nrows=0))]


def test_wrong_arguments_are_refused_before_any_training(tmp_path):
    with pytest.raises(InputError, match="Set DATA"):
        Job("dscl", tmp_path / "absent", tmp_path)
    with pytest.raises(InputError, match="Use small, full"):
        Job("dscl", tmp_path, tmp_path, size="huge")
    with pytest.raises(InputError, match="no run called dscl"):
        dscl.train(Job("dscl", tmp_path, tmp_path, runs=["dscl"]))
    with pytest.raises(InputError, match="Set UNSEEN"):
        lesion2vec.train(Job("lesion2vec", tmp_path, tmp_path))
