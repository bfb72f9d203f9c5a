"""Deciding which frames must stay on one side of a split."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.frames.lookalikes import MAX_FRAMES, Search, find_lookalikes, mean_colours
from wce_lightning.data.sources.file_names import copied_from, originals
from wce_lightning.errors import InputError

_NUMBERED_PATH = r"^(?P<folder>.*/)?(?P<before>[^/]*?)(?P<number>[0-9]{1,15})(?P<after>[^0-9/]*)\.\w+$"
_RUN_LENGTH = 100  # file numbers
_FEWEST_STEPS = 30  # between neighbours, to tell whether numbers follow a recording
_FEWEST_RUNS = 15  # a small set gets shorter runs, so that it can still be split


@dataclass(frozen=True)
class Groups:
    """The group of each frame. A split keeps all the frames of a group on one side."""

    names: np.ndarray  # one for each frame
    basis: str  # in words, such as "patient"
    recorded: bool  # whether the data names patients, videos or copies, or all were inferred


def recorded_groups(frames: pd.DataFrame) -> pd.Series:
    """Return each frame's patient, or else its video, or else "".

    If the frames of a video name just one patient, its other frames belong to that patient too.
    """
    known = frames[(frames["patient"] != "") & (frames["video"] != "")]
    pairs = known.drop_duplicates(["video", "patient"])
    sole_patient = pairs.drop_duplicates("video", keep=False).set_index("video")["patient"]
    patient_of_video = frames["video"].map(sole_patient).astype(object).fillna("")
    patient = frames["patient"].where(frames["patient"] != "", patient_of_video).astype(str)
    has_patient = patient != ""
    video = frames["video"]
    if has_patient.any():  # so that video 1 is not taken for patient 1
        video = ("video " + video).where(video != "", "")
    return patient.where(has_patient, video)


def beyond_search(frames: pd.DataFrame, needs_groups: bool) -> bool:
    """Return whether more frames lack a usable id than the search for look-alikes can take.

    With `needs_groups`, such data is refused instead.
    """
    if len(frames) <= MAX_FRAMES:
        return False
    recorded = recorded_groups(frames)
    single = recorded.nunique() == 1 and recorded.iloc[0] != ""
    loose = len(frames) if single else int((recorded == "").sum())
    if loose > MAX_FRAMES and needs_groups:
        fault = "are all of one" if single else "name no"
        raise InputError(
            f"{loose:,} frames {fault} patient or video, and grouping frames by "
            f"their looks takes at most {MAX_FRAMES:,}. Give a manifest that names several patients or videos, "
            "use fewer frames, or choose another split."
        )
    return loose > MAX_FRAMES


def find_groups(
    frames: pd.DataFrame, thumbnails_of: Callable[[np.ndarray], Pixels] | None, search: Search | None = None
) -> Groups:
    """Group by patient, else by video, else by look-alike cluster and run of file numbers.

    `thumbnails_of` gives the thumbnails at some positions. Without it, a frame with no id stands alone,
    or with its Roboflow copies. `search` is one of all the frames, if the caller has it anyway.
    """
    recorded = recorded_groups(frames)
    names = recorded.to_numpy(object, copy=True)
    if recorded.nunique() == 1:  # one recording can only be split within itself, and the run warns of that
        names[:] = ""
    loose = np.flatnonzero(names == "")
    some_recorded = len(loose) < len(frames)
    basis = _kinds_of_id(frames) if some_recorded else []
    if len(loose):
        beyond_search(frames, needs_groups=thumbnails_of is not None)
        thumbs = thumbnails_of(loose) if thumbnails_of else None
        # A search of all the frames is of no use for only some of them.
        clusters, how = _infer(frames.iloc[loose], thumbs, None if some_recorded else search)
        names[loose] = [f"~{cluster + 1}" for cluster in clusters]
        basis.append(how)
    return Groups(names, ", else ".join(basis), recorded=some_recorded or "Roboflow" in basis[-1])


def file_numbers(frames: pd.DataFrame) -> pd.DataFrame:
    """Return each frame's `number`, or NaN for none, and the `series` within which that number counts.

    A frame's number in its recording comes first. Otherwise it is the last number in the file's name, and the files
    whose names differ only in that number are a series.
    """
    parts = originals(frames["path"]).str.extract(_NUMBERED_PATH)
    folder, before, after = (parts[name].fillna("") for name in ("folder", "before", "after"))
    series = frames["source"] + "/" + before + "#" + after
    number = parts["number"].astype(float)

    # Where numbers start again in each folder, each folder is a series of its own.
    is_copy = copied_from(frames["path"]) != ""
    repeats = pd.DataFrame({"series": series, "number": number}).duplicated() & ~is_copy
    starts_again = repeats.groupby(series).transform("any")
    series = series.mask(starts_again, folder + series)

    recording = recorded_groups(frames).where(frames["video"] == "", frames["patient"] + "/" + frames["video"])
    in_video = (frames["frame"] >= 0) & (recording != "")
    return pd.DataFrame({"series": series.mask(in_video, recording), "number": number.mask(in_video, frames["frame"])})


def _kinds_of_id(frames: pd.DataFrame) -> list[str]:
    """Return which of "patient" and "video" group some of the frames."""
    has_patient = frames["patient"] != ""
    kinds = []
    if has_patient.any():
        kinds.append("patient")
    if ((frames["video"] != "") & ~has_patient).any():
        kinds.append("video")
    return kinds


def _infer(frames: pd.DataFrame, thumbs: Pixels | None, search: Search | None) -> tuple[np.ndarray, str]:
    """Return a cluster's number for each frame that has no id, and in words what joined the clusters."""
    copies = _links_between_copies(frames["path"])
    links = [copies]
    how = "frame"
    if thumbs is not None:
        runs = _runs_of_numbers(frames, mean_colours(thumbs))
        lookalikes = search.pairs() if search else find_lookalikes(thumbs)
        links += [lookalikes[["first", "second"]].to_numpy(), *runs]
        how = "look-alike cluster and run of file numbers" if runs else "look-alike cluster"
    if len(copies):
        how += " with Roboflow's copies"
    first, second = np.concatenate(links).T
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(frames), len(frames)))
    _, clusters = connected_components(graph, directed=False)
    return clusters, how


