"""The settings that all folds of a cross-validation share, checked once and stored for the folds' processes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wce_lightning.arguments.signatures import parameters
from wce_lightning.errors import InputError, first_few
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.runs.changes import CHANGED_DATA, changed_settings
from wce_lightning.runs.config_checks import class_paths
from wce_lightning.runs.layers import Layer, Values, last_given
from wce_lightning.runs.python_values import only_in_this_process
from wce_lightning.runs.settings import FitSettings
from wce_lightning.runs.tracking import Tracking
from wce_lightning.storage.run_folder import CONFIG, PROBE, CvFolder
from wce_lightning.training.tasks import Task

Tree = Mapping[str, Any]


@dataclass(frozen=True)
class Plan:
    """What every fold does."""

    configs: Mapping[str, Tree]  # the settings of each stage, by file name
    folds: Sequence[int]
    data: str  # its fingerprint

    @property
    def tracking(self) -> Tracking:
        """The settings of Weights & Biases."""
        return Tracking(**self.configs[CONFIG]["wandb"])

    @property
    def local_classes(self) -> list[str]:
        """The classes that only this process knows, so that the folds have to run in it."""
        return [path for path in class_paths(self.configs) if only_in_this_process(path)]

    def with_seed(self, seed: int | None, experiment: str = "") -> "Plan":
        """Return the plan of one seed. In W&B, the folds of each seed form a group of their own."""
        wandb = dict(self.configs[CONFIG]["wandb"])
        if experiment:
            wandb["group"] = f"{wandb['group'] or experiment}-seed-{seed}"
        own = {"seed_everything": seed, "wandb": wandb}
        return replace(self, configs={name: {**config, **own} for name, config in self.configs.items()})

    def store(self, out: CvFolder, seeds: Sequence[int] = ()) -> None:
        """Write the plan, or refuse a folder that was made with another. `seeds` add to the folder's earlier ones."""
        with out.writing():
            stored = out.plan()
            if stored:
                self.refuse_mixing(out, bool(seeds))
            all_seeds = sorted({*(stored.get("seeds") or ()), *seeds}) or None
            # First, since it is what marks the other files as this command's.
            out.write_plan({"folds": list(self.folds), "data": self.data, "seeds": all_seeds})
            for name, config in self.configs.items():
                out.write_settings(config, name)

    def refuse_mixing(self, out: CvFolder, with_seeds: bool) -> None:
        """Refuse a folder whose folds have other settings or other data."""
        stored = out.plan()
        if with_seeds != bool(stored["seeds"]):
            how = "without" if with_seeds else "with"
            raise InputError(f"{out} was made {how} --seeds. Run it {how} that flag again, or use a new --out.")
        changes: list[str] = []
        for name, config in self.configs.items():
            whose = "the probe's " if name == PROBE else ""
            changes = changes or [whose + one for one in changed_settings(out.settings(name) or config, config)]
        if not changes and stored["data"] != self.data:
            changes = [CHANGED_DATA]
        if changes:
            raise InputError(
                f"{out} holds folds with other settings; this changed: {first_few(changes)}. Use a new --out."
            )


def make_plan(
    out: CvFolder, layers: Sequence[Layer], probe: Sequence[Layer], folds: Sequence[int], seeds: Sequence[int]
) -> Plan:
    """Return the plan, after all that would fail every fold. Nothing is written."""
    own_choices = [layer for layer in layers if not layer.is_config]
    if last_given(own_choices, "data.fold") is not None:
        raise InputError("`wce cv` chooses the fold itself. Use --folds K to run only some.")
    if seeds and last_given(own_choices, "seed_everything") is not None:
        raise InputError("--seeds takes the place of --seed_everything. Remove one of them.")
    stored = out.plan()
    settings = FitSettings(layers, command="cv", earlier=out.settings() if stored else None)
    if settings.config.data.test_fraction == 0:
        raise InputError("With data.test_fraction 0 there is nothing to test on. Remove it, or use `wce fit`.")
    settings.tracking.require_account()
    settings.build()
    fold = settings.datamodule.fold
    plan = Plan(_stages(settings, probe), fold.numbers, fold.fingerprints["data"])

    if plan.local_classes and settings.trainer.world_size > 1:
        raise InputError(
            f"On several devices each fold starts processes, which cannot import {plan.local_classes[0]}. "
            "Move it to a module, or use one device."
        )
    if stored:
        (plan.with_seed(None) if seeds else plan).refuse_mixing(out, bool(seeds))
        _refuse_another_split(plan, out, seeds)
        plan = replace(plan, folds=stored["folds"])
    if unknown := set(folds) - set(plan.folds):
        raise InputError(
            f"The split has no fold {first_few(sorted(unknown))}. Its folds are {first_few(plan.folds, 20)}."
        )
    if not stored:
        settings.datamodule.require_clear_roles()
        settings.model.initialise()  # the weights may not be there to be had
    return plan


