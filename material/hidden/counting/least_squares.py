"""Least squares for an elastic response in parallel with given mechanisms.

The moduli enter linearly and are projected out, which leaves a few times and thresholds to
Levenberg-Marquardt.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from duhem.base.arrays import Array
from duhem.material.hidden.counting import yielding
from duhem.material.hidden.counting.elastic_part import elastic_spaces
from duhem.material.hidden.counting.forms import free_forms, plain_forms
from duhem.material.hidden.counting.records import Records
from duhem.material.hidden.counting.relaxing import Branch

EXACT = 1e-6
"""A relative error below this is taken for rounding."""
_DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True)
class Mechanism:
    kind: Literal["relaxing", "yielding", "viscoplastic"]
    parameters: tuple[float, ...]
    """The logarithm of the relaxation time, or those of yielding.py."""


@dataclass(frozen=True)
class Variant:
    """The modelling choices of a fit, other than its mechanisms."""

    elastic: int = 0
    """The index of the elastic response's space in `Problem.spaces`."""
    form: str = "small strain"
    rule: str = "exact"
    measure: str = "Hencky strain"
    """The name of the form whose strain drives the yielding mechanisms."""


@dataclass(frozen=True, eq=False)
class Fit:
    """Errors are squared, and relative to the whole stress."""

    mechanisms: tuple[Mechanism, ...]
    variant: Variant
    moduli: list[Array]
    residual: Array
    error: float
    unknowns: int

    @property
    def count(self) -> int:
        return len(self.mechanisms)

    @property
    def timed(self) -> bool:
        return any(mechanism.kind != "yielding" for mechanism in self.mechanisms)