def _links_between_copies(paths: pd.Series) -> np.ndarray:
    """Return pairs of positions `[K, 2]` that join each of Roboflow's copies to the first copy of its original."""
    names = copied_from(paths)
    copies = np.flatnonzero(names != "")
    _, first_copy, original = np.unique(names[copies], return_index=True, return_inverse=True)
    return np.column_stack([copies, copies[first_copy][original]])


def _runs_of_numbers(frames: pd.DataFrame, colours: np.ndarray) -> list[np.ndarray]:
    """Return pairs of positions `[K, 2]` that join neighbours into runs, for each series that follows a recording."""
    labels = frames["label"].to_numpy()
    # Copies of one frame have one number and one colour, which says nothing of a recording.
    names = pd.Series(copied_from(frames["path"]))
    later_copy = (names != "") & names.duplicated()
    numbers = file_numbers(frames).reset_index(drop=True)[~later_copy]
    numbers = numbers.dropna().sort_values("number", kind="stable")
    links = []
    for _, series in numbers.groupby("series"):
        order = series.index.to_numpy()
        if len(order) > _FEWEST_STEPS and _follows_recording(colours[order], labels[order]):
            offset = (series["number"] - series["number"].min()).to_numpy()
            run_length = np.clip(offset[-1] // _FEWEST_RUNS, 2, _RUN_LENGTH)
            run = offset // run_length
            neighbours = np.column_stack([order[:-1], order[1:]])
            links.append(neighbours[run[:-1] == run[1:]])
    return links


def _follows_recording(colours: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether neighbours by number are clearly closer in colour than other frames of their class."""
    rng = np.random.default_rng(0)
    classes = [colours[labels == label] for label in np.unique(labels)]
    ordered = np.concatenate([np.diff(one, axis=0) for one in classes])
    shuffled = np.concatenate([np.diff(rng.permutation(one), axis=0) for one in classes for _ in range(5)])
    if len(ordered) < _FEWEST_STEPS:
        return False
    near, far = (np.median(np.linalg.norm(steps, axis=1)) for steps in (ordered, shuffled))
    return bool(near < 0.7 * far)
