import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from tests.made_predictions import pooled, predictions
from wce_lightning.reporting.plots.figures import precision_figure, roc_figure
from wce_lightning.reporting.plots.lesion_figures import lesion_roc_figure

CLASSES = ["an ulcer with a long name, of 3 to 10 mm across", "erosion", "normal"]
LABELS = np.arange(90) % 3
PROBABILITIES = softmax(np.eye(3)[LABELS] + np.random.default_rng(0).normal(size=(90, 3)), 1)


@pytest.fixture
def results(tmp_path):
    return pooled(tmp_path, predictions(CLASSES, PROBABILITIES, np.array(CLASSES)[LABELS], fold=np.repeat([*"12"], 45)))


def legend_of(figure):
    """Return the names in a legend, which must lie below the curves and within the figure."""
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert box.y1 < figure.axes[0].get_window_extent().y0 and box.x0 >= 0 and box.x1 <= figure.bbox.x1
    return [text.get_text() for text in figure.legends[0].texts]


def test_legends_give_the_areas_and_cover_no_curve(results):
    names = legend_of(roc_figure(LABELS, PROBABILITIES, results.metrics["auroc"]))
    assert names[1] == f"erosion: {roc_auc_score(LABELS == 1, PROBABILITIES[:, 1]):.3f}"
    assert len(legend_of(precision_figure(LABELS, PROBABILITIES, results.metrics["average_precision"]))) == 3


def test_each_folds_point_lies_on_its_own_curve(results):
    figure = lesion_roc_figure(results.predictions.lesions, results.metrics)
    assert legend_of(figure)[0].startswith(f"AUROC {roc_auc_score(LABELS < 2, 1 - PROBABILITIES[:, 2]):.3f} (95% CI")
    _, _, *folds, _ = (line.get_xydata() for line in figure.axes[0].lines)  # after the diagonal and the pooled curve
    for curve, (point,) in (folds[:2], folds[2:]):
        assert ((curve[:-1] <= point + 1e-9) & (point - 1e-9 <= curve[1:])).all(1).any()


def test_a_caution_says_whose_lesions_it_counts(results):
    assert "the folds other than 1 have 30 lesion frames" in results.metrics["operating_point"]["caution"]
