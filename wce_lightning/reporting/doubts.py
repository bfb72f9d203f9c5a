"""The page of doubtful labels, and the manifest in which to correct them."""

from pathlib import Path
from typing import Any

import pandas as pd

from wce_lightning.classes import Classes
from wce_lightning.data.frames.lookalikes import MAX_FRAMES, find_lookalikes, thumbnails
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.names import readable
from wce_lightning.reporting.pages import ENLARGED, embedded_frame, without_folders, write_page
from wce_lightning.reporting.run.score_tables import titled
from wce_lightning.reporting.tables import Table
from wce_lightning.text import cell

PAGE, MANIFEST = "doubts.html", "labels.csv"
_PICTURE = Preprocessing(ENLARGED)


def conflicting_pairs(frames: pd.DataFrame) -> pd.DataFrame | None:
    """Return look-alikes with different labels, as rows of `frames`, or None if there are too many frames to search."""
    if len(frames) > MAX_FRAMES:
        return None
    return find_lookalikes(thumbnails(frames["file"].tolist()), frames["label"].to_numpy())


def manifest(frames: pd.DataFrame, pairs: pd.DataFrame | None) -> pd.DataFrame:
    """Return the whole data set, so that it can be trained on once it is corrected.

    Its paths are absolute, since a browser or a spreadsheet saves it in another folder.
    """
    labels = [";".join([label, *others]) for label, others in zip(frames["label"], frames["other_labels"], strict=True)]
    table = frames[["label", "suggested"]].assign(label=labels, doubt=frames["doubt"].round(4), looks_like="")
    table.insert(0, "path", frames["file"].map(readable))
    for first, second, _ in reversed(list(pairs.itertuples(index=False))) if pairs is not None else ():
        for row, other in ((first, second), (second, first)):  # the most similar comes last, and stays
            table.loc[row, "looks_like"] = f"{without_folders(frames.loc[other, 'path'])} ({table.loc[other, 'label']})"
    known = frames[["patient", "video", "fold", "section"]].assign(
        frame=frames["frame"].astype(str).replace("-1", ""), mask=frames["mask"].map(readable)
    )
    table = table.join(known.loc[:, (known != "").any()])
    return table.assign(**{name: table[name].fillna("").map(cell) for name in table if name != "doubt"})


def write_doubts_page(
    page: Path, frames: pd.DataFrame, pairs: pd.DataFrame | None, classes: Classes, count: int, **values: Any
) -> None:
    """Write the page, with the first `count` doubtful frames and conflicting pairs."""

    def shown(row: Any) -> dict[str, Any]:
        frame = frames.loc[row]
        return {
            "image": embedded_frame(_PICTURE.load(frame["file"])),
            "path": without_folders(frame["path"]),
            "row": row + 2,  # as a spreadsheet counts, below the header
            "doubt": frame["doubt"],
            **{name: titled(classes, frame[name]) for name in ("label", "suggested")},
        }

    disputed = frames[frames["doubt"].notna() & (frames["label"] != frames["suggested"])]
    kinds = disputed.head(count).groupby(["label", "suggested"]).size().nlargest(8)
    write_page(
        page,
        "doubts.html",
        title="Doubtful labels",
        scored=int(frames["doubt"].count()),
        disputed=len(disputed),
        frames=[shown(row) for row in disputed.index[:count]],
        kinds=Table(
            "The commonest disagreements among the frames below.",
            ["Label", "Suggested", "Frames"],
            [
                [*(titled(classes, name) for name in names), str(size)]
                for names, size in zip(kinds.index, kinds, strict=True)
            ],
        ),
        pair_count=None if pairs is None else len(pairs),
        pairs=[]
        if pairs is None
        else [(shown(a), shown(b), alike) for a, b, alike in pairs.head(count).itertuples(index=False)],
        **values,
    )
