"""How often each training frame is drawn, so that neither a long video nor a camera stands for a class."""

import numpy as np
import pandas as pd


def draw_weights(
    labels: np.ndarray,
    is_lesion: np.ndarray,
    recordings: np.ndarray,
    sources: np.ndarray,
    balance: float,
    video_balance: float,
) -> np.ndarray | None:
    """Return each frame's share of the draws, or None if the frames of a class all have the same. Arrays are `[N]`.

    A class of `n` frames is drawn in proportion to `n ** (1 - balance)`. Within it, a patient or video that gives `m`
    of them is drawn in proportion to `m ** (1 - video_balance)`. Then each source keeps its share of the draws, but
    gets the same share of lesions as the others, so that the camera says nothing about whether a frame is a lesion.
    """
    frames = pd.DataFrame({"label": labels, "is_lesion": is_lesion, "recording": recordings, "source": sources})
    by_recording = video_balance > 0 and (frames["recording"] != "").any()
    by_source = frames["source"].nunique() > 1 and frames["is_lesion"].nunique() > 1
    if not (by_recording or by_source):
        return None

    in_recording = frames.groupby(["label", "recording"])["label"].transform("size")
    weight = in_recording.where(frames["recording"] != "", 1).astype(float) ** -video_balance
    by_class = weight.groupby(frames["label"])
    weight *= by_class.transform("size") ** (1 - balance) / by_class.transform("sum")
    weight /= weight.sum()

    if by_source:
        of_source = weight.groupby(frames["source"]).transform("sum")
        of_kind = weight.groupby(frames["is_lesion"]).transform("sum")
        of_both = weight.groupby([frames["source"], frames["is_lesion"]]).transform("sum")
        weight *= of_source * of_kind / of_both
    return np.asarray(weight / weight.sum())
