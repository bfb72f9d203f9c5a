"""CrohnIPI: `imgs/` and `CrohnIPI_description.csv`, with five official folds."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from wce_lightning.data.frames.images import entries
from wce_lightning.data.sources.manifest.paths import Locator
from wce_lightning.data.sources.manifest.reader import checked_rows, located, open_manifest
from wce_lightning.data.table import FrameTable, frame_table

LABEL_FILE = "crohnipi_description.csv"
TITLES = {  # from the set's own Readme.md
    "N": "normal",
    "E": "erythema",
    "O": "oedema",
    "AU": "aphthoid ulceration",
    "U3-10": "ulceration of 3 to 10 mm",
    "U>10": "ulceration over 10 mm",
    "S": "stenosis",
}


def matches(root: Path) -> bool:
    """Return whether `root` holds CrohnIPI's table of labels."""
    return LABEL_FILE in entries(root)


def read(root: Path, columns: Mapping[str, str | None] | None = None) -> FrameTable:
    """Read the frames with their official folds. `columns` maps our column names to the table's headers."""
    file = entries(root)[LABEL_FILE]
    locate = Locator(root)
    manifest = open_manifest(file, columns)
    manifest.rows["path"] = "imgs/" + manifest.rows["path"]
    rows = checked_rows(manifest, located(manifest, locate))
    labels = set(rows["label"])
    titles = {code: title for code, title in TITLES.items() if code in labels}
    roles = {code: "normal" if code == "N" else "lesion" for code in titles}
    # The set's own header for paths is no news to the user.
    notes = [note for note in manifest.notes if not note.endswith("column 'Frame name' as path.")]
    files = [name for name in locate.files if name != file.name]
    table = frame_table(root, rows, "CrohnIPI", notes + locate.notes, files, roles=roles, titles=titles)
    return replace(table, mapped=manifest.mapped)
