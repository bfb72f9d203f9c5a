"""Feature extractors from timm, plus torchvision's AlexNet, with their input normalisation."""

from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from wce_lightning.errors import InputError, some

ALEXNET = "alexnet"


def is_backbone(name: str) -> bool:
    # timm would fetch a name with a source prefix, and names also arrive in strangers' checkpoints.
    return name == ALEXNET or (":" not in name and timm.is_model(name))


class Backbone(nn.Module):
    """Images to pooled features `[B, width]` or, with `stages`, to the maps of that many of its four stages.

    It is built with random weights, so that opening a checkpoint never needs the network.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, image_size: int, stages: int = 0) -> None:
        super().__init__()
        if not is_backbone(name):
            similar = some(timm.list_models(f"{name[:5]}*")) or "resnet18, resnet50"
            raise InputError(f"There is no backbone called {name!r}. Use a timm name, such as {similar}.")
        self.name, self.image_size, self.stages = name, image_size, stages
        try:
            self.model = self._create(pretrained=False)
            with torch.no_grad():
                output = self.model.eval()(torch.zeros(1, 3, image_size, image_size))
        except (RuntimeError, AssertionError, TypeError, IndexError) as error:
            need = " with four stages" if stages else ""
            raise InputError(
                f"Cannot build {name}{need} for {image_size} px frames ({str(error).splitlines()[0]}). "
                "Change model.backbone or data.image_size."
            ) from error
        self.model.train()
        if stages and len({maps.shape[2] for maps in self._as_channels_first(output)}) < stages:
            raise InputError(
                f"{name} has no four stages of falling resolution at {image_size} px. For a saliency zoom, set "
                "model.saliency_backbone to one that has, such as resnet18. With fast.yaml, set model.stages to 0."
            )
        self.widths = [maps.shape[1] for maps in self._as_channels_first(output)] if stages else [output.shape[1]]
        self.width: int = self.widths[-1]
        settings = getattr(self.model, "pretrained_cfg", {})
        for key, default in (("mean", IMAGENET_DEFAULT_MEAN), ("std", IMAGENET_DEFAULT_STD)):
            self.register_buffer(key, torch.tensor(settings.get(key, default)).view(3, 1, 1))

    def forward(self, images: Tensor) -> Any:
        output = self.model(((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last))
        return self._as_channels_first(output) if self.stages else output

    def load_pretrained(self, file: str | None = None) -> None:
        """Take the published weights, or those of a local file in the same format."""
        if file and not Path(file).is_file():
            raise InputError(f"The weights file {file} does not exist. Correct model.weights.")
        try:
            self.model.load_state_dict(self._create(pretrained=True, file=file).state_dict())
        except Exception as error:  # each hub, file format and mismatch raises a type of its own
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
            if file:
                raise InputError(f"{file} does not hold weights for {self.name} ({cause}). Check both.") from error
            raise InputError(
                f"Could not download the weights of {self.name} ({cause}). Fetch them elsewhere and pass "
                "--model.weights FILE, or train from random weights with --model.pretrained false."
            ) from error

    def checkpoint_activations(self) -> None:
        try:
            self.model.set_grad_checkpointing(True)
        except (AttributeError, AssertionError) as error:
            raise InputError(
                f"{self.name} cannot checkpoint activations. Turn off model.checkpoint_activations."
            ) from error

    def _create(self, pretrained: bool, file: str | None = None) -> Any:
        if self.name == ALEXNET:
            if self.stages:
                raise TypeError("it is not divided into stages")
            model = torchvision.models.alexnet(weights="DEFAULT" if pretrained and not file else None)
            if file:
                model.load_state_dict(torch.load(file, map_location="cpu", weights_only=True))
            model.classifier[-1] = nn.Identity()
            return model
        options: dict[str, Any] = {"num_classes": 0}
        if self.stages:
            options = {"features_only": True, "out_indices": tuple(range(-4, self.stages - 4))}
        if getattr(timm.get_pretrained_cfg(self.name), "fixed_input_size", False):
            options["img_size"] = self.image_size
        return timm.create_model(
            self.name, pretrained, pretrained_cfg_overlay={"file": file} if file else None, **options
        )

    def _as_channels_first(self, maps: list[Tensor]) -> list[Tensor]:
        channels_last = getattr(self.model, "output_fmt", "NCHW") == "NHWC"
        return [stage.permute(0, 3, 1, 2) if channels_last else stage for stage in maps]
