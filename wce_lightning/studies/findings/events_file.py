"""`events.json`: the events of every study in a folder of scans, in the format of RARE-VISION."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from wce_lightning.console import note
from wce_lightning.errors import InputError
from wce_lightning.evaluation.studies.rare_vision import LABELS, Event, cut_where_labels_change
from wce_lightning.storage.files import read_json, write_json
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.studies.scan_folder import DISTINCT, EVENTS, read_findings, scanned_studies
from wce_lightning.vocabulary import plain_name

_OFFICIAL = {plain_name(name): name for name in LABELS}


def official_name(name: str) -> str | None:
    """As RARE-VISION spells a label, if it has it."""
    return _OFFICIAL.get(plain_name(name))


def left_out(record: Mapping[str, Any]) -> list[str]:
    """The lesions and landmarks that would make RARE-VISION reject the events of a model that knows its labels."""
    if record.get("gap") is None or not any(map(official_name, record["classes"])):
        return []
    exported = (name for name, role in record["roles"].items() if role in ("lesion", "landmark", "section"))
    return [name for name in exported if not official_name(name)]


def exported_events(record: Mapping[str, Any]) -> list[Event]:
    """What `events.json` has of one study. Within a label, order is rank."""
    if record.get("gap") is None:
        return [Event(one["start"], one["end"], one["label"]) for one in record["findings"]]
    unwanted = left_out(record)
    whole = [
        Event(one["start"], one["end"], official_name(one["label"]) or one["label"])
        for one in (*record["events"], *record["sections"])
        if one["label"] not in unwanted
    ]
    return cut_where_labels_change(whole)


def claim_events(out: Path) -> None:
    """Refuse a user's file. That of version 0.1.0 is listed now, while the findings beside it still match it."""
    _results(out).check(EVENTS, overwrite=True)
    if (out / EVENTS).exists():
        with _results(out).replacing(keep=[EVENTS]):
            pass


def write_events(out: Path) -> None:
    videos = []
    for folder in scanned_studies(out):
        try:
            videos.append(_video(folder))
        except InputError as error:
            note(f"{error} Until then, {EVENTS} leaves {folder.name} out.")
    with _results(out).replacing() as stage:
        write_json(stage / EVENTS, {"videos": videos})


def _results(out: Path) -> OwnedFiles:
    return OwnedFiles(out, "events", _written_without_list)


def _video(folder: Path) -> dict[str, Any]:
    events = exported_events(read_findings(folder))
    return {"video_id": folder.name, "events": [one._asdict() | {"label": [one.label]} for one in events]}


def _written_without_list(out: Path) -> list[str]:
    """The file of version 0.1.0 repeats the findings of a study beside it, which the truth in this format does not."""
    with suppress(OSError, InputError, KeyError, TypeError):
        videos = read_json(out / EVENTS)["videos"]
        finished = [_video(folder) for folder in scanned_studies(out)]
        stopped = all((out / one["video_id"] / DISTINCT).exists() for one in videos) and any(out.glob("model-*"))
        if any(one in videos for one in finished) or (videos and stopped and not finished):
            return [EVENTS]
    return []
