"""The help of `wce fit`: our settings first, and Lightning's many only when they are asked for."""

import json
import shutil
import textwrap
from argparse import Action
from collections.abc import Iterable, Iterator

from jsonargparse import ArgumentParser

from wce_lightning.training.tasks import Task

_COLUMN = 36
_OPENING = """usage: wce fit --config EXPERIMENT [--config OVERLAY ...] [--SETTING VALUE ...] [--out RUN] [--resume]

Train a model. --config repeats, and later files and flags win. Defaults are in brackets."""
_RUN = {
    "--config FILE": "An experiment, an overlay, or a run's config.yaml. `wce init` writes experiments/.",
    "--out RUN": "The run folder. By default, runs/ and the first config's name.",
    "--resume": "Continue from the last saved epoch. With only --out, the run's own settings are used.",
    "--seed_everything N": "The seed of the weights and the batches. [0]",
    "--print_config": "Print every setting, and train nothing.",
}
_METHOD = {
    "--model CLASS": "The method: a subclass of Task, which the experiment names.",
    "--model.help CLASS": "List the settings of one method, such as DSCL. Those below are shared by all.",
}
_TRAINER = {
    "--trainer.max_epochs N": "How long to train.",
    "--trainer.accelerator KIND": "auto, cpu, cuda or mps. [auto]",
    "--trainer.devices N": "How many devices. For several, see experiments/overlays/ddp.yaml. [1]",
    "--trainer.precision P": "Such as 32-true or bf16-mixed. By default, the fastest on the device.",
    "--trainer.help": "List all the flags of Lightning's Trainer.",
}


def fit_help(parser: ArgumentParser) -> str:
    """Return the text of `wce fit --help`."""
    shared = ArgumentParser()
    shared.add_class_arguments(Task, "model", skip={"classes", "image_size"})
    sections = {
        "The run": _RUN,
        "The data": dict(_settings(parser, "data")),
        "The method": _METHOD | dict(_settings(shared, "model")),
        "Weights & Biases": dict(_settings(parser, "wandb")),
        "Lightning's Trainer": _TRAINER,
    }
    return "\n\n".join([_OPENING, *(_section(title, rows.items()) for title, rows in sections.items())])


def trainer_help(parser: ArgumentParser) -> str:
    """Return the text of `wce fit --trainer.help`."""
    return _section("Lightning's Trainer", _settings(parser, "trainer"))


def _settings(parser: ArgumentParser, section: str) -> Iterator[tuple[str, str]]:
    """Yield the flag and the description of each setting of a section, without those that stand for a whole group."""
    names = [action.dest for action in parser._actions]
    for action in parser._actions:
        is_group = any(name.startswith(f"{action.dest}.") and not name.endswith(".help") for name in names)
        if action.dest.startswith(f"{section}.") and not is_group and not action.dest.endswith(".help"):
            yield f"--{action.dest}", _description(action)


def _description(action: Action) -> str:
    text = " ".join((action.help or "").replace("%%", "%").split())
    if action.default is None:
        return text
    default = action.default if isinstance(action.default, str) else json.dumps(action.default, default=str)
    return f"{text} [{default}]"


def _section(title: str, rows: Iterable[tuple[str, str]]) -> str:
    width = max(80, shutil.get_terminal_size((120, 24)).columns)
    lines = [f"{title}:"]
    for flag, text in rows:
        start = f"  {flag} ".ljust(_COLUMN)
        lines.append(textwrap.fill(text, width, initial_indent=start, subsequent_indent=" " * _COLUMN) or start)
    return "\n".join(lines)
