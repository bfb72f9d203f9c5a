"""Making a lack of memory an error. Linux grants any request, and kills the process once it uses too much."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SHARE = 0.95  # of the free memory; the rest holds the libraries' code
_PROC = Path("/proc")
# For versions 2 and 1: the controller in /proc/self/cgroup, the folder, the limit's file, and the memory in use.
_CONTROL_GROUPS = (
    ("", Path("/sys/fs/cgroup"), "memory.max", "anon"),
    ("memory", Path("/sys/fs/cgroup/memory"), "memory.limit_in_bytes", "total_rss"),
)


@contextmanager
def within_free_memory(processes: int = 1) -> Iterator[None]:
    """Let requests fail once this process has taken its share of the memory that is free now."""
    if sys.platform != "linux":
        yield
        return
    import resource

    before, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    limit = _sizes(_PROC / "self" / "status")["VmData"] + int(_SHARE * free_memory() / processes)
    if before != resource.RLIM_INFINITY:
        limit = min(limit, before)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, ceiling))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (before, ceiling))


def free_memory() -> int:
    """Return the bytes that the machine has left, or fewer if a container or a cluster's job sets a limit."""
    machine = _sizes(_PROC / "meminfo")
    return min([machine["MemAvailable"] + machine["SwapFree"], *_left_in_control_groups()])


def _left_in_control_groups() -> Iterator[int]:
    """Yield what is left under each limit of this process's groups, and of the groups that hold those."""
    memberships = (_PROC / "self" / "cgroup").read_text()
    for controller, root, limit_file, used in _CONTROL_GROUPS:
        for path in re.findall(rf"^\d+:{controller}:/(.*)$", memberships, re.MULTILINE):
            for group in (root / part for part in (path, *Path(path).parents)):
                limit = (group / limit_file).read_text().strip() if (group / limit_file).exists() else "max"
                if limit != "max":
                    yield max(0, int(limit) - _sizes(group / "memory.stat").get(used, 0))


def _sizes(file: Path) -> dict[str, int]:
    """Return the bytes on lines such as `SwapFree: 12 kB` or `anon 12288`, by name."""
    lines = re.findall(r"^(\w+):?[ \t]+(\d+)( kB)?$", file.read_text(), re.MULTILINE) if file.exists() else []
    return {name: int(number) * (1024 if unit else 1) for name, number, unit in lines}
