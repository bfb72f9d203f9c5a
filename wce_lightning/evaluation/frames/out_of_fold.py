"""The predictions of several recipes on one split, as those of their ensemble."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from wce_lightning.errors import InputError, first_few

_KEY = ["fold", "path"]


def mean_predictions(tables: Mapping[str, pd.DataFrame], classes: Sequence[str]) -> pd.DataFrame:
    """Each table has a member's predictions, under its name. Only the folds that all of them have are kept.

    Every frame is scored by models that held it out, so nothing here has seen what it is scored on.
    """
    names, columns = list(tables), [f"p_{name}" for name in classes]
    folds = set.intersection(*(set(table["fold"]) for table in tables.values()))
    if not folds:
        raise InputError(f"{first_few(names)} have no finished fold in common. Finish the same folds of each.")
    members = [table[table["fold"].isin(folds)].set_index(_KEY) for table in tables.values()]
    first = members[0]
    for name, member in zip(names, members, strict=True):
        if member.index.has_duplicates:
            raise InputError(f"The predictions of {name} list a frame twice. Score it again.")
        if len(others := first.index.symmetric_difference(member.index).unique("path")):
            raise InputError(
                f"{names[0]} and {name} do not share a split: {len(others):,} frames are in another fold, or in only "
                f"one of them ({first_few(others, 3)}). Run both on the same data, with the same split settings."
            )
        if (differs := member["label"].reindex(first.index) != first["label"]).any():
            raise InputError(f"{names[0]} and {name} label {differs.sum():,} frames differently. Use the same labels.")
    each = np.stack([member.reindex(first.index, columns=columns).fillna(0.0).to_numpy(float) for member in members])
    mean = each.mean(0)
    table = first.reset_index()[[name for name in tables[names[0]] if name in ("path", "label", "fold", "group")]]
    table.insert(2, "predicted", np.array(classes)[mean.argmax(1)])
    return table.assign(disagreement=each.std(0).max(1)).join(pd.DataFrame(mean, columns=columns))
