"""Finding copies and near copies, also when flipped, turned by quarters, resized or recompressed.

Frames are compared by the correlation of 32 px thumbnails, after removing what all capsule frames
share: the round border, the vignette and smooth lighting.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from wce_lightning.console import progress
from wce_lightning.data.cache import DEFAULT_GB, FrameCache
from wce_lightning.data.images import Pixels
from wce_lightning.data.preprocessing import Preprocessing

MAX_FRAMES = 200_000
THUMBNAIL = Preprocessing(32)
LOOKALIKE = 0.75
COPY = 0.97
_SAME_HUE = 0.03  # look-alikes also share their colour, which chance matches of shape do not
_CANDIDATES = 16  # for each frame; bounds the memory where a video stands still
_BLOCK = 128

_RADIUS = np.hypot(*np.mgrid[:32, :32] - 15.5)
_DISC = _RADIUS < 14.5


def thumbnails(files: Sequence[str], cache_gb: float = DEFAULT_GB) -> Pixels:
    cache = FrameCache(files, THUMBNAIL, cache_gb, share=0.1)
    return np.array([cache[index] for index in range(len(cache))], np.uint8).reshape(-1, 32, 32, 3)


def mean_colours(thumbs: Pixels) -> np.ndarray:
    return np.asarray(thumbs[:, _DISC].mean(axis=1))


def find_lookalikes(thumbs: Pixels, parts: np.ndarray | None = None) -> pd.DataFrame:
    """Pairs of positions `first < second` with their `similarity`, most similar first.

    With `parts`, only frames of different parts are compared. Memory grows with N, not N x N.
    """
    if len(thumbs) < 2:
        return pd.DataFrame({"first": [], "second": [], "similarity": []}).astype(int)
    fine = torch.cat([_signatures(thumbs[start : start + 4096]) for start in range(0, len(thumbs), 4096)])
    coarse = _unit_length(torch.nn.functional.avg_pool2d(fine, 4))
    part = None if parts is None else torch.from_numpy(pd.factorize(parts)[0])
    starts = range(0, len(thumbs), _BLOCK)
    # Filled in place: small results kept between large temporaries would stop the allocator from reusing those.
    partners = torch.zeros(len(thumbs), _CANDIDATES, dtype=torch.long)
    similarities = torch.zeros(len(thumbs), _CANDIDATES)
    for start in progress(starts, "Comparing frames", len(starts)):
        candidates, exact = _search(start, fine, coarse, part)
        block = slice(start, start + _BLOCK), slice(candidates.shape[1])
        partners[block], similarities[block] = candidates, exact
    alike = similarities.numpy() >= LOOKALIKE
    first, second, similarity = alike.nonzero()[0], partners.numpy()[alike], similarities.numpy()[alike]
    colours = mean_colours(thumbs)
    hues = colours / colours.sum(axis=1, keepdims=True).clip(1)
    kept = (similarity >= COPY) | (np.abs(hues[first] - hues[second]).max(axis=1) <= _SAME_HUE)
    pairs = pd.DataFrame({"first": first, "second": second, "similarity": similarity})[kept]
    return pairs.sort_values("similarity", ascending=False, kind="stable", ignore_index=True)


def _search(start: int, fine: Tensor, coarse: Tensor, part: Tensor | None) -> tuple[Tensor, Tensor]:
    """Match one block against all later frames: pick candidates at 8 px, then check them at 32."""
    rows = slice(start, start + _BLOCK)
    later = coarse[start:].flatten(1).T
    first_pose, *poses = _poses(coarse[rows]).unbind(1)
    best = first_pose @ later
    for pose in poses:
        torch.maximum(best, pose @ later, out=best)
    count = len(best)
    best[:, :count].masked_fill_(torch.ones(count, count, dtype=torch.bool).tril(), -1)
    if part is not None:
        best.masked_fill_(part[rows, None] == part[None, start:], -1)
    rough, candidates = best.topk(min(_CANDIDATES, best.shape[1]))
    candidates += start
    exact = (_poses(fine[rows]) @ fine[candidates].flatten(2).mT).amax(1)
    return candidates, exact.clamp(max=1).masked_fill(rough <= 0, 0)


def _poses(images: Tensor) -> Tensor:
    """`[N, S, S]` to its eight flips and quarter turns, `[N, 8, S * S]`."""
    sides = (images, images.flip(2))
    return torch.stack([side.rot90(turns, (1, 2)).flatten(1) for side in sides for turns in range(4)], 1)


def _signatures(thumbs: Pixels) -> Tensor:
    grey = thumbs.mean(axis=3, dtype=np.float32)
    grey -= gaussian_filter(grey * _DISC, (0, 4, 4)) / gaussian_filter(_DISC.astype(np.float32), 4)
    for radius in range(1, 15):
        ring = _RADIUS.round() == radius
        grey[:, ring] -= grey[:, ring].mean(axis=1, keepdims=True)
    # The floor on the length keeps blank frames, which are only noise, from matching anything.
    return _unit_length(torch.from_numpy(grey * _DISC), floor=10)


def _unit_length(images: Tensor, floor: float = 1e-12) -> Tensor:
    return torch.nn.functional.normalize(images.flatten(1), eps=floor).view_as(images)
