"""The error that this package raises."""

import lzma
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class MeshError(ValueError):
    """A mesh or microstructure is at fault. The message names the file, cause and mend."""


@contextmanager
def damaged(path: Path, what: str, mend: str, *more: type[Exception]) -> Iterator[None]:
    """Turn what a parser raises on a broken file into a MeshError."""
    broken: tuple[type[Exception], ...] = (
        ValueError, LookupError, TypeError, AttributeError, AssertionError, OverflowError,
        MemoryError, UnboundLocalError, OSError, SyntaxError, struct.error, zlib.error,
        lzma.LZMAError, *more,
    )  # fmt: skip
    try:
        yield
    except MeshError:
        raise
    except broken as error:
        cause = f" ({error!s:.200})" if str(error) else ""
        raise MeshError(f"{path}: not a whole {what}{cause}. {mend}") from None
