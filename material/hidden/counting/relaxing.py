"""The stress of a Maxwell branch along the recorded paths, whatever their time steps.

It shares only the time rule with the Prony law of material/laws, since the search must try the time
rules of other codes too, and solves whole paths at once where a law takes one step.
"""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg.lapack import dtbtrs
from scipy.special import exprel, gammainc

from duhem.base.arrays import Array
from duhem.material.equations.time_rule import explicit_share
from duhem.material.hidden.counting.forms import Form, Term
from duhem.material.hidden.counting.records import Records
from duhem.material.tensors import pack

Rule = Callable[[Array], tuple[Array, Array]]
"""For steps of h relaxation times, the factors on the old elastic strain and on the strain
change."""


def _weighted(weight: Callable[[Array], Array | float]) -> Rule:
    """The θ-method, in which the rate at the step's start has the weight `weight(h)`."""

    def rule(h: Array) -> tuple[Array, Array]:
        early = h * weight(h)
        return np.maximum((1 - early) / (1 + h - early), -1), 1 / (1 + h - early)

    return rule


def _substeps(count: int) -> Rule:
    """Backward Euler in `count` equal substeps."""

    def rule(h: Array) -> tuple[Array, Array]:
        exponent = count * np.log1p(h / count)
        return np.exp(-exponent), exprel(-exponent) * (exponent + 1e-300) / (h + 1e-300)

    return rule


def _exponential(h: Array) -> tuple[Array, Array]:
    return np.exp(-h), exprel(-h)


RULES: dict[str, Rule] = {
    "exact": _exponential,
    "smooth": _exponential,
    "smooth with corners": _exponential,
    "midpoint": lambda h: (np.exp(-h), np.exp(-h / 2)),
    "trapezoid": lambda h: (np.exp(-h), (1 + np.exp(-h)) / 2),
    "strain first": lambda h: (np.exp(-h), np.exp(-h)),
    "strain last": lambda h: (np.exp(-h), np.ones_like(h)),
    "backward Euler": _weighted(lambda h: 0),
    "4 substeps": _substeps(4),
    "10 substeps": _substeps(10),
    "Crank-Nicolson": _weighted(lambda h: 0.5),
    "forward Euler": _weighted(lambda h: 1),
    "third order": _weighted(explicit_share),
}
"""The time rules that the search tries.

Computed data carries the error of its own rule, which would otherwise be fitted by false branches.
`exact` is for a strain that is linear within each step, and `smooth` for a curved one.
"""

_SWEEPS = 12
_IDENTITY = pack(np.eye(3))[:, None]


class Branch:
    """A Maxwell branch on these records."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._curvatures: dict[tuple[Term, str], tuple[Array, Array]] = {}

    def stresses(self, form: Form, rule: str, time: float) -> Array:
        """(k, 6, rows) the stress for each of the form's moduli."""
        records = self._records
        h = records.dt / time
        decay, gain = RULES[rule](h)
        weights = _curvature_weights(h) if rule in _CURVED else None
        stresses = []
        for term in form:
            change = records.change(term.strains)
            forcing = gain * change
            if weights is not None:
                if (term, rule) not in self._curvatures:
                    self._curvatures[term, rule] = _CURVED[rule](records, change)
                start, end = self._curvatures[term, rule]
                forcing += weights[0] * start + weights[1] * end
            if term.unimodular:
                now = term.strains[0] + _IDENTITY
                inflow = now - forcing[0] - decay * (now - change[0])
                strains = _viscous_inverse(records, decay, inflow)[None]
            else:
                strains = _recurrence(records, decay, forcing)
            stresses.append(term.stresses(strains))
        return np.concatenate(stresses)


def _recurrence(records: Records, decay: Array, forcing: Array) -> Array:
    """x = decay · (x of the row before) + forcing, as one bidiagonal solve."""
    bands = np.ones((2, len(decay)), order="F")
    bands[1] = np.roll(-decay * (records.step > 0), -1)
    solved, _ = dtbtrs(bands, forcing.reshape(-1, len(decay)).T, uplo="L", diag="U")
    return np.asarray(solved.T.reshape(forcing.shape))


def _curvature_weights(h: Array) -> tuple[Array, Array]:
    """What a cubic strain adds in a step, per unit of dt² ε̈ at its start and at its end."""
    h = np.maximum(h, 1e-12)
    mean, first, second = exprel(-h), gammainc(2, h) / h**2, 2 * gammainc(3, h) / h**3
    return (mean - 3 * second) / 6, (2 * mean - 6 * first + 3 * second) / 6


def _spline_curvatures(records: Records, change: Array) -> tuple[Array, Array]:
    """dt² ε̈ at both ends of each step, of the cubic splines between jumps."""
    curvatures, dt = np.zeros((2, *change.shape)), records.dt
    moving = dt > 1e-9 * records.durations[records.path]
    breaks = np.flatnonzero((records.step == 0) | ~moving | ~np.roll(moving, 1))
    for rows in np.split(np.arange(len(dt)), breaks):
        if len(rows) > 2:
            knots = np.cumsum(np.append(0, dt[rows]))
            values = np.cumsum(np.insert(change[..., rows], 0, 0, axis=-1), axis=-1)
            second = CubicSpline(knots, values, axis=-1)(knots, 2)
            curvatures[..., rows] = np.stack([second[..., :-1], second[..., 1:]]) * dt[rows] ** 2
    return curvatures[0], curvatures[1]


def _limited_curvatures(records: Records, change: Array) -> tuple[Array, Array]:
    """The same from the neighbouring steps, limited so that a corner does not spread."""
    dt = records.dt
    rate = change / np.where(dt > 0, dt, np.inf)
    span = (dt + np.roll(dt, 1)) / 2
    before = records.change(rate) / np.where(span > 0, span, np.inf)
    after = np.roll(before, -1, axis=-1)
    opening = (records.step == 0) | ((records.step == 1) & (np.roll(dt, 1) == 0))
    before, after = np.where(opening, after, before), np.where(np.roll(opening, -1), before, after)
    limit = 3 * np.minimum(np.abs(before), np.abs(after))
    curvature = np.clip((before + after) / 2, -limit, limit) * dt**2
    return curvature, curvature


_CURVED = {"smooth": _spline_curvatures, "smooth with corners": _limited_curvatures}


def _viscous_inverse(records: Records, decay: Array, inflow: Array) -> Array:
    """Cv⁻¹, where every step of Cv is linear and is then scaled to a determinant of 1.

    The scales are close to 1, so a few sweeps over whole paths find them.
    """
    first = records.step == 0
    inflow = inflow + first * decay * _IDENTITY
    scale = np.ones(len(decay))
    for _ in range(_SWEEPS):
        viscous = _recurrence(records, scale * decay, scale * inflow)
        cofactor, normaliser = _cofactor(viscous)
        if np.abs(normaliser - 1).max() < 1e-7:
            break
        scale = _cofactor(decay * np.roll(viscous * normaliser, 1, axis=1) * ~first + inflow)[1]
    return np.asarray(cofactor * normaliser**2)


def _cofactor(A: Array) -> tuple[Array, Array]:
    """The cofactor of a (6, rows) field, and its determinant to the power −1/3."""
    a, b, c, d, e, f = A
    cofactor = np.array(
        [b * c - f * f, a * c - e * e, a * b - d * d, e * f - c * d, d * f - b * e, d * e - a * f]
    )
    determinant = a * cofactor[0] + d * cofactor[3] + e * cofactor[4]
    return cofactor, 1 / np.cbrt(np.clip(determinant, 1, 1e30))
