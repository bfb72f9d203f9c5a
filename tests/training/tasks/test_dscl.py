"""One whole step of the DSCL paper, against the same step in plain torch and torchvision."""

from copy import deepcopy

import numpy as np
import pytest
import torch
import yaml
from torch.nn import functional as F
from torchvision.models import resnet18

from tests.helpers import picture
from tests.plain import convolved_grid
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.training.optimizers import Optimizer
from wce_lightning.training.tasks import DSCL, dscl

SIZE = 40
CLASSES = ["normal", "vascular", "inflammatory"]
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def plain_copy(backbone):
    network = resnet18()
    del network.fc
    network.load_state_dict(backbone.model.state_dict())
    return network.double()


def stages_of(network, images):
    stages = [network.maxpool(network.bn1(network.conv1((images - MEAN) / STD)).relu())]
    for layer in (network.layer1, network.layer2, network.layer3, network.layer4):
        stages.append(layer(stages[-1]))
    return stages[1:]


def plain_loss(images, labels, encoder, projector, saliency, classifier, maps):
    views = [F.adaptive_avg_pool2d(images, SIZE)]
    stages = stages_of(saliency, views[0])
    for conv, stage in zip(maps, stages, strict=True):
        scores = F.interpolate(conv(stage.detach().relu()), 31, mode="bilinear", align_corners=True)
        grid = convolved_grid((scores.flatten(1) / 0.1).softmax(1).view(-1, 31, 31), SIZE)
        views.append(F.grid_sample(images, grid, align_corners=True))
    unit = F.normalize(projector(stages_of(encoder, torch.cat(views))[-1].mean((2, 3))))
    similarity, of_views, costs = unit @ unit.T / 0.07, labels.repeat(5).tolist(), []
    for i, label in enumerate(of_views):
        others = [a for a in range(len(unit)) if a != i]
        positives = [p for p in others if of_views[p] == label]
        each = [similarity[i, [a for a in others if a != p]].logsumexp(0) - similarity[i, p] for p in positives]
        costs.append(torch.stack(each).mean())
    return torch.stack(costs).mean() + F.cross_entropy(classifier(stages[-1].mean((2, 3))), labels)


def weights(module):
    return torch.cat([one.detach().flatten() for one in module.parameters()])


@pytest.mark.slow
def test_a_step_moves_every_part_as_the_paper_s_maths_do(monkeypatch):
    """In double precision, since the gradient that reaches the maps magnifies the rounding of fp32 to 5%."""
    monkeypatch.setattr(dscl, "to_images", lambda frames: frames.permute(0, 3, 1, 2).double() / 255)
    torch.manual_seed(0)
    settings = yaml.safe_load((EXPERIMENTS / "dscl.yaml").read_text())["model"]["init_args"]
    settings |= {"backbone": "resnet18", "optimizer": Optimizer(**settings["optimizer"])}
    task = DSCL(classes=CLASSES, image_size=SIZE, **settings).double().train()
    augmentor = task.augmentor
    ours = [task.network.encoder, task.projector, augmentor.backbone, augmentor.classifier, augmentor.maps]
    plain = [
        plain_copy(task.network.encoder),
        deepcopy(task.projector),
        plain_copy(augmentor.backbone),
        deepcopy(augmentor.classifier),
        torch.nn.ModuleList(deepcopy(one.conv) for one in augmentor.maps),
    ]
    before = [weights(part) for part in plain]
    labels = torch.tensor([0, 1, 2, 0])
    frames = torch.from_numpy(np.stack([picture(seed, CLASSES[label], 112) for seed, label in enumerate(labels)]))

    loss = sum(task.losses(frames[:, None], labels).values())
    loss.backward()
    task.optimizer.build(task.parameters_by_rate()).step()
    expected = plain_loss(frames.permute(0, 3, 1, 2).double() / 255, labels, *plain)
    expected.backward()
    rates = (0.01, 0.01, 0.1, 0.1, 1e-4)
    groups = [{"params": part.parameters(), "lr": rate} for part, rate in zip(plain, rates, strict=True)]
    torch.optim.SGD(groups, momentum=0.9, nesterov=True, weight_decay=5e-4).step()

    assert abs(loss - expected) < 1e-5
    for our_part, plain_part, start in zip(ours, plain, before, strict=True):
        assert (weights(our_part) - weights(plain_part)).norm() < 1e-3 * (weights(plain_part) - start).norm()
