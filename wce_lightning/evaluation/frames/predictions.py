"""A model's answers for labelled frames, and the files that hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from wce_lightning.calibration import Calibration, Decision
from wce_lightning.classes import Classes
from wce_lightning.data.labels.label_matrix import PRESENT, UNKNOWN, one_hot_marks
from wce_lightning.evaluation.calibrating import OUT_OF_FOLD, fit_calibration, fit_curve
from wce_lightning.evaluation.frames.prediction_table import prediction_table, probability_column
from wce_lightning.evaluation.frames.reliability import with_temperature
from wce_lightning.names import natural_key
from wce_lightning.operating_point import OperatingCurve
from wce_lightning.storage.files import write_csv
from wce_lightning.storage.run_folder import PREDICTIONS, UNMATCHED
from wce_lightning.text import as_cells, from_cells
from wce_lightning.vocabulary import role_by_name

_ABOUT = ("path", "label", "fold", "group", "digest", "source", "disagreement")


@dataclass(frozen=True)
class Predictions:
    """The probabilities of one test, or of several folds together, with all that is needed to score them.

    With one class a frame, a frame whose class the model lacks is unmatched. Its marks are all unknown, and it counts
    only towards "lesion or normal".
    """

    classes: Classes
    frames: pd.DataFrame  # `path`, `label`, `fold`, `group` and, where known, `digest` and `source`, all as text
    probabilities: np.ndarray  # [N, C]
    marks: np.ndarray  # [N, C], the true labels
    calibration: Calibration = field(default_factory=Calibration)  # of the model, for new frames
    temperatures: Mapping[str, float] = field(default_factory=dict)  # by fold, where each has its own
    label_thresholds: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # likewise
    other_roles: Mapping[str, str] = field(default_factory=dict)  # of labels that are not among the classes
    unit: str = "group"  # what a group is: `patient`, `video`, or `group` where some were inferred
    source_units: Mapping[str, str] = field(default_factory=dict)  # likewise, within each source
    curves: Mapping[str, OperatingCurve | None] = field(default_factory=dict)  # by fold, where each keeps its own

    @classmethod
    def read(cls, files: Sequence[Path], classes: Classes) -> Self:
        """Read the rows that `write` wrote. The calibration is in `metrics.json`, which `Scores` reads."""
        probabilities = [probability_column(name) for name in classes]
        marks = [_mark_column(name) for name in classes] if classes.several_labels else []
        # Probabilities are read as text, since pandas before 3.1 gets a number's last digit wrong.
        kinds = dict.fromkeys([*_ABOUT, *probabilities], str) | dict.fromkeys(marks, np.int8)
        parts = [pd.read_csv(file, dtype=kinds, keep_default_na=False) for file in files]
        table = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
        about = table[[name for name in _ABOUT if name in table]]
        about = from_cells(about)
        truth = table[marks].to_numpy() if marks else one_hot_marks(about["label"], classes.names)
        return cls(classes, about, table[probabilities].to_numpy(object).astype(float), truth)

    def write(self, folder: Path) -> None:
        """Write `predictions.csv`, and `unmatched.csv` if some frames are unmatched."""
        table = as_cells(self.table())
        write_csv(folder / PREDICTIONS, table[self.matched])
        if not self.matched.all():
            write_csv(folder / UNMATCHED, table[~self.matched])

    def table(self) -> pd.DataFrame:
        """Return a row for each frame, as the files hold it."""
        about = self.frames.assign(group_number=self.frames["group"].map(self.group_numbers))
        table = prediction_table(about, self.classes, self.probabilities, self.decision)
        if not self.classes.several_labels:
            return table
        return table.join(pd.DataFrame(self.marks, columns=[_mark_column(name) for name in self.classes]))

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: np.ndarray) -> Self:
        frames = self.frames.iloc[rows].reset_index(drop=True)
        return replace(self, frames=frames, probabilities=self.probabilities[rows], marks=self.marks[rows])

    def at(self, sensitivity: float | None = None, threshold: float | None = None) -> Self:
        """Return the same predictions, flagged as `--sensitivity` or `--threshold` asks."""
        return replace(self, calibration=self.calibration.at(sensitivity, threshold))

    def calibrated_out_of_fold(self) -> Self:
        """Return the same predictions, with the calibration that they choose for the models of all folds together."""
        usable = self[self.matched]
        if not len(usable):
            return self
        groups = usable.frames["group"].to_numpy()
        fitted = fit_calibration(self.classes, usable.marks, usable.probabilities, groups, OUT_OF_FOLD)
        return replace(self, calibration=replace(fitted, curve=self._by_own_rule(fitted.curve)))

    def _by_own_rule(self, curve: OperatingCurve | None) -> OperatingCurve | None:
        """Give a curve the confidence of the models' own, so that stored models and scores keep their thresholds."""
        own = self.calibration.curve
        return replace(curve, confidence=own.confidence) if curve and own else curve

    @cached_property
    def folds(self) -> dict[str, np.ndarray]:
        """Which rows each fold has. Other data than a model's own is one fold, whose name is empty."""
        return {fold: (self.frames["fold"] == fold).to_numpy() for fold in self.frames["fold"].unique()}

    @cached_property
    def holds_sources_out(self) -> bool:
        """Whether there are several folds, and each is one whole source."""
        if "source" not in self.frames or len(self.folds) < 2:
            return False
        pairs = self.frames[["fold", "source"]].drop_duplicates()
        return bool(pairs["fold"].is_unique and pairs["source"].is_unique)

    @cached_property
    def group_numbers(self) -> dict[str, int]:
        """The number that stands for each group in a report: its place among the sorted names."""
        return {name: number for number, name in enumerate(sorted(self.frames["group"].unique(), key=natural_key), 1)}

    @cached_property
    def matched(self) -> np.ndarray:
        """`[N]`, true for the frames that are scored class by class."""
        return np.asarray((self.marks != UNKNOWN).any(1) | self.classes.several_labels)

    @cached_property
    def roles(self) -> dict[str, str]:
        """The role of each class, and of each other label of these frames."""
        labels = {name for text in self.frames["label"].unique() for name in self.labels_in(text)}
        others = sorted(labels - set(self.classes))
        return self.classes.as_dict() | {name: self.other_roles.get(name) or role_by_name(name) for name in others}

    def labels_in(self, text: str) -> list[str]:
        """Return the labels that a cell of the column `label` says are present."""
        if not self.classes.several_labels:
            return [text]
        return [name for name in text.split(";") if name and not name.endswith("?")]

    @cached_property
    def deciders(self) -> dict[str, Calibration]:
        """The calibration that decides each fold's frames. Those frames never chose any part of it."""
        found = {}
        for fold, rows in self.folds.items():
            curve = self.curves.get(fold, self.calibration.curve)
            if len(self.folds) > 1 and fold not in self.curves:  # they have far more lesions than its validation
                others = ~rows
                groups = self.frames["group"].to_numpy()[others]
                curve = fit_curve(self.classes, self.marks[others], self.probabilities[others], groups, OUT_OF_FOLD)
                curve = self._by_own_rule(curve)
            found[fold] = replace(
                self.calibration,
                curve=curve,
                temperature=self.temperatures.get(fold, self.calibration.temperature),
                label_thresholds=self.label_thresholds.get(fold, self.calibration.label_thresholds),
            )
        return found

    @cached_property
    def decision(self) -> Decision:
        """The labels and the flag of each frame."""
        whole = Decision(np.zeros(self.marks.shape, bool), np.zeros(len(self)), np.zeros(len(self), bool))
        for fold, rows in self.folds.items():
            part = self.deciders[fold].decide(self.classes, self.probabilities[rows])
            whole.labels[rows], whole.lesion_score[rows], whole.flagged[rows] = (
                part.labels,
                part.lesion_score,
                part.flagged,
            )
        return whole

    @property
    def right(self) -> np.ndarray:
        """`[N]`, true where every known label of a frame was decided rightly."""
        return np.asarray(((self.marks == UNKNOWN) | (self.marks == self.decision.labels)).all(1))

    def with_temperatures(self) -> np.ndarray:
        """Return the probabilities of one class a frame, each softened by its fold's temperature."""
        temperatures = self.frames["fold"].map({fold: one.temperature for fold, one in self.deciders.items()})
        return with_temperature(self.probabilities, temperatures.to_numpy(float))

    @cached_property
    def lesions(self) -> pd.DataFrame:
        """A row for each frame that is known to be a `lesion` or not, under its position.

        It has the lesion `score`, whether that is `flagged`, and whether a lesion class or label was `called`. Its
        `kind` is its label without the names that are no lesion.
        """
        of_lesions = self.classes.having("lesion")
        texts = self.frames["label"]
        named = {text: [one for one in self.labels_in(text) if self.roles[one] == "lesion"] for text in texts.unique()}
        kind = texts.map({text: ";".join(names) for text, names in named.items()})
        lesion = (kind != "").to_numpy(bool) | (self.marks[:, of_lesions] == PRESENT).any(1)
        unjudged = self.classes.several_labels & (self.marks[:, of_lesions] == UNKNOWN).any(1)
        table = self.frames[["label", "fold", "group"]].assign(
            score=self.decision.lesion_score,
            flagged=self.decision.flagged,
            called=self.decision.labels[:, of_lesions].any(1),
            lesion=lesion,
            kind=kind,
        )
        return table[lesion | ~unjudged]


def frame_keys(tables: Sequence[pd.DataFrame]) -> list[pd.Series]:
    """Return what the frames of each table are matched by: their content if all tables know it, or else their paths."""
    if not all("digest" in table for table in tables):
        return [table["path"] for table in tables]
    keys = []
    for table in tables:
        copy_number = table.sort_values(["label", "path"]).groupby("digest").cumcount()  # a set may hold a frame twice
        keys.append(table["digest"] + "-" + copy_number.reindex(table.index).astype(str))
    return keys


def _mark_column(name: str) -> str:
    return f"true_{name}"
