"""Choosing the frames that a model's few-shot episodes are drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.few_shot import PROTOCOLS, Protocol, draw_episodes
from wce_lightning.inference.held_out import HeldOut, Roots, held_out, own_data
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.names import natural_key
from wce_lightning.vocabulary import match_name


@dataclass(frozen=True)
class EpisodeFrames:
    """The frames that may be supports or queries under one protocol."""

    frames: pd.DataFrame  # the frame table, with `group` and `is_test`
    classes: list[str]
    protocol: Protocol
    tested: HeldOut
    split_leaks: bool  # whether the model trained on frames that give its test frames away

    @classmethod
    def of(
        cls, model: TrainedModel, protocol: Protocol, root: Roots = None, classes: Sequence[str] | None = None
    ) -> Self:
        """Find the frames of `classes`, or of every class that has test frames."""
        if protocol not in PROTOCOLS:
            raise InputError(f"There is no protocol called {protocol!r}. Use one of {first_few(PROTOCOLS)}.")
        tested = held_out(model, "test", root)
        present = sorted(tested.frames["label"].unique(), key=natural_key)
        wanted = {match_name(name, present) for name in classes or present}
        names = [name for name in present if name in wanted]
        if None in wanted or len(names) < 2:
            raise InputError(
                f"Episodes need two or more of the test frames' classes: {first_few(present, 20)}. Check --classes."
            )
        frames, is_own = tested.frames, tested.fold is not None
        if protocol == "other-groups" and is_own:
            # A checkpoint holds the groups of its held-out frames alone, so all frames are grouped again.
            frames = HeldOut.of_other_data(*own_data(model, root), tested.verdict).frames
        frames = frames.assign(is_test=frames["key"].isin(tested.frames["key"]))
        return cls(frames[frames["label"].isin(names)], names, protocol, tested, is_own and model.origin.leaks)

    @property
    def labels(self) -> np.ndarray:
        """Each frame's position in `classes`."""
        return np.asarray(pd.Index(self.classes).get_indexer(self.frames["label"]))

    @property
    def groups(self) -> np.ndarray | None:
        """The groups that an episode keeps whole, or None if it deals single frames."""
        return None if self.protocol == "random" else self.frames["group"].to_numpy()

    @property
    def is_test(self) -> np.ndarray:
        """A mask of the frames that may be queries."""
        return np.asarray(self.frames["is_test"])

    @property
    def leaks(self) -> bool:
        """Whether a query's neighbours may be among its supports or the model's training frames."""
        return self.protocol == "random" or self.split_leaks

    def draw(self, shots: int, episodes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of each episode's support, `[E, C, shots]`, and of its queries, `[E, C, 15]`."""
        try:
            return draw_episodes(self.labels, self.groups, self.classes, shots, episodes, seed, self.is_test)
        except InputError as error:
            if self.protocol != "test-groups" or self.tested.fold is None:
                raise
            raise InputError(f"{error} With --protocol other-groups, training groups give supports too.") from error
