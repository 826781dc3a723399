"""Writing results: each appears whole or not at all, and none takes the place of a user's file."""

import errno
import mmap
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duhem.base.errors import InputError, WorkError
from duhem.base.files import PathLike
from duhem.base.parallel import require_joined

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARK = "Written by duhem"

_SIGNATURES = {
    ".csv": rb'\A(time,.*\.((force|u)_[xyz]|angle)"?((,temperature)?,heat)?\n'
    rb"|path,time,(temperature \[K\],)?F11,.*\n.*,{6}\r?\n)",
    ".h5": rb"duhem-(dataset|solve-checkpoint)",
    ".html": rb"<style>\nbody \{ font: 15px/1\.5 system-ui, sans-serif; max-width: 72em",
    ".json": rb'(?s)\A\{\s*"(case|recommended)":.*"ranks":',
    ".onnx": rb"\A.{1,4}duhem",
    ".pvd": rb'<Collection>\n<DataSet timestep="[^"]*" file="[^"]*fields/step-000001\.vtu"/>\n',
    ".vtu": rb'Name="range_ratio"',
}
"""How the files that carry no `MARK` show that they are duhem's."""


def guard(
    named: Iterable[PathLike] = (), beside: Iterable[Path] = (), inputs: Iterable[PathLike] = ()
) -> None:
    """Refuse, before the work starts, a command that could not write or would lose a file.

    The user has `named` some outputs, and so has agreed to replace them. The command chooses the
    names of those `beside` them, or in a folder, and may replace or delete only its own.
    """
    require_joined()
    beside = list(beside)
    outputs = [*map(Path, named), *beside]
    sources = {_identity(Path(path)): path for path in inputs if os.path.exists(path)}
    for path in outputs:
        if path.exists() and _identity(path) in sources:
            raise InputError(
                f"{path}: this is the input {sources[_identity(path)]}, which would be lost. Name "
                "another output."
            )
    for path in beside:
        if path.is_file() and not is_own(path):
            raise InputError(
                f"{path}: duhem did not write this file, and would replace it. Move it, or name "
                "another output."
            )
    for path in outputs:
        require_writable(path)


def is_own(path: Path) -> bool:
    """Whether duhem wrote this file."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if signature := _SIGNATURES.get(path.suffix):
            return re.search(signature, content) is not None
        return content.find(MARK.encode()) >= 0


def require_writable(path: PathLike) -> Path:
    """Make the folder of an output file, so that a bad path fails before the work starts."""
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        kind = WorkError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
        raise kind(f"{path}: cannot make its folder ({error.strerror}).") from None
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name a file to write.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: its folder is not writable. Choose another.")
    return path


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """A temporary name beside `path`, which replaces it only if the block succeeds."""
    path = require_writable(path)
    # Not the number of the process, which a job on another node may have too.
    temporary = path.with_name(f".{path.stem[:100]}.{secrets.token_hex(8)}{path.suffix}")
    try:
        with writing(path):
            yield temporary
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure of the disk into a WorkError that names the file."""
    try:
        yield
    except OSError as error:
        raise WorkError(
            f"{path}: cannot be written ({error.strerror or error}). Make room, or name another "
            "output."
        ) from None


def append(path: Path, content: bytes, ending: bytes = b"") -> None:
    """Put `content` before the `ending` of a file, or leave the file as it was."""
    with writing(path), path.open("r+b", buffering=0) as file:
        place, rest = file.seek(-len(ending), os.SEEK_END), memoryview(content + ending)
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            file.truncate(place + len(ending))
            os.pwrite(file.fileno(), ending, place)
            raise


@contextmanager
def new_hdf5(path: PathLike) -> Iterator[Any]:
    """An h5py file, written atomically. It is made in memory: HDF5 crashes on a full disk."""
    import h5py

    with h5py.File(image := BytesIO(), "w") as file:
        yield file
    with atomic_write(path) as temporary:
        temporary.write_bytes(image.getbuffer())


def copy(source: Path, path: Path) -> None:
    with atomic_write(path) as temporary:
        shutil.copyfile(source, temporary)


def save_picture(figure: "Figure", path: Path, dpi: int) -> None:
    with atomic_write(path) as temporary:
        figure.savefig(temporary, dpi=dpi, metadata={"Comment": MARK})


def remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet does not run as a formula. A signed number is left alone."""
    return re.sub(r"^(?=\s*([=@]|[-+](?![\d.]+$)))", "'", text)


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of a file, links included."""
    status = path.stat()
    return status.st_dev, status.st_ino
