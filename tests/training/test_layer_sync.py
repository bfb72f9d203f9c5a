"""Synchronised BatchNorm. Without a process group it computes as plain BatchNorm does, on a CPU too."""

from copy import deepcopy

import pytest
import timm
import torch
from pytorch_lightning.plugins import TorchSyncBatchNorm
from pytorch_lightning.strategies import DDPStrategy
from torch import nn

from tests.training.bare import SMALL, module, trainer
from wce_lightning.errors import InputError
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.training.layer_sync import TimmSyncBatchNorm
from wce_lightning.training.tasks import CrossEntropy

NETWORKS = {
    "test_efficientnet": {},
    "mobilenetv3_small_050": {},
    "densenet121": {"block_config": (1, 1), "growth_rate": 4},
    "regnetx_002": {},
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_computes_the_same_once_converted_and_once_reverted(name):
    torch.manual_seed(0)
    network, images = timm.create_model(name, num_classes=0, **NETWORKS[name]), torch.randn(4, 3, 32, 32)
    expected, layers, sync = network(images), list(network.modules()), TimmSyncBatchNorm()
    assert not TorchSyncBatchNorm().apply(deepcopy(network))(images).allclose(expected, atol=0.01)

    converted = sync.apply(network)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in converted.modules())
    torch.testing.assert_close(converted(images), expected)
    after_training = converted.eval()(images)
    assert list(sync.revert(converted).modules()) == layers
    torch.testing.assert_close(network(images), after_training)


def test_a_layer_that_the_conversion_would_change_is_refused():
    class Doubled(nn.BatchNorm2d):
        def forward(self, maps):
            return 2 * super().forward(maps)

    with pytest.raises(InputError, match=r"Doubled.*sync_batchnorm to false"):
        TimmSyncBatchNorm().apply(nn.Sequential(Doubled(3)))


class OneRank(DDPStrategy):
    """Converts and reverts as DDP does. It leaves out torch's wrapper, which refuses SyncBatchNorm on a CPU."""

    def setup_distributed(self):
        pass

    def configure_ddp(self):
        self.synchronised = any(isinstance(layer, nn.SyncBatchNorm) for layer in self.model.modules())


def test_a_plain_trainer_with_sync_batchnorm_saves_the_model_that_one_device_trains(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")  # as under a launcher, so that Lightning starts no process
    strategy, saved = OneRank(), []
    for options in ({}, {"strategy": strategy, "sync_batchnorm": True, "use_distributed_sampler": False}):
        torch.manual_seed(0)
        data = module()
        task = CrossEntropy(classes=data.classes, average=0.5, **SMALL | {"backbone": "test_efficientnet"})
        own = trainer(tmp_path / str(len(saved)), max_epochs=1, limit_train_batches=2, **options)
        own.fit(task, data)
        saved.append(load_model(own.checkpoint_callback.best_model_path))
    assert strategy.synchronised
    torch.testing.assert_close(saved[1].network.state_dict(), saved[0].network.state_dict())
    torch.testing.assert_close(saved[1].gallery.embeddings, saved[0].gallery.embeddings)
