"""Manifests with other headers, other ways to write labels, and paths that are not quite the disk's."""

import os
import unicodedata

import pytest
from openpyxl import Workbook

from tests.helpers import tree
from wce_lightning.data.frames.identity import with_identity
from wce_lightning.data.frames.inputs import find_frames
from wce_lightning.data.sources import read_frames
from wce_lightning.errors import InputError

NFC, NFD = (unicodedata.normalize(form, "José") for form in ("NFC", "NFD"))


@pytest.fixture
def read(tmp_path):
    """A manifest's text to some of its columns, row by row, and its notes."""

    def reader(text, *names, **options):
        (tmp_path / "m.csv").write_text(text, encoding="utf-8")
        table = read_frames(tmp_path / "m.csv", **options)
        return list(table.frames[list(names)].itertuples(index=False, name=None)), " ".join(table.notes)

    return reader


@pytest.mark.parametrize("patient", ["Patient ID", "subject", "PatientID", "patient-no.", "Case #"])
def test_usual_spellings_are_read_and_other_columns_named(read, patient):
    rows, notes = read(f",File name,Class,{patient},Split,Age\n0,x.png,a,007,Valid,40\n", "patient", "fold", "label")
    assert rows == [("007", "val", "a")]
    assert f"{patient!r} as patient" in notes and "Not used in m.csv: Age, column 1 (no header)." in notes


def test_a_title_that_looks_like_a_header_is_passed_over(read):
    assert read("File,export of May,v2\npath,label\nx.png,a\n", "path")[0] == [("x.png",)]


def test_a_header_that_only_looks_like_ours_is_named(read):
    rows, notes = read("path,label,set,patient,subject\nx.png,a,pilot,1,2\n", "patient", "fold")
    assert rows == [("1", "")] and "Not used in m.csv: set, subject." in notes


def test_any_header_can_be_mapped_or_turned_off(read):
    text = "Bild,label,Befund,Fall,study\nx.png,old,ulcer,9,trial\n"
    columns = {"path": "bild", "label": "Befund", "patient": "Fall", "video": None}
    rows, notes = read(text, "label", "patient", "video", columns=columns)
    assert rows == [("ulcer", "9", "")] and "Not used in m.csv: label, study." in notes
    with pytest.raises(InputError, match="names 'Fal', but no manifest"):
        read(text, columns=columns | {"patient": "Fal"})
    with pytest.raises(InputError, match=r"names Fall\. Map one of path"):
        read(text, columns={"Fall": "patient"})


def test_merged_cells_count_for_each_row(tmp_path):
    book = Workbook()
    for row in (["Frames"], ["path", "label", "patient"], ["1.png", "a", "p1"], ["2.png", "b"], [], ["3.png"]):
        book.active.append(row)
    book.active.append(["4.png", "a", "p2"])
    for cells in ("A1:C1", "C3:C6", "B4:B6"):
        book.active.merge_cells(cells)
    book.create_sheet("More").append(["5.png"])
    book.save(tmp_path / "m.xlsx")
    table = read_frames(tmp_path)
    assert table.frames[["label", "patient"]].to_numpy().tolist() == [
        ["a", "p1"],
        ["b", "p1"],
        ["b", "p1"],
        ["a", "p2"],
    ]
    assert "the sheet More" in table.notes[0]


def test_blank_and_nearly_equal_ids_are_named(read):
    notes = read("path,label,patient\n1.png,a,P-07\n2.png,a,\n3.png,a,n/a\n4.png,a,p7\n")[1]
    assert "no patient in 2 of 4 rows (row 3, 4)" in notes and "'P-07' and 'p7' may be one patient" in notes


@pytest.mark.parametrize("rest", ["", "3.png,a,\n" * 2, '3.png,a,5"\n4.png,a,\n', "3.png,a,\n" * 20_000], ids=len)
@pytest.mark.parametrize("row", ['2.png,"a,\n', '2.png,a,"unsure\n'])
def test_an_open_quote_is_refused(read, row, rest):
    with pytest.raises(InputError, match="row 3 opens a quote"):
        read(f"path,label,remark\n1.png,a,\n{row}{rest}")


def test_a_remark_may_have_several_lines(read):
    assert len(read('path,label,remark\n1.png,a,"seen twice,\nunsure, really"\n2.png,a,', "path")[0]) == 2


def test_an_accent_has_one_spelling(read, tmp_path):
    tree(tmp_path, f"{NFD}/{NFD}.png", f"{NFD}/2.png")
    text = f"path,label,patient\n{NFC}/{NFC}.png,{NFC},{NFD}\n{NFD}/2.png,{NFD},{NFC}\n"
    rows = read(text, "file", "label", "patient")[0]
    assert all(os.path.isfile(file) and label == patient == NFC for file, label, patient in rows)
    assert read(text, "label", label_map={NFD: "x"})[0] == [("x",), ("x",)]


