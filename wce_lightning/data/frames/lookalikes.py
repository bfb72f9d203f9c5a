"""Finding copies and near copies, also when flipped, turned by quarters, resized or recompressed.

Frames are compared by the correlation of 32 px thumbnails, after removing what all capsule frames
share: the round border, the vignette and smooth lighting.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from wce_lightning.console import progress
from wce_lightning.data.frames.cache import DEFAULT_GB, FrameCache
from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.preprocessing import Preprocessing

MAX_FRAMES = 200_000
THUMBNAIL = Preprocessing(32)
LOOKALIKE = 0.75
COPY = 0.97
_SAME_HUE = 0.03  # look-alikes also share their colour, which chance matches of shape do not
_CANDIDATES = 16  # for each frame; bounds the memory where a video stands still
_ROUGH_COPY = 0.8  # no copy is less similar than this at 8 px
_BLOCK, _TILE = 128, 512  # frames on each side of a product that fits the processor's cache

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
    search = Search(thumbs)
    return search.checked(*search.candidates(torch.arange(len(thumbs)), _CANDIDATES, parts), LOOKALIKE)


class Search:
    """Picks candidates at 8 px, and checks them at 32. Its questions share one comparison of all pairs."""

    def __init__(self, thumbs: Pixels) -> None:
        self._fine = torch.cat(
            [_signatures(thumbs[start : start + 4096]) for start in range(0, len(thumbs) or 1, 4096)]
        )
        self._coarse = _unit_length(torch.nn.functional.avg_pool2d(self._fine[:, None], 4)[:, 0])
        colours = mean_colours(thumbs)
        self._hues = colours / colours.sum(axis=1, keepdims=True).clip(1)

    def pairs(self, parts: np.ndarray | None = None, least: float = LOOKALIKE) -> pd.DataFrame:
        """What `find_lookalikes` gives, from a similarity of `least`."""
        nearest, partners = self._nearest
        part = _codes(parts)
        rough, order = (nearest if part is None else nearest.masked_fill(part[:, None] == part[partners], -1)).topk(
            _CANDIDATES
        )
        partners = partners.gather(1, order)
        # Where a frame's own part has filled its list, better candidates may lie beyond it.
        crowded = ((rough[:, -1] < 0) & (nearest[:, -1] > (_ROUGH_COPY if least >= COPY else 0))).nonzero()[:, 0]
        rough[crowded], partners[crowded] = self.candidates(crowded, _CANDIDATES, parts)
        return self.checked(rough, partners, least)

    @cached_property
    def _nearest(self) -> tuple[Tensor, Tensor]:
        return self.candidates(torch.arange(len(self._fine)), 3 * _CANDIDATES, None)

    def candidates(self, rows: Tensor, count: int, parts: np.ndarray | None) -> tuple[Tensor, Tensor]:
        """For each of the ascending `rows`, the rough similarity and position of its most similar later frames."""
        part, everyone = _codes(parts), _by_symmetry(self._coarse).mT.contiguous()
        # Filled in place: small results kept between large temporaries would stop the allocator from reusing those.
        rough, partners = torch.full((len(rows), count), -1.0), torch.zeros(len(rows), count, dtype=torch.long)
        starts = range(0, len(rows), _BLOCK)
        for start in progress(starts, "Comparing frames", len(starts)):
            block = rows[start : start + _BLOCK]
            first, last = int(block[0]), int(block[-1])
            best = _in_best_pose(self._coarse[block], everyone[..., first:])
            best[:, : last + 1 - first].masked_fill_(torch.arange(first, last + 1) <= block[:, None], -1)
            if part is not None:
                best.masked_fill_(part[block, None] == part[None, first:], -1)
            values, columns = best.topk(min(count, best.shape[1]))
            filled = slice(start, start + _BLOCK), slice(values.shape[1])
            rough[filled], partners[filled] = values, columns + first
        return rough, partners

    def checked(self, rough: Tensor, partners: Tensor, least: float) -> pd.DataFrame:
        exact = torch.zeros_like(rough)
        for rows in (rough[:, 0] > (_ROUGH_COPY if least >= COPY else 0)).nonzero()[:, 0].split(_BLOCK):
            exact[rows] = (_poses(self._fine[rows]) @ self._fine[partners[rows]].flatten(2).mT).amax(1).clamp(max=1)
        alike = ((exact >= least) & (rough > 0)).numpy()
        first, second, similarity = alike.nonzero()[0], partners.numpy()[alike], exact.numpy()[alike]
        kept = (similarity >= COPY) | (np.abs(self._hues[first] - self._hues[second]).max(axis=1) <= _SAME_HUE)
        pairs = pd.DataFrame({"first": first, "second": second, "similarity": similarity})[kept]
        return pairs.sort_values("similarity", ascending=False, kind="stable", ignore_index=True)


def _codes(parts: np.ndarray | None) -> Tensor | None:
    return None if parts is None else torch.from_numpy(pd.factorize(parts)[0])


def _by_symmetry(images: Tensor) -> Tensor:
    """`[N, 8, 8]` to `[4, N, 16]`: the parts that are even or odd along each axis. A flip only changes their signs."""
    a, b, c, d = (images.flip(axes)[:, :4, :4].flatten(1) for axes in ((), (2,), (1,), (1, 2)))
    return torch.stack([a + b + c + d, a - b + c - d, a + b - c - d, a - b - c + d]) / 2


def _in_best_pose(images: Tensor, others: Tensor) -> Tensor:
    """`[B, 8, 8]` against `[4, 16, N]`: the highest product over eight poses, at the price of two."""
    both = _by_symmetry(torch.cat([images, images.mT]))
    best = torch.empty(len(images), others.shape[2])
    for tile, out in zip(others.split(_TILE, 2), best.split(_TILE, 1), strict=True):
        even, across, down, odd = torch.bmm(both, tile)
        alike = (across + down).abs_().add_(odd)  # flipped along both axes or neither
        torch.maximum(alike, across.sub_(down).abs_().sub_(odd), out=alike).add_(even)
        torch.maximum(*alike.chunk(2), out=out)
    return best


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
