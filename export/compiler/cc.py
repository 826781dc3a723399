"""C source to a loaded library, through a cache that many processes can share."""

import ctypes
import os
import shlex
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from duhem.base.errors import InputError, WorkError
from duhem.base.locks import flock
from duhem.base.outputs import atomic_write, require_writable, writing
from duhem.base.resume import digest

FLAGS = ("-O2", "-fno-math-errno", "-fopenmp-simd", "-ffp-contract=fast", "-fPIC", "-w")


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


def load_library(source: str) -> ctypes.CDLL:
    """Compile `source`, unless this compiler has already done so for this kind of processor."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = (*compiler, *FLAGS, *shlex.split(os.environ.get("DUHEM_CFLAGS", "-march=native")))

    def build(library: Path) -> None:
        _run((*command, "-shared", "-x", "c", "-", "-o", str(library), "-lm"), source)

    return ctypes.CDLL(str(cached(f"{command}{_target(command)}{source}", ".so", build)))


@cache
def _target(command: tuple[str, ...]) -> str:
    """The predefined macros, which give both the compiler's version and the instruction set."""
    return str(sorted(_run((*command, "-dM", "-E", "-x", "c", "-"), "").splitlines()))


def _run(command: tuple[str, ...], source: str) -> str:
    try:
        result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    except OSError as error:
        raise InputError(
            f"The native runtime needs a C compiler, and '{command[0]}' cannot be run "
            f"({error.strerror}). Install GCC or Clang, or name one in CC. "
            "To use a model without a compiler, choose the runtime 'onnxruntime'."
        ) from None
    if result.returncode:
        raise WorkError(f"{shlex.join(command)} failed:\n{result.stderr[-2000:]}")
    return result.stdout
