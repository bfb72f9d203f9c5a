from collections.abc import Sequence
from contextlib import closing
from functools import partial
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
from wce_lightning.storage.files import write_json, writing
from wce_lightning.studies import scan_folder
from wce_lightning.studies.findings.events_file import claim_events, write_events
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.ground_truth.labels import Truth, read_labels
from wce_lightning.studies.ground_truth.scores import Numbering, in_words, score_scan
from wce_lightning.studies.scanning import Scanner
from wce_lightning.studies.scoring import workers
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
        threshold: The lesion score from which a frame is a hit. By default 0.5, or each label's own.
        sensitivity: Use the threshold that found this share of the validation lesions, such as 0.95.
        gap: Join hits with at most this many frames between them, and write events for each label. By default 3
            for a model with several labels a frame; other models join nothing.
        capture_rate: The frames that the capsule took in a second. It gives transit times.
        labels: A table of frame and label, and of video for several studies, or Galar's labels, to score against.
        numbering: Whether those frames are positions from 0, or the numbers in the files' names.
        device: auto, cpu, cuda, cuda:N or mps. Several, as in cuda:0,cuda:1, share the studies.
        precision: half is faster on a GPU, and moves the scores a little.
        jobs: Studies to scan at once, each in its own process. By default, one for each device.
        overwrite: Scan finished studies again, and replace the scan of another model or study.
    """
    out, paths = Path(out).expanduser().absolute(), _by_name(as_paths(studies))
    if inside := [name for name, path in paths.items() if (out / name).is_relative_to(path)]:
        raise InputError(f"The results of {first_few(inside)} would land among its own frames. Choose another --out.")
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs is {jobs}. Use 1 or more.")
    named = [name.strip() for name in str(device).split(",")]
    devices = list(islice(cycle(named), max(1, min(jobs or len(named), len(paths)))))
    create = partial(_scanner, model, precision, (normal, threshold, sensitivity, gap, capture_rate), overwrite)
    scanner = create(devices[0] if len(devices) == 1 else "cpu")
    truths = read_labels(Path(labels).expanduser(), list(paths)) if labels else {}
    folders = {path: out / name for name, path in paths.items()}
    records: dict[str, dict[str, Any]] = {}
    scores, failures = {}, []
    with writing(out):
        scan_folder.remove_leftovers(out)
        claim_events(out)
        print(scanner.rule.in_words())
        one = len(devices) == 1
        scans = workers.scan_in_turn(scanner, folders) if one else workers.scan_at_once(create, devices, folders)
        try:
            with closing(scans):
                for result, (name, path) in zip(scans, paths.items(), strict=True):
                    if isinstance(result, InputError):
                        failures.append(str(result))
                        continue
                    if not records:  # at once, so that the finished studies of a stopped scan can be searched
                        scan_folder.keep_model(out, scanner.predictor, overwrite)
                    record = records[name] = result.record
                    print_scan(out / name, result)
                    if not record["complete"]:
                        failures.append(
                            f"{path} is incomplete: {first_few(record['problems'], 3)}. What was read is kept."
                        )
                    try:
                        if name in truths:
                            scores[name] = _score(path, out / name, truths[name], numbering)
                        elif labels:
                            note(f"The labels have no row for {name}, so it is not scored.")
                    except InputError as error:
                        failures.append(str(error))
        finally:
            scan_folder.remove_leftovers(out)  # of workers that were stopped
            if records:
                write_events(out)
    if scores:
        print(in_words(scores))
    if failures:
        raise InputError("\n".join(failures))
    return records


def main(args: Sequence[str]) -> None:
    call_with(scan, args)


def _by_name(paths: Sequence[Path]) -> dict[str, Path]:
    taken: dict[str, Path] = {}  # some file systems ignore letter case
    for path in paths:
        if (other := taken.setdefault(composed(study_name(path)).casefold(), path)) != path:
            raise InputError(f"{other} and {path} have one name, so their results would collide. Rename one.")
    return {study_name(path): path for path in taken.values()}


def _scanner(model: PathLike, precision: Precision, rule: tuple[Any, ...], overwrite: bool, device: str) -> Scanner:
    predictor = Predictor.load(model, device, precision)
    return Scanner(predictor, Rule.create(predictor, *rule), write_review, overwrite)


def _score(path: Path, folder: Path, truth: Truth, numbering: Numbering | None) -> dict[str, Any]:
    scores = score_scan(folder, truth, open_study(path).images, numbering)
    with scan_folder.results(folder).replacing(keep={*scan_folder.PARTS, *scan_folder.pictures(folder)}) as stage:
        write_json(stage / scan_folder.SCORES, scores)
    return scores
