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

_RUN_LENGTH = 100  # file numbers
_FEWEST_STEPS = 30  # between neighbours, to tell whether numbers follow a recording
_FEWEST_RUNS = 15  # a small set gets shorter runs, so that it can still be split


@dataclass(frozen=True)
class Groups:
    names: np.ndarray  # one for each frame
    basis: str  # in words, such as "patient"
    recorded: bool  # whether the data names patients, videos or copies, or all were inferred


def recorded_groups(frames: pd.DataFrame) -> pd.Series:
    """The patient, else the video, else "". A video that names a patient once belongs to them."""
    known = frames[(frames["patient"] != "") & (frames["video"] != "")]
    owners = known.drop_duplicates(["video", "patient"]).drop_duplicates("video", keep=False)
    by_video = frames["video"].map(owners.set_index("video")["patient"]).astype(object).fillna("")
    patient = frames["patient"].where(frames["patient"] != "", by_video).astype(str)
    video = "video " + frames["video"] if (patient != "").any() else frames["video"]
    return patient.where(patient != "", video.where(frames["video"] != "", ""))


def beyond_search(frames: pd.DataFrame, needs_groups: bool) -> bool:
    """Whether too many frames lack an id to group them by their looks. That is refused if the split needs groups."""
    if len(frames) <= MAX_FRAMES:
        return False
    recorded = recorded_groups(frames)
    single = recorded.nunique() == 1 and recorded.iloc[0] != ""
    loose = len(frames) if single else int((recorded == "").sum())
    if loose > MAX_FRAMES and needs_groups:
        raise InputError(
            f"{loose:,} frames {'are all of one' if single else 'name no'} patient or video, and grouping frames by "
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
    with_patient = (frames["patient"] != "").to_numpy()
    used = {"patient": with_patient.any(), "video": ((frames["video"] != "") & ~with_patient).any()}
    basis = [name for name, is_used in used.items() if is_used and len(loose) < len(frames)]
    if len(loose):
        beyond_search(frames, needs_groups=thumbnails_of is not None)
        thumbs = thumbnails_of(loose) if thumbnails_of else None
        clusters, how = _infer(frames.iloc[loose], thumbs, search if len(loose) == len(frames) else None)
        names[loose] = [f"~{cluster + 1}" for cluster in clusters]
        basis.append(how)
    return Groups(names, ", else ".join(basis), len(loose) < len(frames) or "Roboflow" in basis[-1])


def file_numbers(frames: pd.DataFrame) -> pd.DataFrame:
    """Each frame's `number` (NaN for none) and the `series` within which it counts."""
    parts = originals(frames["path"]).str.extract(r"^(.*/)?([^/]*?)([0-9]{1,15})([^0-9/]*)\.\w+$")
    series = frames["source"] + "/" + parts[1].fillna("") + "#" + parts[3].fillna("")
    number = parts[2].astype(float)
    # Where numbers start again in each folder, each folder is a series of its own.
    repeats = pd.DataFrame({"series": series, "number": number}).duplicated() & (copied_from(frames["path"]) == "")
    series = series.mask(repeats.groupby(series).transform("any"), parts[0].fillna("") + series)
    recording = recorded_groups(frames).where(frames["video"] == "", frames["patient"] + "/" + frames["video"])
    in_video = (frames["frame"] >= 0) & (recording != "")
    return pd.DataFrame({"series": series.mask(in_video, recording), "number": number.mask(in_video, frames["frame"])})


def _infer(frames: pd.DataFrame, thumbs: Pixels | None, search: Search | None) -> tuple[np.ndarray, str]:
    names = copied_from(frames["path"])
    copies = np.flatnonzero(names != "")
    _, first_copy, original = np.unique(names[copies], return_index=True, return_inverse=True)
    links, how = [np.column_stack([copies, copies[first_copy][original]])], "frame"
    if thumbs is not None:
        runs = _runs_of_numbers(frames, mean_colours(thumbs))
        links += [(search.pairs() if search else find_lookalikes(thumbs))[["first", "second"]].to_numpy(), *runs]
        how = "look-alike cluster" + (" and run of file numbers" if runs else "")
    first, second = np.concatenate(links).T
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(frames),) * 2)
    return connected_components(graph, directed=False)[1], how + (" with Roboflow's copies" if len(copies) else "")


def _runs_of_numbers(frames: pd.DataFrame, colours: np.ndarray) -> list[np.ndarray]:
    """Pairs of neighbours, in each series whose numbers follow a recording."""
    links, labels = [], frames["label"].to_numpy()
    # Copies of one frame have one number and one colour, which says nothing of a recording.
    names = pd.Series(copied_from(frames["path"]))
    numbers = file_numbers(frames).reset_index(drop=True)[(names == "") | ~names.duplicated()]
    numbers = numbers.dropna().sort_values("number", kind="stable")
    for _, series in numbers.groupby("series"):
        order = series.index.to_numpy()
        if len(order) > _FEWEST_STEPS and _follows_recording(colours[order], labels[order]):
            offset = (series["number"] - series["number"].min()).to_numpy()
            run = offset // np.clip(offset[-1] // _FEWEST_RUNS, 2, _RUN_LENGTH)
            links.append(np.column_stack([order[:-1], order[1:]])[run[:-1] == run[1:]])
    return links


def _follows_recording(colours: np.ndarray, labels: np.ndarray) -> bool:
    """Whether neighbours by number are clearly closer in colour than other frames of their class."""
    rng = np.random.default_rng(0)
    classes = [colours[labels == label] for label in np.unique(labels)]
    ordered = np.concatenate([np.diff(one, axis=0) for one in classes])
    shuffled = np.concatenate([np.diff(rng.permutation(one), axis=0) for one in classes for _ in range(5)])
    if len(ordered) < _FEWEST_STEPS:
        return False
    near, far = (np.median(np.linalg.norm(steps, axis=1)) for steps in (ordered, shuffled))
    return bool(near < 0.7 * far)
