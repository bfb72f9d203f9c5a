"""What the terminal says of a scanned study."""

from wce_lightning.console import note
from wce_lightning.errors import first_few
from wce_lightning.storage.scan_folder import EVENTS, FINDINGS, REVIEW
from wce_lightning.studies.findings.events_file import left_out
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.result import ScanSummary
from wce_lightning.studies.scanning import Scan
from wce_lightning.text import counted


def print_scan(scan: Scan, asked: Rule) -> None:
    """Say what was done for a study, what was found, and what should not be trusted."""
    summary, name = scan.summary, scan.folder.name
    reading = summary.reading
    if name != reading.recording:
        print(f"{reading.recording} has another camera, which is scanned as {name}.")
    if scan.work == "nothing":
        print(f"{name} is already scanned.")
    else:
        how = "distinct" if scan.work == "score" else "distinct, decided again from the stored scores"
        print(
            f"{name}: {counted(reading.frames_read, 'frame')}, {reading.frames_scored:,} {how}, "
            f"{counted(len(summary.findings), 'finding')}. Open {scan.folder / REVIEW}"
        )
        if summary.trust.unreadable_share is None:
            note(f"{name} was scored before dark frames were looked for. Run this again with --overwrite to check.")
    if summary.rule.threshold != asked.threshold:
        note(
            f"{name} keeps the findings of threshold {summary.rule.threshold:g}, the default when it was scanned, "
            "since a reader may have decided them. Add --sensitivity 0.95 to decide it again at the model's own "
            "threshold. That takes seconds, and the labels that a reader gave its frames stay."
        )
    if summary.stretches is None and summary.findings:
        note(
            f"Each finding of {name} is a whole flagged stretch, and may hold several lesions. Another threshold, or "
            "--overwrite, cuts them into short moments. The labels that a reader gave its frames stay."
        )
    _print_transit(summary, name)
    for line in reading.set_aside:
        note(f"In {name}: {line}")
    for warning in summary.trust.warnings:
        note(f"Warning for {name}: {warning}")
    seen = {event.label for event in summary.events} | {section.label for section in summary.sections}
    unwanted = [label for label in left_out(summary.rule) if label in seen]
    if unwanted:
        note(f"RARE-VISION has no label {first_few(unwanted, 20)}, so {name} has it in {FINDINGS}, not in {EVENTS}.")


def _print_transit(summary: ScanSummary, name: str) -> None:
    times = [f"{one.label} {_clock(one.transit_seconds)}" for one in summary.sections if one.transit_seconds]
    if times:
        copies = "" if summary.copies == 1 else f" (the study shows each image {summary.copies:.3g} times)"
        print(f"  Transit{copies}: {', '.join(times)}")
    elif summary.rule.capture_rate and not summary.sections:
        note(f"{name} has no transit times, since the model gives no sections of the gut.")


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"
