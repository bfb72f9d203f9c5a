"""Deciding which frames must stay on one side of a split."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.frames.lookalikes import CLOSE, COPY, MAX_FRAMES, Search, find_lookalikes, mean_colours
from wce_lightning.data.sources.file_names import KVASIR_NAME, copied_from, originals
from wce_lightning.data.sources.ids import id_key
from wce_lightning.errors import InputError
from wce_lightning.vocabulary import words_of

_NUMBERED_PATH = r"^(?P<folder>.*/)?(?P<before>[^/]*?)(?P<number>[0-9]{1,15})(?P<after>[^0-9/]*)\.\w+$"
_RUN_LENGTH = 100  # file numbers
_FEWEST_STEPS = 30  # between neighbours, to tell whether numbers follow a recording
_NO_LINKS = np.zeros((0, 2), int)
_FEWEST_RUNS = 15  # a small set gets shorter runs, so that it can still be split


@dataclass(frozen=True)
class Groups:
    """The group of each frame. A split keeps all the frames of a group on one side."""

    names: np.ndarray  # one for each frame
    basis: str  # in words, such as "patient"
    recorded: bool  # whether the data names patients, videos or copies, or all were inferred
    neighbours: np.ndarray = field(default_factory=_NO_LINKS.copy)  # [K, 2], positions next to each other in a run


def recorded_groups(frames: pd.DataFrame) -> pd.Series:
    """Return each frame's patient, or else its video, or else "". Ids as alike as `P-07` and `p7` get one spelling.

    If the frames of a video name just one patient, its other frames belong to that patient too. So do those of a
    video that is named after a patient.
    """
    patient = _with_one_spelling(frames["patient"])
    video = _with_one_spelling(frames["video"])
    if (patient == "").all():
        return video
    pairs = pd.DataFrame({"video": video, "patient": patient})[patient != ""].drop_duplicates()
    by_words = {tuple(words_of(name)): name for name in pairs["patient"] if not name.isdecimal()}
    # The word keeps video 1 from being taken for patient 1.
    owners = {name: by_words.get(tuple(words_of(name)), f"video {name}") for name in video.unique()}
    owners |= pairs.drop_duplicates("video", keep=False).set_index("video")["patient"].to_dict()
    owners[""] = ""
    return patient.where(patient != "", video.map(owners)).astype(str)


def by_chance(frames: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """Return a mask of the look-alike pairs that show two recordings, as bare mucosa often does.

    Between two known patients or videos, that is every pair but a copy. Between two sources, it is every weak pair.
    """
    recorded = recorded_groups(frames).to_numpy()
    first, second = (recorded[pairs[side]] for side in ("first", "second"))
    two_recordings = (first != "") & (second != "") & (first != second)
    two_sources = _sources(frames.iloc[pairs["first"]]) != _sources(frames.iloc[pairs["second"]])
    similarity = pairs["similarity"].to_numpy()
    return np.asarray((two_recordings & (similarity < COPY)) | (two_sources & (similarity < CLOSE)))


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
    """Group by patient, else by video, else by look-alike cluster and run of file numbers within each source.

    A frame without an id joins the patient or video that it looks like, and two ids that share a picture are one.
    `thumbnails_of` gives the thumbnails at some positions. Without it, a frame without an id stands alone, or with its
    Roboflow copies. `search` is one of all the frames, if the caller has it anyway.
    """
    recorded = recorded_groups(frames)
    names = recorded.to_numpy(object, copy=True)
    if recorded.nunique() == 1:  # one recording can only be split within itself, and the run warns of that
        names[:] = ""
    loose = names == ""
    some_recorded = not loose.all()
    basis = _kinds_of_id(frames) if some_recorded else []
    if not loose.any():
        if thumbnails_of and len(frames) <= MAX_FRAMES:
            names = _joined_by_copies(frames, names, thumbnails_of(np.arange(len(frames))), search)
        return Groups(names, ", else ".join(basis), recorded=True)

    beyond_search(frames, needs_groups=thumbnails_of is not None)
    copies = _links_between_equals(copied_from(frames["path"]))
    lookalikes = neighbours = _NO_LINKS
    how = "frame"
    if thumbnails_of:
        rows = np.arange(len(frames)) if len(frames) <= MAX_FRAMES else np.flatnonzero(loose)
        thumbs = thumbnails_of(rows)
        lookalikes = rows[_links_between_lookalikes(frames.iloc[rows], names[rows], thumbs, search)]
        runs = _runs_of_numbers(frames[loose], mean_colours(thumbs)[loose[rows]])
        neighbours = np.flatnonzero(loose)[np.concatenate([_NO_LINKS, *runs])]
        how = "look-alike cluster and run of file numbers" if runs else "look-alike cluster"
    if len(copies):
        how += " with Roboflow's copies"
    links = np.concatenate([_links_between_equals(names), copies, lookalikes, neighbours])
    return Groups(_linked(names, links), ", else ".join([*basis, how]), some_recorded or len(copies) > 0, neighbours)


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
    # A few repeats are only frames that were filed twice.
    is_copy = copied_from(frames["path"]) != ""
    repeats = pd.DataFrame({"series": series, "number": number}).duplicated(keep=False) & ~is_copy
    mostly_repeats = repeats.groupby([series, folder]).transform("mean") > 0.5
    starts_again = mostly_repeats.groupby(series).transform("any")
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


def _with_one_spelling(ids: pd.Series) -> pd.Series:
    spellings = sorted(ids.unique())
    by_key = {id_key(name): name for name in reversed(spellings)}
    if len(by_key) == len(spellings):
        return ids
    return ids.map({name: by_key[id_key(name)] for name in spellings})


def _sources(frames: pd.DataFrame) -> np.ndarray:
    """Return where each frame is from. Kvasir-Capsule's frames are known by their names, wherever they lie."""
    from_kvasir = originals(frames["path"]).str.fullmatch(".*" + KVASIR_NAME).to_numpy(bool)
    return np.where(from_kvasir, "Kvasir-Capsule", frames["source"].to_numpy(object))


