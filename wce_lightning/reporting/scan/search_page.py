"""The page of a query's moments, each of which opens in its study's review page."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.reporting.pages import embedded_frame, without_folders, write_page
from wce_lightning.storage.scan_folder import REVIEW, StudyFolder, still_name

_EXAMPLE = Preprocessing(160)
_STILL = Preprocessing(256, field_of_view=False)
_MOST_EXAMPLES = 24  # of each kind that are shown


def write_search_page(
    page: Path, home: Path, moments: pd.DataFrame, examples: Mapping[str, pd.DataFrame], studies: int
) -> None:
    """Write the page, which will lie in the folder `home`. `examples` has the frames of each heading."""
    write_page(
        page,
        "search.html",
        title="Search results",
        studies=studies,
        examples={heading: _examples(frames) for heading, frames in examples.items()},
        moments=[_moment(row, home) for row in moments.itertuples()],
    )


def _examples(frames: pd.DataFrame) -> Sequence[dict[str, str]]:
    return [
        {"image": embedded_frame(_EXAMPLE.load(row.file)), "path": without_folders(row.path)}
        for row in frames.head(_MOST_EXAMPLES).itertuples()
    ]


def _moment(row: Any, home: Path) -> dict[str, Any]:
    folder: StudyFolder = row.folder
    still = folder / still_name(row.frame)
    review = Path(os.path.relpath(folder / REVIEW, home)).as_posix()
    return {
        "image": embedded_frame(_STILL.load(str(still))) if still.is_file() else None,
        "link": f"{quote(os.fsencode(review))}#frame={row.frame}",
        "study": row.study,
        "frame": row.frame,
        "time": None if np.isnan(row.time) else "{}:{:02d}".format(*divmod(int(row.time), 60)),
        "score": row.score,
    }
