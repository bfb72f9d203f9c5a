"""`wce scan`: find lesions in whole studies."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from wce_lightning.arguments import PathLike, as_paths, call_with
from wce_lightning.console import note
from wce_lightning.data.studies.study import open_study, study_name
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.predictor import Precision, Predictor
from wce_lightning.names import composed
from wce_lightning.reporting.scan.review import write_review
from wce_lightning.storage.files import write_json
from wce_lightning.storage.scan_folder import SCORES, ScanFolder, StudyFolder
from wce_lightning.studies.findings.events_file import write_events
from wce_lightning.studies.findings.rule import Rule, scanned_classes
from wce_lightning.studies.ground_truth.labels import Truth, read_labels
from wce_lightning.studies.ground_truth.scores import Numbering, in_words, score_scan
from wce_lightning.studies.result import ScanResult
from wce_lightning.studies.scanning import Scanner
from wce_lightning.studies.scoring.workers import scan_at_once, scan_in_turn
from wce_lightning.studies.summary import print_scan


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
    labels: PathLike | None = None,
    numbering: Numbering | None = None,
    device: str = "auto",
    precision: Precision = "full",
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
        gap: Join flagged frames with at most this many between them, and write events for each label. By default 3
            for a model with several labels a frame; other models join nothing.
        capture_rate: The frames that the capsule took in a second. It gives transit times.
        labels: A table of frame and label, and of video for several studies, or Galar's labels, to score against.
        numbering: Whether those frames are positions from 0, or the numbers in the files' names.
        device: auto, cpu, cuda, cuda:N or mps. Several, as in cuda:0,cuda:1, share the studies.
        precision: half is faster on a GPU, and moves the scores a little.
        jobs: Studies to scan at once, each in its own process. By default, one for each device.
        overwrite: Scan finished studies again, and replace the scan of another model or study.

    Returns:
        The content of each study's `findings.json`, by the study's name.
    """
    scans = ScanFolder(Path(out).expanduser().absolute())
    paths = _by_name(as_paths(studies))
    inside = [name for name, path in paths.items() if scans.study(name).path.is_relative_to(path)]
    if inside:
        raise InputError(f"The results of {first_few(inside)} would land among its own frames. Choose another --out.")
    devices = _devices(device, jobs, len(paths))
    flags = _Flags(model, precision, normal, threshold, sensitivity, gap, capture_rate, overwrite)
    scanner = flags.scanner(devices[0] if len(devices) == 1 else "cpu")
    truths = read_labels(Path(labels).expanduser(), list(paths)) if labels else {}
    folders = {path: scans.study(name) for name, path in paths.items()}

    records: dict[str, dict[str, Any]] = {}
    scores = {}
    failures = []
    with scans.writing():
        print(scanner.threshold_in_words)
        outcomes = (
            scan_in_turn(scanner, folders) if len(devices) == 1 else scan_at_once(flags.scanner, devices, folders)
        )
        try:
            with closing(outcomes):
                for outcome, (name, path) in zip(outcomes, paths.items(), strict=True):
                    if isinstance(outcome, InputError):
                        failures.append(str(outcome))
                        continue
                    if not records:  # at once, so that the finished studies of a stopped scan can be searched
                        _keep_model(scans, scanner.predictor, overwrite)
                    records[name] = outcome.summary.record()
                    print_scan(outcome, scanner.rule)
                    problems = outcome.summary.reading.problems
                    if problems:
                        failures.append(f"{path} is incomplete: {first_few(problems, 3)}. What was read is kept.")
                    try:
                        if name in truths:
                            scores[name] = _score(path, outcome.folder, truths[name], numbering)
                        elif labels:
                            note(f"The labels have no row for {name}, so it is not scored.")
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

    def scanner(self, device: str) -> Scanner:
        """Load the model on a device."""
        predictor = Predictor.load(self.model, device, self.precision)
        classes = scanned_classes(predictor.classes, self.normal)
        calibration = predictor.calibration.for_roles(predictor.classes, classes).at(self.sensitivity, self.threshold)
        rule = Rule.create(classes, calibration, self.sensitivity, self.gap, self.capture_rate)
        return Scanner(predictor, rule, calibration.in_words(), write_review, self.overwrite)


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


def _score(path: Path, folder: StudyFolder, truth: Truth, numbering: Numbering | None) -> dict[str, Any]:
    scores = score_scan(ScanResult.read(folder), truth, open_study(path).images, numbering)
    with folder.adding() as stage:
        write_json(stage / SCORES, scores)
    return scores
