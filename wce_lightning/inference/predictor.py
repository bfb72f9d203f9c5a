"""The one path from frames to predictions. An exported model takes it without importing torch."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Literal, Self, TypeVar, get_args

import numpy as np

from wce_lightning.calibration import Calibration, Decision
from wce_lightning.classes import Classes
from wce_lightning.console import note, progress
from wce_lightning.data.frames.images import Pixels, read_image
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.errors import InputError, WCEError, is_out_of_memory
from wce_lightning.processor import cores

BATCH = 16  # the most frames at a time on a CPU
Precision = Literal["auto", "full", "half"]
T = TypeVar("T")

# A back end is a module with `open_predictor(path, device, precision)`. Only the one in use is imported.
_BACK_ENDS = {".onnx": "wce_lightning.inference.backends.onnx_runtime"}
_DEFAULT_BACK_END = "wce_lightning.inference.backends.pytorch"


@dataclass(frozen=True)
class Outputs:
    """What a model gives for some frames."""

    probabilities: np.ndarray  # [N, classes]
    embeddings: np.ndarray  # [N, D]
    nearest: np.ndarray  # [N], positions in `examples`; -1 without any
    distance: np.ndarray  # [N], to that example
    strangeness: np.ndarray | None = None  # [N], above 1 for a frame unlike the training frames
    disagreement: np.ndarray | None = None  # [N], of an ensemble's members
    unadapted: np.ndarray | None = None  # [N, trained classes], the probabilities before any adapting or enrolling

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        """Put the outputs of several batches end to end."""
        named = [batch.named() for batch in batches]
        return cls(**{name: np.concatenate([batch[name] for batch in named]) for name in named[0]})

    def named(self) -> dict[str, np.ndarray]:
        """Return the outputs that this model gives, by name."""
        return {name: values for name, values in vars(self).items() if values is not None}


@dataclass
class Predictor:
    """A trained model with its classes, preprocessing and calibration. Every use of a model goes through one."""

    classes: Classes
    preprocessing: Preprocessing
    calibration: Calibration = field(default_factory=Calibration)
    examples: list[str] = field(default_factory=list)  # names of the training and enrolled frames that it can point to
    batch: int = BATCH  # frames that suit one call of `run` on this device
    seconds: float = 0.0  # that the model itself has taken so far in `run_items`
    familiar_up_to: float = 1.0  # by which adapting has divided the strangeness

    @staticmethod
    def load(model: str | Path, device: str | None = "auto", precision: Precision = "auto") -> "Predictor":
        """Open a run folder, a cross-validation's folder, a `.ckpt` or an exported `.onnx`.

        `device` is `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. The precision `auto` is half where the device is faster
        in it and `wce fit` found that the model's decisions hold.
        """
        if precision not in get_args(Precision):
            raise InputError(f"The precision is {precision!r}. Use auto, full or half.")
        path = Path(model).expanduser().absolute()
        back_end = import_module(_BACK_ENDS.get(path.suffix.lower(), _DEFAULT_BACK_END))
        return back_end.open_predictor(path, str(device or "auto"), precision)

    def run(self, frames: Pixels) -> Outputs:
        """Score one batch `[B, S, S, 3]` of frames that `self.preprocessing` has prepared."""
        raise NotImplementedError

    @property
    def hardware(self) -> str:
        """Where and in which precision the model runs, in words."""
        return "the CPU"

    def in_parts(self, work: Callable[[Pixels], T], frames: Pixels) -> list[T]:
        """Do `work` on the frames, `batch` at a time. If memory runs out, the batch is halved from then on."""
        results, done = [], 0
        while done < len(frames):
            part = frames[done : done + self.batch]
            try:
                results.append(work(part))
                done += len(part)
            except Exception as error:  # each back end has its own type for this
                if not is_out_of_memory(error):
                    raise
                if len(part) == 1:
                    raise WCEError(
                        f"Memory ran out for a single frame on {self.hardware}. Close other programs, or choose "
                        "another --device."
                    ) from error
                self.batch = len(part) // 2
                note(f"Memory ran out, so the batch is halved to {self.batch}.")
        return results

    def decide(self, probabilities: np.ndarray) -> Decision:
        """Decide which labels each frame has, and whether it is flagged as a lesion."""
        return self.calibration.decide(self.classes, probabilities)

    def embed(self, frames: Pixels) -> np.ndarray:
        """Return the embeddings `[B, D]` of such a batch."""
        return self.run(frames).embeddings

    def heatmaps(self, frames: Pixels) -> np.ndarray | None:
        """Return where each frame of such a batch looks most like a lesion: `[B, 31, 31]`, from 0 to a peak of 1.

        None for a model that cannot say.
        """
        return None

    def require_heatmaps(self, frames: Pixels) -> np.ndarray:
        """Return the heatmaps, or refuse a model that gives none."""
        if (maps := self.heatmaps(frames)) is None:
            raise InputError(
                "This model gives no heatmaps. If it is an export, use the run folder or .ckpt that it came from."
            )
        return maps

    def save(self, stem: Path) -> Path:
        """Write all that `load` needs to `stem` plus this kind's extension."""
        raise NotImplementedError

    @property
    def fingerprint(self) -> str:
        """The same for two predictors that give the same outputs because they are the same model."""
        raise NotImplementedError

    @property
    def trained_fingerprint(self) -> str:
        """The fingerprint that the model had before it was adapted or enrolled."""
        return self.fingerprint

    def has_met(self, recording: str) -> bool:
        """Tell whether a patient or video of this name trained, validated or adapted the model. An export cannot."""
        return False

    def adapted(self, embeddings: np.ndarray, unadapted: np.ndarray) -> np.ndarray:
        """Return what `run` would give as probabilities, from the outputs of the model with `trained_fingerprint`."""
        return unadapted

    def run_files(self, files: Sequence[str]) -> Outputs:
        """Score image files."""
        return self.run_items(files, read_image)

    def run_items(self, items: Sequence[T], read: Callable[[T], Pixels]) -> Outputs:
        """Score the whole frames that `read` gives."""
        outputs = []
        for batch in self.batches(items, lambda item: self.preprocessing(read(item))):
            started = time.perf_counter()
            outputs.append(self.run(batch))
            self.seconds += time.perf_counter() - started
        return Outputs.joined(outputs)

    def batches(self, items: Sequence[T], prepare: Callable[[T], Pixels], work: str = "Scoring") -> Iterator[Pixels]:
        """Yield batches in order. Other threads prepare the next batch while the caller scores this one."""
        frames = progress(_ahead(prepare, items, 2 * self.batch), f"{work} frames", len(items))
        while batch := list(islice(frames, self.batch)):
            yield np.stack(batch)


def unit_rows(embeddings: np.ndarray) -> np.ndarray:
    """Return embeddings `[N, D]` at a length of 1, as a scan stores them."""
    return np.asarray(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-12))


def _ahead(prepare: Callable[[T], Pixels], items: Iterable[T], most: int) -> Iterator[Pixels]:
    waiting: deque[Future[Pixels]] = deque()
    with ThreadPoolExecutor(min(16, max(1, cores() // 2))) as pool:
        for item in items:
            waiting.append(pool.submit(prepare, item))
            if len(waiting) > most:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
