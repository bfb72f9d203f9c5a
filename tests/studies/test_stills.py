"""Which frames a scan keeps as pictures."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.helpers import save
from tests.made_studies import BlueSpot, finding, result_of
from wce_lightning.data.frames.images import read_image
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.data.studies.opening import open_study
from wce_lightning.storage.scan_folder import StudyFolder, heatmap_name, still_name
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.stills import keeping as stills
from wce_lightning.studies.stills.finding_stills import with_stills
from wce_lightning.studies.stills.keeping import StillKeeper


def grey(number):
    return np.full((16, 16, 3), 30 + number % 200, np.uint8)


def keep(folder, lesions):
    keeper = StillKeeper(StudyFolder(folder), 0.5)
    for number, row in enumerate(lesions):
        keeper.add(number, grey(number), (0, 0, 16, 16), row.sum(), row)
    keeper.finish()
    return np.array(StudyFolder(folder).stills())


@pytest.mark.parametrize("count", [1, 2, 3, 4, 9])
def test_a_short_study_keeps_every_frame_under_its_own_number(count, tmp_path):
    assert keep(tmp_path, np.zeros((count, 1))).tolist() == list(range(count))
    assert all(abs(read_image(tmp_path / still_name(n)).mean() - 30 - n) < 0.5 for n in range(count))


def test_a_long_study_keeps_a_bounded_number_with_every_moment_and_every_peak(tmp_path, monkeypatch):
    monkeypatch.setattr(stills, "OVERVIEW", 20)
    monkeypatch.setattr(stills, "SUSPICIOUS", 40)
    lesions = np.zeros((1000, 2))
    lesions[300:600, 0] = 0.99 - abs(np.arange(300, 600) - 451) / 1000  # it alone could fill all the places
    lesions[333] = lesions[333, ::-1]
    lesions[[1, 77, 999], 1] = 0.55
    kept = keep(tmp_path, lesions)
    assert len(kept) <= 60 and np.diff([0, *kept, 1000]).max() <= 100
    assert {1, 77, 333, 451, 999} <= set(kept)


class Warm(BlueSpot):
    def heatmaps(self, frames):
        self.scored += len(frames)
        return np.ones((len(frames), 31, 31), np.float32)


def test_findings_get_stills_from_their_whole_span_even_if_the_scan_kept_none(tmp_path):
    for number in range(60):
        save(tmp_path / "study" / f"{number}.png", grey(number))
    folder, model = tmp_path / "scan", Warm()
    model.preprocessing = Preprocessing(16, field_of_view=False, center_crop=0.5)
    save(folder / "frames" / "mine.jpg")
    frames = pd.DataFrame({"frame": range(60), "repeat": np.arange(60) == 52})
    result = result_of(frames, [finding(10, 40, best_frame=27, polyp=12), finding(51, 52)], Rule(model.classes, 0.5))
    for _ in range(2):
        long, short = with_stills(result, StudyFolder(folder), open_study(tmp_path / "study"), model).findings
        assert long.stills == (9, 10, 12, 15, 20, 25, 27, 30, 35, 40, 41)
        assert short.stills == (48, 49, 50, 51, 53, 54, 55)
        assert model.scored == 32  # the distinct frames of both, once
    assert abs(read_image(folder / still_name(53)).mean() - 83) < 0.5
    opacity = np.asarray(Image.open(folder / heatmap_name(27)))[..., 3]
    assert (opacity > 0).mean() == pytest.approx(0.25, abs=0.02) and not opacity[0].any()
