"""What a reader says of a file that is broken."""

import lzma
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from duhem.base.errors import InputError


@contextmanager
def damaged(path: Path, what: str, mend: str, *more: type[Exception]) -> Iterator[None]:
    """Turn what a parser raises on a broken file into an InputError."""
    broken: tuple[type[Exception], ...] = (
        ValueError, LookupError, TypeError, AttributeError, AssertionError, OverflowError,
        MemoryError, UnboundLocalError, OSError, SyntaxError, struct.error, zlib.error,
        lzma.LZMAError, *more,
    )  # fmt: skip
    try:
        yield
    except InputError:
        raise
    except broken as error:
        cause = f" ({error!s:.200})" if str(error) else ""
        raise InputError(f"{path}: not a whole {what}{cause}. {mend}") from None
