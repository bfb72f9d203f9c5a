"""Studies with planted lesions, and a model that is never wrong about them."""

from functools import cache

import cv2
import numpy as np

from tests.helpers import picture, save
from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.data.studies.study import Source
from wce_lightning.inference.predictor import Outputs, Predictor
from wce_lightning.studies.result import Reading, ScanResult, Trust
from wce_lightning.studies.spans import Finding, SeenClass

LESIONS = [(7, 7), (20, 21), (40, 49)]


@cache
def planted(count=60):
    frames = [picture(seed, size=96) for seed in range(count)]
    for start, end in LESIONS:
        for number in range(start, end + 1):
            frames[number][40:56, 40:56] = (0, 0, 250 if number == end else 190)
    return frames


class BlueSpot(Predictor):
    """Sees a lesion where the centre is blue, so that a test measures the scan and not a network."""

    fingerprint = "blue"

    def __init__(self):
        super().__init__(Classes.of(["N", "<i>=spot"]), Preprocessing(32))
        self.scored = 0

    def run(self, frames):
        self.scored += len(frames)
        red, _, blue = frames[:, 15:17, 15:17].mean((1, 2)).T
        lesion = ((blue - red) / 256).clip(0.01)
        scene = np.where(lesion[:, None] > 0.5, 1.0, frames[:, ::8, ::8, 0].reshape(len(frames), -1))
        return Outputs(np.stack([1 - lesion, lesion], 1), scene, red, red)

    def save(self, stem):
        return stem


class Scripted(Predictor):
    """Gives the rows of `probabilities` in turn, whatever the frames show."""

    fingerprint = "scripted"

    def __init__(self, probabilities, strangeness=None, operating=None, label_thresholds=None, **meaning):
        calibration = Calibration(curve=operating, label_thresholds=label_thresholds or {})
        super().__init__(Classes.of(probabilities, **meaning), Preprocessing(32), calibration)
        self.rows, self.strangeness, self.scored = np.array([*probabilities.values()], np.float32).T, strangeness, 0

    def run(self, frames):
        rows = np.arange(self.scored, self.scored + len(frames)) % len(self.rows)
        self.scored += len(frames)
        strangeness = None if self.strangeness is None else np.asarray(self.strangeness)[rows]
        return Outputs(self.rows[rows], np.ones((len(rows), 2)), rows, rows, strangeness=strangeness)

    def save(self, stem):
        return stem


def write_frames(folder, frames, first=0, step=1, suffix="png"):
    """`frames` are pictures, or a count of distinct ones."""
    if isinstance(frames, int):
        frames = np.random.default_rng(0).integers(60, 170, (frames, 4, 4, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    for position, frame in enumerate(frames):
        save(folder / f"frame_{first + step * position:06d}.{suffix}", frame)
    return folder


def on_canvas(frame, kind, clock=0):
    """A frame of 96 px at left 22 and top 30 of an export of 240 x 160."""
    canvas = np.full((160, 240, 3), 255 if kind == "white" else 0, np.uint8)
    if kind == "panel":
        canvas[:, 118:] = (20, 40, 150)
    if kind == "shaded":
        canvas[:] = np.linspace((220, 120, 30), (30, 90, 40), 240)
    if kind != "black":
        cv2.putText(canvas, f"Name {clock}", (130, 40), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (250, 250, 0))
    canvas[30:126, 22:118] = frame
    return canvas


def finding(start, end, label="ulcer", score=0.9, best_frame=None, **others):
    """`others` gives further classes their best frames."""
    bests = {label: (start + end) // 2 if best_frame is None else best_frame} | others
    stills = {start - 1, *np.linspace(start, end, 7).round().astype(int).tolist(), *bests.values(), end + 1}
    return Finding(
        start=start,
        end=end,
        best_frame=bests[label],
        label=label,
        score=score,
        classes=tuple(SeenClass(label=name, best_frame=frame, score=score) for name, frame in bests.items()),
        stills=tuple(sorted(stills)),
        section="small intestine",
    )


def result_of(frames, findings, rule, **fields):
    """A scan whose findings are set by hand. `frames` needs only a `frame` column."""
    columns = {"time": np.nan, "repeat": False, "lesion_score": 0.0, "flagged": True, "strangeness": np.nan}
    columns |= {f"p_{name}": 0.0 for name in rule.classes}
    frames = frames.assign(**{name: value for name, value in columns.items() if name not in frames})
    reading = Reading("exam", Source("exam", 1, 1, 0, "d"), len(frames), len(frames))
    fields = {"study": "exam", "model": "m", "reading": reading, "trust": Trust()} | fields
    return ScanResult(rule=rule, findings=findings, frames=frames, **fields)


def use_blue_spot(monkeypatch):
    return use(monkeypatch, BlueSpot())


def use(monkeypatch, model):
    monkeypatch.setattr(Predictor, "load", lambda *_: model)
    return model
