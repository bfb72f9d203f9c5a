"""Training steps with ResNet-50, batch 8 and 224 px: the paper's written plainly, as we run it, and fast.yaml's."""

from functools import partial
from statistics import median

import timm
import torch
import yaml
from torch.nn import functional as F

from tests.benchmarks.measure import alone, at_least, seconds
from tests.plain import convolved_grid
from wce_lightning.losses import DSCLLoss
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.training.hardware import device_type, fastest_precision, keep_freed_memory
from wce_lightning.training.optimizers import Optimizer
from wce_lightning.training.tasks import DSCL, OneStage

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


def papers_step():
    return step_of(DSCL(classes=["a", "b", "c"]))


def fast_step():
    settings = yaml.safe_load((EXPERIMENTS / "fast.yaml").read_text())["model"]["init_args"]
    settings |= {"backbone": "resnet50", "optimizer": Optimizer(**settings["optimizer"])}
    return step_of(OneStage(classes=["a", "b", "c"], image_size=224, **settings))


def step_of(task):
    keep_freed_memory()
    task.to(DEVICE, memory_format=torch.channels_last)
    half = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}.get(fastest_precision(DEVICE))

    def loss(frames, labels):
        with torch.autocast(DEVICE, half, enabled=half is not None):
            return sum(task.losses(frames, labels).values())

    return loss, task.optimizer.build(task.parameters_by_rate())


# Each step, and the side of the frames that its loader hands it.
STEPS = {"plain": (plain_step, 512), "dscl.yaml": (papers_step, 512), "fast.yaml": (fast_step, 224)}


def measure(version):
    torch.manual_seed(0)
    build, side = STEPS[version]
    loss, optimizer = build()
    batch = torch.randint(256, (8, 1, side, side, 3), dtype=torch.uint8).to(DEVICE), torch.arange(8, device=DEVICE) % 3

    def step():
        optimizer.zero_grad()
        (value := loss(*batch)).backward()
        optimizer.step()
        assert value.isfinite()  # which also waits for a GPU

    times = [seconds(step) for _ in range(7)]
    return median(times[2:]), DEVICE == "cuda" and torch.cuda.max_memory_allocated() / 1e9


def shipped(recipe, **changes):
    config = yaml.safe_load((EXPERIMENTS / recipe).read_text())
    return OneStage(
        classes=["a", "b"], image_size=config["data"]["image_size"], **config["model"]["init_args"] | changes
    )


def gain(without, ours, count):
    """How many times as fast a step is. The two tasks take turns, so that a busy moment slows both."""
    steps, size = [step_of(task)[0] for task in (without, ours)], ours.image_size
    frames = torch.randint(256, (count, 1, size, size, 3), dtype=torch.uint8)
    batch = frames.to(DEVICE), torch.arange(count, device=DEVICE) % 2

    def run(step):
        (loss := step(*batch)).backward()
        assert loss.isfinite()

    rounds = [[seconds(partial(run, step)) for step in steps] for _ in range(12)][2:]
    return median(off / on for off, on in rounds)


def test_report_winograd():
    ratio = gain(shipped("fast.yaml", winograd=False), shipped("fast.yaml"), 16)
    print(f"\nWinograd's convolution: {ratio:.2f} times as fast")


def test_the_steps():
    times, peaks, precision = {}, {}, fastest_precision(DEVICE)
    for version in STEPS:
        (times[version], on_gpu), on_host = alone(measure, version)
        peaks[version], speedup = on_gpu or on_host, times["plain"] / times[version]
        print(f"\nStep, {version}: {times[version]:.3f} s, peak {peaks[version]:.2f} GB, {speedup:.2f} times", end="")
    print(f"\nOurs ran in {precision} on {DEVICE}")
    if DEVICE == "cpu":
        at_least("The fast recipe's step, against the plain one", times["plain"] / times["fast.yaml"], 7)
    bound = 1.5 if precision == "32-true" else 2.5
    at_least("The paper's step, against the plain one", times["plain"] / times["dscl.yaml"], bound)
