"""The files that a user names."""

import os
from pathlib import Path

from duhem.base.errors import InputError

PathLike = str | os.PathLike[str]


def require_file(path: PathLike, max_bytes: int | None = None) -> Path:
    """The path, if it is a file of at most `max_bytes`."""
    path = Path(path)
    if not path.is_file():
        cause = "this is not a file" if path.exists() else "no such file"
        raise InputError(f"{path}: {cause}. Check the path.")
    if max_bytes is not None and (size := path.stat().st_size) > max_bytes:
        raise InputError(f"{path}: {size >> 20} MiB is past the limit of {max_bytes >> 20} MiB.")
    return path
