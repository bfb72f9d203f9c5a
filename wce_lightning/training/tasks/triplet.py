"""Lesion2Vec: an embedding trained on triplets (Adewole et al.)."""

from typing import Any

from torch import Tensor

from wce_lightning.errors import InputError
from wce_lightning.losses.triplet import Distance, Mining, TripletLoss
from wce_lightning.models.network import Architecture, Network
from wce_lightning.training.data_info import DataInfo
from wce_lightning.training.tasks import wording
from wce_lightning.training.tasks.base import Task

_DISTANCES = {"squared": "squared Euclidean", "euclidean": "Euclidean", "cosine": "cosine"}
_MINED = {
    "all": "all triplets of a batch",
    "semihard": "the semi-hard triplets of a batch",
    "hard": "each anchor's hardest triplet in a batch",
}


class Triplet(Task):
    """An encoder that classifies a frame by its nearest training frame.

    Args:
        embedding_size: Dimensions of the embedding.
        margin: By which a negative should be farther than a positive.
        distance: Between embeddings.
        mining: Which triplets of a batch count.
        pairs: Use the Siamese pair loss instead.
        normalize: Scale embeddings to unit length. Cosine distance always does.
    """

    compares_frames = True

    def __init__(
        self,
        embedding_size: int = 128,
        margin: float = 0.2,
        distance: Distance = "squared",
        mining: Mining = "all",
        pairs: bool = False,
        normalize: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if embedding_size < 1:
            raise InputError(f"model.embedding_size is {embedding_size}. Use 1 or more, such as 128.")
        unit = normalize or distance == "cosine"
        self.network = Network(Architecture(self.backbone, self.image_size, 0, embedding_size, unit))
        self.triplet = TripletLoss(margin, distance, mining, pairs)

    @classmethod
    def describe(cls, settings: wording.Settings) -> str:
        """Describe the embedding, its loss and how it classifies."""
        unit = " of unit length" if settings["normalize"] or settings["distance"] == "cosine" else ""
        mined = _MINED[settings["mining"]]
        loss = f"a Siamese loss on the pairs of {mined}" if settings["pairs"] else f"a triplet loss on {mined}"
        return (
            f"Following Lesion2Vec (Adewole et al.), {wording.backbone(settings['backbone'])} and a linear layer "
            f"mapped each frame to a vector{unit} in {settings['embedding_size']} dimensions. They were trained with "
            f"{loss}, with the {_DISTANCES[settings['distance']]} distance and a margin of {settings['margin']:g}. "
            f"A test frame took the class of its nearest neighbour among up to {settings['gallery_per_class']:,} "
            "training frames of each class, and its probabilities followed from the distance to each class's nearest. "
            f"{wording.start(settings)} {wording.optimizer(settings, lr='all layers')}"
        )

    def prepare(self, data: DataInfo, fresh: bool = True) -> None:
        """Refuse batches that can hold no triplet."""
        joined = data.batch_size * data.devices
        each, largest = data.frames_per_class, data.class_sizes().max()
        if joined < 3 or largest < 2 or (each is not None and not 2 <= each < joined):
            raise InputError(
                f"A batch of {joined} frames with data.frames_per_class {each}, from classes of up to {largest:,} "
                "training frames, holds no triplet: that takes two frames of one class and one of another. "
                "Try --data.batch_size 32 --data.frames_per_class 8."
            )
        super().prepare(data, fresh)

    def losses(self, frames: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return the triplet loss over the batch of all devices."""
        embeddings, _ = self.network(frames[:, 0])
        return {"triplet": self.triplet(self.across_devices(embeddings), self.across_devices(labels))}
