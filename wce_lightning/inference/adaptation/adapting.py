"""Fitting a trained model to a hospital: what its studies can support, and no more."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from wce_lightning.calibration import Calibration, LocalThreshold
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.by_recording import auroc_by_recording, recording_weights
from wce_lightning.inference.adaptation.background import Background, passed_by, study_shares
from wce_lightning.inference.adaptation.enrolment import FALSE_ALARMS, fit_enrolled
from wce_lightning.inference.adaptation.local_frames import Labelled, LocalFrames
from wce_lightning.inference.adaptation.local_head import Adaptation
from wce_lightning.inference.adaptation.ranking import Ranker
from wce_lightning.inference.adaptation.training_examples import lesion_directions
from wce_lightning.inference.adaptation.unfamiliar import FAMILIAR_SHARE, MANY, is_unfamiliar
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.operating_point import OperatingCurve
from wce_lightning.storage.private import recording_pseudonym
from wce_lightning.text import counted

SPECIFICITY = 0.9
FEWEST_STUDIES = 5  # a threshold from fewer can miss most lesions of the next patient
_FEWEST_WITH_LESIONS = 3  # studies, for their labelled lesions to be learnt from and checked on each other
_FEWEST_REJECTIONS = 5  # that clear a study of being mostly disease, if the reader confirmed nothing in it
_MOSTLY = 0.5
_TOP = 0.9  # the quantile of a typical study's scores that the median of a diseased one exceeds
_LABELLED = "labelled lesions of studies that were left out"


def require_adaptable(model: TrainedModel, specificity: float) -> None:
    """Refuse a model that flags no frames, or a specificity that is none."""
    if not 0 < specificity < 1:
        raise InputError(f"--specificity is {specificity:g}. Use a share between 0 and 1, such as {SPECIFICITY}.")
    if not model.as_trained().classes.tells_lesions:
        raise InputError(
            f"This model's classes ({first_few(model.classes, 20)}) do not part lesions from normal frames, so it has "
            "no threshold to adapt. Train with a normal class, or say which is one with --data.roles."
        )


def adapt_model(
    model: TrainedModel, local: LocalFrames, labelled: Labelled | None = None, specificity: float = SPECIFICITY
) -> tuple[TrainedModel, list[str]]:
    """Return the adapted model, and sentences on what was changed and why. An earlier adaptation is replaced.

    `local` is a sample of a hospital's studies, most of whose frames are normal.
    """
    require_adaptable(model, specificity)
    hospital = _Hospital(model.as_trained(), local, labelled or None, specificity)
    hospital.set_lesions_aside()
    count = len(hospital.usual.study_names)
    if count < FEWEST_STUDIES:
        hospital.said.append(
            f"Nothing is changed: {counted(count, 'study', 'studies')} cannot show how this hospital's normal frames "
            f"vary. Give {FEWEST_STUDIES} or more. For a few frames of one lesion, use `wce enroll`."
        )
        is_marked = model.adaptation or (model.gallery and model.gallery.has_enrolled)
        return model if is_marked else replace(model, adaptation=Adaptation(model.calibration)), hospital.said

    calibration, adaptation = hospital.fit()
    if model.gallery and model.gallery.has_enrolled and adaptation.background:
        earlier = model.adaptation and model.adaptation.enrolled
        enrolled = fit_enrolled(model, adaptation.background, earlier.false_alarms if earlier else FALSE_ALARMS)
        adaptation = replace(adaptation, enrolled=enrolled)
        hospital.said.append("The enrolled classes are kept, with thresholds from these studies.")
    studies = {*local.study_names, *(labelled.frames.study_names if labelled else ())} - {""}
    adapted = _having_met(model, studies, labelled.digests if labelled else ())
    return replace(adapted, calibration=calibration, adaptation=adaptation), hospital.said


@dataclass
class _Hospital:
    """The frames of one hospital, and what has been said of them."""

    model: TrainedModel
    usual: LocalFrames
    labelled: Labelled | None
    specificity: float
    said: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        model = self.model
        self.directions = () if model.classes.several_labels else tuple(lesion_directions(model).values())

    def set_lesions_aside(self) -> None:
        """Take labelled lesions, and studies that are mostly disease, out of the usual frames."""
        if self.labelled:
            lesions = self.labelled.frames[self.labelled.is_lesion]
            self.usual = self.usual[~self.usual.places.isin(lesions.places)]
        if len(self.usual.study_names) < FEWEST_STUDIES:
            return
        standing_out = set()
        for directions in ((), self.directions):
            scores = pd.Series(Ranker(self.model.classes, self.usual, directions).held_out(self.usual))
            by_study = scores.groupby(self.usual.studies)
            medians = by_study.median()
            standing_out |= set(medians.index[medians > by_study.quantile(_TOP).median()])
        diseased = sorted(standing_out - self._cleared_by_reader())
        if diseased:
            self.usual = self.usual[~np.isin(self.usual.studies, diseased)]
            self.said.append(
                f"Left out, since most of their frames stand out as disease would: {first_few(diseased, 20)}."
            )

    def fit(self) -> tuple[Calibration, Adaptation]:
        """Return the threshold and the ranking that the usual frames support."""
        usual, home = self.usual, self.model.calibration
        shares = study_shares(usual.studies)
        flagged = float(shares @ home.decide(self.model.classes, usual.probabilities).flagged)
        unfamiliar = float(shares @ is_unfamiliar(usual.strangeness))
        is_familiar = unfamiliar < MANY and flagged < _MOSTLY
        self.said.append(
            f"The model as it was trained flags {flagged:.0%} of {len(usual):,} frames from "
            f"{len(usual.study_names):,} studies, most of which are taken to be normal."
        )
        adaptation = Adaptation(home, Background.of(usual.embeddings, usual.studies).stored())
        if unfamiliar >= MANY:
            adaptation = replace(adaptation, familiar_up_to=float(np.nanquantile(usual.strangeness, FAMILIAR_SHARE)))

        ranker = self._best_ranker(is_familiar)
        ranking = ranker.fit()
        if ranking is None and is_familiar and flagged <= 1 - self.specificity:
            self.said.append(f"Its threshold stays too, since it meets a specificity of {self.specificity:g} here.")
            return home, adaptation

        frames = LocalFrames.joined([usual, self.labelled.frames]) if self.labelled else usual
        scores = ranker.held_out(frames)
        threshold = passed_by(1 - self.specificity, scores[: len(usual)], shares)
        if ranking is not None:  # even odds at the threshold make the most probable class fit this hospital too
            ranking, scores, threshold = ranking.scaled(1, -threshold), scores - threshold, 0.0
        local = LocalThreshold(float(expit(threshold)), self.specificity, len(usual.study_names))
        curve = self._rates(expit(scores[: len(usual)]), expit(scores[len(usual) :]), local.threshold)
        if is_familiar and ranking is None:
            calibration = replace(home, local=local, curve=curve or home.curve)
        else:
            calibration = replace(home, local=local, curve=curve, temperature=1.0 if ranking else home.temperature)
        return calibration, replace(adaptation, ranking=ranking)

    def _best_ranker(self, is_familiar: bool) -> Ranker:
        """Labelled lesions are learnt from only if that ranks those of other studies better."""
        classes, labelled = self.model.classes, self.labelled
        rejections = labelled[~labelled.is_lesion] if labelled else None
        plain = Ranker(classes, self.usual, () if is_familiar else self.directions, rejections)
        lesions = _checkable_lesions(labelled) if labelled else None
        if lesions and labelled and not classes.several_labels:
            taught = Ranker(classes, self.usual, self.directions, labelled[labelled.frames.studies != ""])
            without, with_them = (self._held_out_auroc(ranker, lesions) for ranker in (plain, taught))
            compared = f"On studies left out, their AUROC is {with_them:.3f} with them and {without:.3f} without."
            if with_them > without:
                self.said.append(f"Frames are ranked anew, with {len(lesions):,} labelled lesions. {compared}")
                return taught
            self.said.append(f"The labelled lesions do not improve the ranking, so they only check it. {compared}")
        elif labelled and labelled.is_lesion.any() and not lesions:
            self.said.append(
                f"The labelled lesions are not learnt from, since that takes lesions in {_FEWEST_WITH_LESIONS} named "
                "studies. `wce enroll` needs only a few frames."
            )

        if plain.directions:
            also = f", and from {len(rejections):,} that are labelled as no lesion" if rejections else ""
            self.said.append(f"Frames are ranked anew, by how far they stand out from this hospital's own{also}.")
        elif is_familiar:
            self.said.append("The model knows this camera, so it ranks frames as before.")
        else:
            self.said.append("The model stores no examples of its classes, so it ranks frames as before.")
        return plain

    def _held_out_auroc(self, ranker: Ranker, lesions: Labelled) -> float:
        frames = LocalFrames.joined([self.usual, lesions.frames])
        labels = np.concatenate([np.full(len(self.usual), ""), lesions.labels])
        return auroc_by_recording(ranker.held_out(frames), labels != "", labels, frames.studies)[0] or 0.0

    def _rates(self, of_usual: np.ndarray, of_labelled: np.ndarray, threshold: float) -> OperatingCurve | None:
        """Say what the threshold does on studies left out. Return the curve of their lesions, if there are enough."""
        cleared = study_shares(self.usual.studies) @ (of_usual < threshold)
        said = f"The new threshold clears {cleared:.0%} of the frames of studies that were left out in turn."
        labelled = self.labelled
        if not (labelled and _checkable_lesions(labelled[~labelled.from_review])):
            self.said.append(f"{said} Its sensitivity at this hospital is unknown.")
            if labelled and (labelled.is_lesion & labelled.from_review).any():
                self.said.append("A review cannot show it, since it lacks the lesions that the model missed.")
            return None
        studies = labelled.frames.studies
        rows = labelled.is_lesion & (studies != "") & ~labelled.from_review
        weights = recording_weights(labelled.is_lesion[rows], labelled.labels[rows], studies[rows])
        found = np.average(of_labelled[rows] >= threshold, weights=weights)
        self.said.append(f"{said} It finds {found:.0%} of their labelled lesions, by study.")
        return OperatingCurve.fit(of_labelled, rows, studies, _LABELLED)

    def _cleared_by_reader(self) -> set[str]:
        if not self.labelled:
            return set()
        by_study = pd.Series(self.labelled.is_lesion).groupby(self.labelled.frames.studies).agg(["any", "size"])
        return set(by_study.index[~by_study["any"] & (by_study["size"] >= _FEWEST_REJECTIONS)])


def _checkable_lesions(labelled: Labelled) -> Labelled | None:
    """Return the lesions of named studies, if enough studies have some for each to be checked on the others."""
    lesions = labelled[labelled.is_lesion & (labelled.frames.studies != "")]
    return lesions if len(lesions.frames.study_names) >= _FEWEST_WITH_LESIONS else None


def _having_met(model: TrainedModel, studies: set[str], digests: tuple[int, ...]) -> TrainedModel:
    """These studies and frames chose the threshold, so a test must leave them out."""
    origin = model.origin
    recordings = tuple(sorted({*origin.validated_recordings, *map(recording_pseudonym, studies)}))
    return replace(
        model,
        origin=replace(origin, validated_recordings=recordings, enrolled=(*origin.enrolled, *digests)),
        members=tuple(_having_met(member, studies, digests) for member in model.members),
    )
