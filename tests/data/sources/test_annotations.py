"""Each format is written from the same random frames, and must give them back."""

import csv
import json
import random

import numpy as np
import pytest

from tests.helpers import tree
from wce_lightning.data.boxes import LabelledBox, box_mask, unlearnt_places
from wce_lightning.data.sources import read_table
from wce_lightning.data.sources.own_readers import read_as_trained
from wce_lightning.errors import InputError
from wce_lightning.inference.adaptation.enrolment import read_examples

WIDTH, HEIGHT = 80, 50
NAMES = ["ulcère", "U 10", "no"]
PARTS = {"train": "train", "valid": "val", "test": "test"}


def write(file, text=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")


def table(file, rows, **options):
    write(file)
    with file.open("w", newline="", encoding="utf-8") as out:
        csv.writer(out, **options).writerows(rows)


def drawn(seed):
    """Boxes as (class, left, top, width, height), by part and name. Each part has the same names."""
    rng = random.Random(seed)

    def box():
        return rng.choice(NAMES), *(rng.randint(1, 24) for _ in range(4))

    counts = [0, 1, 2, rng.randint(0, 3)]
    return {part: {f"f.{n}.rf.a": [box() for _ in range(k)] for n, k in enumerate(counts)} for part in PARTS}


def yolo(root, part, frames, images="images/{part}", labels="labels/{part}"):
    write(root / "data.yaml", f"names: [{', '.join(NAMES)}]\n")
    for name, boxes in frames.items():
        rows = []
        for place, (label, x, y, w, h) in enumerate(boxes):
            values = [x, y, x + w, y + 1, x, y + h] if place else [x + w / 2, y + h / 2, w, h]
            shares = [value / (WIDTH, HEIGHT)[n % 2] for n, value in enumerate(values)]
            rows.append(" ".join(map(str, [NAMES.index(label), *shares])))
        write(root / labels.format(part=part) / f"{name}.txt", "\r\n".join(rows))
    return images.format(part=part)


def roboflow_yolo(root, part, frames):
    return yolo(root, part, frames, "{part}/images", "{part}/labels")


def coco(root, part, frames):
    ids = {name: 7 * number + 3 for number, name in enumerate([*frames, *NAMES])}
    content = {
        "annotations": [
            {"image_id": ids[name], "category_id": ids[label], "bbox": box}
            for name, boxes in frames.items()
            for label, *box in boxes
        ],
        "images": [{"id": ids[name], "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT} for name in frames],
        "categories": [{"id": ids[name], "name": name} for name in NAMES],
    }
    write(root / "annotations" / f"instances_{part}2017.json", json.dumps(content))
    return f"{part}2017"


def voc(root, part, frames):
    """Drawn on frames of twice the size, which had other names."""
    for name, boxes in frames.items():
        objects = "".join(
            f"<object><name>{label}</name><bndbox><xmin>{2 * x}</xmin><xmax>{2 * (x + w)}</xmax>"
            f"<ymin>{2 * y}</ymin><ymax>{2 * (y + h)}</ymax></bndbox></object>"
            for label, x, y, w, h in boxes
        )
        size = f"<size><width>{2 * WIDTH}</width><height>{2 * HEIGHT}</height></size>"
        write(root / part / f"{name}.xml", f"<annotation><filename>old.jpg</filename>{size}{objects}</annotation>")
    return part


def cvat(root, part, frames):
    """Each box is stored on its side, and turned by a quarter."""
    images = ""
    for name, boxes in frames.items():
        images += f'<image name="{name}.jpg" subset="{part.title()}" width="{WIDTH}" height="{HEIGHT}">'
        for label, x, y, w, h in boxes:
            left, top = x + (w - h) / 2, y + (h - w) / 2
            images += f'<box label="{label}" xtl="{left}" ytl="{top}" xbr="{left + h}" ybr="{top + w}" rotation="90"/>'
        images += "</image>"
    write(root / f"task-{len(part)}{part[1]}.xml", f"<annotations><version>1.1</version>{images}</annotations>")
    return f"images/{part.title()}"


def roboflow_csv(root, part, frames):
    rows = [["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"]]
    for name, boxes in frames.items():
        rows += [[f"{name}.jpg", WIDTH, HEIGHT, label, x, y, x + w, y + h] for label, x, y, w, h in boxes] or [[]]
    table(root / part / "_annotations.csv", rows)
    return part


def appended(file, header, rows, **options):
    earlier = list(csv.reader(file.read_text("utf-8").splitlines(), **options)) if file.exists() else [header]
    table(file, earlier + rows, **options)


def label_studio(root, part, frames):
    """Each box is turned by a quarter around its first corner."""
    rows = []
    for name, boxes in frames.items():
        results = [
            {"x": 100 * (x + w) / WIDTH, "y": 100 * y / HEIGHT, "width": 100 * h / WIDTH, "height": 100 * w / HEIGHT}
            | {"rotation": 90, "rectanglelabels": [label], "original_width": WIDTH, "original_height": HEIGHT}
            for label, x, y, w, h in boxes
        ]
        rows.append([1, f"/data/local-files/?d=my%20set/{part}/{name}.jpg", json.dumps(results) if boxes else "", 2])
    appended(root / "project-1.csv", ["annotation_id", "image", "lesions", "lead_time"], rows)
    return part


def manifest(root, part, frames):
    rows = [[f"{part}/{name}.jpg", *box] for name, boxes in frames.items() for box in boxes or [[""] * 5]]
    appended(root / "boxes.csv", ["File", "Class", "X", "Y", "Width", "Height"], rows, delimiter=";")
    return part


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("export", [yolo, roboflow_yolo, coco, voc, cvat, roboflow_csv, label_studio, manifest])
def test_every_format_gives_back_its_frames_labels_boxes_and_split(tmp_path, export, seed):
    root = tmp_path / "unpacked" if seed == 2 else tmp_path
    expected = {}
    for part, frames in drawn(seed).items():
        folder = export(root, part, frames)
        for name, boxes in frames.items():
            write(root / folder / f"{name}.jpg")
            mask = np.zeros((HEIGHT, WIDTH), bool)
            for _, x, y, w, h in boxes:
                mask[y : y + h, x : x + w] = True
            labels = {box[0] for box in boxes} or {"normal"}
            expected[f"{root}/{folder}/{name}.jpg"] = (labels, PARTS[part], len(boxes), mask.tobytes())
    write(root / folder / "forgotten.jpg")
    found = read_table(tmp_path)
    assert expected == {
        row.file: (set(row.labels), row.fold, len(row.boxes), box_mask(row.boxes, HEIGHT, WIDTH).tobytes())
        for row in found.frames.itertuples()
    }
    said = " ".join(found.notes)
    assert "forgotten.jpg" in said and "read as normal" in said and "repeat" not in said
    assert set(found.frames["patient"]) == {""}
    assert "boxes are not learnt from" in unlearnt_places(found.frames)[0]


def labels(root, **columns):
    return read_table(root, columns).frames.set_index("path")["labels"].to_dict()


@pytest.fixture
def small_yolo(tmp_path):
    tree(tmp_path, *(f"images/{part}/{name}.png" for part in ("train", "val") for name in "ab"))
    write(tmp_path / "classes.txt", "ulcer\n")
    write(tmp_path / "labels/train/a.txt", "0 0.5 0.5 0.2 0.2\n")
    write(tmp_path / "labels/val/a.txt")
    return tmp_path


def test_a_yolo_frame_is_normal_only_if_something_lists_it(small_yolo):
    assert labels(small_yolo) == {"images/train/a.png": ("ulcer",), "images/val/a.png": ("normal",)}
    write(small_yolo / "train.txt", "./images/train/a.png\n./images/train/b.png\n")
    assert labels(small_yolo)["images/train/b.png"] == ("normal",)
    assert sorted(read_examples(small_yolo).frames["label"]) == ["normal", "normal", "ulcer"]


def test_a_test_part_without_any_label_is_not_called_normal(small_yolo):
    write(small_yolo / "data.yaml", "names: {0: ulcer}\ntrain: images/train\ntest: ./images/val\n")
    assert labels(small_yolo / "data.yaml") == {"images/train/a.png": ("ulcer",)}


def test_a_run_of_an_earlier_release_finds_the_classes_that_it_learnt(small_yolo):
    assert read_as_trained({"root": str(small_yolo)}).classes == ["train", "val"]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("labels/val/a.txt", "1 0.5 0.5 0.2 0.2", "a.txt: class 1 is not among"),
        ("labels/val/a.txt", "0 50 50 20 20", "are pixels"),
        ("labels/val/a.txt", "0 0.5 0.5", "neither"),
        ("labels/val/a.txt", "0 nan 0.5 0.2 0.2", "finite"),
        ("data.yaml", "names: [polyp]", "name the classes differently"),
        ("data.yaml", "names: [polyp", "Cannot read"),
        ("coco.json", '{"images": [{"file_name": "a.png"}], "categories": []}', "more than one way"),
    ],
)
def test_a_faulty_export_is_refused_with_its_cause(small_yolo, file, text, cause):
    write(small_yolo / file, text)
    with pytest.raises(InputError, match=cause):
        read_table(small_yolo)


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [
        ("labels/train/a.txt", "0 0.5 0.5 0.2 0.2", "no data.yaml or classes.txt"),
        ("annotations.xml", '<annotations><track label="a"/></annotations>', "CVAT for video"),
        ("annotations.xml", '<annotations><image name="a.png">', "Cannot read"),
        ("images/train/a.json", '{"shapes": [], "imagePath": "a.png"}', "LabelMe"),
        ("project.json", '[{"annotations": [{"lead_time": 2}]}]', "Label Studio JSON"),
        ("via.csv", "filename,region_count,region_shape_attributes,region_attributes\na.png,1,{},{}", "VIA"),
    ],
)
def test_an_export_that_is_not_read_is_refused_by_name(tmp_path, file, text, name):
    write(tree(tmp_path, "images/train/a.png", "images/val/b.png") / file, text)
    with pytest.raises(InputError, match=name):
        read_table(tmp_path)


