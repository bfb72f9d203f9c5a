"""What the terminal says of a scanned study."""

from pathlib import Path

from wce_lightning.console import note
from wce_lightning.errors import first_few
from wce_lightning.studies.findings.events_file import left_out
from wce_lightning.studies.scan_folder import EVENTS, FINDINGS, REVIEW
from wce_lightning.studies.scanning import Scan
from wce_lightning.text import counted


def print_scan(folder: Path, scan: Scan) -> None:
    record, name = scan.record, folder.name
    if scan.work == "nothing":
        print(f"{name} is already scanned.")
    else:
        how = "distinct" if scan.work == "score" else "distinct, decided again from the stored scores"
        print(
            f"{name}: {counted(record['frames_read'], 'frame')}, {record['frames_scored']:,} {how}, "
            f"{counted(len(record['findings']), 'finding')}. Open {folder / REVIEW}"
        )
        if record["unreadable_share"] is None:
            note(f"{name} was scored before dark frames were looked for. Run this again with --overwrite to check.")
    if timed := [one for one in record.get("sections", ()) if one["transit_seconds"]]:
        copies = f" (the study shows each image {record['copies']} times)" if record["copies"] > 1 else ""
        print(f"  Transit{copies}: " + ", ".join(f"{one['label']} {_clock(one['transit_seconds'])}" for one in timed))
    elif record.get("capture_rate") and not record["sections"]:
        note(f"{name} has no transit times, since the model gives no sections of the gut.")
    for line in record.get("set_aside") or ():
        note(f"In {name}: {line}")
    for warning in record.get("warnings", ()):
        note(f"Warning for {name}: {warning}")
    seen = {one["label"] for one in (*record.get("events", ()), *record.get("sections", ()))}
    if unwanted := [label for label in left_out(record) if label in seen]:
        note(f"RARE-VISION has no label {first_few(unwanted, 20)}, so {name} has it in {FINDINGS}, not in {EVENTS}.")


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"
