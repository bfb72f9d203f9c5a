"""Turning the ways in which a Trainer stops into one clear message."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pytorch_lightning import Trainer

from wce_lightning.errors import InputError, Stopped, WCEError, is_out_of_memory

FOR_A_LAPTOP = "For a recipe that fits a laptop, add --config experiments/overlays/quick.yaml and use a new --out."


@contextmanager
def stopped_with(message: Callable[[], str]) -> Iterator[None]:
    """Say what `message` returns if Ctrl-C or SIGTERM arrives."""
    try:
        yield
    except Stopped as error:
        raise Stopped(message(), error.exit_code - 128) from error
    except KeyboardInterrupt as error:
        raise Stopped(message(), signal.SIGINT) from error


@contextmanager
def explained(trainer: Trainer, after_signal: Callable[[], str]) -> Iterator[None]:
    """Report a signal, bad input in a loader, or a lack of memory as one message."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        with stopped_with(after_signal):
            yield
    except SystemExit as error:  # Lightning exits with 0 on SIGTERM, and 1 on Ctrl-C
        signal.signal(signal.SIGINT, on_interrupt)
        raise Stopped(after_signal(), signal.SIGTERM if trainer.received_sigterm else signal.SIGINT) from error
    except InputError as error:  # a loader worker wraps the message in its traceback
        raise InputError(str(error).rpartition("InputError: ")[2].strip()) from error
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        advice = (
            "Lower data.batch_size, data.image_size or data.source_size, or set model.checkpoint_activations to true."
        )
        if trainer.strategy.root_device.type == "cpu":
            advice += f" {FOR_A_LAPTOP}"
        raise WCEError(f"The device ran out of memory. {advice}") from error
