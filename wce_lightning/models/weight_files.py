"""Finding a backbone's tensors in a file of weights, however they are nested and prefixed."""

import re
import sys
import warnings
import zipfile
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from wce_lightning.errors import InputError, first_few

Tensors = dict[str, Tensor]
Normalisation = tuple[tuple[float, ...], tuple[float, ...]]  # the mean and the deviation of each colour

# Of several copies in one file: DINO's teacher, MoCo's query encoder, and the encoder of one of our own runs.
_PREFERRED = ("teacher", "encoder_q", "network.encoder")
# In the keys or the name of a file from self-supervised training.
_SELF_SUPERVISED = re.compile(r"(?<![a-z])(dino|dinov\d|mae|moco|ibot|teacher|encoder_q|decoder_pred)(?![a-z])")


@dataclass(frozen=True)
class FoundBackbone:
    """What a file of weights holds for one backbone."""

    tensors: Tensors  # under the backbone's own keys
    prefix: str  # of their keys in the file
    normalisation: Normalisation | None  # of the input that they were trained on, if the file is one of our runs
    self_supervised: bool


def check_archive(path: Path) -> None:
    """Raise `BadZipFile` if a saved archive is damaged. torch writes checksums, but does not check them."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        damaged = archive.testzip()
    if damaged:
        raise zipfile.BadZipFile(f"{damaged} fails its checksum")


def read_tensors(file: Path) -> Tensors:
    """Return every tensor in a file of weights, without running any code that the file holds.

    The keys of nested dictionaries are joined by dots.
    """
    if not file.is_file():
        raise InputError(f"The weights file {file} does not exist. Correct model.weights.")
    try:
        if file.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(file)
        check_archive(file)
        # DINO and MAE store their command line beside the weights.
        with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals([Namespace]):
            return dict(_flattened(torch.load(file, map_location="cpu", weights_only=True), ""))
    except Exception as error:  # arbitrary bytes can fail in any way
        raise InputError(
            f"{file} is cut off, damaged, or holds more than weights and plain values, so it was not opened. "
            "Copy it again, or save only its state_dict."
        ) from error


def find_backbone(file: Path, name: str, wanted: Tensors, whole: nn.Module) -> FoundBackbone:
    """Return the file's values for the `wanted` tensors, and what it tells of the input that they expect.

    `wanted` is the state of a backbone called `name`, which may be cut short, and `whole` is the uncut model. A file
    that lacks any of the weights is refused, with a message on the prefix that came closest.
    """
    tensors = read_tensors(file)
    best: Tensors = {}
    best_prefix = ""
    needed = [key for key in wanted if not key.endswith("num_batches_tracked")]
    for prefix in _prefixes(tensors, len(needed)):
        part = {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
        for spelling in _spellings(part, whole):
            offered = {plain_name(key): value for key, value in spelling.items()}
            found = _fitting(offered, wanted)
            if all(key in found for key in needed):
                _refuse_misfit(file, name, found, offered, whole)
                signs = any(_SELF_SUPERVISED.search(text.lower()) for text in (file.name, *tensors))
                return FoundBackbone(found, prefix, _stored_normalisation(tensors, prefix), signs)
            if len(found) > len(best):
                best, best_prefix = found, prefix
    missing = [key for key in needed if key not in best]
    where = f" under {best_prefix!r}" if best_prefix else ""
    raise InputError(
        f"{file} does not hold weights for {name}: {len(missing):,} of its {len(needed):,} tensors are missing"
        f"{where} or have another shape ({first_few(missing, 3)}). Check model.weights and model.backbone."
    )


def plain_name(key: str) -> str:
    """Return a key in a spelling that a whole model shares with a cut one, which timm flattens or wraps."""
    return re.sub(r"^((model|body)\.)+", "", key).replace("_", ".")


def _stored_normalisation(tensors: Tensors, prefix: str) -> Normalisation | None:
    """A `Backbone` keeps its mean and deviation beside its `model`."""
    mean, std = (tensors.get(prefix.removesuffix("model.") + name) for name in ("mean", "std"))
    if mean is None or std is None or not mean.shape == std.shape == (3, 1, 1):
        return None
    return tuple(mean.flatten().tolist()), tuple(std.flatten().tolist())


def _fitting(offered: Tensors, wanted: Tensors) -> Tensors:
    """Return the offered tensors that have the plain name and the shape of a wanted one, under its key."""
    found = {}
    for key, tensor in wanted.items():
        candidate = offered.get(plain_name(key))
        if candidate is not None and candidate.shape == tensor.shape:
            found[key] = candidate
    return found


def _flattened(content: object, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(content, Tensor):
        yield name.removeprefix("."), content
    elif isinstance(content, Mapping | list | tuple):
        items = content.items() if isinstance(content, Mapping) else enumerate(content)
        for key, inner in items:
            yield from _flattened(inner, f"{name}.{key}")


def _prefixes(tensors: Tensors, needed: int) -> list[str]:
    """Return the prefixes that have enough tensors below them to hold a backbone, the preferred ones first."""
    counts = Counter(key[: dot.end()] for key in tensors for dot in re.finditer(r"\.", key))
    large = ["", *(prefix for prefix, count in counts.items() if count >= needed / 2)]
    return sorted(large, key=lambda prefix: not any(word in prefix for word in _PREFERRED))


def _spellings(tensors: Tensors, whole: nn.Module) -> Iterator[Tensors]:
    """Yield the tensors as they are, and then as each of timm's translations for this model gives them.

    A translation knows the names that the model's authors used, and resizes a ViT's position embeddings.
    """
    yield tensors
    for name, translate in vars(sys.modules[type(whole).__module__]).items():
        if name.endswith("filter_fn"):
            with suppress(Exception):  # it expects the weights of its own model
                yield translate(dict(tensors), whole)


def _refuse_misfit(file: Path, name: str, found: Tensors, offered: Tensors, whole: nn.Module) -> None:
    known = {plain_name(key) for key in whole.state_dict()}
    kinds = {re.sub(r"\d+", "#", key) for key in known}
    # A ResNet-34 has every tensor of a ResNet-18, but half of its blocks are not a trained network.
    deeper = [key for key in offered if key not in known and re.sub(r"\d+", "#", key) in kinds]
    if deeper:
        raise InputError(
            f"{file} holds a deeper network than {name} (it also has {first_few(deeper, 3)}). "
            "Check model.weights and model.backbone."
        )
    broken = [key for key, value in found.items() if not value.isfinite().all()]
    if broken:
        raise InputError(f"{file} holds values that are not finite, in {first_few(broken, 3)}. Use other weights.")
