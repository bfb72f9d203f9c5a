"""The frame table: what every reader returns, and all that later steps know of a data set."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.classes import require_known_roles
from wce_lightning.data.boxes import LabelledBox
from wce_lightning.data.frames.images import is_image
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import natural_key, readable
from wce_lightning.text import counted
from wce_lightning.vocabulary import role_by_name, words_of

_TEXT = ["path", "label", "patient", "video", "fold", "mask", "source", "section"]
COLUMNS = ["path", "file", "label", "patient", "video", "frame", "fold", "mask", "source", "section"]
COLUMNS += ["labels", "unknown", "judged", "boxes"]
ROLES = ("train", "val", "test")
ROLE_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_PART_FILLERS = ("set", "data", "dataset", "split", "images", "imgs", "frames", "labels")


@dataclass(frozen=True)
class FrameTable:
    """One row of `frames` for each frame. Its columns are text, and "" when unknown, except where said.

    path: the frame's name in results, relative to the data root so that the data can move.
    file, mask: where the frame and its lesion mask are on this machine.
    patient, video, frame: the recording, and the position in it (a number, -1 when unknown).
    fold: the official split, as a fold number or one of `ROLES`.
    source, section: the set or clinic that the frame came from, and the part of the gut that it shows.
    labels, unknown: tuples of all the frame's labels, of which `label` is one, and of those that nobody judged.
    judged: a tuple of the labels that the frame's table has a column for, even if no frame has them.
    boxes: a tuple of the frame's `LabelledBox`es. Each keeps the name that it was drawn with.
    """

    frames: pd.DataFrame
    layout: str
    notes: tuple[str, ...] = ()
    unlisted: Sequence[str] = field(default=(), repr=False)
    roles: dict[str, str] = field(default_factory=dict)  # of the classes whose meaning the reader knows
    titles: dict[str, str] = field(default_factory=dict)  # plain names of class codes, where the set defines them
    mapped: frozenset[str] = frozenset()  # the entries of `data.columns` that its manifest could use
    joined: bool = False  # whether it holds several sets, whose names then start the column `source`
    settled: bool = False  # whether `cleaned` leaves it as it is

    @property
    def classes(self) -> list[str]:
        """The names in the column `label`, in natural order."""
        return sorted(self.frames["label"].unique(), key=natural_key)


def frame_table(
    root: str | Path,
    rows: pd.DataFrame,
    layout: str = "own reader",
    notes: Iterable[str] = (),
    images: Sequence[str] = (),
    *,
    roles: Mapping[str, str] | None = None,
    titles: Mapping[str, str] | None = None,
) -> FrameTable:
    """Complete a reader's `rows`, which need only `path`, absolute or relative to `root`, and `label`.

    `images` are the files below `root`. Those that no row uses are named in the notes.
    """
    notes = list(notes)
    rows = _as_text(rows, notes)
    rows = _one_row_each(rows, notes)
    unlisted = note_unused(images, [*rows["path"], *rows["mask"]], notes) if images else []
    prefix = Path(root).expanduser().absolute().as_posix().rstrip("/") + "/"
    paths = rows["path"].tolist()
    rows["file"] = _below(prefix, paths)
    rows["mask"] = _below(prefix, rows["mask"].tolist())
    if not all(map(str.isascii, paths)):
        rows["path"] = [readable(path) for path in paths]
        twice = rows["path"][rows["path"].duplicated()]
        if len(twice):
            raise InputError(f"{root} has two files called {twice.iloc[0]}. Rename one.")
    require_known_roles(roles or {})
    return FrameTable(rows[COLUMNS], layout, tuple(notes), unlisted, dict(roles or {}), dict(titles or {}))


def note_unused(files: Sequence[str], used: Sequence[str], notes: list[str]) -> list[str]:
    """Name the files that are not among the `used`, and return those of them that are images."""
    known = set(used)
    unused = [readable(file) for file in files if file not in known]
    images = [file for file in unused if is_image(file)]
    others = [file for file in unused if not is_image(file)]
    if images:
        notes.append(_on_unlabelled_images(images, known))
    if others:
        kinds = Counter(Path(file).suffix.lower() or "with no extension" for file in others)
        listing = first_few((f"{count:,} {kind}" for kind, count in kinds.most_common()), 10)
        notes.append(
            f"Not read, being neither images nor the labels: {counted(len(others), 'file')} "
            f"({listing}): {first_few(others, 3)}."
        )
    return images


def several_labels_note(count: int) -> str:
    """Return the note on frames with several labels, for a recipe that learns one class a frame."""
    return (
        f"{count:,} frames have several labels; each takes its rarest one, a lesion if it has one. "
        "To learn them all, use experiments/multilabel.yaml."
    )


def rarest_first(labels: pd.Series) -> list[str]:
    """Return the distinct labels, lesions first and then by rarity. A frame with several counts under its first.

    A model has least chance to learn that one from other frames.
    """
    sizes = labels.value_counts()
    return sorted(sizes.index, key=lambda name: (role_by_name(name) != "lesion", sizes[name], name))


def part_named(name: str) -> str:
    """Return the one of `ROLES` that a folder or file such as `Testing` or `test_set` is named after, or else ""."""
    words = [word for word in words_of(name) if word not in _PART_FILLERS]
    if len(words) != 1:
        return ""
    return ROLE_NAMES.get(words[0].removesuffix("set"), "")


def same_tuple(names: Iterable[str], count: int) -> np.ndarray:
    """Return a column that holds the tuple of `names` in each of `count` rows."""
    column = np.empty(count, object)
    column.fill(tuple(names))
    return column


def is_absolute(path: str) -> bool:
    """Return whether a path with forward slashes starts at the root or at a Windows drive."""
    return path.startswith("/") or path[1:3] == ":/"


def _on_unlabelled_images(images: list[str], used: set[str]) -> str:
    verb = "has" if len(images) == 1 else "have"
    note = f"{counted(len(images), 'image')} {verb} no label, left out: {first_few(images, 3)}."
    used_folders = {readable(path.partition("/")[0]) for path in used}
    folders = {image.partition("/")[0] for image in images if "/" in image}
    wholly_unused = sorted(f"{folder}/" for folder in folders - used_folders)
    if wholly_unused:
        note += f" Nothing in {first_few(wholly_unused, 20)} is used."
    return note


def _as_text(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Return the rows that have a path and a label, with every text column present and of one type."""
    lacking = [name for name in ("path", "label") if name not in rows]
    if lacking:
        raise InputError(
            f"The reader's rows have no column {first_few(lacking)}, only {first_few(rows.columns, 20)}. Add it."
        )
    extra = [name for name in rows if name not in COLUMNS]
    if extra:
        notes.append(f"The reader's columns {first_few(extra, 20)} are not used.")
    rows = rows.reset_index(drop=True)
    for name in _TEXT:
        if name not in rows:
            rows[name] = ""
        elif not pd.api.types.is_string_dtype(rows[name]) or rows[name].hasnans or rows[name].dtype == "category":
            rows[name] = rows[name].convert_dtypes().astype(object).map(lambda v: "" if pd.isna(v) else str(v))
    rows["frame"] = rows["frame"].fillna(-1).astype(int) if "frame" in rows else -1
    respelt = {fold: part_named(fold) for fold in rows["fold"].unique() if part_named(fold) not in ("", fold)}
    if respelt:
        rows["fold"] = rows["fold"].replace(respelt)
    empty = (rows["path"] == "") | (rows["label"] == "")
    if not empty.any():
        return rows
    notes.append(
        f"{counted(empty.sum(), 'row')} without a path or label, left out: {first_few(rows['path'][empty], 3)}."
    )
    return rows[~empty].reset_index(drop=True)


