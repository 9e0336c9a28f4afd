import os
from pathlib import Path

import pytest

from convtool import cores

V2 = "30 25 0:26 {root} {folder}/unified rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"
V1 = "31 25 0:27 {root} {folder}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
CPUSET = "32 25 0:28 / {folder}/cpuset rw - cgroup cgroup rw,cpuset\n"


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("mounts", "root", "groups", "files", "expected"),
    [
        (V2, "/", "0::/", {"unified/cpu.max": "150000 100000"}, 2),
        (V2, "/", "0::/", {"unified/cpu.max": "5000 100000"}, 1),
        (V2, "/", "0::/", {"unified/cpu.max": "max 100000"}, 64),
        (V2, "/", "0::/", {"unified/cpu.max": "9900000 100000"}, 64),
        (
            V2,
            "/",
            "0::/pod/job",
            {"unified/pod/cpu.max": "150000 50000", "unified/pod/job/cpu.max": "max 100000"},
            3,
        ),
        (V1, "/docker/1", "3:cpuset:/\n2:cpu,cpuacct:/docker/1", v1("cpu", "400000"), 4),
        (CPUSET + V1 + V2, "/", "2:cpu,cpuacct:/job\n0::/", v1("cpu", "-1") | v1("cpu/job", "200000"), 2),
        (V1, "/", "2:cpu,cpuacct:/", v1("cpu", "-1") | v1("cpu/another", "100000"), 64),
        (V2, "/", "nonsense", {"unified/cpu.max": ""}, 64),
        ("", "/", "", {}, 64),
    ],
)
def test_a_quota_lowers_the_cores(tmp_path, monkeypatch, mounts, root, groups, files, expected):
    for name, text in (
        files | {"cgroup": groups, "mountinfo": mounts.format(root=root, folder=tmp_path)}
    ).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.setattr(cores, "THIS_PROCESS", str(tmp_path))
    monkeypatch.setattr(cores, "_quotas", cores._quotas.__wrapped__)
    assert cores.usable_cores() == expected
