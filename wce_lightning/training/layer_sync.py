"""BatchNorm over the batches of all devices, for timm's networks."""

from pytorch_lightning.plugins import LayerSync
from timm.layers import BatchNormAct2d, convert_sync_batchnorm
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from wce_lightning.errors import InputError

_CONVERTIBLE = (_BatchNorm.forward, BatchNormAct2d.forward)


class TimmSyncBatchNorm(LayerSync):
    """Keeps the activation that many of timm's BatchNorm layers contain. Lightning's own conversion drops it."""

    def __init__(self) -> None:
        self._originals: dict[str, nn.Module] = {}

    def apply(self, model: nn.Module) -> nn.Module:
        """Replace each BatchNorm layer by a synchronised one that computes the same."""
        layers = {
            name: layer
            for name, layer in model.named_modules(remove_duplicate=False)
            if isinstance(layer, _BatchNorm) and not isinstance(layer, nn.SyncBatchNorm)
        }
        for name, layer in layers.items():
            if type(layer).forward not in _CONVERTIBLE:
                raise InputError(
                    f"The layer {name} is a {type(layer).__name__}, which would compute something else once it is "
                    "synchronised. Set trainer.sync_batchnorm to false."
                )
        for name, layer in layers.items():
            model.set_submodule(name, convert_sync_batchnorm(layer).train(layer.training))
        self._originals = dict(layers)
        return model

    def revert(self, model: nn.Module) -> nn.Module:
        """Put the original layers back, with the weights and statistics that training reached."""
        for name, layer in self._originals.items():
            trained = model.get_submodule(name)
            layer.load_state_dict(trained.state_dict(keep_vars=True), assign=True)
            model.set_submodule(name, layer.train(trained.training))
        self._originals = {}
        return model