class Problem:
    """Fits given mechanisms to the records, and scores the fits."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.plain = plain_forms(records)
        self.free = free_forms(records, self.plain)
        self.spaces = elastic_spaces(records, self.plain)
        self._left = [records.stress - space @ records.stress @ space for space in self.spaces]
        steps = records.dt[records.dt > 0] if records.dt.any() else np.ones(1)
        self.times = float(np.quantile(steps, 0.02)), float(max(records.durations.max(), steps[0]))
        """From about the shortest step to the longest path."""
        self.work = 0.0
        """The arithmetic done so far, counted from the sizes of the arrays and never timed. One
        unit is roughly a second on one core."""
        self._branch = Branch(records)
        self._relaxing = lru_cache(48)(self._relaxing_columns)
        self._yielding = lru_cache(48)(self._yielding_columns)

    def columns(self, mechanism: Mechanism, variant: Variant) -> Array:
        """(k, entries) the mechanism's stress for each of its moduli."""
        if mechanism.kind == "relaxing":
            return self._relaxing(mechanism.parameters[0], variant.form, variant.rule)
        return np.asarray(self._yielding(mechanism.parameters, variant.measure)[0])

    def stresses(self, fit: Fit) -> list[Array]:
        """The (entries,) stress of each mechanism."""
        pairs = zip(fit.mechanisms, fit.moduli, strict=True)
        return [moduli @ self.columns(mechanism, fit.variant) for mechanism, moduli in pairs]

    def solve(self, mechanisms: tuple[Mechanism, ...], variant: Variant) -> Fit:
        """The best moduli, with the mechanisms' parameters as they are."""
        return self._solve(mechanisms, variant)[0]

    def refine(self, mechanisms: tuple[Mechanism, ...], variant: Variant, steps: int = 25) -> Fit:
        """The best moduli and parameters near these."""
        fit, span = self._solve(mechanisms, variant)
        damping = 1e-4
        for _ in range(steps if mechanisms else 0):
            jacobian = span.outside(self._jacobian(fit))
            sizes = np.linalg.norm(jacobian, axis=1)
            sizes = np.maximum(sizes, 1e-6 * sizes.max() + 1e-100)
            matrix, side = (
                jacobian @ jacobian.T / np.outer(sizes, sizes),
                jacobian @ fit.residual / sizes,
            )
            # A parameter that presses against its bound stays out of the step.
            moving = self._shifted(fit, 1e-9 * np.sign(side)) != _parameters(fit)
            matrix, side = matrix * np.outer(moving, moving), side * moving
            before = fit
            for _ in range(4):
                move = np.linalg.solve(matrix + damping * np.eye(len(side)), side) / sizes
                trial = self._solve(_placed(fit, self._shifted(fit, move.clip(-1, 1))), variant)
                if trial[0].error < fit.error:
                    (fit, span), damping = trial, damping / 10
                    break
                damping = max(30 * damping, 1e-3)
            enough = max(0.01 * self.misfit(fit), 0.3 * fit.error / len(fit.residual))
            if before.error - fit.error < enough or fit.error < EXACT**2 / 100:
                break
        return fit

    def misfit(self, fit: Fit) -> float:
        """The part of a fit's squared error that is not noise."""
        return self.correlated_part(fit.residual)

    def correlated_part(self, values: Array) -> float:
        """A lower bound on the part of the sum of squares that is correlated from row to row."""
        first, second = self.records.neighbours
        products = values[first] * values[second]
        return max(float(products.sum() - 2.5 * np.linalg.norm(products)), 0)

    def variance(self, fit: Fit, where: Array) -> float:
        """The variance of one residual, or that weighted by `where` squared if it is larger."""
        entries = len(fit.residual)
        weighted = float(np.sum((fit.residual * where) ** 2) / (where @ where + 1e-300))
        return max(weighted, fit.error / entries) * entries / max(entries - fit.unknowns, 1)

    def cost(self, fit: Fit) -> float:
        """Schwarz's criterion: the error, with a price on every unknown."""
        entries = len(fit.residual)
        free = self.records.multiaxial and fit.variant.form in self.free
        if fit.unknowns > entries / (5 if free else 2) and (fit.count or fit.variant.elastic):
            return np.inf
        return float(entries * np.log(fit.error + EXACT**2) + fit.unknowns * np.log(entries))

    def _solve(self, mechanisms: tuple[Mechanism, ...], variant: Variant) -> tuple[Fit, "_Span"]:
        blocks = [self.columns(mechanism, variant) for mechanism in mechanisms]
        left = self._left[variant.elastic]
        span = _Span(self.spaces[variant.elastic], np.concatenate([left[None][:0], *blocks]))
        width = len(span.columns)
        self.work += 1e-10 * len(left) * (span.rank + 60) * (width + 8)
        moduli = span.weights(left)
        residual = left - moduli @ span.columns
        unknowns = span.rank + sum(len(mechanism.parameters) for mechanism in mechanisms)
        parts = np.split(moduli, np.cumsum([len(block) for block in blocks], dtype=int))[:-1]
        return Fit(mechanisms, variant, parts, residual, float(residual @ residual), unknowns), span

    def _jacobian(self, fit: Fit) -> Array:
        """(parameters, entries) the derivatives of the fitted stress, by forward differences."""
        jacobian = []
        for mechanism, moduli in zip(fit.mechanisms, fit.moduli, strict=True):
            if mechanism.kind == "relaxing":
                time, variant = mechanism.parameters[0] + _DIFFERENCE_STEP, fit.variant
                perturbed = self._relaxing_columns(time, variant.form, variant.rule)[None]
            else:
                perturbed = self._yielding(mechanism.parameters, fit.variant.measure)[1:]
            jacobian.append(
                moduli @ (perturbed - self.columns(mechanism, fit.variant)) / _DIFFERENCE_STEP
            )
        return np.concatenate(jacobian)

    def _shifted(self, fit: Fit, move: Array) -> Array:
        times = np.log(np.array(self.times) * [0.03, 100])[:, None]
        limits = np.stack([yielding.LOWER, yielding.UPPER])
        lower, upper = np.hstack(
            [
                times if m.kind == "relaxing" else limits[:, : len(m.parameters)]
                for m in fit.mechanisms
            ]
        )
        return np.asarray(np.clip(_parameters(fit) + move, lower, upper))

    def _relaxing_columns(self, log_time: float, form: str, rule: str) -> Array:
        terms = (self.plain | self.free)[form]
        stresses = self._branch.stresses(terms, rule, np.exp(log_time))
        self.work += 1e-8 * stresses.size + 1e-4 * len(terms)
        return self.records.observe(stresses)

    def _yielding_columns(self, parameters: tuple[float, ...], measure: str) -> Array:
        """(1 + parameters, k, entries) the columns, and then those with each parameter perturbed.

        They are computed together, since the cost is in the loop over the steps.
        """
        perturbed = parameters + _DIFFERENCE_STEP * np.eye(len(parameters) + 1, len(parameters), -1)
        strains = yielding.elastic_strains(
            self.records, self.plain[measure][0].strains[0], perturbed
        )
        self.work += 1.5e-5 * len(parameters) * self.records.lengths.max() + 5e-8 * strains.size
        # The measure's own way back to S, or else that of Kirchhoff's or Cauchy's stress.
        term = self.plain[measure][0]
        pulled = (self.plain["Hencky strain"][0] if term.maps[0] is None else term).stresses(
            strains
        )
        stresses = np.stack([strains, pulled, pulled * self.records.J.ravel()], axis=1)
        return np.stack([self.records.observe(one) for one in stresses])


class _Span:
    """The span of an orthonormal basis and some columns, which may be nearly dependent."""

    def __init__(self, basis: Array, columns: Array) -> None:
        sizes = np.sqrt(np.einsum("ij,ij->i", columns, columns))
        sizes = np.maximum(sizes, 1e-6 * sizes.max(initial=0) + 1e-150)
        self._basis, self.columns = basis, columns - columns @ basis.T @ basis
        values, vectors = np.linalg.eigh(self.columns @ self.columns.T / np.outer(sizes, sizes))
        kept = values > 1e-13
        self._root = vectors[:, kept] / np.sqrt(values[kept]) / sizes[:, None]
        self.rank = len(basis) + int(kept.sum())

    def weights(self, values: Array) -> Array:
        return np.asarray(values @ self.columns.T @ self._root @ self._root.T)

    def outside(self, values: Array) -> Array:
        values = values - values @ self._basis.T @ self._basis
        return np.asarray(values - self.weights(values) @ self.columns)


def _parameters(fit: Fit) -> Array:
    return np.concatenate([mechanism.parameters for mechanism in fit.mechanisms])


def _placed(fit: Fit, values: Array) -> tuple[Mechanism, ...]:
    rest = iter(values.tolist())
    return tuple(
        replace(mechanism, parameters=tuple(next(rest) for _ in mechanism.parameters))
        for mechanism in fit.mechanisms
    )
