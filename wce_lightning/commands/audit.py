from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.data.audit import audit_frames
from wce_lightning.data.sources import read_frames
from wce_lightning.data.splits import SplitKind, SplitPlan
from wce_lightning.files import refuse_existing, write_json
from wce_lightning.reporting.audit_page import remarks, write_audit_page


def audit(
    data: PathLike | Sequence[PathLike], *, out: PathLike, split: SplitKind | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Check a data set and its split for leakage. Label files alone will do.

    Args:
        data: A folder or manifest, or several to join.
        out: The folder for audit.json and audit.html.
        split: By default the official split, or the grouped one if the data has none.
        overwrite: Replace an earlier audit.
    """
    out = Path(out).expanduser()
    refuse_existing(out / "audit.json", out / "audit.html", overwrite=overwrite)
    table = read_frames(data)
    has_official = not table.frames["fold"].isin(("", "train")).all()
    result = audit_frames(table, SplitPlan(split or ("official" if has_official else "grouped")))
    write_json(out / "audit.json", result.findings)
    write_audit_page(result, out / "audit.html")
    print(result.findings["verdict"], *(f"- {line}" for line in remarks(result.findings)), sep="\n")
    print(f"Open {out / 'audit.html'}")
    return result.findings


def main(args: Sequence[str]) -> None:
    call_with(audit, args)
