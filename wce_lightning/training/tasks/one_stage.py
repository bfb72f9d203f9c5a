"""Our own recipe: a classifier in one stage, on whitened colours and a shortened backbone."""

from collections.abc import Sequence
from math import ceil
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from wce_lightning.errors import InputError
from wce_lightning.losses import DSCLLoss
from wce_lightning.models.activation import activation_map
from wce_lightning.models.network import Architecture, Network, to_images
from wce_lightning.models.winograd import use_winograd
from wce_lightning.models.zoom import shrink, zoom
from wce_lightning.text import listed
from wce_lightning.training.batches import Needs
from wce_lightning.training.data_info import DataInfo
from wce_lightning.training.tasks import wording
from wce_lightning.training.tasks.classifiers import Classifier

_PLAIN_FRAMES = 512  # that set the whitening and BatchNorm's statistics
_PROJECTION_SIZE = 128


class OneStage(Classifier):
    """Cross-entropy, with DSCL on a second view if one is asked for.

    Args:
        stages: How many of the backbone's four stages are kept. 0 keeps any backbone whole, such as a ViT.
        whiten: Whiten the colours, by those of the training frames.
        rotations: Quarter turns of a frame that are averaged outside training. Each costs one pass.
        second_view: Another `plain` augmentation of each frame, or a `zoom` by the classifier's activation map.
        contrastive_weight: Of DSCL beside cross-entropy, with a second view.
        temperature: Of DSCL.
        mirrors: Also average the mirror image of each turn outside training, which makes eight views of four.
        drop_path: The rate of stochastic depth.
        head_norm: Put a LayerNorm between the pooled features and the classifier.
        local_evidence: Score each cell and pool the evidence, so that a small lesion is not averaged away.
            Like `peaks`, it needs `stages`.
        peaks: Keep each feature's maximum over the cells beside its mean, for `wce adapt`, enrolment and search.
        winograd: Train 3 x 3 convolutions with fewer multiplications, on a CPU in fp32.
    """

    def __init__(
        self,
        stages: int = 3,
        whiten: bool = True,
        rotations: int = 4,
        second_view: Literal["plain", "zoom"] | None = None,
        contrastive_weight: float = 0.25,
        temperature: float = 0.07,
        mirrors: bool = False,
        drop_path: float = 0.0,
        head_norm: bool = False,
        winograd: bool = True,
        local_evidence: bool = False,
        peaks: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for name, value, lowest in (("stages", stages, 0), ("rotations", rotations, 1)):
            if not lowest <= value <= 4:
                raise InputError(f"model.{name} is {value}. Use a value from {lowest} to 4.")
        if not contrastive_weight >= 0:
            raise InputError(f"model.contrastive_weight is {contrastive_weight}. Use a number from 0 up.")
        if second_view == "zoom" and not stages:
            raise InputError("model.second_view zoom needs the cells of a stage. Set model.stages from 1 to 4.")
        if second_view and local_evidence:
            raise InputError("model.second_view contrasts the mean of the cells. Set model.local_evidence to false.")
        if not 0 <= drop_path < 1:
            raise InputError(f"model.drop_path is {drop_path}. Use a share from 0, below 1.")
        architecture = Architecture(
            self.backbone,
            self.image_size,
            len(self.classes),
            whiten=whiten,
            stages=stages,
            rotations=rotations,
            mirrors=mirrors,
            drop_path=drop_path,
            head_norm=head_norm,
            local_evidence=local_evidence and stages > 0,
            peaks=peaks and stages > 0,
        )
        self.network = Network(architecture)
        if winograd:
            use_winograd(self.network)
        assert self.network.classifier is not None
        nn.init.zeros_(self.network.classifier.weight)  # a random head's first gradients would undo the pretraining
        self.second_view, self.contrastive_weight = second_view, contrastive_weight
        if second_view:
            self.projector = nn.Linear(self.network.encoder.width, _PROJECTION_SIZE)
            self.contrastive = DSCLLoss(temperature)
            self.needs = Needs(views=2, passes=2) if second_view == "plain" else Needs(passes=2, large_in_training=True)
        self.compares_frames = second_view is not None
        self._plain: Sequence[Tensor] = ()

    @classmethod
    def describe(cls, settings: wording.Settings) -> str:
        """Describe the network, its loss and the views that it is tested on."""
        loss = f"The loss was {wording.cross_entropy(settings)}."
        if kind := settings["second_view"]:
            view = "another augmentation of it" if kind == "plain" else "a zoom into the classifier's activation map"
            loss += (
                f" Each frame also gave a second view, {view}, and the decoupled supervised contrastive loss (DSCL) of "
                f"the views was added, with a weight of {settings['contrastive_weight']:g} and a temperature of "
                f"{settings['temperature']:g}."
            )
        return cls.describe_with(loss, settings)

    @classmethod
    def describe_with(cls, loss: str, settings: wording.Settings) -> str:
        """Return the description of a subclass that changes only the loss, given the sentences on that."""
        stages = settings["stages"]
        cut = f", cut after stage {stages} of 4" if 0 < stages < 4 else ""
        sentences = [f"The backbone was {wording.backbone(settings['backbone'])}{cut}."]
        if settings["whiten"]:
            sentences.append("The colours of its input were whitened (ZCA).")
        norm = "layer-normalised " if settings["head_norm"] else ""
        if settings["local_evidence"] and stages:
            sentences.append(
                f"A linear classifier scored the {norm}features at each position of its last feature map, and a "
                "lesion class's logit for the frame was the log of its mean odds over the positions."
            )
        else:
            sentences.append(f"A linear classifier read its pooled {norm}features.")
        sentences += [loss, wording.start(settings)]
        if settings["drop_path"]:
            sentences.append(f"The rate of stochastic depth was {settings['drop_path']:g}.")
        sentences += [
            wording.optimizer(settings, lr="the backbone", head_lr="the classifier"),
            f"Any batch-normalisation statistics were re-estimated on up to {_PLAIN_FRAMES} training frames, "
            "without augmentation.",
        ]
        turns, mirrors = settings["rotations"], settings["mirrors"]
        if (views := turns * (2 if mirrors else 1)) > 1:
            kinds = f"turns of {listed(range(0, 90 * turns, 90))} degrees" if turns > 1 else "the frame"
            mirrored = ", with and without mirroring" if mirrors else ""
            sentences.append(f"In testing, the logits were averaged over {views} views ({kinds}{mirrored}).")
        return " ".join(sentences)

    def prepare(self, data: DataInfo, fresh: bool = True) -> None:
        """Also draw the plain frames that set the whitening and BatchNorm's statistics."""
        super().prepare(data, fresh)
        if self.network.evidence is not None:
            self.network.evidence.set_lesions(self.classes.having("lesion").tolist())
        plain = data.plain_sample(_PLAIN_FRAMES)
        self._plain = plain.tensor_split(ceil(len(plain) / max(32, data.batch_size)))
        if fresh and self.network.whitening and not self.keeps_whitening:
            self.network.whitening.fit(to_images(plain[:, ::4, ::4]))

    def losses(self, frames: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return the cross-entropy, and with a second view the contrastive loss too."""
        if not self.second_view:
            return super().losses(frames, labels)
        assert self.network.classifier is not None
        features = self._two_views(to_images(frames.flatten(0, 1)))
        labels = labels.repeat_interleave(2)
        projected = self.across_devices(self.projector(features).float())
        return {
            "cross_entropy": self.cross_entropy(self.network.classifier(features), labels),
            "contrastive": self.contrastive_weight * self.contrastive(projected, self.across_devices(labels)),
        }

    def settle_statistics(self) -> None:
        """Measure BatchNorm's statistics on plain frames."""
        # Rotating and cropping blur a frame, so the statistics of training batches do not fit plain frames.
        if self._plain:
            torch.manual_seed(self.seed)  # for stochastic depth; the caller restores the random state
            update_bn(self._plain, self.network, self.device)
        super().settle_statistics()

    def _two_views(self, images: Tensor) -> Tensor:
        """Features `[2 * B, D]`, with each frame's two views side by side."""
        network = self.network
        if self.second_view == "plain":
            return network.pool(network.encode(images))
        assert network.classifier is not None
        anchor = shrink(images, self.image_size)
        cells = network.encode(anchor)
        saliency = activation_map(anchor, cells, network.classifier, self.without_lesions)
        zoomed = network.encode(zoom(images, saliency[:, None], self.image_size)[:, 0])
        return torch.stack([network.pool(cells), network.pool(zoomed)], 1).flatten(0, 1)
