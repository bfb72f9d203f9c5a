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
LOOKALIKE = 0.75  # the similarity from which two frames look alike
CLOSE = 0.85  # from which two recordings hardly ever match by chance
COPY = 0.97  # and from which they are the same picture
_SAME_HUE = 0.03  # look-alikes also share their colour, which chance matches of shape do not
_CANDIDATES = 16  # for each frame; bounds the memory where a video stands still
_ROUGH_COPY = 0.8  # no copy is less similar than this at 8 px
_BLOCK, _TILE = 128, 512  # frames on each side of a product that fits the processor's cache

_RADIUS = np.hypot(*np.mgrid[:32, :32] - 15.5)
_DISC = _RADIUS < 14.5


def thumbnails(files: Sequence[str], cache_gb: float = DEFAULT_GB) -> Pixels:
    """Return the files' thumbnails `[N, 32, 32, 3]`. They take up to a tenth of the cache's `cache_gb`."""
    cache = FrameCache(files, THUMBNAIL, cache_gb, share=0.1)
    return np.array([cache[index] for index in range(len(cache))], np.uint8).reshape(-1, 32, 32, 3)


def mean_colours(thumbs: Pixels) -> np.ndarray:
    """Return each thumbnail's mean colour inside the field of view, `[N, 3]`."""
    return np.asarray(thumbs[:, _DISC].mean(axis=1))


def find_lookalikes(thumbs: Pixels, parts: np.ndarray | None = None) -> pd.DataFrame:
    """Return the look-alike pairs, most similar first, as positions `first < second` with their `similarity`.

    `parts` names a part for each frame, such as its fold, and then only frames of different parts are compared.
    Memory grows with N, not N x N.
    """
    search = Search(thumbs)
    rough, partners = search.candidates(torch.arange(len(thumbs)), _CANDIDATES, parts)
    return search.checked(rough, partners, LOOKALIKE)


def best_similarity(thumbs: Pixels, others: Pixels) -> float:
    """Return the similarity of the closest look-alikes between two sets of thumbnails, or 0 if there are none.

    The time grows with the product of the sizes, so `others` may be a whole study.
    """
    search = Search(np.concatenate([thumbs, others]))
    is_other = np.arange(len(thumbs) + len(others)) >= len(thumbs)
    rough, partners = search.candidates(torch.arange(len(thumbs)), _CANDIDATES, is_other)
    return float(search.checked(rough, partners, LOOKALIKE)["similarity"].to_numpy().max(initial=0))


class Search:
    """A search for look-alikes among fixed thumbnails. It picks candidates at 8 px, and checks them at 32 px.

    All pairs are compared only once, however often `pairs` is called.
    """

    def __init__(self, thumbs: Pixels) -> None:
        starts = range(0, max(1, len(thumbs)), 4096)  # no thumbnails still give one empty block
        self._fine = torch.cat([_signatures(thumbs[start : start + 4096]) for start in starts])
        pooled = torch.nn.functional.avg_pool2d(self._fine[:, None], 4)[:, 0]
        self._coarse = _unit_length(pooled)
        colours = mean_colours(thumbs)
        self._hues = colours / colours.sum(axis=1, keepdims=True).clip(1)

    def pairs(self, parts: np.ndarray | None = None, least: float = LOOKALIKE) -> pd.DataFrame:
        """Return the pairs whose similarity is at least `least`, in the form that `find_lookalikes` gives."""
        nearest, partners = self._nearest
        across_parts = nearest
        part = _codes(parts)
        if part is not None:
            across_parts = nearest.masked_fill(part[:, None] == part[partners], -1)
        rough, order = across_parts.topk(_CANDIDATES)
        partners = partners.gather(1, order)
        # Where a frame's own part has filled its list, better candidates may lie beyond it.
        too_few = rough[:, -1] < 0
        more_beyond = nearest[:, -1] > _rough_limit(least)
        crowded = (too_few & more_beyond).nonzero()[:, 0]
        rough[crowded], partners[crowded] = self.candidates(crowded, _CANDIDATES, parts)
        return self.checked(rough, partners, least)

    @cached_property
    def _nearest(self) -> tuple[Tensor, Tensor]:
        return self.candidates(torch.arange(len(self._fine)), 3 * _CANDIDATES, None)

    def candidates(self, rows: Tensor, count: int, parts: np.ndarray | None) -> tuple[Tensor, Tensor]:
        """Return the similarities at 8 px, and the positions, of the `count` later frames most like each of `rows`.

        `rows` must ascend. Both results are `[len(rows), count]`, and a place without a candidate has similarity -1.
        """
        part = _codes(parts)
        everyone = _by_symmetry(self._coarse).mT.contiguous()
        # Filled in place: small results kept between large temporaries would stop the allocator from reusing those.
        rough = torch.full((len(rows), count), -1.0)
        partners = torch.zeros(len(rows), count, dtype=torch.long)
        starts = range(0, len(rows), _BLOCK)
        for start in progress(starts, "Comparing frames", len(starts)):
            block = rows[start : start + _BLOCK]
            first, last = int(block[0]), int(block[-1])
            best = _in_best_pose(self._coarse[block], everyone[..., first:])
            not_later = torch.arange(first, last + 1) <= block[:, None]
            best[:, : last + 1 - first].masked_fill_(not_later, -1)
            if part is not None:
                best.masked_fill_(part[block, None] == part[None, first:], -1)
            values, columns = best.topk(min(count, best.shape[1]))
            found = values.shape[1]
            rough[start : start + _BLOCK, :found] = values
            partners[start : start + _BLOCK, :found] = columns + first
        return rough, partners

    def checked(self, rough: Tensor, partners: Tensor, least: float) -> pd.DataFrame:
        """Compare each frame with its candidates at 32 px, and return the pairs whose similarity reaches `least`."""
        exact = torch.zeros_like(rough)
        promising = (rough[:, 0] > _rough_limit(least)).nonzero()[:, 0]
        for rows in promising.split(_BLOCK):
            candidates = self._fine[partners[rows]].flatten(2)
            by_pose = _poses(self._fine[rows]) @ candidates.mT
            exact[rows] = by_pose.amax(1).clamp(max=1)
        alike = ((exact >= least) & (rough > 0)).numpy()
        first = alike.nonzero()[0]
        second = partners.numpy()[alike]
        similarity = exact.numpy()[alike]
        same_hue = np.abs(self._hues[first] - self._hues[second]).max(axis=1) <= _SAME_HUE
        pairs = pd.DataFrame({"first": first, "second": second, "similarity": similarity})
        pairs = pairs[(similarity >= COPY) | same_hue]
        return pairs.sort_values("similarity", ascending=False, kind="stable", ignore_index=True)


