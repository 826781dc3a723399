"""A small level of multigrid, moved to rank 0. Messages would cost more than its arithmetic."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from mpi4py import MPI
from scipy import sparse

from duhem.base.arrays import Array
from duhem.base.parallel import on_root
from duhem.fem.core.exchange import Nodes, Route
from duhem.fem.linear.blocks import BlockMatrix
from duhem.fem.linear.smoother import padded


class Level(Protocol):
    """A matrix of multigrid, with those below it. Every method is collective."""

    load: Any
    x: Any

    def update(self, scale: float) -> bool | None:
        """As for a `Preconditioner`."""

    def cycle(self) -> None:
        """Set the owned rows of `x` from those of `load`, about as the matrix over `scale` does."""

    def close(self) -> None: ...


class Gathered:
    """A `Level`. On rank 0, `make` gives one for the whole matrix and all positions."""

    def __init__(
        self, matrix: BlockMatrix, positions: Array, make: Callable[[BlockMatrix, Array], Level]
    ) -> None:
        self._matrix, nodes, graph = matrix, matrix.nodes, matrix.graph
        self._nodes, self._blocks = (
            Route(nodes.comm, np.zeros(count, np.intp))
            for count in (nodes.owned, len(graph.columns))
        )
        rows, columns = (self._blocks.send(nodes.numbers[x]) for x in (graph.rows, graph.columns))
        positions, size = self._nodes.send(positions), nodes.total
        self.load, self.x = np.zeros((2, nodes.size, padded(matrix.width)), dtype="f4")
        self._turned = rows > columns
        self._level: Level | None = None

        def build() -> None:
            links = sparse.csr_array((rows >= 0, (rows, columns)), (size, size))
            alone = Nodes(MPI.COMM_SELF, size, np.zeros(0, np.intp))
            self._whole = whole = BlockMatrix(alone, matrix.width, links, True, matrix.compiler)
            keys = np.minimum(rows, columns) * size + np.maximum(rows, columns)
            places = np.searchsorted(whole.graph.rows * np.int64(size) + whole.graph.columns, keys)
            shape = len(whole.upper), len(keys)
            self._sums = sparse.csr_array(
                (np.ones(len(keys)), (places, np.arange(len(keys)))), shape
            )
            self._level = make(whole, positions)

        on_root(nodes.comm, build)

    def update(self, scale: float) -> bool | None:
        blocks = self._blocks.send(self._matrix.upper)

        def renew() -> bool | None:
            assert self._level
            upper, blocks[self._turned] = self._whole.upper, blocks[self._turned].mT
            upper[:] = (self._sums @ blocks.reshape(len(blocks), -1)).reshape(upper.shape)
            return self._level.update(scale)

        return on_root(self._matrix.nodes.comm, renew)

    def cycle(self) -> None:
        owned = self._matrix.nodes.owned
        values = self._nodes.send(self.load[:owned])
        if level := self._level:
            level.load[:] = values
            level.cycle()
            values = level.x
        self.x[:owned] = self._nodes.reply(values)

    def close(self) -> None:
        if self._level:
            self._level.close()
