"""Manifests: the JSON files that describe a result directory. The key `format` is the version."""

from pathlib import Path

import msgspec

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.storage.atomic import write_atomic

_UTF8_BOM = b"\xef\xbb\xbf"


def read_manifest[Manifest](
    path: Path, manifest_type: type[Manifest], max_version: int
) -> Manifest:
    """Decode the file `path`, of format version 1 to `max_version`, as `manifest_type`.

    Raises `KinswarmError` if the file is invalid or has a later version.
    """
    try:
        content = msgspec.json.decode(path.read_bytes().removeprefix(_UTF8_BOM), type=dict)
        format_version = content.get("format")
        if not isinstance(format_version, int) or format_version < 1:
            raise KinswarmError(
                f"{path} is damaged or not from kinswarm: it has no valid `format` version."
            )
        if format_version > max_version:
            raise KinswarmError(
                f"{path} has format {format_version}, and this kinswarm reads format "
                f"{max_version}. Upgrade kinswarm."
            )
        return msgspec.convert(content, manifest_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise KinswarmError(f"{path} is damaged: {error}.") from None


def encode_manifest(manifest: object, *, indent: bool = True) -> bytes:
    content = msgspec.json.encode(manifest)
    return (msgspec.json.format(content) if indent else content) + b"\n"


def write_manifest(path: Path, manifest: object, *, indent: bool = True) -> None:
    """Create or replace the file `path` atomically."""
    write_atomic(path, encode_manifest(manifest, indent=indent))
