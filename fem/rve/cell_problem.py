"""Equilibrium of a periodic cell under mixed control, with as few material updates as possible.

An update costs as much as twenty iterations of a linear solve, and its tangent twice that again. So
a stiffness is kept while Newton's method still converges well with it. The last correction of an
increment is applied to the mean stress through that stiffness, without another update.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Flags
from duhem.fem.core.moduli import initial_moduli
from duhem.fem.core.reductions import global_norm
from duhem.fem.rve.cell import Cell, Solver, Totals
from duhem.fem.stepping.problem import Evaluation
from duhem.fem.stepping.state import same_direction
from duhem.material.contract import Material
from duhem.material.tensors import deviator, norm

PER_KELVIN = 2.0**-16
"""About the expansion of a metal, which makes a temperature comparable with a strain."""
_ACCURACY = (0.01, 0.1)
"""The range of a linear solve's relative residual. More digits would not speed Newton up."""
_LAST_ACCURACY = 0.1
_LARGE_RESIDUAL = 3e-3
"""Above this relative residual, points are starting or ceasing to flow, and tangents change."""
_MOST_MAGNIFIED = 30.0
"""Near incompressibility magnifies a residual. That counts for a factor of up to this."""
_SLOW_CONVERGENCE = 0.2
"""An old stiffness is replaced if an iteration with it leaves this fraction of the residual."""
_MAX_TANGENT_AGE = 8
"""An increment does not start with a stiffness that is older than this many trials."""


@dataclass
class _Attempt:
    """One attempt at an increment."""

    load_factors: Array
    dt: float
    large_residual: bool | None = None
    """Whether its first residual was large."""
    last_norm: float = math.inf
    """The norm of the residual that it last corrected."""


