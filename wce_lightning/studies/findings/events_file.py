"""`events.json`: the events of every study in a folder of scans, in the format of RARE-VISION."""

from collections.abc import Sequence

import numpy as np

from wce_lightning.console import note
from wce_lightning.errors import InputError
from wce_lightning.evaluation.studies.rare_vision import LABELS, Event, cut_where_labels_change
from wce_lightning.storage.files import write_json
from wce_lightning.storage.scan_folder import EVENT_NUMBERS, EVENTS, ScanFolder, StudyFolder
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.result import ScanSummary
from wce_lightning.studies.spans import LabelEvent, Section
from wce_lightning.vocabulary import match_name

UNLISTED = -1  # the event number of a frame that the label file does not list


def official_name(name: str) -> str | None:
    """Return a label as RARE-VISION spells it, or None if the challenge lacks it."""
    return match_name(name, LABELS)


def exported_roles(rule: Rule) -> tuple[str, ...]:
    """Return the roles of the classes that `events.json` has events of."""
    return ("lesion",) if rule.gap is None else ("lesion", "landmark", "section")


def left_out(rule: Rule) -> list[str]:
    """Return the classes that would make RARE-VISION reject the events of a model that knows some of its labels."""
    if rule.gap is None or not any(map(official_name, rule.classes)):
        return []
    return [name for name in rule.classes.named("lesion", "landmark", "section") if not official_name(name)]


def exported_events(scan: ScanSummary) -> list[Event]:
    """Return the events of one study for `events.json`, with frames as positions. Within a label, order is rank."""
    if scan.rule.gap is None:
        stretches = scan.findings if scan.stretches is None else scan.stretches
        return [Event(one.start, one.end, one.label) for one in stretches]
    unwanted = left_out(scan.rule)
    spelling = {name: official_name(name) or name for name in scan.rule.classes}
    spans: list[LabelEvent | Section] = [*scan.events, *scan.sections]
    whole = [Event(one.start, one.end, spelling[one.label]) for one in spans if one.label not in unwanted]
    return cut_where_labels_change(whole)


def renumbered(events: Sequence[Event], numbers: np.ndarray | None) -> list[Event]:
    """Return the events with each position replaced by its number. They shrink to the frames that have one."""
    if numbers is None:
        return list(events)
    listed = np.flatnonzero(numbers != UNLISTED)
    result = []
    for event in events:
        first, end = np.searchsorted(listed, [event.start, event.end + 1])
        if first < end:
            result.append(Event(int(numbers[listed[first]]), int(numbers[listed[end - 1]]), event.label))
    return result


def _event_numbers(folder: StudyFolder) -> np.ndarray | None:
    if not folder.has(EVENT_NUMBERS):
        return None
    try:
        return np.asarray(np.load(folder / EVENT_NUMBERS))
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{folder / EVENT_NUMBERS} is damaged. Delete it, and scan again with --labels.") from error


def write_events(scans: ScanFolder) -> None:
    """Write `events.json` for all finished scans in the folder, those of earlier commands too."""
    videos = []
    for folder in scans.studies():
        try:
            events = renumbered(exported_events(ScanSummary.read(folder)), _event_numbers(folder))
        except InputError as error:
            note(f"{error} Until then, {EVENTS} leaves {folder.name} out.")
            continue
        listed = [{"start": event.start, "end": event.end, "label": [event.label]} for event in events]
        videos.append({"video_id": folder.name, "events": listed})
    with scans.replacing_events() as stage:
        write_json(stage / EVENTS, {"videos": videos})
