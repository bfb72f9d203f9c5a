"""Which files of a download are read, and what its classes mean."""

import os

import pandas as pd
import pytest
import yaml

from tests.helpers import save, tree
from wce_lightning.classes import Classes
from wce_lightning.data.frames.inputs import find_frames
from wce_lightning.data.sources import read_frames
from wce_lightning.data.sources.public.capsule_vision import CLASSES, submission_names
from wce_lightning.data.table import frame_table
from wce_lightning.errors import InputError
from wce_lightning.recipes import EXPERIMENTS

VIDEO = "0123456789abcdef"


def rows(table, *columns):
    assert all(map(os.path.isfile, table.frames["file"]))
    return sorted(table.frames[list(columns)].itertuples(index=False, name=None))


def roles(table):
    return Classes.of(table.classes, table.roles).as_dict()


def test_our_own_results_are_no_manifest(tmp_path):
    tree(tmp_path, "a/1.jfif", "new/2.ppm")
    (tmp_path / "predictions.csv").write_text("path,label,predicted,p_a\na/1.jfif,a,a,1\n")
    (tmp_path / "split.csv").write_text("path,label,group,role\na/1.jfif,a,~1,test\n")
    (tmp_path / "a" / "3.dcm").touch()
    table = read_frames(tmp_path)
    assert table.classes == ["a", "new"] and "3 files (2 .csv, 1 .dcm): a/3.dcm" in table.notes[0]


def test_a_runs_figures_are_no_class(tmp_path):
    tree(tmp_path, "a/1.png", "b/2.png", "runs/first/figures/roc.png")
    (tmp_path / "runs/first/run.json").touch()
    assert read_frames(tmp_path).classes == ["a", "b"] and "Nothing in runs/ is used" in read_frames(tmp_path).notes[0]


def test_a_manifest_that_hides_a_class_says_so(tmp_path):
    tree(tmp_path, "a/1.png", "polyp/2.png")
    (tmp_path / "old.csv").write_text("path,label\na/1.png,a\n")
    assert "Nothing in polyp/ is used" in read_frames(tmp_path).notes[0]


def test_predicting_names_what_it_cannot_read(tmp_path, capsys):
    tree(tmp_path, "1.png", "1_mask.png")
    (tmp_path / "2.dcm").touch()
    assert find_frames(tmp_path, [])["path"].tolist() == ["1.png"]
    said = capsys.readouterr().err
    assert "1_mask.png" in said and "2.dcm" in said


@pytest.fixture
def kvasir(tmp_path):
    kinds = {
        "Normal clean mucosa": "Luminal",
        "Ulcer": "Luminal",
        "Papilla": "Anatomy",
        "Reduced Mucosal View": "Luminal",
    }
    lines = [f"{VIDEO}_{n}.jpg;{VIDEO};{kind};{label}" for n, (label, kind) in enumerate(kinds.items())]
    tree(tmp_path / "kvasir", *(f"labelled_images/{label}/{VIDEO}_{n}.jpg" for n, label in enumerate(kinds)))
    (tmp_path / "kvasir/metadata.csv").write_text(
        "\n".join(["filename;video_id;finding_category;finding_class", *lines])
    )
    for half in (0, 1):
        (tmp_path / f"kvasir/split_{half}.csv").write_text(f"filename,label\n{VIDEO}_{half},Class {half}\n")
    return tmp_path / "kvasir"


def test_only_the_named_label_file_is_read(kvasir):
    assert rows(read_frames(kvasir / "split_1.csv"), "label", "video", "frame") == [("Class 1", VIDEO, 1)]
    assert read_frames(kvasir / "metadata.csv").layout == "Kvasir-Capsule"


def test_roles_and_titles_survive_joins_and_label_maps(kvasir, tmp_path):
    crohn = tree(tmp_path / "crohn", "imgs/1.jpg", "imgs/2.jpg", "imgs/3.jpg")
    (crohn / "CrohnIPI_description.csv").write_text("Frame name,Label,Fold\n1.jpg,N,1\n2.jpg,AU,1\n3.jpg,S,2\n")
    renames = {"N": "fine", "Normal clean mucosa": "fine", "Papilla": "ampulla", "S": "Ulcer"}
    table = read_frames([kvasir, crohn], renames)
    expected = {"fine": "normal", "ampulla": "landmark", "Reduced Mucosal View": "poor_view"}
    assert roles(table) == expected | {"AU": "lesion", "Ulcer": "lesion"}
    assert table.titles == {"AU": "aphthoid ulceration"}
    assert roles(read_frames(kvasir, {"Ulcer": "sick", "*": "rest"})) == {"sick": "lesion", "rest": "normal"}
    assert "makes Papilla, Reduced" in read_frames(kvasir, {"Normal clean mucosa": "N", "*": "sick"}).notes[-1]


