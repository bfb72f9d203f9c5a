"""The baselines that train a classifier in one stage, by cross-entropy."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from wce_lightning.models.network import Architecture, Network
from wce_lightning.training.batches import Needs
from wce_lightning.training.tasks import wording
from wce_lightning.training.tasks.base import Task


class Classifier(Task):
    """A task whose network ends in a linear classifier."""

    def losses(self, frames: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return the cross-entropy of the first view."""
        return {"cross_entropy": self.cross_entropy(self.network(frames[:, 0])[1], labels)}

    def parameters_by_rate(self) -> dict[str, Iterable[nn.Parameter]]:
        """Give the encoder `lr`. Whatever a subclass adds beside it learns as the head does."""
        network = self.network
        inner = {*network.encoder.parameters(), *(network.sampler.parameters() if network.sampler else ())}
        return {"lr": network.encoder.parameters(), "head_lr": [one for one in self.parameters() if one not in inner]}


class CrossEntropy(Classifier):
    """A backbone and a linear classifier."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.network = Network(Architecture(self.backbone, self.image_size, len(self.classes)))

    @classmethod
    def describe(cls, settings: wording.Settings) -> str:
        """Describe a plain classifier."""
        return (
            f"The network was {wording.backbone(settings['backbone'])} with a linear classifier, and the loss was "
            f"{wording.cross_entropy(settings)}. {wording.start(settings)} "
            f"{wording.optimizer(settings, lr='the backbone', head_lr='the classifier')}"
        )


class SaliencySampling(Classifier):
    """A classifier that sees only a learned zoom of each frame (Recasens et al., ECCV 2018).

    Args:
        saliency_backbone: The network whose third stage steers the zoom.
    """

    needs = Needs(passes=2, large_in_training=True, large_in_testing=True)

    def __init__(self, saliency_backbone: str = "resnet18", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.network = Network(
            Architecture(self.backbone, self.image_size, len(self.classes), sampler=saliency_backbone)
        )

    @classmethod
    def describe(cls, settings: wording.Settings) -> str:
        """Describe the sampler and its classifier."""
        rates = {"lr": "the backbone", "head_lr": "the classifier", "saliency_lr": "the sampler", "map_lr": "its map"}
        return (
            "We used the saliency sampler of Recasens et al. (ECCV 2018). The third stage of "
            f"{wording.backbone(settings['saliency_backbone'])} gave a saliency map, by which a frame of "
            f"{settings['source_size']} pixels was resampled to enlarge its salient parts. A second network, "
            f"{wording.backbone(settings['backbone'])} with a linear classifier, saw only that zoom, in training and "
            f"in testing. Both were trained together by {wording.cross_entropy(settings)}. {wording.start(settings)} "
            f"{wording.optimizer(settings, **rates)}"
        )

    def parameters_by_rate(self) -> dict[str, Iterable[nn.Parameter]]:
        """Give the sampler's network and its map rates of their own."""
        sampler = self.network.sampler
        assert sampler is not None
        own = {"saliency_lr": sampler.backbone.parameters(), "map_lr": sampler.map.parameters()}
        return {**super().parameters_by_rate(), **own}
