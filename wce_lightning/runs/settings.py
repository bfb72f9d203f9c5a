"""Reading experiments and flags through LightningCLI."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml
from jsonargparse import Namespace
from pytorch_lightning import LightningDataModule, LightningModule
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from wce_lightning.arguments import PARSER_OPTIONS, parse
from wce_lightning.arguments.config_text import MODE
from wce_lightning.arguments.mistakes import parameters, root_cause, types_of
from wce_lightning.arguments.words import CONFIG_FLAGS, flags, option_values, read_config_file
from wce_lightning.errors import InputError, WCEError
from wce_lightning.inference.checkpoint import load_origin
from wce_lightning.runs.config_checks import refuse_empty_values, trusted_classes_only
from wce_lightning.runs.tracking import Tracking
from wce_lightning.runs.trainer import DEFAULTS, RunTrainer, refuse_requeue_files
from wce_lightning.storage.run_folder import CONFIG
from wce_lightning.training.datamodule import FrameDataModule
from wce_lightning.training.hardware import device_type, fastest_precision
from wce_lightning.training.tasks import Task
from wce_lightning.training.tasks.probe import names_a_run

_FROM_THE_DATA = ("classes", "image_size")


class Settings(LightningCLI):
    """Parses a command line. Nothing is built until `build` is called."""

    _model_class: type[LightningModule]
    _datamodule_class: type[LightningDataModule]

    def __init__(self, command: str, description: str, args: Sequence[str], **classes: Any) -> None:
        parser = {"prog": f"wce {command}", "description": description, "dump_header": None, "parser_mode": MODE}
        super().__init__(
            **classes,
            trainer_class=RunTrainer,
            save_config_callback=None,
            trainer_defaults=dict(DEFAULTS),
            seed_everything_default=0,
            parser_kwargs=parser | PARSER_OPTIONS,
            args=[str(word) for word in args],
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_class_arguments(Tracking, "wandb")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = self._parse(args)

    def instantiate_classes(self) -> None:
        """Left to `build`, since reading the data can take a while."""

    def build(self, bar: ProgressBar | None = None, **trainer_extras: Any) -> None:
        if self.config.trainer.use_distributed_sampler:
            raise InputError("The data module shards frames itself. Remove trainer.use_distributed_sampler.")
        config = self.config.clone()
        config.pop("data.class_path")
        config.trainer.default_root_dir = config.trainer.default_root_dir or str(self.folder)
        if self.deterministic_where_possible:
            config.trainer.deterministic = "warn"
        try:
            self.config_init = self.parser.instantiate(config)
            self.datamodule, self.model = self.config_init.data, self.config_init.model
            options = self.config_init.trainer
            if options.logger is True and trainer_extras.get("logger"):
                options.logger = CSVLogger(options.default_root_dir)
            for name, extra in trainer_extras.items():
                given = options[name] or []
                if extra:
                    options[name] = [*(given if isinstance(given, list) else [given]), *extra]
            if not any(isinstance(one, ProgressBar) for one in options.callbacks or ()):
                options.enable_progress_bar = bool(bar) and options.enable_progress_bar is not False
                if options.enable_progress_bar:
                    options.callbacks.append(bar)
            self.trainer = self.instantiate_trainer()
        except (ValueError, MisconfigurationException) as error:
            if isinstance(cause := root_cause(error), WCEError):
                raise cause from None
            raise InputError(f"{str(cause).rstrip('.')}. Check the settings.") from error
        refuse_requeue_files(self.trainer)
        self.datamodule.trainer = self.trainer

    @property
    def folder(self) -> Path:
        """The run's folder, where Lightning's loggers and callbacks write unless they are told otherwise."""
        run = Path(self.config.get("out") or self.config.run).expanduser().absolute()
        return run.parent if "run" in self.config and run.is_file() else run

    @property
    def deterministic_where_possible(self) -> bool:
        """On CUDA, `true` ends a run at the first operation that has no deterministic version."""
        return self.config.trainer.deterministic is True and device_type(self.config.trainer.accelerator) == "cuda"

    @property
    def tracking(self) -> Tracking:
        return Tracking(**self.config.wandb.as_dict())

    def _parse(self, args: Sequence[str]) -> Namespace:
        owners = {"data": self._datamodule_class, "trainer": RunTrainer, "wandb": Tracking}
        types = {"config": None, "seed_everything": bool | int} | types_of(self._model_class, "model")
        for section, owner in owners.items():
            types |= types_of(owner, section)
        config = parse(self.parser, args, types)
        for section, owner in owners.items():
            refuse_empty_values(config[section], owner, section)
        return config


class FitSettings(Settings):
    def __init__(self, args: Sequence[str], command: str = "fit") -> None:
        # The data module's settings are one flat group, whichever class takes them.
        words = [word.replace("--data.init_args.", "--data.", 1) for word in map(str, args)]
        self._configs, outs = option_values(words, *CONFIG_FLAGS), option_values(words, "--out")
        given = {flag for flag, _ in flags(words)} | set(words)
        with ExitStack() as stack:
            if "--resume" in given and outs and not self._configs:
                # The folder may come from a stranger: it chooses no class of its own, and uploads nothing.
                stored = Path(outs[-1]).expanduser() / CONFIG
                stack.enter_context(trusted_classes_only(read_config_file(str(stored)), stored))
                words = ["--config", str(stored), "--wandb.mode", "disabled", *words]
            elif not self._configs and not {"--model", "--model.class_path", "-h", "--help", "--model.help"} & given:
                raise InputError("Name an experiment, such as --config experiments/dscl.yaml. `wce init` writes them.")
            elif os.getcwd() not in sys.path:  # last, so that a file here hides no library
                sys.path.append(os.getcwd())
            super().__init__(
                command,
                "Train a model. --config repeats, and later files and flags win.",
                words,
                model_class=Task,
                datamodule_class=_data_class(words),
                subclass_mode_model=True,
            )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument("--data.class_path", help="Another data module: a subclass of FrameDataModule.")
        parser.add_argument("--out", help="The run folder. By default, runs/ and the first config's name.")
        parser.add_argument("--resume", action="store_true", help="Continue from the last saved epoch.")
        for name in _FROM_THE_DATA:  # a link to an argument that the task does not take is skipped
            parser.link_arguments(f"data.{name}", f"model.init_args.{name}", apply_on="instantiate")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = self._parse(args)
        if inherited := self._accepted(self._inherited()):
            self.config = self._parse(["--config", json.dumps({"data": inherited}), *args])
        model, trainer = self.config.model, self.config.trainer
        if _data_class(["--data.class_path", self.config.data.class_path or ""]) is not self._datamodule_class:
            raise InputError("data.class_path is in a file that a config points to. Put it in the config itself.")
        if isinstance(task := resolve_name(model.class_path), type):
            refuse_empty_values(model.get("init_args", Namespace()), task, "model", _FROM_THE_DATA)
        if not self.config.out:
            name = Path(self._configs[0]).stem if self._configs else model.class_path.rpartition(".")[2].lower()
            trial = f"-{os.environ['WANDB_RUN_ID']}" if "WANDB_SWEEP_ID" in os.environ else ""
            self.config.out = f"runs/{name}{trial}"
        device = device_type(trainer.accelerator)
        trainer.precision = trainer.precision or fastest_precision(device)
        trainer.sync_batchnorm &= device == "cuda"  # torch has none for other devices

    @property
    def encoder_run(self) -> str | None:
        encoder = self.config.get("model.init_args.encoder")
        return encoder if isinstance(encoder, str) and names_a_run(encoder) else None

    def resolved(self) -> dict[str, Any]:
        """Every setting that decides the run, as plain values."""
        config = self.config.clone()
        for name in ("teacher", "calibration", *["encoder"] * bool(self.encoder_run)):
            if isinstance(path := config.get(key := f"model.init_args.{name}"), str):
                config[key] = os.path.abspath(os.path.expanduser(path))
        settings = yaml.safe_load(self.parser.dump(config, skip_none=False))
        if self._datamodule_class is FrameDataModule:
            del settings["data"]["class_path"]
        if hasattr(self, "datamodule"):
            settings["data"] |= self._accepted(self.datamodule.settings)
        return {name: value for name, value in settings.items() if name not in ("out", "resume")}

    def defaults(self) -> dict[str, Any]:
        """What a run of an earlier version had for each setting that it does not store, by dotted name."""
        known = parameters(self._datamodule_class, "data") | parameters(type(self.model), "model.init_args")
        found = {name: one.default for name, one in known.items() if isinstance(one.default, str | int | float | None)}
        return found | {"data.class_path": None}

    def _inherited(self) -> dict[str, Any]:
        """A probe takes its encoder's data and split. A student takes its teacher's, but has a size of its own."""
        if run := self.encoder_run:
            return dict(load_origin(run).settings)
        if isinstance(teacher := self.config.get("model.init_args.teacher"), str):
            taught = load_origin(teacher).settings
            return {name: value for name, value in taught.items() if name not in ("image_size", "source_size")}
        return {}

    def _accepted(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """A subclass may fix some of the data's settings itself."""
        return {name: value for name, value in data.items() if name in self.config.data and name != "class_path"}


def _data_class(args: Sequence[str]) -> type[FrameDataModule]:
    """The data module that `args` choose last. The parser is built for it."""
    path = None
    for flag, value in flags(args):
        if flag == "--data.class_path":
            path = value
        elif flag in CONFIG_FLAGS and value:
            layer = read_config_file(value)
            section = layer["data"] if isinstance(layer.get("data"), dict) else {}
            path = section.get("class_path", layer.get("data.class_path", path))
    try:
        chosen = resolve_name(str(path)) if path else FrameDataModule
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"data.class_path {path} cannot be imported ({error}). Give it as module.Class.") from error
    if not (isinstance(chosen, type) and issubclass(chosen, FrameDataModule)):
        raise InputError(f"data.class_path {path} is not a subclass of FrameDataModule. Choose one that is.")
    return chosen
