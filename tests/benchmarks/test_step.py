"""The paper's training step (ResNet-50, batch 8, 224 px from 512 px), as we run it and written plainly."""

from statistics import median

import timm
import torch
from torch.nn import functional as F

from tests.benchmarks.measure import alone, seconds
from tests.plain import convolved_grid
from wce_lightning.losses import DSCLLoss
from wce_lightning.training.hardware import device_type, fastest_precision, keep_freed_memory
from wce_lightning.training.tasks import DSCL

DEVICE = device_type()


def plain_step():
    """fp32, the 61 x 61 convolution and the default memory layout. It has one encoder pass, as ours has."""
    saliency, encoder = (
        timm.create_model("resnet50", features_only=True),
        timm.create_model("resnet50", num_classes=128),
    )
    maps = [torch.nn.Conv2d(width, 1, 1, bias=False) for width in (256, 512, 1024, 2048)]
    classifier = torch.nn.Linear(2048, 3)
    parts = torch.nn.ModuleList([saliency, encoder, classifier, *maps]).to(DEVICE)
    optimizer = torch.optim.SGD(parts.parameters(), 0.01, momentum=0.9, nesterov=True, weight_decay=5e-4)

    def loss(frames, labels):
        images = frames[:, 0].permute(0, 3, 1, 2).contiguous() / 255
        views = [F.interpolate(images, 224, mode="area")]
        stages = saliency(views[0])[1:]
        for conv, stage in zip(maps, stages, strict=True):
            scores = F.interpolate(conv(stage.detach().relu()), 31, mode="bilinear").flatten(1)
            grid = convolved_grid((scores / 0.1).softmax(1).view(-1, 31, 31), 224)
            views.append(F.grid_sample(images, grid, align_corners=True))
        contrastive = DSCLLoss()(encoder(torch.cat(views)), labels.repeat(5))
        return contrastive + F.cross_entropy(classifier(stages[-1].mean((2, 3))), labels)

    return loss, optimizer


def our_step():
    keep_freed_memory()
    task = DSCL(classes=["a", "b", "c"]).to(DEVICE, memory_format=torch.channels_last)
    half = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}.get(fastest_precision(DEVICE))

    def loss(frames, labels):
        with torch.autocast(DEVICE, half, enabled=half is not None):
            return sum(task.losses(frames, labels).values())

    return loss, task.optimizer.build(task.parameters_by_rate())


def measure(version):
    torch.manual_seed(0)
    loss, optimizer = {"plain": plain_step, "ours": our_step}[version]()
    batch = torch.randint(256, (8, 1, 512, 512, 3), dtype=torch.uint8).to(DEVICE), torch.arange(8, device=DEVICE) % 3

    def step():
        optimizer.zero_grad()
        (value := loss(*batch)).backward()
        optimizer.step()
        assert value.isfinite()  # which also waits for a GPU

    times = [seconds(step) for _ in range(7)]
    return median(times[2:]), DEVICE == "cuda" and torch.cuda.max_memory_allocated() / 1e9


def test_the_papers_step():
    results = {}
    for version in ("plain", "ours"):
        (time, on_gpu), on_host = alone(measure, version)
        results[version] = time, on_gpu or on_host
        print(f"\nThe paper's step, {version}: {time:.3f} s, peak {results[version][1]:.2f} GB", end="")
    speedup, precision = results["plain"][0] / results["ours"][0], fastest_precision(DEVICE)
    print(f"\n{speedup:.2f} times as fast, in {precision} on {DEVICE}")
    if (DEVICE, precision) == ("cpu", "bf16-mixed"):
        assert speedup >= 2.5 and results["ours"][1] < results["plain"][1]
