"""Findings are short moments, so that none hides a lesion."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from tests.helpers import read_json, wce
from tests.made_studies import Scripted, use, write_frames
from wce_lightning.calibration import Decision
from wce_lightning.studies.findings import deciding
from wce_lightning.studies.findings.moments import find_moments
from wce_lightning.studies.scoring.neighbours import with_neighbours
from wce_lightning.studies.stills import finding_stills, keeping

LESIONS = {range(20, 60): 9, range(70, 90): 7, range(100, 103): 5, range(110, 111): 4}  # and their log odds


def scenes(rng, lengths, width=24):
    """Embeddings that hardly change within each scene."""
    return rng.normal(size=(len(lengths), width)).repeat(lengths, 0) + rng.normal(0, 0.1, (sum(lengths), width))


def moments(log_odds, embeddings, threshold=1e-9):
    score = expit(log_odds)
    return find_moments(Decision(None, score, score >= threshold), score[:, None], embeddings)


@pytest.mark.parametrize("scene_length", [1, 5, None])
@pytest.mark.parametrize("dark", [0, 5, 40, 300])
def test_with_every_frame_flagged_four_lesions_are_among_the_first_findings(dark, scene_length):
    rng = np.random.default_rng(dark)
    log_odds = np.append(rng.normal(1, 0.1, 130), np.full(dark, -12))
    for frames, value in LESIONS.items():
        log_odds[frames] += value
    embeddings = scenes(rng, [scene_length] * 430)[: len(log_odds)] if scene_length else np.ones((len(log_odds), 2))
    found = moments(log_odds, embeddings)
    assert all(any(one.peak in frames for one in found[:6]) for frames in LESIONS)
    assert all(sum(one.start < frames.stop and frames.start < one.end for frames in LESIONS) <= 1 for one in found)


KINDS = {
    "as they are": lambda plain: plain,
    "close together": lambda plain: plain + 30,
    "beside far larger features": lambda plain: np.hstack([plain, 50 + plain * 5]),
    "beside dead features": lambda plain: np.hstack([plain, np.zeros((len(plain), 500))]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_scenes_of_one_score_are_told_apart_in_any_models_embeddings(kind):
    rng, lengths = np.random.default_rng(0), [12, 1, 20, 3, 7, 15, 2, 9]
    embeddings = KINDS[kind](scenes(rng, lengths))
    stored = (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype(np.float16)
    found = moments(rng.normal(5, 0.01, sum(lengths)), stored)
    assert sorted(one.end for one in found) == np.cumsum(lengths).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_each_flagged_frame_is_in_one_moment_and_a_lower_threshold_only_adds(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 40, 12).tolist()
    log_odds = rng.normal(0, 3, 12).repeat(lengths) + rng.normal(0, 0.7, sum(lengths))
    embeddings, before = scenes(rng, lengths), []
    for threshold in (0.99, 0.9, 0.5, 0.1, 1e-9):
        found = moments(log_odds, embeddings, threshold)
        rows = [row for one in found for row in range(one.start, one.end)]
        assert len(rows) == len(set(rows)) and set(np.flatnonzero(expit(log_odds) >= threshold)) <= set(rows)
        assert all(log_odds[one.peak] == log_odds[one.start : one.end].max() for one in found)
        kept = [one for one in found if one.peak in dict(before)]
        assert [one.peak for one in kept] == [peak for peak, _ in before]
        assert all(new.start <= old.start and old.end <= new.end for new, (_, old) in zip(kept, before, strict=True))
        before = [(one.peak, one) for one in found]


def test_the_list_and_its_stills_are_bounded_and_each_finding_has_its_best_frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for module, name, value in [(deciding, "MOST_FINDINGS", 8), (finding_stills, "_WHOLE", 1)]:
        monkeypatch.setattr(module, name, value)
    for module, name in [(keeping, "OVERVIEW"), (keeping, "SUSPICIOUS"), (finding_stills, "OVERVIEW")]:
        monkeypatch.setattr(module, name, 2)
    ulcer = np.tile([0.6, 0.99], 20)
    use(monkeypatch, Scripted({"N": 1 - ulcer, "ulcer": ulcer}))
    assert "Only the first 8 of 20 findings" in wce("scan", "model", write_frames(Path("s"), 40), "--out", "out")
    stills = {int(file.stem) for file in Path("out/s/frames").iterdir()}
    best = {one["best_frame"] for one in read_json(Path("out/s/findings.json"))["findings"]}
    assert len(best) == 8 and best <= stills and len(stills) < 18
    assert read_json(Path("out/events.json"))["videos"][0]["events"] == [{"start": 0, "end": 39, "label": ["ulcer"]}]


@pytest.mark.parametrize("length", [1, 2, 6, 60])
def test_neighbours_raise_a_score_to_their_median(length):
    scores = np.random.default_rng(length).random(length)
    around = [[scores[min(max(row + step, 0), length - 1)] for step in range(-3, 4)] for row in range(length)]
    assert with_neighbours(scores).tolist() == [max(near[3], sorted(near)[3]) for near in around]


def test_neighbours_fill_a_dip_and_neither_dim_nor_spread_a_brief_lesion():
    brief, lasting = [0.1] * 6 + [0.99] + [0.1] * 6, [0.9] * 4 + [0.2] + [0.9] * 4
    assert with_neighbours(np.array(brief + lasting)).tolist() == brief + [0.9] * 9
