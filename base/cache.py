"""Generated sources and compiled kernels, in a folder that many processes can share."""

import os
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from duhem.base.errors import InputError
from duhem.base.locks import flock
from duhem.base.outputs import atomic_write, require_writable, writing
from duhem.base.resume import digest

_SOURCES = (".py", ".c", ".h")


def cache_folder() -> Path:
    return Path(os.environ.get("DUHEM_CACHE") or user_cache_path("duhem"))


def cached(key: str, suffix: str, write: Callable[[Path], object]) -> Path:
    """The cache's file for `key`. Of all the processes that miss it, one writes it."""
    path = cache_folder() / f"{digest(key)[:32]}{suffix}"
    if not path.exists():
        try:
            require_writable(path)
        except InputError as error:
            raise InputError(f"{error} DUHEM_CACHE sets the folder of compiled kernels.") from None
        # Where there are no locks, each process writes the same file.
        with writing(path), path.with_suffix(".lock").open("a") as lock:
            flock(lock.fileno(), wait=True)
            if not path.exists():
                with atomic_write(path) as temporary:
                    write(temporary)
    return path


@cache
def code_beside(*modules: str) -> str:
    """A key that changes with the release, and with any source in the folders of these files."""
    files = [file for one in modules for file in sorted(Path(one).parent.rglob("*"))]
    sources = (file.read_bytes() for file in files if file.suffix in _SOURCES)
    return digest(version("duhem"), *sources)
