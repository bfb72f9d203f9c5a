"""A scan's `findings.json` and `frames.csv` of earlier formats.

Both releases wrote `"format": 1`. Only release 0.2.0 wrote `warnings`, which tells the two apart.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.storage.migrations import Record, migrated
from wce_lightning.storage.migrations.meanings import classes_record
from wce_lightning.text import cell

_RELEASED_THRESHOLD = 0.5
# Both releases read a file's main track, whole and as it is stored.
_WHOLE_FRAMES = {"track": None, "pixel_aspect": 1.0, "box": None}
_WHOLE_FRAMES |= dict.fromkeys(("transposed", "flipped_across", "flipped_down"), False)


def migrated_scan(record: Record, file: Path, table: pd.DataFrame | None = None) -> tuple[Record, pd.DataFrame | None]:
    """Return the content of a `findings.json` in today's format, and that of its `frames.csv` if it is given."""
    stored = 2 if record["format"] == 1 and "warnings" in record else record["format"]
    scan = migrated({"record": record, "table": table}, stored, {1: _scan_1_to_2, 2: _scan_2_to_3}, file)
    return scan["record"], scan["table"]


def _scan_1_to_2(scan: Record) -> Record:
    """Format 1 knew only normal and lesion classes, and did not look for frames that cannot be judged."""
    record, table = scan["record"], scan["table"]
    added = {
        "page": 1,
        "roles": {name: "normal" if name in record["normal"] else "lesion" for name in record["classes"]},
        "findings": [_finding_1_to_2(finding) for finding in record["findings"]],
        "titles": {},
        "label_thresholds": {},
        "copies": 1,
        **dict.fromkeys(("damaged_from", "set_aside", "sensitivity", "validation_sensitivity", "gap", "capture_rate")),
        **dict.fromkeys(("flagged_share", "unfamiliar_share", "unreadable_share")),
        **{name: [] for name in ("warnings", "not_assessed", "sections", "events")},
    }
    return {"record": record | added, "table": None if table is None else table.assign(strangeness=np.nan)}


def _finding_1_to_2(finding: Record) -> Record:
    leading = {name: finding[name] for name in ("label", "best_frame", "time", "score")}
    unknown = dict.fromkeys(("start_time", "end_time", "section", "section_share", "file"))
    return finding | unknown | {"classes": [leading | {"frames": None}], "unfamiliar": False, "unreadable": False}


def _scan_2_to_3(scan: Record) -> Record:
    """The findings stay those of the stored score, which for several labels was scaled to a threshold of 0.5."""
    record, table = scan["record"], scan["table"]
    was_default = record["threshold"] == _RELEASED_THRESHOLD and record["sensitivity"] is None
    changed = {
        **classes_record(record["classes"], record, independent=len(record["label_thresholds"])),
        "format": 3,
        "page": record.get("page", 2),
        "threshold_from": "earlier default" if was_default else "flag",
        "source": {"digest": None} | record["source"],
        "set_aside": record["set_aside"] or [],
        "frames_digest": None,
        "recording": record["study"],
        "stretches": None,
        "location": None,
        "adapted_from": None,
        "camera": dict(_WHOLE_FRAMES),
    }
    if table is not None:
        table = table.assign(lesion_score=table["score"], flagged=table["score"] >= record["threshold"])
        table = table.assign(
            **{name: table[name].map(cell) for name in ("path", "predicted", "section") if name in table}
        )
    return {"record": record | changed, "table": table}
