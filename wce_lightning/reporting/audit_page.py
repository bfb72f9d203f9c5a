"""An audit in words, for the terminal and for its page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.data.splits.audit import Audit
from wce_lightning.errors import first_few
from wce_lightning.reporting.pages import embedded_frame, write_page
from wce_lightning.reporting.tables import Table

_PAIRS_SHOWN = 24
_FOLDS = 5


def remarks(found: Mapping[str, Any]) -> list[str]:
    """One sentence for each check."""
    guesser = found["guesser"]
    lines = [
        f"{found['layout']}, {found['split']} split: {found['frames']:,} frames, {len(found['classes'])} classes, "
        f"{found['groups']:,} groups (by {found['grouped_by']}).",
        *found["notes"],
    ]
    if names := found["shared_group_names"]:
        lines.append(f"{len(names):,} {found['shared_group_kind']} are on both sides: {first_few(names)}.")
    if copied := found["copied_across_split"]:
        lines.append(f"{len(copied):,} frames have Roboflow copies on both sides: {first_few(copied, 3)}.")
    if (pairs := found["lookalike_pairs_across_split"]) is not None:
        copies = sum(pair["copy"] for pair in found["lookalikes"])
        lines.append(f"Look-alike pairs across the split: {pairs:,}, of which copies: {copies:,}.")
        for kind in ("fold", "class") if pairs else ():
            counts = (f"{name}: {row['pairs']:,}" for name, row in found[f"pairs_by_{kind}"].items())
            lines.append(f"Those pairs by {kind}: {first_few(counts, 20)}.")
        lines.append(f"Pairs of copies with different labels: {found['copies_with_different_labels']:,}.")
    lines.append(
        f"A guesser that sees no pixels, only the nearest-numbered training frame, scores {guesser['accuracy']:.3f}; "
        f"always naming the commonest class scores {guesser['commonest_class']:.3f}."
    )
    if few := [f"{name} ({count})" for name, count in found["class_groups"].items() if count and count < _FOLDS]:
        lines.append(f"Too few groups to be tested in {_FOLDS} grouped folds: {first_few(few, 20)}.")
    if lacking := [f"{name} (fold {first_few(folds, 20)})" for name, folds in found["untestable"].items()]:
        lines.append(f"This split lacks test or training frames of {first_few(lacking, 20)}.")
    lines += [
        f"{tie['class']} is tied to the {tie['by']} {tie['value']}: {tie['share']:.0%} of its frames, "
        f"against {tie['share_of_others']:.0%} of the others."
        for tie in found["tied_classes"]
    ]
    for kind in ("unreadable", "missing", "unlisted"):
        if files := found[kind]:
            lines.append(f"{kind.capitalize()} files: {len(files):,} ({first_few(files, 3)}).")
    return lines


def _class_table(found: Mapping[str, Any]) -> Table:
    rows = [
        [
            f"{name} ({found['titles'][name]})" if name in found["titles"] else name,
            found["roles"][name].replace("_", " "),
            f"{count:,}",
            str(found["class_groups"][name] or "unknown"),
        ]
        for name, count in found["classes"].items()
    ]
    caption = "A class can be tested in no more grouped folds than it has groups."
    return Table(caption, ["Class", "Role", "Frames", "Groups"], rows)


def _pair_table(found: Mapping[str, Any], kind: str) -> Table:
    rows = [
        [
            name,
            f"{row['pairs']:,}",
            f"{row['frames_in_pairs']:,} of {row['frames']:,}",
            f"{row['frames_in_pairs'] / row['frames']:.1%}",
        ]
        for name, row in found[f"pairs_by_{kind}"].items()
    ]
    caption = f"A pair counts for the {kind} of each of its two frames."
    return Table(caption, [kind.capitalize(), "Pairs", "Frames in a pair", "Share"], rows)


def write_audit_page(audit: Audit, out: Path) -> None:
    found, shrink = audit.findings, Preprocessing(128)

    def pictured(pairs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        # Spread over the whole list, so that the weakest matches are seen too.
        shown = pairs[:: -(-len(pairs) // _PAIRS_SHOWN) or 1]
        return [
            pair | {"images": [embedded_frame(shrink.load(audit.files[side["path"]])) for side in pair["frames"]]}
            for pair in shown
        ]

    write_page(
        out,
        "audit.html",
        title=f"Audit of {found['layout']}",
        found=found,
        remarks=remarks(found),
        classes=_class_table(found),
        pair_tables=[_pair_table(found, kind) for kind in ("fold", "class") if found["lookalikes"]],
        galleries={
            "Look-alikes across the split": (len(found["lookalikes"]), pictured(found["lookalikes"])),
            "Copies with different labels": (len(found["conflicts"]), pictured(found["conflicts"])),
        },
    )
