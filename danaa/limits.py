"""The cores and memory that this process may use, which a container or a scheduler may cut."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _settings(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for the process's group and each above it that sets them."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            for place in Path(group), *Path(group).parents:
                folder = CGROUPS / controllers / place.relative_to("/")
                with suppress(OSError, ValueError):  # No limit is written as `max`.
                    yield [int(n) for file in files for n in (folder / file).read_text().split()]


def visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def cores() -> int:
    quotas = (
        *_settings("cpu", "cpu.max"),
        *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    )
    return min(
        [visible_cores(), *(math.ceil(quota / period) for quota, period in quotas if quota > 0)]
    )


def address_space() -> int | None:
    """The bytes that `ulimit -v` allows."""
    if sys.platform != "linux":
        return None
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
    return None if limit == psutil.RLIM_INFINITY else int(limit)


def memory() -> int:
    groups = *_settings("memory", "memory.max"), *_settings("memory", "memory.limit_in_bytes")
    return int(min([psutil.virtual_memory().total, *(limit for (limit,) in groups)]))
