"""Feature extractors from timm, plus torchvision's AlexNet, with their input normalisation."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models import group_parameters
from torch import Tensor, nn

from wce_lightning.errors import InputError, first_few
from wce_lightning.models import hub
from wce_lightning.models.cutting import BUILD_ERRORS, last_four, remove_unused, stage_indices
from wce_lightning.models.weight_files import FoundBackbone, Normalisation, find_backbone, plain_name

ALEXNET = "alexnet"
_IMAGENET: Normalisation = (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)


def is_backbone(name: str) -> bool:
    """Tell whether a name is a backbone's, rather than the path of a model."""
    return name.startswith(hub.PREFIX) or name == ALEXNET or _is_timm(name)


def _is_timm(name: str) -> bool:
    # timm would fetch a name with a source prefix, and names also arrive in strangers' checkpoints.
    return ":" not in name and timm.is_model(name)


def _normalisation(settings: Mapping[str, Any]) -> Normalisation:
    return tuple(settings.get("mean", IMAGENET_DEFAULT_MEAN)), tuple(settings.get("std", IMAGENET_DEFAULT_STD))


def _listed(values: Iterable[float]) -> str:
    return "/".join(f"{value:.3g}" for value in values)


def hub_descriptions(module: nn.Module) -> dict[str, hub.Description]:
    """What a checkpoint must hold to rebuild this module's backbones offline."""
    return {part.name: part.hub for part in module.modules() if isinstance(part, Backbone) and part.hub}


