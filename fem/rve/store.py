"""The folder beside an unfinished dataset: its finished paths, and the pool of the others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from duhem.base.errors import InputError
from duhem.base.locks import Claim
from duhem.base.outputs import guard, remove_if_empty
from duhem.material.data.dataset import Dataset, concatenate
from duhem.material.data.dataset_io import read_dataset, write_dataset


@dataclass
class Store:
    """Keeps each finished path as a dataset, which records the inputs that made it.

    A team claims a path by creating a file that must not exist yet. That needs no message between
    ranks, so no team waits while rank 0 is in a long step.
    """

    folder: Path
    provenance: dict[str, Any]

    def __post_init__(self) -> None:
        self._taken = self.folder / "taken"
        self._claim = Claim(self.folder / "lock", self.folder, "run")

    def open(self, paths: int, inputs: list[Path]) -> list[int]:
        """The numbers of the paths that are still to do. One rank calls this, and `close`."""
        guard(beside=[self._file(0), *self.finished()], inputs=inputs)
        self._claim.acquire()
        for file in self.finished():
            if read_dataset(file).provenance.get("inputs") != self.provenance["inputs"]:
                raise InputError(
                    f"{self.folder}: this holds paths from a run with other inputs. Repeat that "
                    "run to finish it, delete the folder, or choose another output."
                )
        self._empty_pool()
        self._taken.mkdir(exist_ok=True)
        return [number for number in range(paths) if not self._file(number).exists()]

    def take(self, numbers: list[int]) -> Iterator[int]:
        """Those of `numbers` that no other rank has taken by the time that they are asked for."""
        for number in numbers:
            try:
                (self._taken / str(number)).touch(exist_ok=False)
            except FileExistsError:
                continue
            yield number

    def keep(self, number: int, data: Dataset) -> None:
        write_dataset(replace(data, provenance=self.provenance), self._file(number))

    def finished(self) -> list[Path]:
        return list(self.folder.glob("path-*.h5"))

    def read(self, paths: int) -> Dataset:
        return concatenate([read_dataset(self._file(number)) for number in range(paths)])

    def close(self, discard: bool) -> None:
        """Let another run in, and delete the paths if they are no longer needed."""
        if self._claim.is_held:
            self._empty_pool()
            scraps = self.folder.glob(".path-*.h5")
            for file in (*scraps, *(self.finished() if discard else ())):
                file.unlink()
            self._claim.release()
            remove_if_empty(self._taken, self.folder)

    def _empty_pool(self) -> None:
        for file in self._taken.glob("*"):
            if file.name.isdecimal():
                file.unlink()

    def _file(self, number: int) -> Path:
        return self.folder / f"path-{number:05}.h5"
