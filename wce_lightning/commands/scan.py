"""`wce scan`: find lesions in whole studies."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from wce_lightning.arguments import PathLike, as_paths, call_with
from wce_lightning.console import note
from wce_lightning.data.frames.canvas import Box
from wce_lightning.data.studies.study import study_name
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.predictor import Precision, Predictor
from wce_lightning.names import composed
from wce_lightning.reporting.scan.review import write_review
from wce_lightning.storage.scan_folder import ScanFolder
from wce_lightning.studies.findings.events_file import write_events
from wce_lightning.studies.findings.rule import Rule, scanned_classes
from wce_lightning.studies.ground_truth.labelling import count_as_galar_does, score_cameras
from wce_lightning.studies.ground_truth.labels import read_labels
from wce_lightning.studies.ground_truth.numbering import Numbering
from wce_lightning.studies.ground_truth.scores import in_words
from wce_lightning.studies.scanning import Scan, Scanner
from wce_lightning.studies.scoring.workers import scan_at_once, scan_in_turn
from wce_lightning.studies.summary import print_scan

_SMALLEST_BOX = 16
_MET = (
    "is not scored, since the model was trained, validated or adapted on a study of that name. "
    "If this is another person's, add --new_patients."
)


def scan(
    model: PathLike,
    studies: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    normal: Sequence[str] | None = None,
    threshold: float | None = None,
    sensitivity: float | None = None,
    gap: int | None = None,
    capture_rate: float | None = None,
    box: Sequence[int] | None = None,
    labels: PathLike | None = None,
    numbering: Numbering | None = None,
    new_patients: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
    jobs: int | None = None,
    overwrite: bool = False,
) -> dict[str, dict[str, Any]]:
    """Find lesions in whole studies, and write a page for reviewing each. A study is scored only once.

    Args:
        model: A run folder, a .ckpt or an exported .onnx.
        studies: Videos, or folders of numbered frames.
        out: The folder that gets a subfolder for each study.
        normal: The classes that are not findings. By default, all whose role is not lesion.
        threshold: Flag frames from this lesion score, in place of the model's own threshold.
        sensitivity: Flag frames at the threshold for this share of lesions. By default, 0.95.
        gap: Write events for each label, and join those with at most this many frames between them. By default 3
            for a model with several labels a frame; other models join nothing.
        capture_rate: The frames that the capsule took in a second. It gives transit times.
        box: The picture's left, top, width and height in pixels, as a player shows the frame. Give four more for a
            second camera. By default, it is found in each study.
        labels: A table of frame and label, and of video for several studies, or Galar's labels, to score against.
        numbering: Whether those frames are positions from 0, or the numbers in the files' names.
        new_patients: Also score studies that are named like a patient or video that the model has met.
        device: auto, cpu, cuda, cuda:N or mps. Several, as in cuda:0,cuda:1, share the studies.
        precision: auto is half where that is faster and `wce fit` found that the decisions hold. full is fp32.
        jobs: Studies to scan at once, each in its own process. By default, one for each device.
        overwrite: Scan finished studies again, and replace the scan of another model or study.

    Returns:
        The content of each study's `findings.json`, by the study's name. A second camera is `NAME-camera2`.
    """
    scans = ScanFolder(Path(out).expanduser().absolute())
    paths = _by_name(as_paths(studies))
    inside = [name for name, path in paths.items() if scans.study(name).path.is_relative_to(path)]
    if inside:
        raise InputError(f"The results of {first_few(inside)} would land among its own frames. Choose another --out.")
    devices = _devices(device, jobs, len(paths))
    flags = _Flags(
        model, precision, normal, threshold, sensitivity, gap, capture_rate, overwrite, _boxes(box or ()), list(paths)
    )
    scanner = flags.scanner(devices[0] if len(devices) == 1 else "cpu")
    truths = read_labels(Path(labels).expanduser(), list(paths)) if labels else {}

    records: dict[str, dict[str, Any]] = {}
    scores: dict[str, dict[str, Any]] = {}
    failures: list[str] = []
    with scans.writing():
        print(scanner.threshold_in_words)
        if len(devices) == 1:
            each_study = scan_in_turn(scanner, list(paths.values()), scans)
        else:
            note(f"{len(devices)} processes share the studies, on {', '.join(dict.fromkeys(devices))}.")
            each_study = scan_at_once(flags.scanner, devices, list(paths.values()), scans)
        try:
            with closing(each_study):
                for outcomes, path in zip(each_study, paths.values(), strict=True):
                    cameras = [outcome for outcome in outcomes if isinstance(outcome, Scan)]
                    if cameras and not records:  # at once, so that what a stopped scan finished can be searched
                        _keep_model(scans, scanner.predictor, overwrite)
                    for camera in cameras:
                        records[camera.folder.name] = camera.summary.record()
                        print_scan(camera, scanner.rule)
                    failures += _failures(path, outcomes)
                    if len(cameras) < len(outcomes):
                        continue
                    is_met = not new_patients and scanner.predictor.has_met(study_name(path))
                    if labels and is_met:
                        note(f"{study_name(path)} {_MET}")
                    try:
                        if labels and not is_met:
                            scores |= score_cameras(path, [camera.folder for camera in cameras], truths, numbering)
                        else:
                            count_as_galar_does(path, cameras[0].folder)
                    except InputError as error:
                        failures.append(str(error))
        finally:
            if records:
                scans.finish_moves()  # of workers that were stopped
                write_events(scans)
    if scores:
        print(in_words(scores))
    if failures:
        raise InputError("\n".join(failures))
    return records


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(scan, args)


@dataclass(frozen=True)
class _Flags:
    """What a process needs to make a scanner of its own."""

    model: PathLike
    precision: Precision
    normal: Sequence[str] | None
    threshold: float | None
    sensitivity: float | None
    gap: int | None
    capture_rate: float | None
    overwrite: bool
    boxes: Sequence[Box]
    names: Sequence[str]

    def scanner(self, device: str) -> Scanner:
        """Load the model on a device."""
        predictor = Predictor.load(self.model, device, self.precision)
        classes = scanned_classes(predictor.classes, self.normal)
        calibration = predictor.calibration.for_roles(predictor.classes, classes).at(self.sensitivity, self.threshold)
        rule = Rule.create(classes, calibration, self.sensitivity, self.gap, self.capture_rate)
        return Scanner(predictor, rule, calibration.in_words(), write_review, self.overwrite, self.boxes, self.names)


def _boxes(numbers: Sequence[int]) -> list[Box]:
    boxes = [Box(*map(int, numbers[first : first + 4])) for first in range(0, len(numbers) - 3, 4)]
    if len(numbers) % 4 or any(min(box) < 0 or min(box.width, box.height) < _SMALLEST_BOX for box in boxes):
        raise InputError(
            f"--box is {' '.join(map(str, numbers))}. Give left, top, width and height in pixels for each camera, "
            f"with sides of {_SMALLEST_BOX} or more."
        )
    return boxes


def _devices(device: str, jobs: int | None, studies: int) -> list[str]:
    """Return the device of each process."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs is {jobs}. Use 1 or more.")
    named = [name.strip() for name in str(device).split(",")]
    return list(islice(cycle(named), max(1, min(jobs or len(named), studies))))


def _by_name(paths: Sequence[Path]) -> dict[str, Path]:
    taken: dict[str, Path] = {}  # some file systems ignore letter case
    for path in paths:
        other = taken.setdefault(composed(study_name(path)).casefold(), path)
        if other != path:
            raise InputError(f"{other} and {path} have one name, so their results would collide. Rename one.")
    return {study_name(path): path for path in taken.values()}


def _keep_model(scans: ScanFolder, predictor: Predictor, overwrite: bool) -> None:
    if overwrite or not scans.model(predictor.fingerprint):
        predictor.save(scans.model_stem(predictor.fingerprint))


def _failures(path: Path, outcomes: Sequence[Scan | InputError]) -> list[str]:
    """Return a study's refusal, and what could not be read of it, once for all its cameras."""
    failures = []
    for outcome in outcomes:
        if isinstance(outcome, InputError):
            failures.append(str(outcome))
        elif not outcome.summary.reading.complete:
            problems = first_few(outcome.summary.reading.problems, 3)
            failures.append(f"{path} is incomplete: {problems}. What was read is kept.")
    return list(dict.fromkeys(failures))
