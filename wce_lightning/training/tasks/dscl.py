"""Pretraining with the Saliency Augmentor and DSCL (Qiu et al., arXiv 2401.05771)."""

from collections.abc import Iterable
from typing import Any, Literal

import torch
from torch import Tensor, nn

from wce_lightning.errors import InputError, first_few
from wce_lightning.losses import DSCLLoss
from wce_lightning.models.network import Architecture, Network, to_images
from wce_lightning.models.saliency import Maps, SaliencyAugmentor, Views
from wce_lightning.models.winograd import use_winograd
from wce_lightning.training.batches import Needs
from wce_lightning.training.data_info import DataInfo
from wce_lightning.training.tasks import wording
from wce_lightning.training.tasks.base import Task


class DSCL(Task):
    """An encoder that draws the views of one class together. A `LinearProbe` follows it.

    Args:
        temperature: Of the contrastive loss.
        decoupled: DSCL if true, SCL if false.
        augmentor: Take the views from the Saliency Augmentor. If false, each is a random augmentation.
        views: How many random views a frame gets without the Augmentor.
        anchors: `all` views, as in the authors' code, or only the `uniform` one, as in their paper.
        saliency_backbone: The Augmentor's network, which needs four stages. By default, `backbone`.
        saliency_temperature: Of the softmax over a saliency map.
        projection_size: Outputs of the linear projector.
        maps: What trains the saliency maps: the `contrastive` loss, as in the paper, or class labels, by `evidence`.
        as_authors: Start BatchNorm and resize the maps as the authors' code does. If false, as timm and torch do.
        winograd: Train 3 x 3 convolutions with fewer multiplications, on a CPU in fp32.
    """

    followed_by = "probe.yaml"
    compares_frames = True

    def __init__(
        self,
        temperature: float = 0.07,
        decoupled: bool = True,
        augmentor: bool = True,
        views: int = 5,
        anchors: Literal["all", "uniform"] = "all",
        saliency_backbone: str | None = None,
        saliency_temperature: float = 0.1,
        projection_size: int = 128,
        maps: Maps = "contrastive",
        as_authors: bool = True,
        winograd: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if views < 2 or projection_size < 1:
            raise InputError("model.views must be 2 or more, and model.projection_size 1 or more.")
        if augmentor and views != 5:
            raise InputError(f"model.views is {views}, but the Augmentor makes 5. Add --model.augmentor false.")
        self.network = Network(Architecture(self.backbone, self.image_size, zero_last_scale=not as_authors))
        self.projector = nn.Linear(self.network.encoder.width, projection_size)
        self.contrastive = DSCLLoss(temperature, decoupled)
        self.anchors = anchors
        self.augmentor: SaliencyAugmentor | None = None
        self.needs = Needs(views=views, passes=views)
        if augmentor:
            normal = self.without_lesions
            self.augmentor = SaliencyAugmentor(
                saliency_backbone or self.backbone,
                len(self.classes),
                self.image_size,
                saliency_temperature,
                maps,
                normal,
                as_authors,
            )
            self.needs = Needs(passes=views + 1, large_in_training=True)
        if winograd:
            use_winograd(self)

    @classmethod
    def describe(cls, settings: wording.Settings) -> str:
        """Describe the views, the loss and what each part learnt from."""
        loss = "the supervised contrastive loss (SCL; Khosla et al., NeurIPS 2020)"
        if settings["decoupled"]:
            loss = "the decoupled supervised contrastive loss (DSCL; Qiu et al., arXiv 2401.05771)"
        views = f"Each frame gave {settings['views']} independently augmented views."
        anchors = "Every view" if settings["anchors"] == "all" else "Only the first view"
        rates = {"lr": "the encoder and projector"}
        if settings["augmentor"]:
            views = _augmentor_text(settings)
            rates["saliency_lr"] = "the saliency network"
            rates["head_lr" if settings["maps"] == "evidence" else "map_lr"] = "the maps"
        start = wording.start(settings)
        if not settings["as_authors"]:
            start += " Unlike in the authors' code, batch normalisation and resizing kept the libraries' defaults."
        return (
            f"An encoder, {wording.backbone(settings['backbone'])}, was pretrained with {loss} at a temperature of "
            f"{settings['temperature']:g}, through a linear projector to {settings['projection_size']} dimensions. "
            f"{views} {anchors} served as an anchor, with the batch's other views of its class as positives. "
            f"{start} {wording.optimizer(settings, **rates)}"
        )

    def prepare(self, data: DataInfo, fresh: bool = True) -> None:
        """Also tell maps that learn by evidence which classes are lesions."""
        super().prepare(data, fresh)
        if self.augmentor is not None and self.augmentor.by_evidence:
            if not self.classes.tells_lesions:
                raise InputError(
                    "model.maps evidence needs a lesion class and a normal one, and the classes are "
                    f"{first_few(self.classes, 20)}. Rename the one without lesions to normal with data.label_map."
                )
            self.augmentor.arguments["normal"] = self.without_lesions
            for evidence in self.augmentor.maps:
                evidence.get_buffer("lesion").copy_(torch.from_numpy(self.classes.having("lesion")))

    def initialise(self) -> None:
        """Load the starting weights, and scale the maps to suit them."""
        super().initialise()
        if self.augmentor is not None and (self.pretrained or (self.weights and not self.starts_from)):
            # Trained features vary far more from cell to cell than random ones. At the usual
            # scale the maps start on one cell, where the softmax has no gradient left.
            for weight in self.augmentor.maps.parameters():
                weight.detach().mul_(0.1)

    def losses(self, frames: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return the contrastive loss of all views, and the Augmentor's own terms."""
        images, terms = to_images(frames.flatten(0, 1)), {}
        if self.augmentor is not None:
            views = self.augmentor(images)
            images, terms["cross_entropy"] = views.images.flatten(0, 1), self.cross_entropy(views.logits, labels)
            if views.stage_logits:
                terms["evidence"] = torch.stack([self.cross_entropy(one, labels) for one in views.stage_logits]).mean()
            entropies = torch.special.entr(views.saliency.detach()).sum((2, 3)).mean(0)
            for stage, entropy in enumerate(entropies, 1):
                self.record(f"saliency_entropy_{stage}", entropy)
        count = len(images) // len(labels)
        projected = self.across_devices(self.projector(self.network.encoder(images)).float())
        is_first = torch.arange(len(projected), device=projected.device) % count == 0
        terms["contrastive"] = self.contrastive(
            projected,
            self.across_devices(labels).repeat_interleave(count),
            is_first if self.anchors == "uniform" else None,
        )
        return terms

    def views_of(self, frames: Tensor) -> Views | None:
        """Return the Augmentor's five views and four maps."""
        return None if self.augmentor is None else self.augmentor(to_images(frames))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Also store what builds the Augmentor, so that `wce saliency` can score its maps."""
        super().on_save_checkpoint(checkpoint)
        if self.augmentor is not None:
            checkpoint["wce"]["augmentor"] = self.augmentor.arguments

    def parameters_by_rate(self) -> dict[str, Iterable[nn.Parameter]]:
        """Give the encoder, the saliency network and the maps each their rate."""
        parts: dict[str, Iterable[nn.Parameter]] = {"lr": [*self.network.parameters(), *self.projector.parameters()]}
        if (augmentor := self.augmentor) is not None:
            parts["saliency_lr"] = [*augmentor.backbone.parameters(), *augmentor.classifier.parameters()]
            parts["head_lr" if augmentor.by_evidence else "map_lr"] = augmentor.maps.parameters()
        return parts


def _augmentor_text(settings: wording.Settings) -> str:
    network = wording.backbone(settings["saliency_backbone"] or settings["backbone"])
    maps = (
        f"The maps were a softmax at a temperature of {settings['saliency_temperature']:g}, and learnt from the "
        "contrastive loss alone."
    )
    if settings["maps"] == "evidence":
        maps = "Unlike that paper's, the maps scored each position for lesions, and learnt from the frames' classes."
    return (
        "The Saliency Augmentor of Qiu et al. made five views of each frame: the whole frame, and four zooms that were "
        f"resampled from {settings['source_size']} pixels. Each zoom followed the saliency map of one stage of a "
        f"second network, {network}, which was trained by {wording.cross_entropy(settings)}. {maps}"
    )