def _rough_limit(least: float) -> float:
    """Return the similarity at 8 px that a pair must exceed to reach `least` at 32 px."""
    return _ROUGH_COPY if least >= COPY else 0


def _codes(parts: np.ndarray | None) -> Tensor | None:
    return None if parts is None else torch.from_numpy(pd.factorize(parts)[0])


def _by_symmetry(images: Tensor) -> Tensor:
    """Split images `[N, 8, 8]` into their parts that are even or odd along each axis, `[4, N, 16]`.

    A flip changes only the signs of these parts.
    """
    # The four quadrants, each flipped to lie as the top left one does.
    a, b, c, d = (images.flip(axes)[:, :4, :4].flatten(1) for axes in ((), (2,), (1,), (1, 2)))
    return torch.stack([a + b + c + d, a - b + c - d, a + b - c - d, a - b - c + d]) / 2


def _in_best_pose(images: Tensor, others: Tensor) -> Tensor:
    """Return the highest product `[B, N]` of each image `[B, 8, 8]`, over its eight poses, with each other.

    `others` is `[4, 16, N]`, split by symmetry. Flips then only change signs, so eight poses cost two products.
    """
    both = _by_symmetry(torch.cat([images, images.mT]))
    best = torch.empty(len(images), others.shape[2])
    for tile, out in zip(others.split(_TILE, 2), best.split(_TILE, 1), strict=True):
        even, across, down, odd = torch.bmm(both, tile)
        alike = (across + down).abs_().add_(odd)  # flipped along both axes or neither
        mirrored = across.sub_(down).abs_().sub_(odd)  # flipped along one axis
        torch.maximum(alike, mirrored, out=alike).add_(even)
        upright, transposed = alike.chunk(2)
        torch.maximum(upright, transposed, out=out)
    return best


def _poses(images: Tensor) -> Tensor:
    """Return the eight flips and quarter turns of images `[N, S, S]`, as `[N, 8, S * S]`."""
    sides = (images, images.flip(2))
    return torch.stack([side.rot90(turns, (1, 2)).flatten(1) for side in sides for turns in range(4)], 1)


def _signatures(thumbs: Pixels) -> Tensor:
    """Return grey thumbnails of unit length, without the smooth lighting and without each ring's mean."""
    grey = thumbs.mean(axis=3, dtype=np.float32)
    grey -= gaussian_filter(grey * _DISC, (0, 4, 4)) / gaussian_filter(_DISC.astype(np.float32), 4)
    for radius in range(1, 15):
        ring = _RADIUS.round() == radius
        grey[:, ring] -= grey[:, ring].mean(axis=1, keepdims=True)
    # The floor on the length keeps blank frames, which are only noise, from matching anything.
    return _unit_length(torch.from_numpy(grey * _DISC), floor=10)


def _unit_length(images: Tensor, floor: float = 1e-12) -> Tensor:
    return torch.nn.functional.normalize(images.flatten(1), eps=floor).view_as(images)
