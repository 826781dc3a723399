"""A first guess at a solution from the earlier ones, which a smooth load path nearly spans."""

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.core.reductions import global_norm, sum_in_place
from duhem.fem.linear.stiffness import Stiffness

_MOST_GROWTH = 30
"""A guess whose residual is so many times the load is dropped. An indefinite matrix gives such."""


class Recycler:
    """Keeps the last `count` solutions. Every method is collective."""

    def __init__(self, of: Stiffness, count: int) -> None:
        self._of, self._added, self._version = of, 0, -1
        self._solutions, self._loads = np.zeros((2, count, of.size))
        self._products = np.zeros((count, count))

    def guess(self, load: Array) -> tuple[Array, Array]:
        """Their combination with the least error in energy, and its residual.

        The least residual would be bought with large errors in the soft modes, which throw Newton's
        method off in a nearly incompressible solid.
        """
        of, count = self._of, min(self._added, len(self._loads))
        solutions, loads = self._solutions[:count], self._loads[:count]
        if self._version != of.version:
            for solution, own in zip(solutions, loads, strict=True):
                own[:] = of.multiply(solution)
            self._products = sum_in_place(of.comm, self._solutions @ self._loads.T)
            self._version = of.version
        products = self._products[:count, :count]
        ridge = np.diag(1e-12 * products.diagonal() + 1e-300)
        sizes = np.linalg.solve(products + ridge, sum_in_place(of.comm, solutions @ load))
        residual = load - sizes @ loads
        if global_norm(of.comm, residual) <= _MOST_GROWTH * global_norm(of.comm, load):
            return sizes @ solutions, residual
        return np.zeros_like(load), load

    def add(self, solution: Array) -> None:
        """For the matrix of the last `guess`."""
        slot, self._added = self._added % len(self._loads), self._added + 1
        self._solutions[slot], self._loads[slot] = solution, self._of.multiply(solution)
        products = np.array([self._loads @ solution, self._solutions @ self._loads[slot]])
        self._products[slot], self._products[:, slot] = sum_in_place(self._of.comm, products)
