"""An audit in words, for the terminal and for its page."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.data.splits.audit import Audit
from wce_lightning.errors import first_few
from wce_lightning.reporting.pages import ENLARGED, embedded_frame, write_page
from wce_lightning.reporting.tables import Table

_PAIRS_SHOWN = 24
_FOLDS = 5


def remarks(found: Mapping[str, Any]) -> list[str]:
    """Return an audit's findings in words, with one sentence for each check."""
    guesser = found["guesser"]
    return [
        f"{found['layout']}, {found['split']} split: {found['frames']:,} frames, {len(found['classes'])} classes, "
        f"{found['groups']:,} groups (by {found['grouped_by']}).",
        *found["notes"],
        *_on_shared_groups(found),
        *_on_lookalikes(found),
        f"A guesser that sees no pixels, only the nearest-numbered training frame, scores {guesser['accuracy']:.3f}; "
        f"always naming the commonest class scores {guesser['commonest_class']:.3f}.",
        *_on_classes(found),
        *_on_files(found),
    ]


def _on_shared_groups(found: Mapping[str, Any]) -> Iterator[str]:
    names = found["shared_group_names"]
    if names:
        yield f"{len(names):,} {found['shared_group_kind']} are on both sides: {first_few(names)}."
    copied = found["copied_across_split"]
    if copied:
        yield f"{len(copied):,} frames have Roboflow copies on both sides: {first_few(copied, 3)}."


def _on_lookalikes(found: Mapping[str, Any]) -> Iterator[str]:
    pairs = found["lookalike_pairs_across_split"]
    if pairs is None:
        return
    copies = sum(pair["copy"] for pair in found["lookalikes"])
    chance = found["lookalike_pairs_by_chance"]
    yield f"Look-alike pairs across the split: {pairs:,}, of which copies: {copies:,}, and by chance: {chance:,}."
    if pairs:
        for kind in ("fold", "class"):
            counts = (f"{name}: {row['pairs']:,}" for name, row in found[f"pairs_by_{kind}"].items())
            yield f"Those pairs by {kind}: {first_few(counts, 20)}."
    yield f"Pairs of copies with different labels: {found['copies_with_different_labels']:,}."


def _on_classes(found: Mapping[str, Any]) -> Iterator[str]:
    few = [f"{name} ({count})" for name, count in found["class_groups"].items() if count and count < _FOLDS]
    if few:
        yield f"Too few groups to be tested in {_FOLDS} grouped folds: {first_few(few, 20)}."
    lacking = [f"{name} (fold {first_few(folds, 20)})" for name, folds in found["untestable"].items()]
    if lacking:
        yield f"This split lacks test or training frames of {first_few(lacking, 20)}."
    for tie in found["tied_classes"]:
        yield (
            f"{tie['class']} is tied to the {tie['by']} {tie['value']}: {tie['share']:.0%} of its frames, "
            f"against {tie['share_of_others']:.0%} of the others."
        )


def _on_files(found: Mapping[str, Any]) -> Iterator[str]:
    for kind in ("unreadable", "missing", "unlisted"):
        files = found[kind]
        if files:
            yield f"{kind.capitalize()} files: {len(files):,} ({first_few(files, 3)})."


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


def _gallery(pairs: list[dict[str, Any]], files: Mapping[str, str]) -> tuple[int, list[dict[str, Any]]]:
    """Return the number of pairs, and some of them with their pictures."""
    thumbnail = Preprocessing(ENLARGED)
    # Spread over the whole list, so that the weakest matches are seen too.
    step = max(1, math.ceil(len(pairs) / _PAIRS_SHOWN))
    shown = []
    for pair in pairs[::step]:
        images = [embedded_frame(thumbnail.load(files[side["path"]])) for side in pair["frames"]]
        shown.append(pair | {"images": images})
    return len(pairs), shown


def write_audit_page(audit: Audit, out: Path) -> None:
    """Write the audit to `out` as one HTML page, with pictures of some of its look-alikes."""
    found = audit.findings

    write_page(
        out,
        "audit.html",
        title=f"Audit of {found['layout']}",
        found=found,
        remarks=remarks(found),
        classes=_class_table(found),
        pair_tables=[_pair_table(found, kind) for kind in ("fold", "class") if found["lookalikes"]],
        galleries={
            "Look-alikes across the split": _gallery(found["lookalikes"], audit.files),
            "Copies with different labels": _gallery(found["conflicts"], audit.files),
        },
    )
