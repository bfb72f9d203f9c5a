"""The data that a model was trained on, and what that means for a test of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.storage.private import pseudonym, without_paths


@dataclass(frozen=True)
class Origin:
    """Which frames shaped a model, and which were held out. A digest names a frame's bytes; a key adds its row."""

    settings: dict[str, Any]  # the arguments that choose the frames, the split and the preprocessing
    fingerprints: dict[str, str]  # of the `data` and of the `split`
    held_out: dict[str, Tensor]  # keys of the `val` and `test` frames
    groups: dict[str, list[str]]  # of those frames; read from a checkpoint, named ones are pseudonyms
    seen: Tensor  # digests of the frames that shaped the weights, in this run or in one that it started from
    validated: Tensor  # digests of the validation frames
    split: str  # the data and how it was divided, such as "CrohnIPI, split official"
    verdict: str  # on leaks, in a sentence
    leaks: bool = False
    enrolled: tuple[int, ...] = ()  # digests of the frames that `wce enroll` added
    trained_recordings: tuple[str, ...] = ()  # pseudonyms of the patients and videos among `seen`
    validated_recordings: tuple[str, ...] = ()

    @classmethod
    def unknown(cls, preprocessing: Preprocessing) -> Self:
        """Return the origin of a model that learnt from a user's own batches, whose files nobody knows."""
        nothing = torch.zeros(0, dtype=torch.int64)
        sizes = {"image_size": preprocessing.size, "source_size": preprocessing.size}
        crop = {"field_of_view": preprocessing.field_of_view, "center_crop": preprocessing.center_crop}
        return cls(
            settings={"root": None, "fold": None, "label_map": None, **sizes, **crop},
            fingerprints={"data": "", "split": ""},
            held_out={"val": nothing, "test": nothing},
            groups={"val": [], "test": []},
            seen=nothing,
            validated=nothing,
            split="its user's own batches",
            verdict="The training frames are not on record, so no leak could be checked.",
        )

    @classmethod
    def joined(cls, origins: Sequence[Self]) -> Self:
        """Return the origin of an ensemble. What one member held out, another has trained on."""
        first = origins[0]
        return replace(
            first,
            settings=first.settings | {"fold": None},
            held_out={},
            groups={},
            seen=torch.cat([origin.seen for origin in origins]).unique(),
            validated=torch.cat([origin.validated for origin in origins]).unique(),
            leaks=any(origin.leaks for origin in origins),
            enrolled=tuple(digest for origin in origins for digest in origin.enrolled),
            trained_recordings=_union(origin.trained_recordings for origin in origins),
            validated_recordings=_union(origin.validated_recordings for origin in origins),
        )

    def record(self) -> dict[str, Any]:
        """Return what a checkpoint holds of this origin: no path, and no patient's id."""
        groups = {}
        for role, names in self.groups.items():
            hidden = {name: name if name.startswith("~") else pseudonym(name) for name in set(names)}  # ~ is inferred
            groups[role] = [hidden[name] for name in names]
        return vars(self) | {"settings": without_paths(self.settings), "groups": groups}

    def group_names(self, role: str, known: Iterable[str]) -> list[str]:
        """Return the group of each held-out frame, under its own name if that is among those `known` of the data."""
        by_pseudonym = {pseudonym(name): name for name in set(known)}
        return [by_pseudonym.get(name, name) for name in self.groups[role]]

    @property
    def description(self) -> str:
        """The data, its split and the fold."""
        fold = self.settings["fold"]
        return self.split if fold is None else f"{self.split}, fold {fold}"

    @property
    def known_digests(self) -> np.ndarray:
        """The digests of all frames that the model trained or validated on, or was shown as examples."""
        return np.concatenate([self.seen, self.validated, np.array(self.enrolled, np.int64)])

    @property
    def known_recordings(self) -> set[str]:
        """The pseudonyms of all patients and videos that the model was trained, validated or adapted on."""
        return {*self.trained_recordings, *self.validated_recordings}

    def leaked_frames(self, earlier: "Origin", tested: np.ndarray) -> int:
        """Count the test frames, given as digests, that the weights of `earlier` were trained on.

        A copy that is also among this run's training frames is the data's own leak, which its verdict reports.
        """
        return int(np.isin(tested, np.setdiff1d(earlier.seen, self.seen)).sum())

    def shown_before(self, own: ArrayLike, frames: pd.DataFrame) -> np.ndarray:
        """Return a mask of the `frames` whose group these weights met, other than among the digests `own`."""
        met = frames["digest"].isin(np.setdiff1d(self.seen, own))
        return np.asarray(frames["group"].isin(frames["group"][met]))

    def after(self, earlier: "Origin") -> Self:
        """Return this origin, for weights that the frames of `earlier` shaped too."""
        return replace(
            self,
            seen=torch.cat([self.seen, earlier.seen.cpu()]).unique(),
            trained_recordings=_union([self.trained_recordings, earlier.trained_recordings]),
        )


def _union(parts: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted({name for part in parts for name in part}))
