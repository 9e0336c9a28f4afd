"""Find how many cores this process may keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

THIS_PROCESS = "/proc/self"
# Each version of control groups keeps a group's CPU quota and its period in these files.
V1_QUOTA_FILES = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
V2_QUOTA_FILES = ["cpu.max"]


def usable_cores() -> int:
    """Return the number of cores that this process may run on, or fewer under a container's CPU quota."""
    return min([_allowed_cores(), *_quotas()])


def _allowed_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _quotas() -> list[int]:
    """Return the quota, in whole cores, of the process's control groups and of every group above them."""
    quotas = []
    for folder, files in _control_groups():
        with suppress(OSError, ValueError):  # The file may not exist, or the quota may be "max".
            quota, period = (int(word) for name in files for word in _read(folder, name).split())
            if quota > 0 and period > 0:
                quotas.append(math.ceil(quota / period))
    return quotas


def _control_groups() -> Iterator[tuple[str, list[str]]]:
    """Yield each group's folder, and the files there that hold its quota and period."""
    with suppress(OSError, ValueError):  # Only Linux has these files.
        groups = _group_of_each_controller()
        for line in _read(THIS_PROCESS, "mountinfo").splitlines():
            fields = line.split()
            root, mount_point = fields[3], fields[4]
            file_system, _, options = fields[-3:]
            if file_system == "cgroup2":
                group = groups.get("", root)
                files = V2_QUOTA_FILES
            elif file_system == "cgroup" and "cpu" in options.split(","):
                group = groups.get("cpu", root)
                files = V1_QUOTA_FILES
            else:
                continue
            # A container's mount starts at its own group, not at the machine's root.
            parts = [part for part in group.removeprefix(root).split("/") if part]
            for depth in range(len(parts) + 1):
                yield os.path.join(mount_point, *parts[:depth]), files


def _group_of_each_controller() -> dict[str, str]:
    """Return the path of this process's group under each controller. Version 2 has the empty name."""
    groups = {}
    for line in _read(THIS_PROCESS, "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        for controller in controllers.split(","):
            groups[controller] = group
    return groups


def _read(folder: str, name: str) -> str:
    with open(os.path.join(folder, name), "rb") as stream:
        return os.fsdecode(stream.read())
