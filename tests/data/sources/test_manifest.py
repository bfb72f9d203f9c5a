import csv
import random

import pandas as pd
import pytest

from tests.helpers import tree
from wce_lightning.data.sources import read_frames
from wce_lightning.errors import InputError

HEADER = ["path", "label", "patient", "fold"]
ROWS = [["a/1.png", "NA", "007", "1"], ["a/2, b.png", "None", "7", "2"], ["a/3.png", "10", "7", "2"]]


def test_any_way_of_saving_gives_the_same_table(tmp_path):
    tree(tmp_path, *(row[0] for row in ROWS))
    for seed in range(30):
        rng = random.Random(seed)
        order, case, slash = rng.sample(range(4), 4), rng.choice([str.upper, str.title, str]), rng.choice("/\\")
        lines = [[case(name) for name in HEADER], *([row[0].replace("/", slash), *row[1:]] for row in ROWS)]
        lines = [[line[column] + rng.choice(["", " "]) for column in order] for line in lines]
        lines.insert(rng.randrange(5), rng.choice([[], [""] * 4]))
        lines = rng.choice([[], [["Frames, 2024; clinic"], []]]) + lines
        file = tmp_path / rng.choice(["m.csv", "m.CSV", "m.xlsx"])
        if file.suffix == ".xlsx":
            pd.DataFrame([(line + [""] * 4)[:4] for line in lines]).to_excel(file, header=False, index=False)
        else:
            with file.open("w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig"])) as out:
                csv.writer(out, delimiter=rng.choice(",;\t"), lineterminator=rng.choice(["\n", "\r\n"])).writerows(
                    lines
                )
        assert read_frames(file).frames[HEADER].to_numpy().tolist() == ROWS, seed


def test_what_is_merged_or_left_out_is_said(tmp_path):
    tree(tmp_path, "a/1.png", "a/2.png", "a/3.png", "a/4.png", "a/5.png")
    (tmp_path / "m.csv").write_text("path,label\nA/1.PNG,Ulcer\na/2.png,ulcer\na/3.png,ulcer\na/4.png,\n")
    table = read_frames(tmp_path)
    assert table.frames["path"].tolist() == ["a/1.png", "a/2.png", "a/3.png"] and table.classes == ["ulcer"]
    for words in ("no label in row 5", "'Ulcer' as 'ulcer'", "2 images have no label"):
        assert words in " ".join(table.notes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"picture,kind\nx.png,a\n", "no header row with the columns path, label"),
        (b"path,label\n", "no rows"),
        (b"path,label\nx.png,a\n,b\n", "row 3 has no path"),
        (b"path,label,Label\nx.png,a,b\n", "more than one column called label"),
        (b"path,label\nx,y.png,a\n", "row 2 has more cells"),
        (b"path,label,fold\nx.png,a,first\n", "row 2: fold is 'first'"),
        (b'path,label,frame\nx.png,a,"1,000"\n', "row 2: frame is '1,000'"),
        (b"path,label,frame\nx.png,a,1.000\n", "row 2: frame is '1.000'"),
        (b"path,label,patient\nx.png,a,1\nx.png,a,2\n", "more than one patient"),
        ("path,label\nx.png,œdème\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    (tmp_path / "m.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_frames(tmp_path / "m.csv")
