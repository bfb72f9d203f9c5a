"""Layers of settings, checked by LightningCLI's parser, and the task, data and Trainer that they describe."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml
from jsonargparse import Namespace
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.loggers import CSVLogger, Logger
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from wce_lightning.arguments import PARSER_OPTIONS
from wce_lightning.arguments.config_text import MODE
from wce_lightning.arguments.mistakes import explained, root_cause
from wce_lightning.errors import InputError, WCEError
from wce_lightning.inference.backends.devices import gpu_count, require_usable_gpu
from wce_lightning.inference.checkpoint import load_origin
from wce_lightning.runs.changes import defaults_in_use
from wce_lightning.runs.config_checks import refuse_empty_values, trusted_classes_only
from wce_lightning.runs.layers import Flags, Layer, Values, last_given
from wce_lightning.runs.settings_help import fit_help, trainer_help
from wce_lightning.runs.tracking import Tracking
from wce_lightning.runs.trainer import DEFAULTS, ON_CPU, RunTrainer, WholeCheckpoints, refuse_requeue_files
from wce_lightning.storage.run_folder import CONFIG, RunFolder
from wce_lightning.training import tasks
from wce_lightning.training.datamodule import FrameDataModule
from wce_lightning.training.hardware import device_type, fastest_precision, require_a_task_for_each_device
from wce_lightning.training.tasks.probe import names_a_run

_FROM_THE_DATA = ("classes", "image_size")
_HELP_FLAGS = {"-h", "--help", "--trainer.help", "--model.help"}


class FitSettings(LightningCLI):
    """The checked settings of one run. Nothing is read or built until `build` is called.

    Args:
        layers: What was asked for.
        command: The command whose help a mistake points to.
        earlier: The stored settings that these continue. By default, those of a run that is resumed.
    """

    _datamodule_class: type[FrameDataModule]

    def __init__(self, layers: Sequence[Layer], command: str = "fit", earlier: dict[str, Any] | None = None) -> None:
        self.layers = list(layers)
        self._earlier = earlier
        self._words = {word.partition("=")[0] for layer in layers if isinstance(layer, Flags) for word in layer.words}
        with ExitStack() as stack:
            if self._names_a_method():
                if os.getcwd() not in sys.path:  # last, so that a file here hides no library
                    sys.path.append(os.getcwd())
            else:
                # The folder may come from a stranger: it chooses no class of its own, and uploads nothing.
                stored = Values.read(self._stored_config())
                stack.enter_context(trusted_classes_only(stored.tree, self._stored_config()))
                self.layers = [stored, Values({"wandb": {"mode": "disabled"}}), *layers]
            super().__init__(
                model_class=tasks.Task,
                subclass_mode_model=True,
                datamodule_class=_data_class(last_given(self.layers, "data.class_path")),
                trainer_class=RunTrainer,
                trainer_defaults=dict(DEFAULTS),
                seed_everything_default=0,
                parser_kwargs={"prog": f"wce {command}", "dump_header": None, "parser_mode": MODE, **PARSER_OPTIONS},
                save_config_callback=None,
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )

    @property
    def folder(self) -> RunFolder:
        """The run's folder, where Lightning's loggers and callbacks write unless they are told otherwise."""
        return RunFolder.at(self.config.out)

    @property
    def tracking(self) -> Tracking:
        """The settings of Weights & Biases."""
        return Tracking(**self.config.wandb.as_dict())

    @property
    def encoder_run(self) -> str | None:
        """The run whose encoder a probe takes, if it takes one."""
        return _encoder_run(self.config)

    @property
    def deterministic_where_possible(self) -> bool:
        """Whether `deterministic: true` only warns. On CUDA it would end a run at the first operation without one."""
        return self.config.trainer.deterministic is True and device_type(self.config.trainer.accelerator) == "cuda"

    def build(
        self, callbacks: Sequence[Callback] = (), logger: Logger | None = None, bar: ProgressBar | None = None
    ) -> None:
        """Set `datamodule`, `model` and `trainer`. The Trainer gets these arguments besides the user's own."""
        if self.config.trainer.use_distributed_sampler:
            raise InputError("The data module shards frames itself. Remove trainer.use_distributed_sampler.")
        config = self.config.clone()
        config.pop("data.class_path")
        config.trainer.default_root_dir = config.trainer.default_root_dir or str(self.folder)
        if self.deterministic_where_possible:
            config.trainer.deterministic = "warn"
        device = device_type(config.trainer.accelerator)
        if device == "cuda" and gpu_count():
            require_usable_gpu(ON_CPU)
        # It is chosen for this machine, and so stays out of the stored settings.
        config.trainer.precision = config.trainer.precision or fastest_precision(device)
        try:
            self.config_init = self.parser.instantiate(config)
            self.datamodule = self.config_init.data
            self.model = self.config_init.model
            self.trainer = self.instantiate_trainer(**_additions(self.config_init.trainer, callbacks, logger, bar))
        except (ValueError, MisconfigurationException) as error:
            cause = root_cause(error)
            if isinstance(cause, WCEError):
                raise cause from None
            raise InputError(f"{str(cause).rstrip('.')}. Check the settings.") from error
        except RuntimeError as error:
            if "SLURM" not in str(error):  # Lightning's refusal of --ntasks, which names the remedy
                raise
            raise InputError(str(error)) from error
        require_a_task_for_each_device(self.trainer)
        refuse_requeue_files(self.trainer)
        self.datamodule.trainer = self.trainer

    def resolved(self) -> dict[str, Any]:
        """Return every setting that decides the run, as plain values."""
        config = self.config.clone()
        folders = ["teacher", "calibration", "encoder"] if self.encoder_run else ["teacher", "calibration"]
        for key in (f"model.init_args.{name}" for name in folders):
            if isinstance(config.get(key), str):
                config[key] = os.path.abspath(os.path.expanduser(config[key]))
        settings = yaml.safe_load(self.parser.dump(config, skip_none=False))
        if self._datamodule_class is FrameDataModule:
            del settings["data"]["class_path"]
        if hasattr(self, "datamodule"):
            settings["data"] |= self._accepted(self.datamodule.settings)
        return {name: value for name, value in settings.items() if name not in ("out", "resume")}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """Add our own settings to Lightning's."""
        parser.add_class_arguments(Tracking, "wandb")
        parser.add_argument("--data.class_path", help="Another data module: a subclass of FrameDataModule.")
        parser.add_argument("--out")
        parser.add_argument("--resume", action="store_true")
        for name in _FROM_THE_DATA:  # a link to an argument that the task does not take is skipped
            parser.link_arguments(f"data.{name}", f"model.init_args.{name}", apply_on="instantiate")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        """Set `config`: the layers, then what an earlier run hands on, then the defaults."""
        self._show_help()
        given = Namespace()
        for layer in self.layers:
            given = self._add(layer, given)
        given.out = given.get("out") or self._default_out(given)
        handed_on = self._earlier_defaults(given) | self._inherited(given)
        given.update(Namespace(handed_on), only_unset=True)
        with explained(parser, self._file_of):
            self.config = parser.parse_object(given)
        self._check()
        trainer = self.config.trainer
        trainer.sync_batchnorm &= device_type(trainer.accelerator) == "cuda"  # torch has none for other devices
        if "--print_config" in self._words:
            print(parser.dump(self.config, skip_none=False), end="")
            parser.exit()

    def instantiate_classes(self) -> None:
        """Leave it to `build`, since reading the data can take a while."""

    def _add(self, layer: Layer, given: Namespace) -> Namespace:
        if isinstance(layer, Flags):  # the parser would print the settings before it has all of them
            layer = Flags([word for word in layer.words if not word.startswith("--print_config")])
        with explained(self.parser, lambda setting: layer.file, tasks.__all__):
            return layer.added_to(given, self.parser)

    def _file_of(self, setting: str) -> Path | None:
        return next((layer.file for layer in self.layers if layer.get(setting) is not None), None)

    def _names_a_method(self) -> bool:
        if any(layer.is_config for layer in self.layers) or self._words & _HELP_FLAGS:
            return True
        return bool(last_given(self.layers, "model") or last_given(self.layers, "model.class_path"))

    def _stored_config(self) -> Path:
        out = last_given(self.layers, "out")
        if not (last_given(self.layers, "resume") and isinstance(out, str)):
            raise InputError("Name an experiment, such as --config experiments/dscl.yaml. `wce init` writes them.")
        return Path(out).expanduser() / CONFIG

    def _show_help(self) -> None:
        if "--trainer.help" in self._words:
            print(trainer_help(self.parser))
            self.parser.exit()
        if self._words & {"-h", "--help"}:
            print(fit_help(self.parser))
            self.parser.exit()

    def _default_out(self, given: Namespace) -> str:
        files = [layer.file for layer in self.layers if layer.file]
        name = files[0].stem if files else given.get("model.class_path", "").rpartition(".")[2].lower()
        trial = f"-{os.environ['WANDB_RUN_ID']}" if "WANDB_SWEEP_ID" in os.environ else ""
        return f"runs/{name}{trial}"

    def _earlier_defaults(self, given: Namespace) -> dict[str, Any]:
        """Return the defaults that the folder which is continued was made with, and its precision if it has one."""
        earlier, run = self._earlier, RunFolder.at(given.out)
        if earlier is None and given.get("resume") and run.record():
            earlier = run.settings()
        if not earlier:
            return {}
        classes = (given.get("model.class_path"), given.get("data.class_path"))
        if classes != (earlier["model"]["class_path"], earlier["data"].get("class_path")):
            return {}
        return defaults_in_use(earlier) | {"trainer.precision": earlier["trainer"].get("precision")}

    def _inherited(self, given: Namespace) -> dict[str, Any]:
        """A probe takes its encoder's data and split. A student takes its teacher's, but has a size of its own."""
        teacher = given.get("model.init_args.teacher")
        if run := _encoder_run(given):
            data = load_origin(run).settings
        elif isinstance(teacher, str):
            taught = load_origin(teacher).settings
            data = {name: value for name, value in taught.items() if name not in ("image_size", "source_size")}
        else:
            return {}
        return {f"data.{name}": value for name, value in self._accepted(data).items()}

    def _accepted(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of the data's settings that its class takes. A subclass may fix some itself."""
        known = {action.dest for action in self.parser._actions}
        return {name: value for name, value in data.items() if f"data.{name}" in known and name != "class_path"}

    def _check(self) -> None:
        """Refuse what the parser lets through."""
        config = self.config
        task = resolve_name(config.model.class_path) if config.get("model") else tasks.Task
        if task is tasks.Task:
            raise InputError("No config names the model. Put an experiment first, such as experiments/dscl.yaml.")
        if _data_class(config.data.class_path) is not self._datamodule_class:
            raise InputError("data.class_path is in a file that a config points to. Put it in the config itself.")
        for section, owner in {"data": self._datamodule_class, "trainer": RunTrainer, "wandb": Tracking}.items():
            refuse_empty_values(config[section], owner, section)
        if isinstance(task, type):
            refuse_empty_values(config.model.get("init_args", Namespace()), task, "model", _FROM_THE_DATA)


def _additions(
    options: Namespace, callbacks: Sequence[Callback], logger: Logger | None, bar: ProgressBar | None
) -> dict[str, Any]:
    """Return the Trainer's arguments that hold both the user's objects and ours."""
    added: dict[str, Any] = {
        "callbacks": [*_as_list(options.callbacks), *callbacks],
        "plugins": [*_as_list(options.plugins), WholeCheckpoints()],
    }
    if logger:
        users = CSVLogger(options.default_root_dir) if options.logger is True else options.logger
        added["logger"] = [*_as_list(users), logger]
    if not any(isinstance(one, ProgressBar) for one in added["callbacks"]):
        added["enable_progress_bar"] = bar is not None and options.enable_progress_bar is not False
        if added["enable_progress_bar"]:
            added["callbacks"].append(bar)
    return added


def _as_list(given: Any) -> list[Any]:
    if not given:
        return []
    return given if isinstance(given, list) else [given]


def _encoder_run(config: Namespace) -> str | None:
    encoder = config.get("model.init_args.encoder")
    return encoder if isinstance(encoder, str) and names_a_run(encoder) else None


def _data_class(path: object) -> type[FrameDataModule]:
    """Return the data module that `data.class_path` names. The parser is built for it."""
    try:
        chosen = resolve_name(str(path)) if path else FrameDataModule
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"data.class_path {path} cannot be imported ({error}). Give it as module.Class.") from error
    if not (isinstance(chosen, type) and issubclass(chosen, FrameDataModule)):
        raise InputError(f"data.class_path {path} is not a subclass of FrameDataModule. Choose one that is.")
    return chosen
