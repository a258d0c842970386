"""Validation and expansion of user-supplied paths."""

import errno
import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from kinswarm.hostsim.arguments import check_type
from kinswarm.hostsim.errors import KinswarmError

FilePath = str | os.PathLike[str]
# The type of a setting that holds a path, or "" for none. Loading makes the path absolute.
FileName = Annotated[str, Meta(description="a file's name")]


def to_user_path(path: FilePath) -> Path:
    """Return `path` with `~` expanded. Raise `KinswarmError` if it is empty or invalid."""
    check_type("A path", path, str | os.PathLike, "a string or a `Path`")
    if not os.fspath(path):
        raise KinswarmError("A path is empty. Specify a file or directory.")
    try:
        os.lstat(path)
    except (ValueError, OSError) as error:
        if isinstance(error, ValueError) or error.errno == errno.ENAMETOOLONG:
            raise KinswarmError(f"No file can have the name {os.fspath(path)!r:.80}.") from None
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on "~draft")