class Backbone(nn.Module):
    """Images to pooled features `[B, width]` or, with `stages`, to the maps of that many of its four stages.

    It is built with random weights, so that opening a checkpoint never needs the network. `drop_path` is the
    rate of stochastic depth. Without `zero_last_scale`, a ResNet's blocks start as torchvision's do.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, image_size: int, stages: int = 0, drop_path: float = 0.0, zero_last_scale: bool = True
    ) -> None:
        super().__init__()
        self.hub = hub.describe(name)
        if not (self.hub or name == ALEXNET or _is_timm(name)):
            similar = first_few(timm.list_models(f"{name[:5]}*")) or "resnet18, resnet50"
            raise InputError(f"There is no backbone called {name!r}. Use a timm name, such as {similar}.")
        self.name, self.image_size, self.stages, self.drop_path = name, image_size, stages, drop_path
        self._checkpointing = False
        try:
            self.model, self._indices = stage_indices(self._create, stages) if stages else (self._create(), ())
            blank = torch.zeros(1, 3, image_size, image_size)
            with torch.no_grad():
                output = self.model.eval()(blank)
            if stages:
                remove_unused(self.model, blank)
        except BUILD_ERRORS as error:
            asked = {" with four stages": stages, " with model.drop_path": drop_path}
            need = "".join(words for words, value in asked.items() if value)
            raise InputError(
                f"Cannot build {name}{need} for {image_size} px frames ({hub.first_line(error)}). "
                "Change model.backbone or data.image_size" + (", or set model.stages to 0." if stages else ".")
            ) from error
        self.model.train()
        if not zero_last_scale:
            for layer in self.model.modules():
                if isinstance(layer, nn.BatchNorm2d) and layer.affine:
                    nn.init.ones_(layer.weight)
        self.widths = [self.as_maps(maps).shape[1] for maps in output] if stages else [output.shape[1]]
        self.width: int = self.widths[-1]
        self._published = _normalisation(getattr(self.model, "pretrained_cfg", {}))
        for key, values in zip(("mean", "std"), self._published, strict=True):
            self.register_buffer(key, torch.tensor(values).view(3, 1, 1))

    def forward(self, images: Tensor) -> Any:
        """Return the pooled features of images in [0, 1], or with `stages` the feature maps of each stage."""
        normalised = ((images - self.mean) / self.std).to(self.mean.dtype)
        output = self.model(normalised.contiguous(memory_format=torch.channels_last))
        return [self.as_maps(maps) for maps in output] if self.stages else output

    def as_maps(self, output: Tensor) -> Tensor:
        """A stage's output, with its channels on the second axis."""
        channels_last = output.ndim == 3 or getattr(self.model, "output_fmt", "NCHW") == "NHWC"
        return output.movedim(-1, 1) if channels_last else output

    def load_pretrained(self, file: str | None = None) -> str:
        """Take the published weights, or those of a local file. Returns a line that says what was loaded."""
        wanted = self.model.state_dict()
        if file:
            held = find_backbone(Path(file).expanduser(), self.name, wanted, self._whole())
            found, source = held.tensors, f"{file}, under {held.prefix!r}" if held.prefix else file
            if self._normalises:
                mean, std = self._normalisation_for(held, file)
                self.mean.copy_(torch.tensor(mean).view(3, 1, 1))
                self.std.copy_(torch.tensor(std).view(3, 1, 1))
                source += f", for colours of mean {_listed(mean)} and deviation {_listed(std)}"
        else:
            try:
                published = self._create(self._indices, pretrained=True).state_dict()
            except Exception as error:  # each hub and file format raises a type of its own
                raise InputError(
                    f"Could not download the weights of {self.name} ({hub.first_line(error)}). Fetch them elsewhere "
                    "and pass --model.weights FILE, or train from random weights with --model.pretrained false."
                ) from error
            found, source = {key: published[key] for key in wanted}, "its published weights"
        self.model.load_state_dict(wanted | found)
        return f"Loaded all {len(found):,} tensors of {self.name} from {source}."

    def depths(self) -> dict[str, int]:
        """For each name of `named_parameters`, how many of timm's layer groups lie above it: 0 for the last."""
        whole = self._whole() if self.stages else self.model  # a cut model has lost its grouping
        if hasattr(whole, "group_matcher"):
            groups = group_parameters(whole, whole.group_matcher(coarse=False), reverse=True)
        else:
            groups = {name: number // 2 for number, (name, _) in enumerate(whole.named_parameters())}
        by_name = {plain_name(name): group for name, group in groups.items()}
        own = {name: by_name.get(plain_name(name), len(by_name)) for name, _ in self.named_parameters()}
        from_top = sorted(set(own.values()), reverse=True)
        return {name: from_top.index(group) for name, group in own.items()}

    def first_stage(self) -> nn.Module:
        """The layer whose output ends the first stage: a ViT's first block, or else the first convolution."""
        info = getattr(self.model, "feature_info", [])
        ends = [entry for entry in getattr(info, "info", info) if entry["reduction"] >= 4]
        name = plain_name(ends[0].get("module", "")) if ends else None
        layers = {plain_name(key): layer for key, layer in self.model.named_modules() if key}
        return layers[name] if name in layers else next(one for one in layers.values() if isinstance(one, nn.Conv2d))

    def checkpoint_activations(self) -> None:
        """Compute activations again in the backward pass, which saves memory and costs time."""
        try:
            self.model.set_grad_checkpointing(True)
        except (AttributeError, AssertionError) as error:
            raise InputError(
                f"{self.name} cannot checkpoint activations. Turn off model.checkpoint_activations."
            ) from error
        self._checkpointing = True

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        """Format 1 kept unused layers. They come back, since its optimiser and its fingerprint count them."""
        stored = {key.removeprefix(f"{prefix}model.") for key in state_dict if key.startswith(f"{prefix}model.")}
        if self.stages and stored > set(self.model.state_dict()):
            uncut = self._create(last_four(self.stages))
            if stored == set(uncut.state_dict()):
                self.model = uncut.to(self.mean, memory_format=torch.channels_last).train(self.training)
                if self._checkpointing:
                    self.checkpoint_activations()
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    @property
    def _normalises(self) -> bool:
        """Whether it normalises its input. A network that whitens the colours first has turned that off."""
        return bool(self.mean.any() or (self.std != 1).any())

    def _normalisation_for(self, held: FoundBackbone, file: str) -> Normalisation:
        """Return what a file's weights expect. That belongs to a timm tag, and a bare name means the first tag."""
        if held.normalisation:
            return held.normalisation
        if "." in self.name or self.hub or self._published == _IMAGENET:
            return self._published
        if held.self_supervised:  # DINO, MAE, MoCo and iBOT all train with ImageNet's
            return _IMAGENET
        tags = {
            tag: _normalisation(vars(timm.get_pretrained_cfg(tag))) for tag in timm.list_pretrained(f"{self.name}.*")
        }
        if others := [tag for tag, expected in tags.items() if expected != self._published]:
            raise InputError(
                f"The weights of {self.name} differ in the mean and deviation that they expect, and {file} does not "
                "say which it is. Set model.backbone to the tag that it was trained like, such as "
                f"{first_few([next(iter(tags)), *others], 6)}."
            )
        return self._published

    def _whole(self) -> Any:
        """With its own classifier too, to read names from. The run's random numbers stay as they were."""
        with torch.random.fork_rng(devices=[]):
            return self._create(headless=False)

    def _create(self, indices: tuple[int, ...] = (), pretrained: bool = False, headless: bool = True) -> Any:
        if self.name == ALEXNET:
            if self.stages or self.drop_path:
                raise TypeError("it is not divided into stages or blocks")
            model = torchvision.models.alexnet(weights="DEFAULT" if pretrained else None)
            if headless:
                model.classifier[-1] = nn.Identity()
            return model
        options: dict[str, Any] = {"num_classes": 0} if headless else {}
        if indices:
            options = {"features_only": True, "out_indices": indices}
        if self.drop_path:
            options["drop_path_rate"] = self.drop_path
        expected = self.hub["input"] if self.hub else getattr(timm.get_pretrained_cfg(self.name), "__dict__", {})
        if expected.get("fixed_input_size"):
            options["img_size"] = self.image_size
        if self.hub and not pretrained:
            return hub.create(self.hub, **options)
        return timm.create_model(self.name, pretrained, **options)