def _one_row_each(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Return one row for each path: that of its rarest label, with all its labels in `labels` and all its boxes."""
    if "labels" not in rows:
        codes, names = pd.factorize(rows["label"])
        rows["labels"] = np.fromiter(((name,) for name in names), object, len(names))[codes]
    for column in ("unknown", "judged", "boxes"):
        if column not in rows:
            rows[column] = same_tuple((), len(rows))
    if not rows["path"].duplicated().any():
        return rows
    repeats = rows.duplicated(["path", "label", "boxes"]).sum()
    if repeats:
        notes.append(f"{repeats:,} rows repeat an earlier row and count once.")
    boxes: dict[str, dict[LabelledBox, None]] = {}
    for path, drawn in rows.loc[rows["boxes"].map(bool), ["path", "boxes"]].to_numpy():
        boxes.setdefault(path, {}).update(dict.fromkeys(drawn))
    rows = rows.drop_duplicates(["path", "label"])
    several: dict[str, dict[str, None]] = {}
    for path, labels in rows.loc[rows["path"].duplicated(keep=False), ["path", "labels"]].to_numpy():
        several.setdefault(path, {}).update(dict.fromkeys(labels))
    if several:
        notes.append(several_labels_note(len(several)))
    ranks = pd.Index(rarest_first(rows["label"])).get_indexer(rows["label"])
    ranked = rows.assign(rank=ranks).sort_values("rank", kind="stable")
    rows = rows.loc[ranked.drop_duplicates("path").index.sort_values()].reset_index(drop=True)
    rows["labels"] = [tuple(several.get(path, labels)) for path, labels in rows[["path", "labels"]].to_numpy()]
    rows["boxes"] = [tuple(boxes.get(path, ())) for path in rows["path"].tolist()]
    return rows


def _below(prefix: str, paths: list[str]) -> pd.Series:
    return pd.Series([path if not path or is_absolute(path) else prefix + path for path in paths], dtype=object)
