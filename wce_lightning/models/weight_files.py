"""Finding a backbone's tensors in a file of weights, however they are nested and prefixed."""

import re
import sys
import warnings
import zipfile
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from wce_lightning.errors import InputError, first_few

Tensors = dict[str, Tensor]

# Of several copies in one file: DINO's teacher, MoCo's query encoder, and the encoder of one of our own runs.
_PREFERRED = ("teacher", "encoder_q", "network.encoder")


def check_archive(path: Path) -> None:
    """torch does not look at the checksums that it writes."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"{damaged} fails its checksum")


def read_tensors(file: Path) -> Tensors:
    """Every tensor in the file, with the keys of nested dictionaries joined by dots. No code of the file's runs."""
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


def find_backbone(file: Path, name: str, wanted: Tensors, whole: nn.Module) -> tuple[Tensors, str]:
    """The file's values for the `wanted` tensors, which are some of `whole`'s, and the prefix that they had."""
    tensors, best, best_prefix = read_tensors(file), dict[str, Tensor](), ""
    needed = [key for key in wanted if not key.endswith("num_batches_tracked")]
    for prefix in _prefixes(tensors, len(needed)):
        part = {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
        for spelling in _spellings(part, whole):
            offered = {plain_name(key): value for key, value in spelling.items()}
            pairs = ((key, offered.get(plain_name(key))) for key in wanted)
            found = {key: value for key, value in pairs if value is not None and value.shape == wanted[key].shape}
            if all(key in found for key in needed):
                _refuse_misfit(file, name, found, offered, whole)
                return found, prefix
            if len(found) > len(best):
                best, best_prefix = found, prefix
    missing = [key for key in needed if key not in best]
    where = f" under {best_prefix!r}" if best_prefix else ""
    raise InputError(
        f"{file} does not hold weights for {name}: {len(missing):,} of its {len(needed):,} tensors are missing"
        f"{where} or have another shape ({first_few(missing, 3)}). Check model.weights and model.backbone."
    )


def plain_name(key: str) -> str:
    """The same for a layer of a whole model and of a cut one, which timm flattens or wraps."""
    return re.sub(r"^((model|body)\.)+", "", key).replace("_", ".")


def _flattened(content: object, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(content, Tensor):
        yield name.removeprefix("."), content
    elif isinstance(content, Mapping | list | tuple):
        for key, inner in content.items() if isinstance(content, Mapping) else enumerate(content):
            yield from _flattened(inner, f"{name}.{key}")


def _prefixes(tensors: Tensors, needed: int) -> list[str]:
    counts = Counter(key[: dot.end()] for key in tensors for dot in re.finditer(r"\.", key))
    large = ["", *(prefix for prefix, count in counts.items() if count >= needed / 2)]
    return sorted(large, key=lambda prefix: not any(word in prefix for word in _PREFERRED))


def _spellings(tensors: Tensors, whole: nn.Module) -> Iterator[Tensors]:
    """As they are, then through timm's translation, which knows the authors' names and resizes a ViT's positions."""
    yield tensors
    for name, translate in vars(sys.modules[type(whole).__module__]).items():
        if name.endswith("filter_fn"):
            with suppress(Exception):  # it expects the weights of its own model
                yield translate(dict(tensors), whole)


def _refuse_misfit(file: Path, name: str, found: Tensors, offered: Tensors, whole: nn.Module) -> None:
    known = {plain_name(key) for key in whole.state_dict()}
    kinds = {re.sub(r"\d+", "#", key) for key in known}
    # A ResNet-34 has every tensor of a ResNet-18, but half of its blocks are not a trained network.
    if deeper := [key for key in offered if key not in known and re.sub(r"\d+", "#", key) in kinds]:
        raise InputError(
            f"{file} holds a deeper network than {name} (it also has {first_few(deeper, 3)}). "
            "Check model.weights and model.backbone."
        )
    if broken := [key for key, value in found.items() if not value.isfinite().all()]:
        raise InputError(f"{file} holds values that are not finite, in {first_few(broken, 3)}. Use other weights.")
