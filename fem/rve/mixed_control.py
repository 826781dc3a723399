"""Equilibrium of a periodic cell under mixed control, with as few material updates as will do.

An update costs as much as twenty iterations of a linear solve, and its tangent twice that again.
So a stiffness is kept while it still works, and the last correction of an increment is applied
to the mean stress by that stiffness, without another update.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Flags
from duhem.fem.core.moduli import initial_moduli
from duhem.fem.rve.cell import Cell, Solver, Totals
from duhem.fem.stepping.problem import Balance
from duhem.fem.stepping.state import continues
from duhem.material.contract import Material
from duhem.material.tensors import deviator, norm

_ACCURACY = (0.01, 0.1)
"""The range of a linear solve's relative residual. More digits would not speed Newton up."""
_LAST_ACCURACY = 0.1
_ROUGH = 3e-3
"""Above this relative residual, points are starting or ceasing to flow, and tangents change."""
_SLOW = 0.2
"""An old stiffness is replaced if an iteration with it leaves this share of the residual."""
_LIFE = 8
"""An increment does not start with a stiffness that is older than this many tries."""


@dataclass
class _Attempt:
    """One attempt at an increment."""

    drive: Array
    dt: float
    rough: bool | None = None
    """Whether its first residual was."""
    corrected: float = math.inf
    """The norm of the residual that it last corrected."""