@pytest.mark.parametrize(("other", "labels_in"), [("polyp", "ulcer"), ("normal", "Annotations")])
def test_class_folders_with_boxes_stay_class_folders(tmp_path, other, labels_in):
    voc(tree(tmp_path, "ulcer/a.png", f"{other}/b.png"), labels_in, {"a": [("lesion", 1, 1, 2, 2)]})
    assert labels(tmp_path) == {"ulcer/a.png": ("ulcer",), f"{other}/b.png": (other,)}


def test_where_normal_frames_have_a_tag_an_empty_one_is_unlabelled(tmp_path):
    shapes = {"a": '<polygon label="ulcer" points="1,2;5,2;3,7"/>', "b": '<tag label="Normal"/>', "c": ""}
    images = "".join(f'<image name="{name}">{shape}</image>' for name, shape in shapes.items())
    write(tree(tmp_path, "a.png", "b.png", "c.png") / "annotations.xml", f"<annotations>{images}</annotations>")
    found = read_table(tmp_path / "annotations.xml")
    assert found.frames["boxes"].tolist() == [(LabelledBox("ulcer", 1, 2, 5, 7),), ()] and found.unlisted == ["c.png"]


def test_label_studios_choices_uploads_and_unfinished_tasks(tmp_path):
    tree(tmp_path, "x/img (1).png", "y/0a1b2c3d-b.png", "y/c.png", "y/d.png")
    rows = [
        ["annotation_id", "choice", "image", "lead_time", "Patient"],
        [1, json.dumps({"choices": ["ulcer", "blood"]}), "/data/upload/3/9f8e7d6c-img_1.png", 2, "007"],
        [2, "normal", "/data/upload/3/0a1b2c3d-b.png", 2, "008"],
        [3, "ulcer", "/data/upload/3/0a1b2c3d-b.png", 2, "008"],
        [4, "", "/data/upload/3/00000000-c.png", 2, "009"],
        ["", "", "/data/upload/3/00000000-d.png", "", "009"],
    ]
    table(tmp_path / "export.csv", rows)
    assert labels(tmp_path) == {"x/img (1).png": ("ulcer", "blood"), "y/0a1b2c3d-b.png": ("normal", "ulcer")}
    found = read_table(tmp_path, {"label": "choice"})
    assert found.frames["patient"].tolist() == ["007", "008"] and "1 frame disagree" in " ".join(found.notes)


