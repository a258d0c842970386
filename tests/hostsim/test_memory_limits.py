"""The memory check under nested cgroups, on a fake directory tree."""

import pytest

from kinswarm import KinswarmError
from kinswarm.hostsim import system
from kinswarm.hostsim.system import require_memory

MEGABYTE = 1_000_000


@pytest.fixture(params=["v1", "v2"])
def write_cgroup(request, tmp_path, monkeypatch):
    is_v1 = request.param == "v1"
    membership = "5:cpu:/other\n4:memory:/slurm/job_7/step_0\n0::/\n"
    (tmp_path / "cgroup").write_text(membership if is_v1 else "0::/slurm/job_7/step_0\n")
    monkeypatch.setattr(system, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(system, "_CGROUP", tmp_path)

    def write_files(path, limit_mb=None, usage_mb=0, cached_mb=0):
        directory = tmp_path / ("memory" if is_v1 else "") / path
        directory.mkdir(parents=True, exist_ok=True)
        unlimited = 9223372036854771712 if is_v1 else "max"
        names = ("limit_in_bytes", "usage_in_bytes") if is_v1 else ("max", "current")
        values = (limit_mb * MEGABYTE if limit_mb else unlimited, usage_mb * MEGABYTE)
        for name, value in zip(names, values, strict=True):
            (directory / f"memory.{name}").write_text(f"{value}\n")
        stat_key = "inactive_file 0\ntotal_inactive_file" if is_v1 else "inactive_file"
        (directory / "memory.stat").write_text(f"{stat_key} {cached_mb * MEGABYTE}\n")

    return write_files


def test_tightest_ancestor_limit_applies(write_cgroup):
    write_cgroup("slurm", limit_mb=500)
    write_cgroup("slurm/job_7", limit_mb=300, usage_mb=280, cached_mb=30)
    write_cgroup("slurm/job_7/step_0")
    write_cgroup("other", limit_mb=1)
    require_memory(50 * MEGABYTE, "This run", "Lower it.")
    with pytest.raises(KinswarmError, match=r"50\.0 MB is free.* cgroup /slurm/job_7 is 300 MB"):
        require_memory(51 * MEGABYTE, "This run", "Lower it.")


def test_container_limit_applies_when_only_own_cgroup_is_mounted(write_cgroup):
    write_cgroup("", limit_mb=20)
    with pytest.raises(KinswarmError, match="cgroup / is 20 MB"):
        require_memory(21 * MEGABYTE, "This run", "Lower it.")
