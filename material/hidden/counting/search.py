"""Fitting ever more mechanisms, and deciding how many of them the data needs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from duhem.base.parallel import Progress
from duhem.material.hidden.counting.least_squares import EXACT, Fit, Mechanism, Problem, Variant
from duhem.material.hidden.counting.relaxing import RULES

MOST = 8
_BUDGET = 25
"""The limit on `Problem.work`, which is a count, so a busy machine gives the same answer."""
_APART = 1.8
"""Times or thresholds closer than this factor are one mechanism, slightly misdescribed."""
_EVIDENCE = 12
"""How many variances a fit must gain, beyond the price of its unknowns."""
_TINY = 1e-4
"""A gain below this counts only if it is larger than all that is left, noise included."""
_SETTLED = 2e-4
"""Once one kind of mechanism leaves less than this, no other kind is looked for."""
_NO_HARDENING = (0, 1e-3, 0)
_MEASURES = ("small strain", "small strain, true stress", "Green strain", "Hencky strain")


class Search:
    """Runs the search when it is made. `fits` then holds every admissible fit that was found."""

    def __init__(self, problem: Problem, progress: Progress) -> None:
        self.problem, self._progress = problem, progress
        self.fits = [problem.solve((), Variant(k)) for k in range(len(problem.spaces))]
        self._forms = list(problem.plain)
        if self.best().error < EXACT**2:
            return
        elastic = self._leanest(self.fits)
        low, high = np.log(problem.times)
        times = np.linspace(low, high, min(2 + int(high - low), 24))
        relaxing = [Mechanism("relaxing", (float(time),)) for time in times]
        radii = np.log(np.geomspace(0.004, 0.9, 12)).tolist()
        yielding = [Mechanism("yielding", (radius,)) for radius in radii]

        # Whichever looks better goes first, and mostly leaves nothing for the others to do.
        families = [(self._added(elastic, kind), kind) for kind in (relaxing, yielding)]
        for first, family in sorted(families, key=lambda pair: pair[0].error):
            if self._outclassed(first):
                break
            top = self._climb(elastic, family)
            if family is relaxing and top.count and not self._settled(10 * EXACT):
                self._forms = list(problem.free)
                start = self.chosen(timed=True) or top
                freed = self._keep(self._varied(start))
                if min(top.error / elastic.error, freed.error / start.error) < 1 / 4:
                    self._climb(freed, family)
                self._forms = list(problem.plain)
            if self._settled():
                return
        if problem.records.timed and not self.exhausted:
            self._mix(elastic, relaxing, yielding)

    @property
    def exhausted(self) -> bool:
        return self.problem.work > _BUDGET

    def best(self) -> Fit:
        return min(self.fits, key=self.problem.cost)

    def chosen(self, timed: bool | None = None) -> Fit | None:
        """The smallest fit that is as good as the best. A tie goes to one that ignores time."""
        best = self.best()
        good = [fit for fit in self.fits if timed in (None, fit.timed) and self._equals(fit, best)]
        return min(good, key=lambda f: (f.count, f.timed, self.problem.cost(f)), default=None)

    def plainest(self, fit: Fit) -> Fit:
        """The fit without the options that it does not need, which would distort its times."""
        plain = Variant()
        for name in ("form", "rule", "viscosity"):
            mechanisms, variant = fit.mechanisms, fit.variant
            if name == "viscosity":
                mechanisms = tuple(map(_inviscid, mechanisms))
            elif any(one.kind == "relaxing" for one in mechanisms):
                variant = replace(variant, **{name: getattr(plain, name)})
            if (mechanisms, variant) != (fit.mechanisms, fit.variant):
                trial = self.problem.refine(mechanisms, variant)
                if self._admissible(trial) and self._equals(trial, self.best()):
                    fit = trial
        return fit

    def least_gain(self, best: Fit) -> float:
        """The squared error that noise alone would let one more mechanism remove."""
        variance = self.problem.variance(best, self.problem.records.stress)
        return variance * (_EVIDENCE + 3 * float(np.log(len(best.residual))))

    def _equals(self, fit: Fit, best: Fit) -> bool:
        """Whether noise, or the model error that even the best fit has, can explain the gap."""
        problem, gap, change = self.problem, fit.error - best.error, fit.residual - best.residual
        price = (best.unknowns - fit.unknowns) * np.log(len(change)) + _EVIDENCE
        variance = max(problem.variance(best, where) for where in (change, problem.records.stress))
        if gap <= max(variance * price, (3 * EXACT) ** 2):
            return True
        # Model error can pass for noise, so a small gain that is rough or tiny does not count.
        if 0 < gap < best.error and (problem.correlated_part(change) < 0.3 * gap or gap < _TINY**2):
            return True
        # Extra mechanisms absorb part of any model error, and a larger part of a small one.
        factor = np.clip(0.35 * max(gap, 1e-300) ** -0.125, 2 if fit.count else 1.5, 10)
        return bool(0 < gap <= (factor**2 - 1) * problem.misfit(best))

    def _settled(self, error: float = _SETTLED) -> bool:
        return self.problem.misfit(self.best()) < error**2

    def _outclassed(self, fit: Fit) -> bool:
        return fit.error > 400 * self.best().error

    def _leanest(self, fits: list[Fit]) -> Fit:
        """The nearly best fit with the smallest elastic space, since rich ones are slow."""
        best = min(fits, key=self.problem.cost)
        slack = 0.3 * self.problem.misfit(best)
        near = [fit for fit in fits if fit.error <= best.error + slack]
        return min(near, key=lambda fit: fit.variant.elastic)

    def _mix(self, elastic: Fit, relaxing: list[Mechanism], yielding: list[Mechanism]) -> None:
        """Try viscoplastic flow, and relaxation together with yielding."""
        plastic = self._grown(elastic, yielding)
        radius, *hardening = (*plastic.mechanisms[0].parameters, *_NO_HARDENING)[:4]
        starts = [
            Mechanism("viscoplastic", (radius + lower, *hardening, radius + drag, exponent))
            for lower in (-0.2, -1, -4)
            for drag in (-2.5, -1, 0.5)
            for exponent in (0.1, 1.2)
        ]
        viscoplastic = self._keep(self._grown(replace(elastic, variant=plastic.variant), starts))
        # It may owe its gain to a better threshold, and nothing to time.
        twin = _inviscid(viscoplastic.mechanisms[0])
        ignoring_time = self._keep(self.problem.refine((twin,), viscoplastic.variant))
        if viscoplastic.error < ignoring_time.error / 2 and not self._settled():
            flow = (*_NO_HARDENING, *viscoplastic.mechanisms[0].parameters[4:])
            alike = [Mechanism("viscoplastic", (*one.parameters, *flow)) for one in yielding]
            self._climb(viscoplastic, relaxing + yielding + alike)
        seeds = {plastic: relaxing, self.chosen(False): relaxing, self.chosen(True): yielding}
        for seed, others in seeds.items():
            if seed and not self._settled() and not self._outclassed(seed):
                top = self._climb(seed, others)
                if top.error < seed.error / 4 and not self._settled():
                    self._climb(top, relaxing + yielding)

    def _climb(self, fit: Fit, candidates: list[Mechanism]) -> Fit:
        """Add mechanisms while they help, and then take them away again, weakest first.

        The way down is fitted in the variant found at the top, so it corrects early choices.
        """
        problem, start = self.problem, fit
        while fit.count < MOST and fit.error > EXACT**2 and not self.exhausted:
            self._progress(min(problem.work / _BUDGET, 1), f"trying mechanism {fit.count + 1}")
            grown = self._keep(self._grown(fit, candidates))
            gain = fit.error - grown.error
            if gain < max(0.3 * problem.misfit(fit), self.least_gain(grown) / 2):
                break
            fit = grown
        top = fit
        while fit.count > 1 and (top is not start or fit.variant.form in problem.free):
            kept = fit.mechanisms
            fewer = (kept[:i] + kept[i + 1 :] for i in range(fit.count))
            fit = min((problem.solve(one, fit.variant) for one in fewer), key=lambda f: f.error)
            fit = problem.refine(fit.mechanisms, fit.variant)
            fit = self._keep(self._varied(fit) if self._equals(fit, top) else fit)
            if not self._equals(fit, top):
                break
        return top

    def _added(self, fit: Fit, candidates: Iterable[Mechanism]) -> Fit:
        trials = (self.problem.solve((*fit.mechanisms, one), fit.variant) for one in candidates)
        return min(trials, key=lambda trial: trial.error)

    def _grown(self, fit: Fit, candidates: list[Mechanism]) -> Fit:
        # Beside a mechanism that is there, a candidate would only stand in for a shift of it.
        fresh = [new for new in candidates if all(_apart(new, old) for old in fit.mechanisms)]
        mechanisms = self._added(fit, fresh or candidates).mechanisms
        if mechanisms[-1].kind != "yielding":
            return self._varied(self.problem.refine(mechanisms, fit.variant))
        # Hardening can pass for a second threshold, and lead the fit astray. So try without it.
        plain = [_hardened(one, ()) for one in mechanisms]
        first = next(i for i, one in enumerate(plain) if one.kind == "yielding")
        hardened = list(mechanisms)
        if all(len(one.parameters) == 1 for one in mechanisms):
            hardened[first] = _hardened(plain[first], _NO_HARDENING)
        fits = [self.problem.refine(tuple(plain), fit.variant)]
        if hardened != plain and self.problem.misfit(fits[0]) > EXACT**2:
            fits.append(self.problem.refine(tuple(hardened), fit.variant))
        return self._varied(min(fits, key=self.problem.cost))

    def _varied(self, fit: Fit) -> Fit:
        """The same mechanisms in the variant that suits them, changing one choice at a time."""
        problem, kinds = self.problem, {mechanism.kind for mechanism in fit.mechanisms}
        choices: dict[str, Iterable[Any]] = {}
        if "relaxing" in kinds:
            choices |= {"form": self._forms, "rule": RULES}
        if kinds - {"relaxing"}:
            choices["measure"] = _MEASURES
        choices["elastic"] = range(len(problem.spaces))
        for _ in range(3):
            before = fit
            for name, values in choices.items():
                if fit.error < EXACT**2 and name != "elastic":
                    continue
                # Another time rule shifts the times, so it is judged after they have moved.
                steps = 0
                if name == "rule" and fit.variant.form in problem.plain:
                    steps = 4 if fit.count == 1 else 1
                others = [replace(fit.variant, **{name: value}) for value in values]
                trials = [
                    problem.refine(fit.mechanisms, v, steps) for v in others if v != fit.variant
                ]
                winner = min([fit, *trials], key=lambda f: problem.cost(f) + 2 * (f is not fit))
                if name == "elastic":
                    winner = self._leanest([fit, *trials])
                if winner is not fit:
                    fit = problem.refine(winner.mechanisms, winner.variant)
            if problem.misfit(fit) >= problem.misfit(before) / 4 or self.exhausted:
                break
        return fit

    def _keep(self, fit: Fit) -> Fit:
        if self._admissible(fit):
            self.fits.append(fit)
        return fit

    def _admissible(self, fit: Fit) -> bool:
        """Whether the mechanisms are distinct, and each resists the strain that drives it."""
        mechanisms = fit.mechanisms
        if not all(_apart(a, b) for i, a in enumerate(mechanisms) for b in mechanisms[:i]):
            return False
        linear = replace(fit.variant, form="Hencky strain")
        for mechanism, stress in zip(mechanisms, self.problem.stresses(fit), strict=True):
            columns = self.problem.columns(mechanism, linear)
            sizes = np.linalg.norm(columns, axis=1)
            cosines = columns @ stress / np.maximum(sizes, 1e-3 * sizes.max() + 1e-300)
            if cosines.max() <= -cosines.min():
                return False
        return bool(np.isfinite(self.problem.cost(fit)))


def _apart(a: Mechanism, b: Mechanism) -> bool:
    return a.kind != b.kind or abs(a.parameters[0] - b.parameters[0]) > np.log(_APART)


def _inviscid(mechanism: Mechanism) -> Mechanism:
    if mechanism.kind != "viscoplastic":
        return mechanism
    return Mechanism("yielding", mechanism.parameters[:4])


def _hardened(mechanism: Mechanism, hardening: tuple[float, ...]) -> Mechanism:
    if mechanism.kind != "yielding":
        return mechanism
    return replace(mechanism, parameters=(mechanism.parameters[0], *hardening))