class CellProblem:
    """The `Problem` of a periodic cell.

    There are ten load factors. Each of the first nine is an entry of F̄ − I or, where that entry is
    `free`, the entry of the mean stress P divided by `modulus`. The last is the rise of the
    temperature above `start`, times `PER_KELVIN`.
    """

    length = 1.0

    def __init__(
        self, cell: Cell, free: Flags, solver: Solver, tolerance: float, start: float
    ) -> None:
        self._start = start
        self._cell, self._free, self._solver, self._tolerance = cell, free, solver, tolerance
        self.comm, self.unknowns = cell.comm, cell.unknowns(free)
        self.rate_independent = all(material.rate_independent for material in cell.materials)
        least, greatest = np.transpose([initial_moduli([material]) for material in cell.materials])
        self.modulus, contrast = greatest.max(), (greatest / (least + 1e-12 * greatest)).max()
        self._large = _LARGE_RESIDUAL * np.clip(contrast / 10, 1, _MOST_MAGNIFIED)
        self.masses = np.where(self.unknowns < cell.size - 9, 1 / cell.nodes, 1.0)
        self.mean_F, self.mean_P = np.eye(3), np.zeros((3, 3))
        self.totals = Totals(0.0, 0.0, False)
        """The energy is the last increment's. The dissipation and the range cover the path."""
        self._attempt: _Attempt | None = None
        self._load_factors = self._load_change = np.zeros(10)
        self._means = np.array([self.mean_F.ravel(), self.mean_P.ravel()])
        self._force = self._peak_force = 0.0
        self._needs_tangent, self._tangent_age = True, 0
        self._diagonal: Array | float = 0.0
        self._random = np.random.default_rng(self.comm.rank)
        self._softest = lru_cache(1)(partial(_softest, cell.materials))

    def constrain(self, x: Array, load_factors: Array) -> Array:
        return np.concatenate([x[:-9], np.where(self._free, x[-9:], load_factors[:9])])

    def evaluate(self, x: Array, load_factors: Array, dt: float) -> Evaluation | None:
        attempt = self._attempt
        if (
            attempt is None
            or attempt.dt != dt
            or not np.array_equal(attempt.load_factors, load_factors)
        ):
            continues = same_direction(load_factors - self._load_factors, self._load_change)
            self._needs_tangent |= attempt is not None or not continues
            attempt = self._attempt = _Attempt(load_factors, dt)
        self._x = x
        if (trial := self._try(x, load_factors, dt, self._needs_tangent)) is None:
            self._needs_tangent = True
            return None
        self._residual, force_squares = trial
        self._force = max(self._peak_force, math.sqrt(self.comm.allreduce(force_squares)))
        self._tangent_age = 0 if self._needs_tangent else self._tangent_age + 1
        self._needs_tangent = (
            self._tangent_age > 0
            and global_norm(self.comm, self._residual) > _SLOW_CONVERGENCE * attempt.last_norm
        )
        return Evaluation(self._residual, force_squares)

    def trial_residual(self, x: Array, load_factors: Array, dt: float) -> Array | None:
        return None if (trial := self._try(x, load_factors, dt, False)) is None else trial[0]

    def correction(
        self, residual: Array, prescribed_change: Array | None, shift: float
    ) -> Array | None:
        assert self._attempt is not None
        if prescribed_change is not None:
            residual = residual + self._cell.multiply(prescribed_change)[self.unknowns]
        if (size := global_norm(self.comm, residual)) == 0:
            return np.zeros(self._cell.size)
        large_residual = bool(size > self._large * self._force)
        needed = self._tolerance * self._force / size
        self._attempt.last_norm = size
        if self._attempt.large_residual is None:
            self._attempt.large_residual = large_residual
        # The next trial needs no tangent if it is likely to be the last.
        self._needs_tangent |= (large_residual and needed < 0.1) or bool(shift)
        self._diagonal = shift * self.masses if shift else 0.0
        return self.solve_again(residual, float(np.clip(0.3 * needed, *_ACCURACY)))

    def linearise(self, reassemble: bool) -> bool:
        assert self._attempt is not None
        if self._tangent_age:
            self._needs_tangent = True
            return self.evaluate(self._x, self._attempt.load_factors, self._attempt.dt) is not None
        return True

    def is_positive_definite(self, shift: float) -> bool:
        self._diagonal = shift * self.masses if shift else 0.0
        return self._solver.is_positive_definite(
            self._random.normal(size=len(self.unknowns)), self._diagonal
        )

    def solve_again(self, residual: Array, accuracy: float) -> Array | None:
        return self._solver.solve(-residual, accuracy, self._diagonal)

    def accuracy_for(self, residual: Array, error: float) -> float:
        """Any will do: no support takes up the net force that a solve leaves."""
        return 1.0

    def overstep(self, start: Array, load_factors: Array) -> float:
        return 0.0

    def may_buckle(self, dt: float) -> bool:
        """Without holes or a prescribed stress, it takes a stress comparable to the moduli."""
        assert self._attempt is not None
        if self._cell.porous or self._attempt.load_factors[:9][self._free].any():
            return True
        F, P = self._means.reshape(2, 3, 3)
        shear, bulk = self._softest(0.0 if self.rate_independent else float(f"{dt:.1g}"))
        return bool(norm(deviator(P @ F.T)) > 0.2 * shear or norm(P @ F.T) > 0.02 * bulk)

    def random_vector(self, seed: int) -> Array:
        return np.random.default_rng([seed, self.comm.rank]).normal(size=len(self.unknowns))

    def displacement_sizes(self, x: Array) -> Array:
        return np.abs(x[-9:])

    def reactions(self) -> Array:
        return np.array(self._means[1] * self._cell.volume)

    def commit(self) -> Array | None:
        assert self._attempt is not None
        new, old = self._cell.commit(), self.totals
        left_range = old.left_range or new.left_range
        dissipation = old.dissipation + new.dissipation
        self.totals = replace(new, dissipation=dissipation, left_range=left_range)
        error = self._solver.estimate(self._residual, _LAST_ACCURACY, self._diagonal)
        means = self._means
        if error is not None:
            means = means - [error[-9:], self._cell.multiply(error)[-9:] / self._cell.volume]
        self.mean_F, self.mean_P = means.reshape(2, 3, 3)
        self._load_change = self._attempt.load_factors - self._load_factors
        self._load_factors = self._attempt.load_factors
        self._needs_tangent = (
            bool(self._attempt.large_residual) or self._tangent_age >= _MAX_TANGENT_AGE
        )
        self._attempt, self._peak_force = None, self._force
        return error

    def energies(self) -> tuple[float, float]:
        return self.totals.energy, self.totals.dissipation

    def save(self) -> Any:
        results = self.totals, self.mean_F, self.mean_P
        loading = self._load_factors, self._load_change, self._peak_force
        return self._cell.save(), results, loading

    def restore(self, saved: Any) -> None:
        cell, results, loading = saved
        self._cell.restore(cell)
        self.totals, self.mean_F, self.mean_P = results
        self._load_factors, self._load_change, self._peak_force = loading

    def _try(
        self, x: Array, load_factors: Array, dt: float, tangent: bool
    ) -> tuple[Array, float] | None:
        temperature = self._start + load_factors[9] / PER_KELVIN
        if (trial := self._cell.forces(x, dt, temperature, tangent)) is None:
            return None
        forces, force_squares = trial
        self._means = np.array([np.eye(3).ravel() + x[-9:], forces[-9:] / self._cell.volume])
        forces[-9:] -= np.where(self._free, load_factors[:9], 0) * self.modulus * self._cell.volume
        return forces[self.unknowns], force_squares


def _softest(materials: list[Material], dt: float) -> tuple[float, float]:
    """The smallest shear-like and bulk-like moduli among the materials, in a step of dt."""
    least, greatest = np.min([initial_moduli([material], dt) for material in materials], axis=0)
    return least, greatest
