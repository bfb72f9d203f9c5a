"""`wce audit`: what is wrong with a data set and its split."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.data.sources import read_frames
from wce_lightning.data.splits.audit import audit_frames
from wce_lightning.data.splits.plan import SplitKind, SplitPlan
from wce_lightning.reporting.audit_page import remarks, write_audit_page
from wce_lightning.storage.files import write_json
from wce_lightning.storage.owned_files import OwnedFiles


def audit(
    data: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    split: SplitKind | None = None,
    columns: dict[str, str | None] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Check a data set and its split for leakage. Label files alone will do.

    Args:
        data: A folder or manifest, or several to join.
        out: The folder for audit.json and audit.html.
        split: By default the official split, or the grouped one if the data has none. `auto` is what a fit uses.
        columns: A manifest's headers for our columns, as in '{"patient": "Hospital number"}'. Also --data.columns.
        overwrite: Replace an earlier audit.
    """
    out = Path(out).expanduser()
    results = OwnedFiles(out, "audit")
    results.check("audit.json", "audit.html", overwrite=overwrite)
    table = read_frames(data, columns=columns)
    parts = set(table.frames["fold"].unique()) - {""}
    has_official = len(parts) > 1 or any(part.isdecimal() for part in parts)
    result = audit_frames(table, SplitPlan(split or ("official" if has_official else "grouped")))
    with results.replacing() as folder:
        write_json(folder / "audit.json", result.findings)
        write_audit_page(result, folder / "audit.html")
    print(result.findings["verdict"], *(f"- {line}" for line in remarks(result.findings)), sep="\n")
    print(f"Open {out / 'audit.html'}")
    return result.findings


def main(args: Sequence[str]) -> None:
    """Run the command on the words after `wce audit`."""
    # As in training. The parser cannot have it, since `data` is the first argument's name.
    call_with(audit, [re.sub(r"^--data\.columns", "--columns", word) for word in args])
