"""Joining scores: the folds of a cross-validation, its seeds, and the members of an ensemble."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.data.labels.label_matrix import one_hot_marks
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.predictions import Predictions, frame_keys
from wce_lightning.evaluation.frames.scores import Repeats, Scores
from wce_lightning.evaluation.frames.scoring import headline


def pool_folds(folds: Mapping[int, Scores], missing: Sequence[int]) -> Scores:
    """Score the predictions of finished folds together. `missing` are the folds that are not finished."""
    parts = [scores.predictions for scores in folds.values()]
    classes = Classes.joined([part.classes for part in parts], "this cross-validation")
    parts = [_with_classes(part, classes) for part in parts]
    deciders = {fold: one for part in parts for fold, one in part.deciders.items()}
    units = {part.unit for part in parts}
    predictions = Predictions(
        classes=classes,
        frames=pd.concat([part.frames for part in parts], join="inner", ignore_index=True),
        probabilities=np.concatenate([part.probabilities for part in parts]),
        marks=np.concatenate([part.marks for part in parts]),
        calibration=parts[0].calibration,
        temperatures={fold: one.temperature for fold, one in deciders.items()},
        label_thresholds={fold: one.label_thresholds for fold, one in deciders.items()},
        other_roles={name: role for part in parts for name, role in part.roles.items()},
        unit=units.pop() if len(units) == 1 else "group",
        source_units=_source_units(parts),
    )
    if predictions.holds_sources_out:
        # The other folds' models trained on this fold's source, and their scores are of other cameras. What a new
        # hospital gets is the threshold that the model brings along.
        predictions = replace(predictions, curves={fold: one.curve for fold, one in deciders.items()})
    if len(parts) > 1:
        predictions = predictions.calibrated_out_of_fold()

    each = [scores.provenance for scores in folds.values()]
    leaking = [fold for fold, scores in folds.items() if scores.provenance.leaks]
    verdict = each[0].verdict
    if leaking and len(folds) > 1:
        verdict = (
            f"{len(leaking)} of {len(folds)} folds leak. Fold {leaking[0]}: {folds[leaking[0]].provenance.verdict}"
        )
    provenance = replace(
        each[0],
        verdict=verdict,
        leaks=bool(leaking),
        ms_per_frame=float(np.mean([one.ms_per_frame for one in each])),
        unmatched=dict(sum((Counter(one.unmatched) for one in each), Counter[str]())),
        left_out=sum(one.left_out for one in each),
        notes=[],
        checkpoint=None,
    )
    return Scores(predictions, provenance, repeats(folds, missing))


def pool_seeds(seeds: Mapping[int, Scores], missing: Sequence[int]) -> Scores:
    """Return the first seed's scores, with the spread of the pooled scores over all seeds."""
    return replace(next(iter(seeds.values())), seeds=repeats(seeds, missing))


def average_members(members: Mapping[str, Scores]) -> Scores:
    """Score the mean probabilities of models that share a split, given by name, on the folds that all have finished.

    Every frame is scored by models that held it out, so nothing here has seen what it is scored on.
    """
    each = list(members.values())
    first = each[0]
    predictions = _mean_predictions({name: scores.predictions for name, scores in members.items()})
    provenance = replace(
        first.provenance,
        method=ensemble_method([scores.provenance.method for scores in each]),
        ms_per_frame=sum(scores.provenance.ms_per_frame for scores in each),
        leaks=any(scores.provenance.leaks for scores in each),
        verdict=next((scores for scores in each if scores.provenance.leaks), first).provenance.verdict,
        notes=[],
        model={},
        checkpoint=None,
    )
    if first.folds is None:
        return Scores(predictions, provenance)
    planned = sorted({fold for one in each if one.folds for fold in (*one.folds.finished, *one.folds.missing)})
    folds = {
        fold: Scores(replace(predictions[rows], calibration=predictions.deciders[str(fold)]), provenance)
        for fold in planned
        if (rows := predictions.folds.get(str(fold))) is not None
    }
    return Scores(predictions, provenance, repeats(folds, [fold for fold in planned if fold not in folds]))


def ensemble_method(methods: Sequence[str]) -> str:
    """Return the name of an ensemble whose members have these methods."""
    return f"Ensemble of {len(methods)} ({first_few(dict.fromkeys(methods))})"


