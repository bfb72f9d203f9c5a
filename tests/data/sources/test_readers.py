"""Each layout, as a small fixture that has its traps."""

import pandas as pd
import pytest

from tests.helpers import save, tree
from wce_lightning.data.sources import read_frames
from wce_lightning.data.sources.public.capsule_vision import CLASSES
from wce_lightning.errors import InputError

VIDEO = "0123456789abcdef"


def rows(root, *columns, **options):
    frames = read_frames(root, **options).frames
    frames["mask"] = frames["mask"].str.rpartition("/")[2]
    return sorted(frames[list(columns)].itertuples(index=False, name=None))


def test_class_folders_skip_what_is_not_a_frame(tmp_path):
    tree(tmp_path, "NA/a.JPG", "NA/deep/b.png", "10/c.bmp", "None/d.tif", "None/._d.jpg", "__MACOSX/NA/a.jpg")
    tree(tmp_path, "NA/.ipynb_checkpoints/a.jpg")
    (tmp_path / "NA" / "Thumbs.db").touch()
    expected = [("10", "10/c.bmp"), ("NA", "NA/a.JPG"), ("NA", "NA/deep/b.png"), ("None", "None/d.tif")]
    assert rows(tmp_path, "label", "path") == expected


def test_split_folders_inside_an_archives_own_folder(tmp_path):
    tree(tmp_path / "set", "Train/a/1.png", "Train/b/2.png", "validation/b/3.png", "test/b/4.png")
    assert rows(tmp_path, "fold", "label") == [("test", "b"), ("train", "a"), ("train", "b"), ("val", "b")]


def test_crohnipi(tmp_path):
    tree(tmp_path, "imgs/00001.jpg", "imgs/00002.jpg", "imgs/00003.jpg")
    (tmp_path / "CrohnIPI_description.csv").write_text("Frame name,Label,Fold\n00001.jpg,U>10,1\n00003.jpg,N,5\n")
    assert rows(tmp_path, "path", "label", "fold") == [("imgs/00001.jpg", "U>10", "1"), ("imgs/00003.jpg", "N", "5")]
    assert read_frames(tmp_path).unlisted == ["imgs/00002.jpg"]


def test_kvasir_capsule(tmp_path):
    names = [f"{VIDEO}_{number}.jpg" for number in (7, 8, 9)]
    tree(tmp_path / "labelled_images", f"erosion/erosion/{names[0]}", *(f"pylorus/{name}" for name in names[1:]))
    lines = [f"{names[0]};{VIDEO};7;Erosion;1;2", *(f"{name};{VIDEO};0;Pylorus;" for name in names)]
    (tmp_path / "metadata.csv").write_text("\r\n".join(["filename;video_id;frame_number;finding_class;x1;y1", *lines]))
    (tmp_path / "split_0.csv").write_text(f"filename,label\n{names[0]},Erosions\n")
    (tmp_path / "split_1.csv").write_text(f"filename,label\n{names[1]},Pylorus\n")
    expected = [(7, "Erosion", "0", VIDEO), (8, "Pylorus", "1", VIDEO), (9, "Pylorus", "", VIDEO)]
    assert rows(tmp_path, "frame", "label", "fold", "video") == expected
    assert "1 frames have several labels" in read_frames(tmp_path).notes[-1]


def test_capsule_vision(tmp_path):
    for part, label, source, name in (
        ("training", "Ulcer", "KVASIR", f"{VIDEO}_3"),
        ("validation", "Worms", "KID", "x"),
    ):
        save(tmp_path / part / label / source / f"{name}.jpg")
        row = {"image_path": f"{part}\\{label}\\{source}\\{name}.jpg", "Dataset": source}
        with pd.ExcelWriter(tmp_path / part / f"{part}_data.xlsx") as book:
            pd.DataFrame({"Total": [1]}).to_excel(book, sheet_name="Totals")
            pd.DataFrame([row | {one: int(one == label) for one in CLASSES}]).to_excel(book, index=False)
    expected = [("Ulcer", "train", VIDEO, "KVASIR"), ("Worms", "val", "", "KID")]
    assert rows(tmp_path, "label", "fold", "video", "source") == expected
    assert read_frames(tmp_path).unlisted == []