def test_joined_sets_share_a_class_and_name_a_shared_patient(tmp_path):
    for name, label in (("one", "Ulcer"), ("two", "ulcer")):
        (tree(tmp_path, f"{name}.png") / f"{name}.csv").write_text(f"path,label,patient\n{name}.png,{label},p1\n")
    table = read_frames([tmp_path / "one.csv", tmp_path / "two.csv"])
    assert table.classes == ["Ulcer"] and "patient p1 is in more than one" in " ".join(table.notes)


@pytest.mark.parametrize("named", ["validation", "validation/validation_data.xlsx"])
def test_one_folder_of_capsule_vision(tmp_path, named):
    for part in ("training", "validation"):
        paths = [f"{part}\\{label}\\KID\\x.jpg" for label in CLASSES[:2]]
        tree(tmp_path, *(path.replace("\\", "/") for path in paths))
        marks = {name: [int(name == label) for label in CLASSES[:2]] for name in CLASSES}
        sheet = pd.DataFrame({"image_path": paths, "Dataset": "KID", **marks})
        sheet.to_excel(tmp_path / part / f"{part}_data.xlsx", index=False)
    assert rows(read_frames(tmp_path / named), "label") == [("Angioectasia",), ("Bleeding",)]
    found = find_frames(tmp_path / named, list(CLASSES))
    assert submission_names(found["file"]) == paths and found["label"].tolist() == list(CLASSES[:2])
    assert submission_names(["/data/Testing set/Images/x.jpg"]) == ["x.jpg"]


@pytest.mark.parametrize(("name", "label"), [("KvasirCapsule-SEG", "polyp"), ("ulcers", "ulcers")])
def test_images_and_masks_of_one_class(tmp_path, name, label):
    table = read_frames(tree(tmp_path / name, "images/1.jpg", "masks/1.png"))
    assert rows(table, "label", "mask") == [(label, f"{tmp_path}/{name}/masks/1.png")] and label in table.notes[0]


@pytest.mark.parametrize("vascular", ["vascular", "vascularlesions"])
def test_the_cadcap_overlay_needs_only_one_spelling(tmp_path, vascular):
    names = yaml.safe_load((EXPERIMENTS / "overlays/cadcap_kid.yaml").read_text())["data"]["label_map"]
    tree(tmp_path, "normal/1.png", f"{vascular}/2.png", "inflammatory/3.png", "polypoid/4.png")
    assert read_frames(tmp_path, names).classes == ["inflammatory", "normal", "vascular"]
    for slip in ({"polipoid": "vascular"}, {"cyst": "cyst"}):
        with pytest.raises(InputError, match=f"label_map names {next(iter(slip))}"):
            read_frames(tmp_path, names | slip)


def test_roboflow_with_one_hot_tables(tmp_path):
    for part, header, marks in (("train", "ulcer, normal", "1, 0"), ("valid", "normal, ulcer", "1, 0")):
        name = save(tmp_path / part / f"{VIDEO}_7_jpg.rf.{len(part) * 'ab'}{part[0]}.jpg").name
        (tmp_path / part / "_classes.csv").write_text(f"filename, {header}\n{name}, {marks}\n")
    expected = [("train", "ulcer", VIDEO, 7), ("val", "normal", VIDEO, 7)]
    assert rows(read_frames(tmp_path), "fold", "label", "video", "frame") == expected


def test_hyperkvasir(tmp_path):
    tree(tmp_path, "lower-gi-tract/anatomical-landmarks/cecum/a-1.jpg", "upper-gi-tract/findings/polyps/b-2.jpg")
    lines = ["Video file,Organ,Finding,Classification", "a-1,Lower GI,cecum,anatomical-landmarks"]
    (tmp_path / "image-labels.csv").write_text("\n".join([*lines, "b-2,Upper GI,polyps,pathological-findings"]))
    table = read_frames(tmp_path)
    assert rows(table, "label") == [("cecum",), ("polyps",)] and table.roles == {"cecum": "landmark"}


def test_see_ai(tmp_path):
    tree(tmp_path, "all_images/all_images/image00001.jpg", "all_images/all_images/image00012.jpg")
    lines = [",0,1,", "image_number,erosion,vein,annotation_sum", "1,,,0", "12,3,,3", "annotation_sum,3,0,3"]
    (tmp_path / "all_annotation.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    table = read_frames(tmp_path)
    assert rows(table, "label") == [("erosion",), ("normal",)] and table.frames["label"][0] == "normal"


def test_a_reader_of_ones_own_needs_only_a_data_frame(tmp_path):
    own = pd.DataFrame({"path": [tmp_path / "1.png", "2.png"], "label": [0, 1], "patient": [7, None], "age": 40})
    table = frame_table(str(tree(tmp_path, "1.png", "2.png")), own, roles={"0": "normal"})
    assert rows(table, "label", "patient") == [("0", "7"), ("1", "")] and "age" in table.notes[0]
    assert roles(table) == {"0": "normal", "1": "lesion"}
