"""The linear equations of a structure."""

from collections.abc import Iterable

import numpy as np
from dolfinx import fem

from duhem.base.arrays import Array, Flags, Indices
from duhem.fem.core.exchange import Nodes
from duhem.fem.core.kernels import Compiler
from duhem.fem.elements.batches import Cells
from duhem.fem.linear.blocks import BlockMatrix, incidence
from duhem.fem.linear.chosen import ChosenSolver
from duhem.fem.linear.solvers import LinearSolver, Plan
from duhem.fem.linear.stiffness import Stiffness
from duhem.fem.structure.solver_options import Solver
from duhem.fem.structure.ties import Ties


class LinearSystem:
    """Vectors are this rank's own entries. Every method is collective, `close` included."""

    def __init__(
        self,
        space: fem.FunctionSpace,
        nodes: Nodes,
        fixed: Indices,
        unsymmetric: Flags | None,
        incompressible: bool,
        settings: Solver,
        source: str,
        compiler: Compiler,
        ties: Ties | None,
    ) -> None:
        """`fixed` lists the entries that are prescribed, or that follow others by the `ties`.
        `unsymmetric` marks the cells whose matrices are so, and is None if no rank has any."""
        self._numbers, dim = space.dofmap.list, space.dofmap.index_map_bs
        cells = incidence(np.arange(len(self._numbers))[:, None], self._numbers, nodes.size)
        skewed = None if unsymmetric is None else cells.T @ unsymmetric
        matrix = BlockMatrix(nodes, dim, cells.T.tocsr() @ cells, skewed is None, compiler, skewed)
        positions = space.tabulate_dof_coordinates()[: nodes.owned]
        self.stiffness = Stiffness(matrix, positions, fixed, ties)
        plan = Plan.of(nodes.comm, dim * nodes.total, dim, settings.method, incompressible)
        self._own = LinearSolver(self.stiffness, plan)
        self._solver: LinearSolver | ChosenSolver = self._own
        if settings.petsc:
            self._solver = ChosenSolver(self.stiffness, plan.method, settings.petsc, source)

    @property
    def description(self) -> dict[str, object]:
        return {
            "method": self._solver.method,
            "symmetric": self.stiffness.symmetric,
            "iterations": self._solver.iterations,
        }

    def assemble(self, parts: Iterable[tuple[Cells, Array]], u: Array) -> bool:
        """Sum batches of cells and their matrices, (cells, n, n), at the displacement u. Return
        whether all is finite."""
        self.stiffness.displace(u.reshape(-1, self.stiffness.matrix.width))
        self.stiffness.matrix.clear()
        return self.add(parts)

    def add(self, parts: Iterable[tuple[Cells, Array]]) -> bool:
        """`assemble`, on top of the matrix as it is."""
        for cells, K in parts:
            self.stiffness.matrix.add(self._numbers[cells], K)
        return self.stiffness.renew()

    def summed(self, parts: Iterable[tuple[Cells, Array]]) -> Array:
        """The load from batches of cells and the forces on their nodes."""
        matrix = self.stiffness.matrix
        sums = (matrix.summed(self._numbers[cells], forces) for cells, forces in parts)
        return self.stiffness.conjugate(sum(sums, np.zeros((matrix.nodes.size, matrix.width))))

    def is_positive_definite(self, noise: Array) -> bool:
        """Whether the supported matrix is positive definite. `noise` is a random load."""
        # A preconditioner that the case chose may not reveal an indefinite matrix.
        return self._own.is_positive_definite(noise)

    def solve(self, load: Array, accuracy: float) -> Array | None:
        """Solve with the supported matrix, or return None if the solver fails.

        The solution is zero at the prescribed entries, and the load is set to zero there. Its
        residual is at most `accuracy` times the load.
        """
        load[self.stiffness.fixed] = 0
        if (solution := self._solver.solve(load, accuracy)) is not None:
            solution[self.stiffness.fixed] = 0
        return solution

    def close(self) -> None:
        for solver in dict.fromkeys([self._own, self._solver]):
            solver.close()
