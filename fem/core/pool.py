"""Large arrays whose memory is used again, since new memory is slow to touch."""

import weakref

import numpy as np

from duhem.base.arrays import Array


class Pool:
    """Arrays of one size."""

    def __init__(self, size: int) -> None:
        self._size, self._free = size, list[Array]()

    def take(self) -> Array:
        """Uninitialised numbers. They come back when nothing refers to them or to a view."""
        room = self._free.pop() if self._free else np.empty(self._size)
        # Through a buffer, a view keeps this array alive, and not only `room`.
        taken = np.frombuffer(room.data)
        weakref.finalize(taken, self._free.append, room)
        return taken