def repeats(finished: Mapping[int, Scores], missing: Sequence[int]) -> Repeats:
    """Return the mean and sample deviation of each headline score, over the folds or seeds in which it is defined."""
    each = [headline(scores.metrics) for scores in finished.values()]
    spread = {}
    for name in each[0]:
        values = [one[name] for one in each]
        known = [value for value in values if value is not None]
        spread[name] = {
            "mean": float(np.mean(known)) if known else None,
            "deviation": float(np.std(known, ddof=1)) if len(known) > 1 else None,
            "values": values,
        }
    return Repeats(list(finished), list(missing), spread)


def _source_units(parts: Sequence[Predictions]) -> dict[str, str]:
    """A source's groups are patients or videos only if they are so in every fold."""
    units: dict[str, str] = {}
    for part in parts:
        for name, unit in part.source_units.items():
            units[name] = unit if units.get(name, unit) == unit else "group"
    return units


def _with_classes(part: Predictions, classes: Classes) -> Predictions:
    """A fold whose training frames lack a class gives it the probability 0."""
    if part.classes.names == classes.names:
        return part
    probabilities = pd.DataFrame(part.probabilities, columns=part.classes.names)
    return replace(
        part,
        classes=classes,
        probabilities=probabilities.reindex(columns=classes.names, fill_value=0.0).to_numpy(),
        marks=one_hot_marks(part.frames["label"], classes.names),
    )


def _mean_predictions(members: Mapping[str, Predictions]) -> Predictions:
    classes = Classes.joined([one.classes for one in members.values()], "this ensemble")
    roles = {name: role for one in members.values() for name, role in one.roles.items()}
    if differing := {name for one in members.values() for name, role in one.roles.items() if role != roles[name]}:
        raise InputError(f"The members give {first_few(sorted(differing))} different roles. Use the same data.roles.")
    aligned = [_with_classes(one, classes) for one in _on_the_same_frames(members)]
    each = np.stack([one.probabilities for one in aligned])
    first = aligned[0]
    frames = first.frames.assign(disagreement=each.std(0).max(1))
    mean = Predictions(classes, frames, each.mean(0), first.marks, Calibration(), other_roles=roles, unit=first.unit)
    mean = replace(mean, source_units=first.source_units)
    if len(mean.folds) == 1:  # there are no other frames to choose a threshold on
        return mean
    # No validation frames were scored by this mean, so each fold takes its calibration from the other folds.
    mean = replace(mean, calibration=Calibration(curve=first.calibration.curve))  # only its confidence is kept
    others = {fold: mean[~rows].calibrated_out_of_fold().calibration for fold, rows in mean.folds.items()}
    return replace(
        mean.calibrated_out_of_fold(),
        temperatures={fold: one.temperature for fold, one in others.items()},
        label_thresholds={fold: one.label_thresholds for fold, one in others.items()},
    )


def _on_the_same_frames(members: Mapping[str, Predictions]) -> list[Predictions]:
    """Return each member's rows of the folds that all have, in the order of the first."""
    folds = set.intersection(*(set(one.folds) for one in members.values()))
    if not folds:
        raise InputError(f"{first_few(members)} have no finished fold in common. Finish the same folds of each.")
    shared = {name: one[one.frames["fold"].isin(folds).to_numpy()] for name, one in members.items()}
    first_name, first = next(iter(shared.items()))
    identities = frame_keys([one.frames for one in shared.values()])
    each_keys = [
        pd.MultiIndex.from_arrays([one.frames["fold"], key])
        for one, key in zip(shared.values(), identities, strict=True)
    ]
    wanted, aligned = each_keys[0], []
    for (name, member), keys in zip(shared.items(), each_keys, strict=True):
        if keys.has_duplicates:
            raise InputError(f"The predictions of {name} list a frame twice. Score it again.")
        others = sorted({*first.frames["path"][~wanted.isin(keys)], *member.frames["path"][~keys.isin(wanted)]})
        if others:
            raise InputError(
                f"{first_name} and {name} do not share a split: {len(others):,} frames are in another fold, or in only "
                f"one of them ({first_few(others, 3)}). Run both on the same data, with the same split settings."
            )
        aligned.append(member[keys.get_indexer(wanted)])
        if differing := int((aligned[-1].frames["label"] != first.frames["label"]).sum()):
            raise InputError(f"{first_name} and {name} label {differing:,} frames differently. Use the same labels.")
    return aligned
