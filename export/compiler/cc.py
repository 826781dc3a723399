"""C source to a loaded library."""

import ctypes
import os
import shlex
import subprocess
from functools import cache
from pathlib import Path

from duhem.base.cache import cached
from duhem.base.errors import InputError, WorkError

FLAGS = ("-O2", "-fno-math-errno", "-fopenmp-simd", "-ffp-contract=fast", "-fPIC", "-w")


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
