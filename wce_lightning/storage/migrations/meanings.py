"""The classes and the calibration of format 2, which checkpoints, exports and results stored as loose entries."""

from collections.abc import Iterable, Mapping, Sequence

from wce_lightning.storage.migrations import Record
from wce_lightning.vocabulary import section_order


def released_roles(names: Iterable[str], stored: Mapping[str, str]) -> dict[str, str]:
    """Return the stored roles, with those that both releases gave the other names."""

    def by_name(name: str) -> str:
        return "normal" if name == "N" or name.lower().startswith(("normal", "non-bleeding")) else "lesion"

    return {name: by_name(name) for name in names} | dict(stored)


def classes_record(names: Sequence[str], entries: Record, independent: int, listed: Iterable[str] = ()) -> Record:
    """Return what `Classes.from_record` reads. `listed` are the names of `data.roles`, where those are known."""
    roles = released_roles(names, entries["roles"])
    sections = [name for name in names if roles[name] == "section"]
    return {
        "classes": list(names),
        "roles": roles,
        "independent": independent,
        "titles": entries["titles"],
        "section_order": list(section_order(sections, listed)),
    }


def calibration_record(entries: Record, temperature: float = 1.0, reject_distance: float | None = None) -> Record:
    """Return what `Calibration.from_record` reads."""
    return {
        "temperature": temperature,
        "curve": entries["operating"],
        "label_thresholds": entries["label_thresholds"] or {},
        "reject_distance": reject_distance,
        "sensitivity": 0.95,
        "fixed_threshold": None,
    }