def _links_between_equals(names: np.ndarray) -> np.ndarray:
    """Return pairs of positions `[K, 2]` that join each frame with a name to the first frame with that name."""
    named = np.flatnonzero(names != "")
    _, first, kind = np.unique(names[named], return_index=True, return_inverse=True)
    return np.column_stack([named, named[first][kind]])


def _links_between_lookalikes(
    frames: pd.DataFrame, names: np.ndarray, thumbs: Pixels, search: Search | None
) -> np.ndarray:
    """Return the look-alike pairs `[K, 2]` that chance does not explain. `names` are the known groups."""
    # The frames of one known group need no comparing, and would fill each other's lists of candidates.
    parts = np.where(names == "", np.arange(len(names)), names) if (names != "").any() else None
    pairs = search.pairs(parts) if search else find_lookalikes(thumbs, parts)
    return np.asarray(pairs[~by_chance(frames, pairs)][["first", "second"]].to_numpy(int))


def _joined_by_copies(frames: pd.DataFrame, names: np.ndarray, thumbs: Pixels, search: Search | None) -> np.ndarray:
    """Give recordings that share a picture one name, unless that joins most of them, as a title card in each would."""
    copies = _links_between_lookalikes(frames, names, thumbs, search)
    joined = _linked(names, np.concatenate([_links_between_equals(names), copies]))
    return joined if 2 * len(set(joined)) > len(set(names)) else names


def _linked(names: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return one name for each cluster of linked frames: the first of their `names`, or else one such as `~12`."""
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(names), len(names)))
    _, clusters = connected_components(graph, directed=False)
    known = pd.Series(names, clusters)[names != ""].groupby(level=0).first().to_dict()
    inferred = pd.unique(clusters[~np.isin(clusters, list(known))])
    by_cluster = known | {cluster: f"~{number}" for number, cluster in enumerate(inferred, 1)}
    return np.array([by_cluster[cluster] for cluster in clusters], object)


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