def test_a_manifests_shares_and_broken_boxes(tmp_path):
    write(tmp_path / "m.csv", "path;label;cx;cy;w;h\na.png;ulcer;0,5;0,25;0,5;0,5\nb.png;ulcer;0,5;?;;\n")
    found = read_table(tmp_path / "m.csv")
    assert found.frames["boxes"].tolist() == [(LabelledBox("ulcer", 0.25, 0, 0.75, 0.5, (1, 1)),), ()]
    assert "no readable box in row 3" in found.notes[0]
    write(tmp_path / "m.csv", "path;label;x;y;w;h\na.png;ulcer;1.260;5;10;10,5\nb.png;ulcer;1260;5;10;10,5\n")
    assert read_table(tmp_path / "m.csv").frames["boxes"].tolist() == [(), (LabelledBox("ulcer", 1260, 5, 1270, 15.5),)]


@pytest.mark.slow
def test_kvasirs_real_boxes(real):
    frames = read_table(real / "labels-only/kvasir-capsule").frames
    boxes = frames.set_index(["video", "frame"])["boxes"]
    assert boxes["eb0203196e284797", 22872] == (LabelledBox("Angiectasia", 217, 161, 272, 229, (336, 336)),)
    assert not any(frames["boxes"][frames["label"] == "Normal clean mucosa"])
