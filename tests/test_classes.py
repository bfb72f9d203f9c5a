"""What a class means, and which class a typed name finds."""

import numpy as np
import pandas as pd
import pytest

from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.data.labels.labelled_frames import LabelledFrames
from wce_lightning.data.table import frame_table
from wce_lightning.errors import InputError
from wce_lightning.vocabulary import role_by_name


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (
            "normal",
            ["N", "Normal", "normal clean mucosa", "healthy", "NEGATIVE", "control", "No Finding", "non-bleeding"],
        ),
        ("normal", ["Normal frames", "normal_1", "0_normal", "normal-small-bowel", "NoFinding", "healthy controls"]),
        ("normal", ["normal-appearing mucosa", "normal-z-line", "Nonbleeding", "no_lesions", "good view"]),
        ("lesion", ["ulcer", "non-bleeding ulcer", "abnormal", "U>10", "normal-appearing ulcer", "controlled bleed"]),
        ("lesion", ["clean-based ulcer", "Normalized polyp", "blood", "positive", "NBI"]),
        ("poor_view", ["no view", "Reduced_View"]),
        ("section", ["Colon", "Small_Bowel", "oesophagus"]),
        ("landmark", ["Z-line", "Ileocaecal valve"]),
    ],
)
def test_a_name_says_its_role(role, names):
    assert {name: role_by_name(name) for name in names} == dict.fromkeys(names, role)


def labelled(names, table_roles=None, **settings):
    rows = pd.DataFrame({"path": range(len(names)), "label": names})
    return LabelledFrames.of(frame_table("/", rows, roles=table_roles), **settings)


@pytest.mark.parametrize("unclear", ["0", "1.0", "class_1", "B", "other", "Others", "None", "non-polyp", "normal_xy"])
def test_a_name_that_could_be_either_is_refused_unless_something_says_what_is_normal(unclear):
    names = [unclear, "ulcer"]
    with pytest.raises(InputError, match=f"The class {unclear} could be.*--data.roles"):
        labelled(names).require_clear_roles()
    for data, role in (
        (labelled([*names, "Healthy"]), "lesion"),
        (labelled(names, roles={unclear: "normal"}), "normal"),
        (labelled(names, roles={unclear: "lesion"}), "lesion"),
        (labelled(names, table_roles={unclear: "lesion"}), "lesion"),
    ):
        data.require_clear_roles()
        assert data.classes().as_dict()[unclear] == role


def test_lesions_alone_need_no_normal_class():
    data = labelled(["normal-appearing ulcer", "non-bleeding ulcer", "polyp"])
    data.require_clear_roles()
    assert data.classes().roles == ("lesion",) * 3


def test_a_typed_name_finds_its_class_and_the_closest_spelling_wins():
    classes = Classes.of(["a b", "A_b", "Ödem", "small intestine"])
    typed = ["A_b", "a_B", "A  B", "O\u0308dem", "Small-Bowel", "ab"]
    assert [classes.match(name) for name in typed] == ["A_b", "A_b", "a b", "Ödem", "small intestine", None]


@pytest.mark.parametrize(
    ("names", "listed", "order"),
    [
        (["colon", "ileum", "stomach"], ["colon", "stomach", "ileum"], ("stomach", "ileum", "colon")),
        (["lower", "upper"], ["Upper", "foam", "lower"], ("upper", "lower")),
        (["lower", "upper", "colon"], ["upper", "lower"], ()),
    ],
)
def test_sections_take_the_guts_order_or_else_the_users(names, listed, order):
    classes = Classes.of(names, dict.fromkeys(names, "section"), listed=listed)
    assert classes.sections == order == Classes.from_record(classes.record()).sections


@pytest.mark.parametrize("several_labels", [False, True])
def test_more_than_a_thousand_classes_are_refused_also_from_a_users_reader(several_labels):
    rows = pd.DataFrame({"path": np.arange(1001) // (100 if several_labels else 1), "label": range(1001)})
    with pytest.raises(InputError, match="1,001 classes, over the limit of 1,000"):
        LabelledFrames.of(frame_table("/", rows), several_labels)
    assert len(LabelledFrames.of(frame_table("/", rows[:1000]), several_labels).classes()) == 1000


def test_sure_lesions_keep_their_order_in_single_precision():
    probabilities = np.array([[1e-9, 1], [1e-12, 1]], np.float32)
    less, more = Classes.of(["normal", "ulcer"]).lesion_score(probabilities)
    assert less < more < 1


def test_a_frame_is_flagged_by_all_lesion_classes_together():
    classes = Classes.of(["normal", "polyp", "pylorus", "ulcer"])
    decision = Calibration().at(threshold=0.45).decide(classes, np.array([[0.4, 0.3, 0.1, 0.2], [0.1, 0.1, 0.6, 0.2]]))
    assert decision.lesion_score == pytest.approx([0.5, 0.3]) and decision.flagged.tolist() == [True, False]
    assert decision.labels.argmax(1).tolist() == [0, 2]
