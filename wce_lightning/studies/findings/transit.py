"""How often an export shows each image that the capsule took. It turns a count of frames into examination time."""

import numpy as np

_FEWEST = 4  # distinct frames from which copies are told from a capsule that lay still
_MOST = 0.8  # of the images follow an export's pattern. The others lay still, or were split by the codec's noise.
_WINDOW = 8  # images over which an uneven pattern evens out


def copies_of_each(lengths: np.ndarray) -> float | None:
    """Return the mean number of copies, from the number of frames for which each distinct image is shown.

    A capsule of 2 frames a second in a video of 25 has 12 and 13 copies in turn, which gives 12.5. The result is None
    if nearly all images are repeated, but in no pattern.
    """
    if len(lengths) < _FEWEST or (lengths > 1).mean() < 1 - _MOST:
        return 1
    if _is_once_or_twice_in_turn(lengths):
        return float(lengths[lengths <= 2].mean())
    # A capsule that lies still gives multiples of the true number, so that is sought among the short ones.
    short = np.quantile(lengths[lengths > 1], 0.25, method="lower")
    usual = lengths[(lengths >= 0.75 * short) & (lengths <= 1.5 * short)]
    copies = float(usual.mean())
    is_often_single = (lengths == 1).mean() >= 1 - _MOST
    if is_often_single and short <= 3:
        return 1
    from_multiple = np.abs(lengths - copies * np.round(lengths / copies).clip(1))
    if len(usual) >= len(lengths) / 2 or (from_multiple < min(1, copies / 4)).mean() >= _MOST:
        return round(copies) if abs(copies - round(copies)) < 0.01 * copies else copies
    return 1 if is_often_single else None


def _is_once_or_twice_in_turn(lengths: np.ndarray) -> bool:
    """Tell whether a change of frame rate repeats some images. It does so evenly, unlike a capsule that pauses."""
    if len(lengths) < 3 * _WINDOW or (lengths <= 2).mean() < _MOST:
        return False
    sums = np.convolve(lengths, np.ones(_WINDOW, int), "valid")
    return bool((np.abs(sums - _WINDOW * lengths[lengths <= 2].mean()) < 1).mean() >= _MOST)
