"""The frames that a hospital's readers have labelled: a review's download, a table of frames, or class folders."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.console import note
from wce_lightning.data.frames.identity import with_identity
from wce_lightning.data.sources.manifest.columns import Columns
from wce_lightning.data.sources.manifest.sheets import header_of
from wce_lightning.errors import InputError
from wce_lightning.inference.adaptation.enrolment import read_examples
from wce_lightning.inference.adaptation.local_frames import Labelled, LocalFrames
from wce_lightning.inference.predictor import Predictor
from wce_lightning.names import folded
from wce_lightning.storage.scan_folder import StudyFolder
from wce_lightning.studies.ground_truth.labels import read_labels
from wce_lightning.studies.ground_truth.numbering import Numbering, place_labels
from wce_lightning.studies.local_studies import LocalStudy

_PER_LABEL = 200  # frames of one label in one study, evenly spread, which bounds the work for a whole study's labels


def read_local_labels(
    paths: Sequence[Path], studies: Sequence[LocalStudy], predictor: Predictor, numbering: Numbering | None = None
) -> Labelled:
    """Return the labelled frames of all `paths`. A frame that none of them lists has no label, and is not normal."""
    parts = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Give --labels a review's download or a table of labels.")
        if path.is_file() and not header_of(path, lambda keys: "path" in Columns().find(keys)):
            parts += _by_frame_number(path, studies, predictor, numbering)
        else:
            parts.append(_by_file(path, studies, predictor))
    return Labelled.joined(parts)


def _by_file(path: Path, studies: Sequence[LocalStudy], predictor: Predictor) -> Labelled:
    table = read_examples(path)
    for line in table.notes:
        note(line)
    known = {folded(name): study.recording for study in studies for name in (study.name, study.recording)}
    named = table.frames["video"].where(table.frames["video"] != "", table.frames["patient"])
    rows = table.frames.assign(study=named.map(lambda name: known.get(folded(name), name)))
    digests = with_identity(rows)["digest"].tolist()
    rows = _thinned(rows, ["study", "label"])
    frames = LocalFrames.of(predictor.run_files(rows["file"].tolist()), rows["study"].to_numpy(object))
    frames = replace(frames, numbers=rows["frame"].to_numpy())
    homes = [Path(file).parent.parent for file in rows["file"]]
    scans = {home for home in set(homes) if StudyFolder(home).is_scan()}
    is_still = [home in scans for home in homes]
    return Labelled.of(frames, rows["label"], predictor.classes, table.roles, digests, from_review=is_still)


def _by_frame_number(
    path: Path, studies: Sequence[LocalStudy], predictor: Predictor, numbering: Numbering | None
) -> list[Labelled]:
    by_name = {study.name: study for study in studies}
    parts = []
    for name, truth in read_labels(path, list(by_name)).items():
        if name not in by_name:
            raise InputError(f"{path} labels the camera {name}, which is not among the studies. Add its scan.")
        study = by_name[name]
        placed, *others = place_labels(name, truth, study.images, len(study.images) or None, numbering)
        if others:
            raise InputError(
                f"The frames that {path} names fit both the positions in {name} and the numbers of its files. "
                "Add --numbering position or --numbering file."
            )
        rows = placed.rows.assign(label=placed.rows["label"].str.split(";")).explode("label")
        rows = _thinned(rows.assign(label=rows["label"].str.strip()).sort_values("frame"), ["label"])
        frames = study.frames_at(rows["frame"].unique())
        found = pd.Index(frames.numbers).get_indexer(rows["frame"])
        if (found < 0).any():
            raise InputError(
                f"{path} labels frame {rows['frame'][found < 0].iloc[0]:,} of {name}, which has no such frame. "
                "Count from 0."
            )
        parts.append(Labelled.of(frames[found], rows["label"], predictor.classes))
    return parts


def _thinned(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    groups = rows.groupby(by)["label"]
    steps = np.ceil(groups.transform("size").to_numpy() / _PER_LABEL)
    return rows[groups.cumcount().to_numpy() % steps == 0]