def test_wcebleedgen(tmp_path):
    tree(tmp_path, "bleeding/Images/img- (1).png", "bleeding/Annotations/ann- (1).png")
    tree(tmp_path, "non-bleeding/images/img- (1).png", "non-bleeding/annotation/ann- (1).png")
    assert rows(tmp_path, "label", "mask") == [("bleeding", "ann- (1).png"), ("non-bleeding", "ann- (1).png")]


def test_kid(tmp_path):
    tree(tmp_path, "vascular/vascular001.png", "vascular-annotations/vascular001m.png", "normal-small-bowel/lumenm.png")
    tree(tmp_path, "inflammatory/i1.png", "inflammatory/i1m.png")
    expected = [("inflammatory", "i1m.png"), ("normal-small-bowel", ""), ("vascular", "vascular001m.png")]
    assert rows(tmp_path, "label", "mask") == expected


def test_cad_cap(tmp_path):
    tree(tmp_path, "normal/n 1_a.jpg", "inflammatory/i 1.jpg", "inflammatory/i 1_a.jpg", "vascularlesions/v.jpg")
    assert rows(tmp_path, "label", "mask") == [("inflammatory", "i 1_a.jpg"), ("normal", ""), ("vascularlesions", "")]


def test_dscl_fold_folders(tmp_path):
    tree(tmp_path, "Fold-0/val/a/1.jpg", "Fold-0/train/b/2.jpg", "Fold-1/train/a/1.jpg", "Fold-1/val/b/2.jpg")
    (tmp_path / "Fold-0" / "train.txt").write_text("b/2.jpg 1\n")
    assert rows(tmp_path, "path", "fold") == [("Fold-0/val/a/1.jpg", "0"), ("Fold-1/val/b/2.jpg", "1")]


def test_galar(tmp_path):
    tree(tmp_path, "Galar_Frames_1_to_10/003/frame_000001.PNG", "Galar_Frames_61_to_70/61/frame_000005.PNG")
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / "3.csv").write_text("frame,stomach,ulcer,blood\n1,1,1,1\n2,1,0,1\n")
    (tmp_path / "labels" / "61.csv").write_text("frame,stomach,ulcer,blood\n5,1,0,0\n")
    expected = [(1, "ulcer", "3", "train"), (2, "blood", "3", "train"), (5, "normal", "61", "test")]
    assert rows(tmp_path, "frame", "label", "video", "fold") == expected
    assert read_frames(tmp_path).frames["path"][0] == "Galar_Frames_1_to_10/003/frame_000001.PNG"


def test_joined_sets_share_their_patients_and_a_label_map(tmp_path):
    for name, label in (("one", "N"), ("two", "Ulcer")):
        tree(tmp_path / name, "x.png", "y.png")
        (tmp_path / name / "m.csv").write_text(f"path,label,patient\nx.png,{label},1\ny.png,junk,1\n")
    found = rows([tmp_path / "one", tmp_path / "two"], "label", "patient", label_map={"junk": None, "n": "normal"})
    assert found == [("Ulcer", "1"), ("normal", "1")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["train/a/1.png", "b/2.png"], r"mixes split folders \(train\) with others \(b\)"),
        (["1.png", "2.png"], "2 images are in no class folder"),
        (["ulcer/1.png", "Ul cer/2.png"], "one spelling"),
        ([f"{number}/1.png" for number in range(1001)], "limit of 1,000"),
    ],
)
def test_unclear_folders_are_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_frames(tree(tmp_path, *files))


def test_two_manifests_are_both_named(tmp_path):
    for name in ("first.csv", "second.csv"):
        (tmp_path / name).write_text("path,label\nx.png,a\n")
    with pytest.raises(InputError, match=r"first\.csv.*second\.csv"):
        read_frames(tmp_path)
