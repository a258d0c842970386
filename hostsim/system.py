"""Rejects a job that exceeds the available memory, before the operating system kills it."""

from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from typing import NamedTuple

lazy import psutil  # `flash` checks settings but runs nothing

from kinswarm.hostsim.errors import KinswarmError

_CGROUP = Path("/sys/fs/cgroup")
_PROCESS_CGROUPS = Path("/proc/self/cgroup")


class ProcessLimit(NamedTuple):
    """A limit on this process's resident memory that a supervisor enforces."""

    owner: str  # as an error message names it
    limit_bytes: int
    usable_fraction: float  # of `limit_bytes`; above it the supervisor kills the process


process_limit: ContextVar[ProcessLimit | None] = ContextVar("process_limit", default=None)


class _FreeMemory(NamedTuple):
    byte_count: float
    limit_description: str = ""


class _CgroupFormat(NamedTuple):
    subdirectory: str
    limit_file: str
    usage_file: str
    stat_prefix: str  # of the memory.stat keys that include descendants


_CGROUP_V1 = _CgroupFormat("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_CGROUP_V2 = _CgroupFormat("", "memory.max", "memory.current", "")


def require_memory(required_bytes: float, job_name: str, remedy: str) -> None:
    """Raise `KinswarmError` unless `required_bytes` are free. It names `job_name` and `remedy`."""
    free = min(_measure_free_memory())
    if required_bytes > free.byte_count:
        raise KinswarmError(
            f"{job_name} needs about {_format_size(required_bytes)} of memory, and "
            f"{_format_size(max(0, free.byte_count))} is free. {remedy}{free.limit_description}"
        )


def _measure_free_memory() -> Iterator[_FreeMemory]:
    """Yield the free memory under each limit that applies to this process."""
    yield _FreeMemory(psutil.virtual_memory().available)
    if limit := process_limit.get():
        yield _FreeMemory(
            limit.usable_fraction * limit.limit_bytes - psutil.Process().memory_info().rss,
            _describe_limit(limit.owner, limit.limit_bytes),
        )
    for cgroup_format, cgroup_path in _find_cgroups():
        directory = _CGROUP / cgroup_format.subdirectory / cgroup_path.relative_to("/")
        if (limit_text := _read_optional_file(directory / cgroup_format.limit_file)).isdigit():
            yield _FreeMemory(
                int(limit_text) - _read_cgroup_usage(directory, cgroup_format),
                _describe_limit(f"cgroup {cgroup_path}", int(limit_text)),
            )


def _find_cgroups() -> Iterator[tuple[_CgroupFormat, PurePosixPath]]:
    """Yield this process's memory cgroups and their ancestors, whose limits also apply to it."""
    for line in _read_optional_file(_PROCESS_CGROUPS).splitlines():
        _, controllers, name = line.split(":", 2)  # cgroups(7): v2 lists no controllers
        if not controllers or "memory" in controllers.split(","):
            path = PurePosixPath(name)
            for ancestor in (path, *path.parents):
                yield _CGROUP_V1 if controllers else _CGROUP_V2, ancestor


def _read_cgroup_usage(directory: Path, cgroup_format: _CgroupFormat) -> int:
    """Return the usage in bytes, excluding the page cache, which the kernel reclaims on demand."""
    stats = dict(map(str.split, _read_optional_file(directory / "memory.stat").splitlines()))
    keys = (cgroup_format.stat_prefix + key for key in ("active_file", "inactive_file"))
    usage_bytes = int(_read_optional_file(directory / cgroup_format.usage_file) or 0)
    return usage_bytes - sum(int(stats.get(key, 0)) for key in keys)


def _read_optional_file(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _describe_limit(owner: str, limit_bytes: int) -> str:
    return f" The memory limit of {owner} is {limit_bytes / 1e6:,.0f} MB."


def _format_size(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e8 else f"{byte_count / 1e6:.1f} MB"
