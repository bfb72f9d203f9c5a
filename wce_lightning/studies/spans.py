"""The stretches of a study that a scan reports. Frames are positions from 0, and both ends are inclusive."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from wce_lightning.data.frames.canvas import Box


@dataclass(frozen=True, kw_only=True)
class Span:
    """Some consecutive frames. Times are the player's seconds, and None for a folder of images."""

    start: int
    end: int
    start_time: float | None = None
    end_time: float | None = None

    def covers(self, frame: int) -> bool:
        """Tell whether a frame lies in this span."""
        return self.start <= frame <= self.end


@dataclass(frozen=True, kw_only=True)
class SeenClass:
    """One lesion class inside a finding, and the frame that shows it best."""

    label: str
    best_frame: int
    time: float | None = None
    score: float
    frames: int | None = None  # distinct ones that show it


@dataclass(frozen=True, kw_only=True)
class Finding(Span):
    """A peak of the score, with the flagged frames of the same scene. All but the span describes its best frame."""

    best_frame: int
    time: float | None = None
    label: str
    score: float
    classes: tuple[SeenClass, ...]  # that of `label`, and then the others by score
    section: str | None = None
    section_share: float | None = None  # 0 at the section's first frame, and 1 at its last
    file: str | None = None
    box: Box | None = None  # around the peak of the heatmap, in the pixels of the frame as it is stored
    unfamiliar: bool = False
    unreadable: bool = False
    stills: tuple[int, ...] = ()  # the frames that the review page shows of it

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Read one of the `findings` of a `findings.json`."""
        classes = tuple(SeenClass(**one) for one in record["classes"])
        box = record.get("box") and Box(*record["box"])
        return cls(**{**record, "classes": classes, "box": box, "stills": tuple(record["stills"])})

    @property
    def best_frames(self) -> list[int]:
        """The finding's best frame, and then that of each of its classes."""
        return [self.best_frame, *(one.best_frame for one in self.classes)]


@dataclass(frozen=True, kw_only=True)
class LabelEvent(Span):
    """A stretch of one lesion or landmark. The events of two labels may overlap."""

    label: str
    role: str
    score: float


@dataclass(frozen=True, kw_only=True)
class Section(Span):
    """The frames of one section of the gut."""

    label: str
    transit_seconds: float | None = None


@dataclass(frozen=True, kw_only=True)
class NotAssessed(Span):
    """Frames of which a low score says nothing."""

    reason: str