def probe_settings(pretraining: Tree, recipe: str, experiment: Layer | None, layers: Sequence[Layer]) -> Tree:
    """Return pretraining's settings, then the probe's recipe except where overlays and flags spoke, then `layers`.

    `experiment` is the first config. If a cross-validation stored it, the probe beside it is the recipe.
    """
    file = experiment.file if experiment else None
    beside = CvFolder(file.parent).settings(PROBE) if file and file.name == CONFIG else None
    own = beside or Values.read(EXPERIMENTS / recipe).tree
    as_written = FitSettings([experiment]).resolved() if experiment else {}

    shared = parameters(Task, "model")
    arguments = {name: one for name, one in pretraining["model"]["init_args"].items() if f"model.{name}" in shared}
    augmentation = {**pretraining["data"]["augmentation"], "simclr": False}
    carried = {**pretraining, "data": {**pretraining["data"], "augmentation": augmentation}}
    carried["model"] = {"init_args": arguments}
    # Any timm name passes the parser; each fold gives its own run instead.
    encoder = Values({"model": {"init_args": {"encoder": "resnet18"}}})
    settings = FitSettings([Values(_overlaid(carried, own, as_written), is_config=True), *layers, encoder]).resolved()
    del settings["model"]["init_args"]["encoder"]
    return settings


def _stages(settings: FitSettings, probe: Sequence[Layer]) -> dict[str, Tree]:
    """Return the settings of each stage, for no fold in particular."""
    config = settings.resolved()
    config["data"]["fold"] = None
    recipe = settings.model.followed_by
    if not recipe:
        if probe:
            raise InputError("--probe sets the second stage of DSCL, and this experiment has one stage. Remove it.")
        return {CONFIG: config}
    first = next((layer for layer in settings.layers if layer.is_config), None)
    experiment = first if first and last_given([first], "model.class_path") else None
    return {CONFIG: config, PROBE: probe_settings(config, recipe, experiment, probe)}


def _overlaid(values: Tree, own: Tree, as_written: Tree) -> Tree:
    """Return `values`, with those of `own` in place of the ones that still are as the experiment has them."""
    result = dict(values)
    for name, value in own.items():
        if isinstance(value, Mapping) and isinstance(values.get(name), Mapping):
            result[name] = _overlaid(values[name], value, as_written.get(name) or {})
        elif name not in values or values[name] == as_written.get(name):
            result[name] = value
    return result


def _refuse_another_split(plan: Plan, out: CvFolder, seeds: Sequence[int]) -> None:
    """Refuse to begin a fold beside others that divided the same frames differently, as an earlier release may have.

    A fold with a checkpoint goes on with the frames that it stored, so a folder of such folds mixes nothing.
    """
    stored = out.plan()
    homes = [out.seed(seed) for seed in {*stored["seeds"], *seeds}] if seeds else [out]
    stages = [(number, home.pretraining(number), home.fold(number)) for home in homes for number in stored["folds"]]
    if all(first.checkpoint.exists() or last.checkpoint.exists() or last.is_tested for _, first, last in stages):
        return
    records = [(number, run.record()) for number, *runs in stages for run in runs]
    begun = {(number, record["fingerprints"]["split"]) for number, record in records if record}
    if list(plan.folds) != stored["folds"] or any(split != _split_of(plan, number) for number, split in sorted(begun)):
        raise InputError(
            f"The folds in {out} divide the frames differently from this version, so new folds would test frames "
            "twice or never. Finish it with the version in its folds' run.json, or start again with a new --out."
        )


def _split_of(plan: Plan, number: int) -> str:
    """Return the fingerprint of the split that a fold would get now."""
    settings = FitSettings([Values(plan.configs[CONFIG], is_config=True), Values({"data": {"fold": number}})])
    settings.build()
    return str(settings.datamodule.fold.fingerprints["split"])
