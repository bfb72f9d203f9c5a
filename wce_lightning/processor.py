"""How much of the processor this process may use."""

import os


def allowed_cores() -> int:
    """Return the number of cores that the system, or a cluster's scheduler, gives this process."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cores() -> int:
    """Return how many of those to compute on. `OMP_NUM_THREADS` sets a limit, as it does for torch."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(allowed_cores(), int(limit))) if limit.isdecimal() else allowed_cores()