def test_a_list_of_labels_is_no_new_class(read):
    text = "path,label\n1.png,ulcer; Bubbles\n2.png,ulcer\n3.png,ulcer;polyp?\n4.png,Bubbles\n5.png,ulcer+Bubbles\n"
    rows, notes = read(text, "label", "labels", "unknown")
    assert rows[:3] == [
        ("ulcer", ("ulcer", "Bubbles"), ()),
        ("ulcer", ("ulcer",), ()),
        ("ulcer", ("ulcer",), ("polyp",)),
    ]
    assert "1 frames have several labels" in notes and "experiments/multilabel.yaml" in notes
    assert rows[4] == ("ulcer", ("ulcer", "Bubbles"), ()) and "several labels: 'ulcer+Bubbles'" in notes
    rows, notes = read('path,label\n1.png,ulcer\n2.png,"ulcer, large"\n', "label")
    assert rows == [("ulcer",), ("ulcer, large",)] and "'ulcer, large' is read as one class" in notes


def test_one_hot_columns(read):
    text = "image,Ulcer,Polyp,age\n1.png,1,,40\n2.png,0,,41\n3.png,,x,42\n4.png,1.0,x,43\n5.png,1,,44\n"
    rows, notes = read(text, "label", "labels", "unknown")
    assert rows[:3] == [("Ulcer", ("Ulcer",), ()), ("normal", (), ()), ("Polyp", ("Polyp",), ("Ulcer",))]
    assert rows[3] == ("Polyp", ("Ulcer", "Polyp"), ()) and "1 rows mark no label" in notes and "csv: age." in notes
    assert read("path,a,b,sex\n1.png,3,0,1\n", "labels", columns={"label": "a;b"})[0] == [(("a",),)]
    with pytest.raises(InputError, match="row 7: Ulcer is 'l'"):
        read(text + "6.png,l,,45\n")


def test_a_row_that_is_not_marked_normal_is_not_made_normal(read):
    rows, notes = read("path,Normal,ulcer\n1.png,1,0\n2.png,0,0\n", "label")
    assert rows == [("Normal",)] and "no label in row 3" in notes


def test_paths_are_found_but_not_guessed(read, tmp_path):
    tree(tmp_path, "f/One.PNG", "f/two.png", "f/three.png", "a/same.png", "b/same.png", "f/four.png")
    lines = ["F\\one.png,a", "f/two,a", "three.png,a", "same.png,b", "same.png,c", f"{tmp_path.name}/a/same.png,a"]
    rows, notes = read("\n".join(["path,label", "f/four.jpg,a", *lines]), "path")
    found = ["f/four.jpg", "f/One.PNG", "f/two.png", "f/three.png", "b/same.png", "same.png", "a/same.png"]
    assert [path for (path,) in rows] == found
    assert "f/four.jpg (four.png)" in notes and "1 paths fit files in several folders" in notes
    with pytest.raises(InputError, match=r"2 of 7 listed frames are missing.*There is four\.png instead"):
        with_identity(read_frames(tmp_path / "m.csv").frames)


def test_each_folder_is_listed_once_however_many_paths_miss(read, tmp_path, monkeypatch):
    tree(tmp_path, "f/0.png")
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    read("path,label\n" + "".join(f"F/{number}.JPG,a\n" for number in range(200)))
    assert len(listed) < 20


def test_a_latin_1_file_name_can_be_shown_and_named_again(read, tmp_path):
    try:
        tree(tmp_path / "set", os.fsdecode(b"\xe9rosion/caf\xe9.png"), "normal/1.png")
    except (OSError, UnicodeError):
        pytest.skip("This file system takes only Unicode names")
    frames = with_identity(read_frames(tmp_path / "set").frames)
    assert frames[["path", "label"]].to_numpy().tolist()[1] == ["érosion/café.png", "érosion"]
    assert find_frames(tmp_path / "set", ["normal"]).equals(
        frames[["path", "file", "label"]].astype({"path": str, "label": str})
    )
    assert read("path,label\nset/érosion/café.png,a\n", "file")[0] == [(frames["file"][1],)]


@pytest.mark.parametrize("columns", [None, {"label": "ulcer;blood"}])
def test_an_empty_cell_beside_zeros_is_unknown_whether_or_not_the_columns_are_named(read, columns):
    rows = read("path,ulcer,blood\n1.png,1,0\n2.png,0,1\n3.png,,1\n", "unknown", columns=columns)[0]
    assert rows == [((),), ((),), (("ulcer",),)]


@pytest.mark.parametrize(
    "counter",
    ["region_count", "region_id", "annotator", "id", "lead_time", "annotation_id", "userId", "Reader 2", "n_boxes"],
)
def test_a_tools_counters_are_no_labels(read, counter):
    rows, notes = read(f"path,{counter},aphthoid,lymphoid\n1.png,1,1,0\n2.png,0,0,1\n", "labels")
    assert rows == [(("aphthoid",),), (("lymphoid",),)] and f"Not used in m.csv: {counter}." in notes
    with pytest.raises(InputError, match="no header row with the columns path, label"):
        read(f"path,{counter}\n1.png,1\n2.png,0\n")


@pytest.mark.parametrize("first", ["classification", "finding_category"])
def test_of_two_role_columns_the_first_counts(tmp_path, first):
    second = ({"classification", "finding_category"} - {first}).pop()
    (tmp_path / "m.csv").write_text(f"path,label,{first},{second}\n1.png,fold,anatomy,quality-of-mucosal-views\n")
    assert read_frames(tmp_path / "m.csv").roles == {"fold": "landmark"}
