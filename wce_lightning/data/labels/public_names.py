"""The shipped label map, `experiments/overlays/public_sets.yaml`, under which the public sets' classes join."""

from collections.abc import Collection, Mapping
from functools import cache

import yaml

from wce_lightning.data.table import FrameTable
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.vocabulary import match_name

LabelMap = Mapping[str, str | None]
OVERLAY = "overlays/public_sets.yaml"
_LONGEST_CODE = 2  # letters


@cache
def public_map() -> LabelMap:
    """Return the shipped map."""
    return dict(yaml.safe_load((EXPERIMENTS / OVERLAY).read_bytes())["data"]["label_map"])


def fitted_to(label_map: LabelMap, names: Collection[str]) -> dict[str, str | None]:
    """Return a map whose shipped entries are spelt as `names` have them, or left out where no name is meant.

    Those entries cover several sets, so one that the data lacks is no slip. The user's own stay as they are.
    """
    shipped = _shipped_entries(label_map)
    own = {old: new for old, new in label_map.items() if old not in shipped}
    claimed = {match_name(str(old), names) for old in own}
    meant = {name: match_name(name, shipped) for name in names if name not in claimed}
    return {name: shipped[old] for name, old in meant.items() if old} | own


def public_entries(table: FrameTable) -> dict[str, str | None]:
    """Return the shipped entries that hold for a table. A code such as `S` holds only where its reader knows it."""
    return {old: new for old, new in public_map().items() if len(old) > _LONGEST_CODE or old in table.titles}


def map_for_other_data(trained_with: LabelMap, classes: Collection[str], table: FrameTable) -> dict[str, str | None]:
    """Return the map that gives other data the names of a model's `classes`, if it learnt under the shipped map.

    It never renames one of those classes, and drops only what the model's own map dropped.
    """
    if not _shipped_entries(trained_with):
        return {}
    names = {name for labels in table.frames["labels"].unique() for name in labels} | set(table.classes)
    drops = None in _shipped_entries(trained_with).values()
    entries = fitted_to(public_entries(table), names)
    # The user may have given an entry another target.
    entries |= {name: trained_with[old] for name in entries if (old := match_name(name, trained_with))}
    dropped = {name for name in entries if drops or match_name(name, trained_with)}
    return {
        name: new
        for name, new in sorted(entries.items())
        if new != name and match_name(name, classes) is None and (new is not None or name in dropped)
    }


def _shipped_entries(label_map: LabelMap) -> dict[str, str | None]:
    return {old: new for old, new in label_map.items() if (old, new) in public_map().items()}
