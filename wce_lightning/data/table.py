"""The frame table: what every reader returns, and all that later steps know of a data set."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.classes import require_known_roles
from wce_lightning.data.frames.images import is_image
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import natural_key, readable
from wce_lightning.text import counted
from wce_lightning.vocabulary import role_by_name

_TEXT = ["path", "label", "patient", "video", "fold", "mask", "source", "section"]
COLUMNS = ["path", "file", "label", "patient", "video", "frame", "fold", "mask", "source", "section"]
COLUMNS += ["labels", "unknown"]
ROLES = ("train", "val", "test")
ROLE_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class FrameTable:
    """One row of `frames` for each frame. Its columns are text, and "" when unknown, except where said.

    path: the frame's name in results, relative to the data root so that the data can move.
    file, mask: where the frame and its lesion mask are on this machine.
    patient, video, frame: the recording, and the position in it (a number, -1 when unknown).
    fold: the official split, as a fold number or one of `ROLES`.
    source, section: the set or clinic that the frame came from, and the part of the gut that it shows.
    labels, unknown: tuples of all the frame's labels, of which `label` is one, and of those that nobody judged.
    """

    frames: pd.DataFrame
    layout: str
    notes: tuple[str, ...] = ()
    unlisted: Sequence[str] = field(default=(), repr=False)
    roles: dict[str, str] = field(default_factory=dict)  # of the classes whose meaning the reader knows
    titles: dict[str, str] = field(default_factory=dict)  # plain names of class codes, where the set defines them
    mapped: frozenset[str] = frozenset()  # the entries of `data.columns` that its manifest could use
    joined: bool = False  # whether it holds several sets, whose names then start the column `source`

    @property
    def classes(self) -> list[str]:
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
    rows = _one_label_each(_as_text(rows, notes), notes)
    unlisted = note_unused(images, [*rows["path"], *rows["mask"]], notes) if images else []
    prefix = Path(root).expanduser().absolute().as_posix().rstrip("/") + "/"
    paths = rows["path"].tolist()
    rows["file"], rows["mask"] = _below(prefix, paths), _below(prefix, rows["mask"].tolist())
    if not all(map(str.isascii, paths)):
        rows["path"] = [readable(path) for path in paths]
        if (twice := rows["path"].duplicated()).any():
            raise InputError(f"{root} has two files called {rows['path'][twice].iloc[0]}. Rename one.")
    require_known_roles(roles or {})
    return FrameTable(rows[COLUMNS], layout, tuple(notes), unlisted, dict(roles or {}), dict(titles or {}))


def note_unused(files: Sequence[str], used: Sequence[str], notes: list[str]) -> list[str]:
    """Name the files that are not among the `used`, and return those of them that are images."""
    known = set(used)
    unused = [readable(file) for file in files if file not in known]
    images, others = ([file for file in unused if is_image(file) == wanted] for wanted in (True, False))
    if images:
        tops = {readable(path.partition("/")[0]) for path in known}
        whole = sorted({f"{top}/" for image in images if "/" in image and (top := image.split("/")[0]) not in tops})
        notes.append(
            f"{counted(len(images), 'image')} {'have' if images[1:] else 'has'} no label, left out: "
            f"{first_few(images, 3)}." + (f" Nothing in {first_few(whole, 20)} is used." if whole else "")
        )
    if others:
        kinds = Counter(Path(file).suffix.lower() or "with no extension" for file in others)
        notes.append(
            f"Not read, being neither images nor the labels: {counted(len(others), 'file')} "
            f"({first_few((f'{count:,} {kind}' for kind, count in kinds.most_common()), 10)}): {first_few(others, 3)}."
        )
    return images


def several_labels_note(count: int) -> str:
    return (
        f"{count:,} frames have several labels; each takes its rarest one, a lesion if it has one. "
        "To learn them all, use experiments/multilabel.yaml."
    )


def is_absolute(path: str) -> bool:
    return path.startswith("/") or path[1:3] == ":/"


def _as_text(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    if lacking := [name for name in ("path", "label") if name not in rows]:
        raise InputError(
            f"The reader's rows have no column {first_few(lacking)}, only {first_few(rows.columns, 20)}. Add it."
        )
    if extra := [name for name in rows if name not in COLUMNS]:
        notes.append(f"The reader's columns {first_few(extra, 20)} are not used.")
    rows = rows.reset_index(drop=True)
    for name in _TEXT:
        if name not in rows:
            rows[name] = ""
        elif not pd.api.types.is_string_dtype(rows[name]) or rows[name].hasnans or rows[name].dtype == "category":
            rows[name] = rows[name].convert_dtypes().astype(object).map(lambda v: "" if pd.isna(v) else str(v))
    rows["frame"] = rows["frame"].fillna(-1).astype(int) if "frame" in rows else -1
    if spelt := {fold: ROLE_NAMES[fold.lower()] for fold in rows["fold"].unique() if fold.lower() in ROLE_NAMES}:
        rows["fold"] = rows["fold"].replace({fold: role for fold, role in spelt.items() if fold != role})
    if (empty := (rows["path"] == "") | (rows["label"] == "")).any():
        notes.append(
            f"{counted(empty.sum(), 'row')} without a path or label, left out: {first_few(rows['path'][empty], 3)}."
        )
    return rows[~empty].reset_index(drop=True) if empty.any() else rows


def _one_label_each(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Of a frame's rows the one with the rarest label stays: a model has least chance to learn that elsewhere."""
    if "labels" not in rows:
        codes, names = pd.factorize(rows["label"])
        rows["labels"] = np.fromiter(((name,) for name in names), object, len(names))[codes]
    if "unknown" not in rows:
        rows["unknown"] = pd.Series([()] * len(rows), dtype=object)
    if not rows["path"].duplicated().any():
        return rows
    listed = len(rows)
    rows = rows.drop_duplicates(["path", "label"])
    if listed > len(rows):
        notes.append(f"{listed - len(rows):,} rows repeat an earlier row and count once.")
    several: dict[str, dict[str, None]] = {}
    for path, labels in rows.loc[rows["path"].duplicated(keep=False), ["path", "labels"]].to_numpy():
        several.setdefault(path, {}).update(dict.fromkeys(labels))
    if several:
        notes.append(several_labels_note(len(several)))
    sizes = rows["label"].value_counts()
    order = sorted(sizes.index, key=lambda name: (role_by_name(name) != "lesion", sizes[name], name))
    ranked = rows.assign(rank=pd.Index(order).get_indexer(rows["label"])).sort_values("rank", kind="stable")
    rows = rows.loc[ranked.drop_duplicates("path").index.sort_values()].reset_index(drop=True)
    rows["labels"] = [tuple(several.get(path, labels)) for path, labels in rows[["path", "labels"]].to_numpy()]
    return rows


def _below(prefix: str, paths: list[str]) -> pd.Series:
    return pd.Series([path if not path or is_absolute(path) else prefix + path for path in paths], dtype=object)
