"""The output folder of a solve: its lock, and where a run works until it has finished."""

import os
from collections.abc import Iterator
from pathlib import Path

from duhem.base.locks import Claim
from duhem.base.resume import unfinished
from duhem.fem.structure.output import checkpoint
from duhem.fem.structure.output.earlier_runs import remove_run, replace_results, require_replaceable
from duhem.fem.structure.output.results import HISTORY

_DIGEST_LENGTH = 12


class OutputFolder:
    """The folder that the user named. Only one rank opens it.

    If it holds the results of other inputs, the run works in a folder beside it, and replaces
    those results only when it has reached its last step.
    """

    def __init__(self, folder: Path, sources: list[Path]) -> None:
        """`sources` are the files that the solve has read, which must not be overwritten."""
        self._folder = self._place = folder
        self._sources, self._claim = sources, Claim(folder / ".solve.lock", folder, "solve")

    def open(self, inputs: str) -> Path:
        """Take the lock, and return the `place_for` this digest. `close` must follow."""
        require_replaceable(self._folder, self._sources)
        self._claim.acquire()
        self._place = self.place_for(inputs)
        if self._place != self._folder:
            require_replaceable(self._place, self._sources)
        return self._place

    def place_for(self, inputs: str) -> Path:
        """The folder in which a run works, given the digest of its inputs."""
        earlier = checkpoint.read_identity(self._folder)
        taken = earlier.inputs != inputs if earlier else (self._folder / HISTORY).exists()
        return self._unfinished_runs() / inputs[:_DIGEST_LENGTH] if taken else self._folder

    def converted_meshes(self) -> Iterator[Path]:
        """Those of the runs that have not finished."""
        name = f"{checkpoint.FOLDER}/{checkpoint.MESH}"
        yield from self._folder.glob(name)
        yield from self._unfinished_runs().glob(f"*/{name}")

    def publish(self, steps: int) -> None:
        """Let a run that has converged replace all earlier ones, finished or not."""
        if self._place != self._folder:
            require_replaceable(self._folder, self._sources)
            replace_results(self._folder, self._place, steps)
        checkpoint.discard(self._folder)
        for place in self._unfinished_runs().glob("[0-9a-f]" * _DIGEST_LENGTH):
            remove_run(place)

    def close(self) -> None:
        self._claim.release()

    def _unfinished_runs(self) -> Path:
        """The folder for runs that must not touch the earlier results yet.

        It lies beside the output, or inside it if the output's parent is not this run's to write
        in: if the output holds the working directory, is a mount point, or has a read-only parent.
        """
        folder = self._folder.resolve()
        alone = Path.cwd().is_relative_to(folder) or folder.is_mount()
        if alone or not os.access(folder.parent, os.W_OK):
            return self._folder / "unfinished"
        return unfinished(folder if self._folder.is_symlink() else self._folder)
