"""Keeping Python's collector of cycles out of a job's way."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_collections() -> Iterator[None]:
    """The libraries make many lasting objects, which the default would search again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], 50_000))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def no_last_collection() -> None:
    """Spare this process the search at its exit. Only for a program that closes all its files."""
    atexit.register(gc.freeze)
