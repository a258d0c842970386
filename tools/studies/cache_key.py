"""The key under which a study stores the results of one condition."""

from msgspec import json

from kinswarm.hostsim.digest import compute_digest
from kinswarm.tools.executors.code_version import get_code_version


def compute_cache_key(identity: bytes) -> str:
    """Return the cache key of a condition. `identity` encodes its settings and seeds."""
    return compute_digest(json.encode(get_code_version()), identity)
