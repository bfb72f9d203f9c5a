"""CrohnIPI: `imgs/` and `CrohnIPI_description.csv`, with five official folds."""

from pathlib import Path

import pandas as pd

from wce_lightning.data.images import entries, find_images
from wce_lightning.data.sources.manifest import table_from_rows
from wce_lightning.data.sources.sheets import read_sheet
from wce_lightning.data.table import FrameTable

LABEL_FILE = "crohnipi_description.csv"


def matches(root: Path) -> bool:
    return LABEL_FILE in entries(root)


def read(root: Path) -> FrameTable:
    content = entries(root)
    sheet = read_sheet(content[LABEL_FILE], ("frame_name", "label", "fold"))
    folder = content["imgs"].name if "imgs" in content else "imgs"
    paths = (f"{folder}/" + sheet["frame_name"]).where(sheet["frame_name"] != "", "")
    rows = pd.DataFrame({"path": paths, "label": sheet["label"], "fold": sheet["fold"]})
    return table_from_rows(content[LABEL_FILE], rows, "CrohnIPI", find_images(root))
