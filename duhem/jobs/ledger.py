"""The work of an unfinished `duhem learn`: its folder, its rounds so far, and its clock."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from duhem.base.errors import InputError
from duhem.base.locks import Claim
from duhem.base.outputs import atomic_write, remove_if_empty, require_writable
from duhem.base.parallel import Comm, on_root

_VERSION = 1


class Entries(BaseModel):
    """The contents of `ledger.json`."""

    version: int = _VERSION
    seconds: float = 0.0
    rve_seconds: float = 0.0
    batches: list[str] = []
    """The names of the data that is trained on."""
    rounds: list[dict[str, Any]] = []
    """The summary's entry for each that is finished."""
    grows: bool = False
    """Whether the next round starts by adding points."""
    chosen: dict[str, list[int]] = {}
    """The numbers of the paths that were picked for a batch."""
    solves: dict[str, dict[str, Any]] = {}
    """What each finished solve of the part showed, by a name that its model gives."""


class Ledger:
    """Every method is collective. All ranks keep the same `entries`, and rank 0 writes them."""

    def __init__(self, comm: Comm, folder: Path) -> None:
        self._comm, self.folder, self._file = comm, folder, folder / "ledger.json"
        self._claim = Claim(folder / "lock", folder, "run")
        self.entries, self.resumed, self._began = Entries(), False, time.monotonic()

    @contextmanager
    def opened(self) -> Iterator["Ledger"]:
        try:
            found = on_root(self._comm, self._open)
            self.entries, self.resumed = found or self.entries, found is not None
            self._began -= self.entries.seconds
            yield self
        finally:
            if self._claim.is_held:
                self._claim.release()
                remove_if_empty(self.folder, self.folder.parent)

    @property
    def local_seconds(self) -> float:
        """Of this run and the earlier ones, by this rank's clock. This alone is not collective."""
        return time.monotonic() - self._began

    def seconds(self) -> float:
        return float(self._comm.bcast(self.local_seconds))

    def save(self) -> None:
        def write() -> None:
            with atomic_write(self._file) as temporary:
                temporary.write_text(self.entries.model_dump_json())

        self.entries.seconds = self.seconds()
        on_root(self._comm, write)

    def discard(self) -> None:
        """Delete the work, which is all in a folder that is named after its inputs."""

        def remove() -> None:
            self._claim.release()
            shutil.rmtree(self.folder)
            remove_if_empty(self.folder.parent)

        on_root(self._comm, remove)

    def _open(self) -> Entries | None:
        require_writable(self._file)
        self._claim.acquire()
        try:
            entries = Entries.model_validate_json(self._file.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            entries = None
        if entries is None or entries.version != _VERSION:
            raise InputError(
                f"{self._file}: this duhem cannot resume from it. Remove its folder to start anew."
            )
        return entries
