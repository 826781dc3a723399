"""The message for a file that is truncated or corrupt."""

import lzma
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from duhem.base.errors import InputError

_PARSER_ERRORS: tuple[type[Exception], ...] = (
    ValueError, LookupError, TypeError, AttributeError, AssertionError, OverflowError, MemoryError,
    UnboundLocalError, OSError, SyntaxError, struct.error, zlib.error, lzma.LZMAError,
)  # fmt: skip


class CorruptError(ValueError):
    """What a reader itself has found wrong, in words that a user can act on."""


@contextmanager
def refuse_corrupt(path: Path, what: str, advice: str, *more: type[Exception]) -> Iterator[None]:
    """Turn what a parser raises into an InputError. `more` are a library's own exceptions."""
    try:
        yield
    except InputError:
        raise
    except _PARSER_ERRORS + more as error:
        own = isinstance(error, CorruptError)
        cause = f" ({error!s:.200})" if own else ", or one of a kind that duhem does not read"
        raise InputError(f"{path}: not a whole {what}{cause}. {advice}") from None
