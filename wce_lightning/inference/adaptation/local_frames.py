"""What a model, as it was trained, makes of some of a hospital's frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wce_lightning.classes import Classes
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.predictor import Outputs, unit_rows
from wce_lightning.vocabulary import could_be_either, is_untagged, role_by_name


@dataclass(frozen=True)
class LocalFrames:
    """Each array has a row for each frame."""

    embeddings: np.ndarray  # of length 1
    probabilities: np.ndarray
    strangeness: np.ndarray  # NaN if the model cannot tell
    studies: np.ndarray  # the name of each frame's study; "" if that is not known
    numbers: np.ndarray  # its place in that study; -1 if that is not known

    @classmethod
    def of(cls, outputs: Outputs, studies: ArrayLike = "") -> Self:
        """Take a predictor's outputs."""
        count = len(outputs.embeddings)
        return cls(
            embeddings=unit_rows(outputs.embeddings),
            probabilities=outputs.probabilities,
            strangeness=np.full(count, np.nan) if outputs.strangeness is None else outputs.strangeness,
            studies=np.broadcast_to(np.asarray(studies, object), count),
            numbers=np.full(count, -1),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put several sets of frames end to end."""
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})

    def __len__(self) -> int:
        return len(self.embeddings)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})

    @property
    def places(self) -> pd.MultiIndex:
        """The study and the number of each frame."""
        return pd.MultiIndex.from_arrays([self.studies, self.numbers])

    @property
    def study_names(self) -> list[str]:
        """The studies, each once."""
        return list(dict.fromkeys(self.studies))


@dataclass(frozen=True)
class Labelled:
    """Frames with a label each. A frame with several labels has a row for each."""

    frames: LocalFrames
    labels: np.ndarray  # spelt as the model's classes are, where it has them
    is_lesion: np.ndarray
    from_review: np.ndarray  # where a model chose the frames, so that the lesions which it missed are absent
    digests: tuple[int, ...] = ()  # of the image files, on which the adapted model is then never tested

    @classmethod
    def of(
        cls,
        frames: LocalFrames,
        labels: Iterable[str],
        classes: Classes,
        roles: Mapping[str, str] | None = None,
        digests: Iterable[int] = (),
        from_review: ArrayLike = False,
    ) -> Self:
        """Match the labels with a model's classes. `roles` are those that the reader of the labels knows."""
        typed = list(labels)
        known = {**(roles or {}), **classes.as_dict()}
        strangers = {name for name in typed if name not in known and classes.meant_by(name) is None}
        unclear = list(filter(could_be_either, strangers))
        if unclear:
            raise InputError(
                f"The labels {first_few(sorted(unclear))} could mean normal frames or lesions. "
                f"Call them normal, or use the model's classes: {first_few(classes, 20)}."
            )
        names = [classes.meant_by(name) or name for name in typed]
        is_lesion = np.array([(known.get(name) or role_by_name(name)) == "lesion" for name in names], bool)
        tagged = np.array([name in classes or not is_untagged(name) for name in names], bool)
        reviewed = np.broadcast_to(np.asarray(from_review, bool), len(names))
        return cls(frames, np.array(names, object), is_lesion, reviewed, tuple(digests))[tagged]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put several sets of labelled frames end to end."""
        return cls(
            frames=LocalFrames.joined([part.frames for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
            is_lesion=np.concatenate([part.is_lesion for part in parts]),
            from_review=np.concatenate([part.from_review for part in parts]),
            digests=tuple(digest for part in parts for digest in part.digests),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> Self:
        arrays = self.labels[rows], self.is_lesion[rows], self.from_review[rows]
        return type(self)(self.frames[rows], *arrays, self.digests)