class MixedControl:
    """The `Problem` of a cell. The drive is F̄ − I, or the mean P over `modulus` where free."""

    length = 1.0

    def __init__(self, cell: Cell, free: Flags, solver: Solver, tolerance: float) -> None:
        self._cell, self._free, self._solver, self._tolerance = cell, free, solver, tolerance
        self.comm, self.unknowns = cell.comm, cell.unknowns(free)
        self.rate_independent = all(material.rate_independent for material in cell.materials)
        self.modulus = initial_moduli(cell.materials)[1]
        self.masses = np.where(self.unknowns < cell.size - 9, 1 / cell.nodes, 1.0)
        self.mean_F, self.mean_P = np.eye(3), np.zeros((3, 3))
        self.totals = Totals(0.0, 0.0, False)
        """Those of the last increment, but with the dissipation and the range of the whole path."""
        self._attempt: _Attempt | None = None
        self._drive = self._change = np.zeros(9)
        self._means = np.array([self.mean_F.ravel(), self.mean_P.ravel()])
        self._force = self._peak_force = 0.0
        self._renew, self._age = True, 0
        self._diagonal: Array | float = 0.0
        self._noise = np.random.default_rng(self.comm.rank)
        self._softest = lru_cache(1)(partial(_softest, cell.materials))

    def constrain(self, x: Array, drive: Array) -> Array:
        return np.concatenate([x[:-9], np.where(self._free, x[-9:], drive)])

    def balance(self, x: Array, drive: Array, dt: float) -> Balance | None:
        attempt = self._attempt
        if attempt is None or attempt.dt != dt or not np.array_equal(attempt.drive, drive):
            self._renew |= attempt is not None or not continues(drive - self._drive, self._change)
            attempt = self._attempt = _Attempt(drive, dt)
        self._x = x
        if (tried := self._try(x, drive, dt, self._renew)) is None:
            self._renew = True
            return None
        self._residual, squares = tried
        self._force = max(self._peak_force, math.sqrt(self.comm.allreduce(squares)))
        self._age = 0 if self._renew else self._age + 1
        self._renew = self._age > 0 and self._norm(self._residual) > _SLOW * attempt.corrected
        return Balance(self._residual, squares)

    def probe(self, x: Array, drive: Array, dt: float) -> Array | None:
        return None if (tried := self._try(x, drive, dt, False)) is None else tried[0]

    def correction(self, residual: Array, gap: Array | None, shift: float) -> Array | None:
        assert self._attempt is not None
        if gap is not None:
            residual = residual + self._cell.multiply(gap)[self.unknowns]
        if (size := self._norm(residual)) == 0:
            return np.zeros(self._cell.size)
        rough, needed = size > _ROUGH * self._force, self._tolerance * self._force / size
        self._attempt.corrected = size
        if self._attempt.rough is None:
            self._attempt.rough = rough
        # The next try needs no tangent if it is likely to be the last.
        self._renew |= (rough and needed < 0.1) or bool(shift)
        self._diagonal = shift * self.masses if shift else 0.0
        return self.resolve(residual, float(np.clip(0.3 * needed, *_ACCURACY)))

    def linearise(self, afresh: bool) -> bool:
        assert self._attempt is not None
        if self._age:
            self._renew = True
            return self.balance(self._x, self._attempt.drive, self._attempt.dt) is not None
        return True

    def is_positive(self, shift: float) -> bool:
        self._diagonal = shift * self.masses if shift else 0.0
        return self._solver.is_positive(self._noise.normal(size=len(self.unknowns)), self._diagonal)

    def resolve(self, residual: Array, accuracy: float) -> Array | None:
        return self._solver.solve(-residual, accuracy, self._diagonal)

    def may_buckle(self, dt: float) -> bool:
        """In a dense cell whose strain is prescribed, only a stress like the moduli can."""
        assert self._attempt is not None
        if self._cell.porous or self._attempt.drive[self._free].any():
            return True
        F, P = self._means.reshape(2, 3, 3)
        shear, bulk = self._softest(0.0 if self.rate_independent else float(f"{dt:.1g}"))
        return bool(norm(deviator(P @ F.T)) > 0.2 * shear or norm(P @ F.T) > 0.02 * bulk)

    def noise(self, seed: int) -> Array:
        return np.random.default_rng([seed, self.comm.rank]).normal(size=len(self.unknowns))

    def motions(self, x: Array) -> Array:
        return np.abs(x[-9:])

    def reactions(self) -> Array:
        return np.array(self._means[1] * self._cell.volume)

    def commit(self) -> Array | None:
        assert self._attempt is not None
        new, old = self._cell.commit(), self.totals
        left_range = old.left_range or new.left_range
        self.totals = Totals(new.energy, old.dissipation + new.dissipation, left_range)
        error, means = self.resolve(-self._residual, _LAST_ACCURACY), self._means
        if error is not None:
            means = means - [error[-9:], self._cell.multiply(error)[-9:] / self._cell.volume]
        self.mean_F, self.mean_P = means.reshape(2, 3, 3)
        self._drive, self._change = self._attempt.drive, self._attempt.drive - self._drive
        self._renew = bool(self._attempt.rough) or self._age >= _LIFE
        self._attempt, self._peak_force = None, self._force
        return error

    def energies(self) -> tuple[float, float]:
        return self.totals.energy, self.totals.dissipation

    def save(self) -> Any:
        own = self.totals, self.mean_F, self.mean_P, self._drive, self._change, self._peak_force
        return self._cell.save(), own

    def restore(self, saved: Any) -> None:
        self._cell.restore(saved[0])
        self.totals, self.mean_F, self.mean_P, self._drive, self._change, self._peak_force = saved[
            1
        ]

    def reported(self, saved: Any) -> None:
        pass

    def _try(self, x: Array, drive: Array, dt: float, tangent: bool) -> tuple[Array, float] | None:
        if (tried := self._cell.forces(x, dt, tangent)) is None:
            return None
        forces, squares = tried
        self._means = np.array([np.eye(3).ravel() + x[-9:], forces[-9:] / self._cell.volume])
        forces[-9:] -= np.where(self._free, drive, 0) * self.modulus * self._cell.volume
        return forces[self.unknowns], squares

    def _norm(self, residual: Array) -> float:
        return math.sqrt(self.comm.allreduce(float(residual @ residual)))


def _softest(materials: list[Material], dt: float) -> tuple[float, float]:
    """The least of the materials' least moduli in a step of dt, and of their greatest."""
    least, greatest = np.min([initial_moduli([material], dt) for material in materials], axis=0)
    return least, greatest
