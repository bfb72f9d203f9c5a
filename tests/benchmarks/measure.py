"""Timing, and running something in a process of its own so that its peak memory is its own.

A benchmark asserts each bound that it names. One that only reports is called `test_report_...`, and names none.
"""

import json
import re
import time
from pathlib import Path

import wce_lightning
from tests.helpers import finish, start


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def at_least(work, value, bound):
    print(f"\n{work}: {value:.3f}, where at least {bound} is required")
    assert value >= bound, work


def at_most(work, value, bound):
    print(f"\n{work}: {value:.4f}, where at most {bound} is allowed")
    assert value <= bound, work


def timed_scan(model, video, out, threshold=0.5, precision="full"):
    """Kept here, away from any import of torch, which a scan in ONNX does not pay for."""
    scan = wce_lightning.scan
    return seconds(lambda: scan(model, video, out=out, threshold=float(threshold), precision=precision))


def peak_gb():
    """Read from Linux. `getrusage` would report the parent's peak if that was higher."""
    return memory_gb("VmHWM")


def memory_gb(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def alone(function, *args):
    """The function's result and its process's peak memory in GB."""
    code = (
        f"import json, sys; from tests.benchmarks.measure import peak_gb; "
        f"from {function.__module__} import {function.__name__} as run; "
        "result = run(*sys.argv[1:]); print(); print(json.dumps([result, peak_gb()]))"
    )
    process = start(*args, program=("-W", "ignore", "-c", code))
    return json.loads(finish(process, timeout=None).splitlines()[-1])
