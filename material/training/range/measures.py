"""Measures of a history of strain, as the equations of one step. See docs/reference/range.md.

Splitting a step lowers none of them, so finer steps cannot clear a flag.
"""

from collections.abc import Callable

import numpy as np

from duhem.material.equations.algebra import invariants
from duhem.material.equations.expr import (
    Expr,
    Sym,
    absolute,
    inputs,
    lift,
    maximum,
    minimum,
    select,
    sqrt,
    weights,
)
from duhem.material.equations.monitor import DISSIPATION, PREFIX
from duhem.material.equations.step import DT, PREVIOUS_STRAIN, STRAIN
from duhem.material.equations.strain_measures import Kinematics

_ASIDE = 0.2
"""The sine of the angle by which a strain may stray from a direction and still have it."""
_TINY = 1e-30


class History:
    """Each measure comes over its limit. Only those that are asked for add to the state."""

    def __init__(self, first: int, strains: Sym = (*STRAIN, *PREVIOUS_STRAIN)) -> None:
        """`first` is the size of the model's own state. `strains` are the new and the last one."""
        self._first, self.entries = first, dict[str, Expr]()
        now, before = map(Kinematics, np.reshape(strains, (2, 6)))
        self._volume, self._shape, self._start = now.volume, now.shape(), before.shape()
        self._move, swelling = self._shape - self._start, now.volume - before.volume
        self._size = _norm(self._shape)
        self._travel = sqrt(self._move @ self._move + swelling * swelling / 3)
        # The size, times the cosine of three times the Lode angle.
        self._axial = 54**0.5 * _determinant(self._shape) / (self._shape @ self._shape + _TINY)

    def keep(self, name: str, new: Callable[[Sym], Sym]) -> Sym:
        """Add an entry to the state, whose new value is that function of its old one."""
        self.entries[name] = lift(new(self._old()))
        return self.entries[name]

    def _old(self) -> Sym:
        """The old value of the entry that is kept next."""
        return inputs("state", self._first + len(self.entries) + 1)[-1]

    def peak(self, name: str, now: Sym) -> Sym:
        return self.keep(name, lambda old: maximum(old, now))

    def ratio(self, measure: str) -> Sym:
        over = 1 / _number(measure)
        match measure:
            # A total only grows, so it is its own peak.
            case "duration":
                return self.keep("time", lambda old: self._later(old, over * DT))
            case "dissipation":
                return self.keep("dissipation", lambda old: old + over * DISSIPATION)
        return over * self._measure(measure)

    def _measure(self, name: str) -> Sym:
        size, start, move = self._size, self._start, self._move
        match name:
            case "shape":
                return size
            case "temperature":
                return absolute(inputs("external", 1)[0] - _number("middle_temperature"))
            case "compression" | "expansion":
                return self._volume
            case "stretching":
                return 2 * self._axial - size
            case "flattening":
                return -2 * self._axial - size
            case "shearing":
                return size - absolute(self._axial) / 0.75**0.5
            case "unseen":
                point = np.append(self._shape, _number("volume_factor") * self._volume)
                return _norm(_number("unseen_axes", 6, 6) @ point) - _ASIDE * _norm(point)
            case "unloading":
                # How far the size has fallen from its peak, where the step is nearest to rest.
                along, square = start @ move, move @ move
                share = minimum(maximum(-along, 0) / (square + _TINY), 1)
                least = sqrt(maximum(start @ start + share * (2 * along + share * square), 0))
                fallen = self._old() + _norm(start)
                self.keep("retreat", lambda _: maximum(fallen - size, 0))
                return fallen - least
            case "turning":
                area = sqrt(maximum((start @ start) * (move @ move) - (start @ move) ** 2, 0))
                across = area / (maximum(_norm(start), size) + _TINY) - _ASIDE * self._travel
                return self.keep("detour", lambda old: old + maximum(across, 0))
            case "rate":
                # A mean over a short time, so that a small jump has a finite rate.
                span = _number("rate_span")
                return self.keep("pace", lambda old: (span * old + self._travel) / (span + DT))
            case "slowness":
                fading = 1 / (1 + self._travel * (1 / _number("stride")))
                return self.keep("dwell", lambda old: self._later(old, DT) * fading)
        raise KeyError(name)

    def _later(self, clock: Sym, step: Sym) -> Sym:
        """A clock starts with the first strain, and rounding is none."""
        return clock + select(maximum(clock, self._size + absolute(self._volume) - 1e-12), step, 0)


def _number(name: str, *shape: int) -> Sym:
    return weights(PREFIX + name, shape)


def _norm(vector: Sym) -> Sym:
    return sqrt(vector @ vector)


def _determinant(e: Sym) -> Sym:
    """Of the deviator with these five components."""
    split, axial, (xy, xz, yz) = e[0] * 0.5**0.5, e[1] * 6**-0.5, e[2:] * 0.5**0.5
    rows = [[axial + split, xy, xz], [xy, axial - split, yz], [xz, yz, -2 * axial]]
    return invariants(np.array(rows))[2]
