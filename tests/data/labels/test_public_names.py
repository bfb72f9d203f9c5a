import pandas as pd
import pytest

from wce_lightning.data.labels.labelled_frames import LabelledFrames
from wce_lightning.data.labels.public_names import map_for_other_data, public_map
from wce_lightning.data.sources import read_table
from wce_lightning.data.sources.public import capsule_vision, crohnipi
from wce_lightning.data.table import frame_table
from wce_lightning.errors import InputError

SETS = {
    "CrohnIPI": list(crohnipi.TITLES),
    "Capsule Vision": list(capsule_vision.CLASSES),
    "Kvasir's folders": ["normal_clean_mucosa", "angiectasia", "blood_fresh", "foreign_body", "ulcer"],
    "Kvasir's halves": ["Normal", "Blood", "Erythematous", "Foreign Bodies", "Ileo-cecal valve"],
    "WCEBleedGen": ["bleeding", "non-bleeding"],
    "Galar": ["normal", "active bleeding", "blood", "lymphangioectasis", "foreign body", "polyp"],
}
JOINED = {*capsule_vision.CLASSES, "Oedema", "Stenosis", "Ileocecal valve"} - {"Foreign Body"}


def table(sets):
    rows = pd.DataFrame([(source, name) for source in sets for name in sets[source]], columns=["source", "label"])
    titles = crohnipi.TITLES if "CrohnIPI" in sets else {}
    return frame_table("/", rows.assign(path=rows.index.astype(str)), titles=titles)


@pytest.mark.parametrize("several_labels", [False, True])
def test_the_shipped_map_suits_each_set_alone_and_all_together(several_labels):
    for name, classes in SETS.items():
        alone = LabelledFrames.of(table({name: classes}), several_labels, public_map())
        assert "Normal" in alone.labels.roles and set(alone.labels.roles) <= JOINED
    together = LabelledFrames.of(table(SETS), several_labels, public_map())
    assert set(together.labels.roles) == JOINED
    assert {name for name, role in together.labels.roles.items() if role != "lesion"} == {"Normal", "Ileocecal valve"}
    together.require_one_name_each()
    with pytest.raises(InputError, match="names Worm,"):
        LabelledFrames.of(table(SETS), several_labels, public_map() | {"Worm": "Parasite"})


def test_two_names_for_one_thing_are_refused_if_they_tell_the_source():
    def check(ours, theirs, **settings):
        LabelledFrames.of(table({"ours": ours, "theirs": theirs}), **settings).require_one_name_each()

    with pytest.raises(InputError, match=r"\(N and Normal\).*public_sets.yaml"):
        check(["N", "ulcer"], ["Normal", "ulcer"])
    with pytest.raises(InputError, match="Angiectasia and Angioectasia"):
        check(["N", "Angiectasia"], ["N", "Angioectasia"])
    check(["N", "ulcer"], ["Normal", "ulcer"], label_map={"N": "Normal"})
    check(["N", "ulcer"], ["Normal", "ulcer"], label_map={"N": "N"})
    check(["normal colon", "normal stomach", "E"], ["normal colon", "erythema"])  # this E is not CrohnIPI's


def test_other_data_takes_the_shipped_names_only_where_that_is_safe():
    classes, trained_with = ["Bleeding", "Normal", "Stenosis", "Ulcer"], {"N": "Normal", "Foreign Body": None}
    other = table({"theirs": ["S", "Blood - fresh", "foreign_body", "ulcer", "Normal clean mucosa"]})
    expected = {"Blood - fresh": "Bleeding", "Normal clean mucosa": "Normal", "foreign_body": None}
    assert map_for_other_data(trained_with, classes, other) == expected
    assert "foreign_body" not in map_for_other_data({"N": "Normal"}, classes, other)
    assert map_for_other_data(trained_with, classes, table({"CrohnIPI": ["S"]})) == {"S": "Stenosis"}
    assert map_for_other_data({"N": "normal", "*": "lesion"}, ["lesion", "normal"], other) == {}


@pytest.mark.slow
def test_the_real_kvasir_capsule_takes_capsule_visions_names(real):
    data = LabelledFrames.of(read_table(real / "labels-only" / "kvasir-capsule"), label_map=public_map())
    assert set(data.classes().named("lesion", "normal")) - JOINED == {"Hematin"}
    assert data.labels.counts()["Bleeding"] == 446 and data.classes().named("poor_view") == ["Reduced view"]
