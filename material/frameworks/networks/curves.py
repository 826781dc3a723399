"""The smooth functions of temperature from which learned curves are made.

Together they span the natural cubic splines through the knots. Past the knots they level off, so a
curve stays bounded at any temperature.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from duhem.base.arrays import Array
from duhem.material.equations.expr import Sym, maximum, minimum, tanh

_REACH = 0.5
"""How far a curve goes on past the knots, as a share of half their span."""


@dataclass(frozen=True)
class Features:
    """The values of those functions at one temperature."""

    linear: Sym
    """From −1 at the first knot to 1 at the last."""
    reciprocal: Sym
    """The same, but linear in 1/T, as the logarithm of an Arrhenius rate is."""
    bends: Sym

    @classmethod
    def of(cls, vector: Sym) -> "Features":
        return cls(vector[0], vector[1], vector[2:])

    @property
    def vector(self) -> Sym:
        return np.array([self.linear, self.reciprocal, *self.bends])


class Basis:
    """`fixed` keeps a number as a weight that is not trained, and gives its symbol."""

    def __init__(self, knots: tuple[float, ...], fixed: Callable[[str, Array], Sym]) -> None:
        ends = np.array([knots[0], knots[-1]])
        places = np.interp(knots, ends, [-1, 1])
        self._ends = fixed("temperature.ends", ends)
        self._places = fixed("temperature.knots", places)
        self._bends = fixed("temperature.bends", _bends(places))

    def straight(self, temperature: Sym) -> Sym:
        """`Features.linear`, but going on for ever."""
        low, high = self._ends
        return (temperature - (low + high) / 2) * (2 / (high - low))

    def at(self, temperature: Sym) -> Features:
        (low, high), u = self._ends, _levelled(self.straight(temperature))
        reciprocal = _levelled(
            (2 * (1 / low) - 2 * (1 / temperature)) * (1 / (1 / low - 1 / high)) - 1
        )
        powers = np.array([1, u, *maximum(u - self._places, 0) ** 3])
        return Features(u, reciprocal, self._bends @ powers)


def _levelled(u: Sym) -> Sym:
    inside = minimum(maximum(u, -1), 1)
    return inside + _REACH * tanh((u - inside) * (1 / _REACH))


def _bends(places: Array) -> Array:
    """(knots − 2, 2 + knots) each bend's coefficients of 1, u and the (u − knot)₊³.

    They are the splines that are orthogonal both at the knots and in their curvature. The smoothest
    has the size 1. Rougher ones are smaller, which makes them dear in training.
    """
    spline = CubicSpline(places, np.eye(len(places)), bc_type="natural")
    curvatures = spline(np.linspace(-1, 1, 400), 2)
    roughness, shapes = (x[..., 2:] for x in np.linalg.eigh(curvatures.T @ curvatures))
    shapes = shapes * np.sign(shapes[0]) / np.abs(shapes).max(axis=0)
    sizes = (roughness[:1] / roughness) ** 0.25
    slopes, cubes = spline(-1, 1), np.diff(spline.c[0], axis=0, prepend=0, append=0)
    return np.asarray((np.vstack([spline(-1) + slopes, slopes, cubes]) @ (shapes * sizes)).T)
