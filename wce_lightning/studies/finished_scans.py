"""Finding finished scans, and the studies that they were made from."""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from wce_lightning.console import note
from wce_lightning.data.frames.images import entries
from wce_lightning.data.studies.opening import open_study
from wce_lightning.data.studies.study import Study
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.predictor import Predictor
from wce_lightning.storage.files import writing
from wce_lightning.storage.private import is_pseudonym, with_paths
from wce_lightning.storage.scan_folder import EVENT_NUMBERS, SCORES, ScanFolder, StudyFolder
from wce_lightning.studies.result import ScanResult, ScanSummary
from wce_lightning.studies.stills.finding_stills import take_stills


def scans_in(path: Path, use: str) -> list[StudyFolder]:
    """Return the finished scan at `path`, or those in the `--out` folder of `wce scan`. There may be none.

    Other folders beside them are named, as not put to this `use`, such as "searched".
    """
    scans = ScanFolder(path)
    scans.finish_moves()
    if StudyFolder(path).is_scan():
        return [StudyFolder(path)]
    studies = scans.studies()
    if studies:
        others = [one.name for one in entries(path).values() if one.is_dir() and StudyFolder(one) not in studies]
        if others:
            note(f"Not {use}, for lack of a finished scan in {path}: {first_few(others, 20)}. `wce scan` makes one.")
    return studies


def scanned_study(scan: ScanSummary) -> Study | None:
    """Open the study as its scan saw it, or return None if it is no longer where it was, or has changed."""
    location = with_paths(scan.reading.location)
    if location is None or is_pseudonym(location):
        return None
    with suppress(InputError):
        study = open_study(Path(location))
        if study.source().digest == scan.reading.source.digest:
            return study.through(scan.reading.camera)
    return None


def add_stills(
    folder: StudyFolder,
    frames: Collection[int],
    predictor: Predictor,
    write_page: Callable[[StudyFolder, ScanResult, Path], None],
) -> None:
    """Give a finished scan the stills of these frames, and a page that shows them. Its findings stay as they are."""
    lacking = set(frames) - set(folder.stills())
    if not lacking:
        return
    study = scanned_study(ScanSummary.read(folder))
    if study is None:
        raise InputError("The scan kept no still of them, and does not know where its study now is.")
    with writing(folder.path.parent), folder.adding(keep=[SCORES, EVENT_NUMBERS]) as stage:
        stage.copy_from(folder, folder.pictures())
        take_stills(stage, lacking, study, predictor)
        write_page(stage, ScanResult.read(folder), folder.path)
