"""The errors that the command line reports without a traceback."""

from collections.abc import Iterable


class WCEError(Exception):
    """A failure whose message names the cause and the remedy."""

    exit_code = 1


class InputError(WCEError):
    """A file or setting that the user has to change."""

    exit_code = 2


class Stopped(WCEError):
    """Work that a signal ended. The exit code follows the shell's 128 + signal."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


def first_few(items: Iterable[object], most: int = 5) -> str:
    """List the first few items for a message, and count the others."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether an error means that memory ran out. On a CPU, torch and ONNX Runtime say so only in words."""
    words = ("can't allocate memory", "Failed to allocate memory", "out of memory", "bad_alloc")
    return type(error).__name__.endswith("MemoryError") or any(word in str(error) for word in words)
