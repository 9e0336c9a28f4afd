"""How many cores this process may keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

THIS_PROCESS = "/proc/self"


def usable_cores() -> int:
    """Those that it may run on, or fewer under a container's CPU quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_quotas()])


@cache
def _quotas() -> list[int]:
    """In whole cores, of the process's control groups and of every group above them."""
    quotas = []
    for folder, files in _control_groups():
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = (int(word) for name in files for word in _read(folder, name).split())
            if quota > 0 and period > 0:
                quotas.append(math.ceil(quota / period))
    return quotas


def _control_groups() -> Iterator[tuple[str, list[str]]]:
    """Each group's folder, and the files there that hold its quota and period."""
    with suppress(OSError, ValueError):  # not Linux
        memberships = [line.split(":", 2) for line in _read(THIS_PROCESS, "cgroup").splitlines()]
        groups = {name: group for _, names, group in memberships for name in names.split(",")}
        for fields in map(str.split, _read(THIS_PROCESS, "mountinfo").splitlines()):
            root, mount, kind, options = fields[3], fields[4], fields[-3], fields[-1].split(",")
            if kind == "cgroup2":
                group, files = groups.get("", root), ["cpu.max"]
            elif kind == "cgroup" and "cpu" in options:
                group, files = groups.get("cpu", root), ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            # A container's mount starts at its own group, not at the machine's root.
            steps = [step for step in group.removeprefix(root).split("/") if step]
            for depth in range(len(steps) + 1):
                yield os.path.join(mount, *steps[:depth]), files


def _read(folder: str, name: str) -> str:
    with open(os.path.join(folder, name), "rb") as stream:
        return os.fsdecode(stream.read())
