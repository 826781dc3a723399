"""The kind of flow of an isotropic model, and its mechanisms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from duhem.base.errors import InputError
from duhem.material.data.scales import Scales
from duhem.material.frameworks import Architecture
from duhem.material.record.architecture import FlowKind
from duhem.material.record.mechanisms import OF_EQUILIBRIUM, Mechanism
from duhem.material.training.coverage import coupon_rates_vary, coupons_unload
from duhem.material.training.options import MOST_BRANCHES, MOST_LINEAR_BRANCHES, Options
from duhem.material.training.selection.evidence import Allowed, creep_stresses, observable
from duhem.material.training.selection.mechanisms import ordered, pruned, sized
from duhem.material.training.selection.rule import AMPLE, RESOLUTION, as_good, simplest
from duhem.material.training.selection.samples import Samples
from duhem.material.training.selection.separability import most_separable
from duhem.material.training.selection.trials import Bench, Trial

_PATHS, _ITERATIONS = 16, 15
_WITH_MECHANISMS, _WITHOUT_ONE = 60, 20
"""The iterations of a trial that has all its mechanisms, and of one that has just lost one."""
_STARTS = 24
"""Of a stiffening spring on coupon tests. Its fit is cheap, and has several minima."""
_LEAST_JUDGES = 4
"""Fewer might all be too slow to show rate, or too small to yield. So few weights cannot overfit
by much, so the fit then judges."""
_SCATTER, _WITHOUT_MEMORY = 0.5, 3.0
"""The resolution of coupon tests, which differ from specimen to specimen, and what a model with
memory must gain on those that show none."""
_OF_ELASTIC_ERROR = 0.05
"""If the data records dissipation, the resolution is at most this share of the elastic error. The
whole hysteresis of a rubber can be a thousandth of the one stress that was observed."""
_UNEXPLAINED = 3
"""No more mechanisms are sought once the error is below this many times the resolution."""
_WELL_FITTED = 2.5
"""Below this error in percent, a kind of flow is not in doubt, and branches get no mechanisms."""
_MOSTLY_ELASTIC, _LARGE_STRAIN = 50.0, 0.15
"""An elastic error in percent, and a strain. The equilibrium energy can matter only below the first
or above the second."""
_MOSTLY_INELASTIC = 75.0
"""Above this elastic error, as in a metal, a lone point is the likeliest form."""
_BRANCHES_A_DECADE = 1.2
"""Of a DMA test's frequencies. With fewer, the loss modulus ripples."""
_FOR_THRESHOLD = 3
"""With creep at fewer stresses, a threshold settles just under one, and is far off at any other."""
_MOST_TENSORS = 8
"""Of a lone point."""


def choose_isotropic(bench: Bench, options: Options, scales: Scales, allowed: Allowed) -> Trial:
    """A material that ignores time gets a model that does, also when time was recorded."""
    return _Choice(bench, options, scales, allowed).best()


class _Choice:
    def __init__(self, bench: Bench, options: Options, scales: Scales, allowed: Allowed) -> None:
        self._bench, self._options, self._scales = bench, options, scales
        data, self._resolution, timeless = bench.data, RESOLUTION, bench.data.rate_independent
        self._blind = False
        self._creeps = "plastic" not in allowed.kinds and "viscous" in allowed.kinds
        # In creep, an error in stress is one of several times the size in strain.
        if data.only_coupons and not self._creeps:
            # Any kind can follow one rising curve, and a viscous one would then creep unfounded.
            self._blind = not coupons_unload(data) and (timeless or not coupon_rates_vary(data))
            timeless, self._resolution = timeless or self._blind, _SCATTER
        kinds, named = allowed.without_time(timeless), options.possible_mechanisms(frozenset())
        if self._creeps and named <= OF_EQUILIBRIUM and creep_stresses(data) < _FOR_THRESHOLD:
            kinds = ["viscous"]
        self._kinds = options.flows(kinds)
        shown = observable(data, self._kinds)
        self._possible = options.possible_mechanisms(shown)
        allows = options.state == "tensor" and options.framework != "mp"
        self._creeping_point = "primary" in shown and allows and options.given_states in (None, 1)
        """Whether one is worth a trial."""
        samples = Samples.of(data, options.seed, _LEAST_JUDGES)
        self._paths = samples.first(_PATHS), samples.judges
        self._trials: list[Trial] = []

    def best(self) -> Trial:
        if (
            self._scales.linear
            and self._options.flow in ("auto", "viscous")
            and self._options.states
        ):
            form = replace(self._branches("viscous"), linear=True)
            return self._bench.fit(form, self._scales, _ITERATIONS, *self._paths)
        # The elastic trial also sets the resolution, so it runs even where it cannot win.
        data, elastic = self._bench.data, self._fit(self._branches("elastic"))
        if data.dissipation is not None and data.dissipation.max() > 0:
            self._resolution = min(self._resolution, _OF_ELASTIC_ERROR * elastic.error)
        if self._options.mechanisms != "auto" and self._options.mechanisms:
            return self._as_named(frozenset(self._options.mechanisms))
        if "elastic" in self._kinds:
            self._trials = [elastic]
            if "stiffening" in self._possible and self._spring_matters(elastic):
                self._try(replace(elastic.form, mechanisms=("stiffening",)), self._resolution)
                self._trials = [simplest(self._trials, self._resolution)]
        of_memory = _WITHOUT_MEMORY if self._blind else self._resolution
        for form in self._plain_forms(elastic):
            self._try(form, of_memory)
        plain = simplest(self._trials, of_memory)
        # Branches follow a few cycles of any metal closely, and yet may be wrong on other paths.
        finest = RESOLUTION if plain.form.has_thresholds and not self._blind else of_memory
        for form in self._with_mechanisms(plain, elastic):
            self._try(form, _UNEXPLAINED * min(finest, of_memory))
        # Specimens do not scatter by more than the best fit leaves over.
        least = max(min(trial.error for trial in self._trials), RESOLUTION)
        self._resolution = min(self._resolution, least)
        chosen = simplest(self._trials, of_memory if self._blind else self._resolution)
        fixed = bool(self._options.given_states)
        chosen = pruned(self._bench, chosen, _WITHOUT_ONE, *self._paths, self._resolution, fixed)
        return self._bench.rebuilt(chosen, self._scales)

    def _as_named(self, mechanisms: frozenset[Mechanism]) -> Trial:
        forms = self._surfaces(mechanisms)
        if mechanisms <= OF_EQUILIBRIUM:
            alone = "mullins" in mechanisms and self._options.flow == "auto" and not self._creeps
            kinds = self._kinds
            if alone and "elastic" not in kinds:
                kinds = ["elastic", *kinds]
            forms = [replace(self._branches(k), mechanisms=ordered(mechanisms)) for k in kinds]
        if not forms:
            lack = "shows no effect of time" if "primary" in mechanisms else "is elastic"
            raise InputError(
                f"The data {lack}, so it cannot show {min(mechanisms - OF_EQUILIBRIUM)}. Drop "
                "--mechanisms."
            )
        for form in forms:
            self._try(form, self._resolution)
        return simplest(self._trials, self._resolution)

    def _try(self, form: Architecture, close: float) -> None:
        """Unless an earlier trial is this close to the data."""
        if not any(as_good(trial, 0, close) for trial in self._trials):
            trial, (sample, judges) = self._fit(form), self._paths
            self._trials = [*self._bench.with_limit(self._trials, trial, judges or sample), trial]

    def _fit(self, form: Architecture) -> Trial:
        slow = self._creeps or set(form.mechanisms) - {"kinematic"}
        iterations = _WITH_MECHANISMS if slow else _ITERATIONS
        enough = AMPLE * min(self._resolution, RESOLUTION) * bool(form.mechanisms)
        cheap = form.flow == "elastic" and form.mechanisms and self._bench.data.only_coupons
        given = form, self._scales, iterations, *self._paths, enough
        if not (cheap and "elastic" in self._kinds):
            return self._bench.fit(*given)
        warmth = self._bench.data.temperature
        mean = None if warmth is None else float(warmth.mean())
        return self._bench.fit(*given, _STARTS, partial(most_separable, self._scales, mean))

    def _branches(self, kind: FlowKind) -> Architecture:
        scales, states = self._scales, self._options.states
        if not self._options.given_states and scales.decades:
            states = max(states, round(_BRANCHES_A_DECADE * scales.decades) + 2)
        most = MOST_LINEAR_BRANCHES if scales.linear else MOST_BRANCHES
        states = 0 if kind == "elastic" else min(states, most)
        return Architecture(self._options.plainest_framework, self._options.state, states, kind)

    def _surfaces(self, mechanisms: frozenset[Mechanism]) -> list[Architecture]:
        """A lone point for each kind of flow that can have one."""
        given = self._options.given_states
        kinds = [k for k in self._kinds if ("primary" in mechanisms) == (k == "viscous")]
        mechanisms -= {"kinematic"} if given == 1 else set()
        forms = [self._branches(kind) for kind in kinds if kind != "elastic"]
        forms = [replace(form, surface=True, mechanisms=ordered(mechanisms)) for form in forms]
        return [form if given else sized(form) for form in forms]

    def _plain_forms(self, elastic: Trial) -> Iterator[Architecture]:
        """From the cheapest to the dearest. A lone point is cheaper than branches. Primary creep
        comes after them all the same: theirs is recovered, as a polymer's is."""
        lone = "kinematic" in self._possible and elastic.error > _MOSTLY_INELASTIC
        lone &= not self._options.given_states
        points = self._surfaces(frozenset({"kinematic"})) if lone else []
        creeping = self._surfaces(frozenset({"primary"})) if self._creeping_point else []
        points += [replace(form, mechanisms=()) for form in creeping]
        primary = creeping if "primary" in self._possible else []
        for kind in self._kinds:
            yield from (form for form in points if form.flow == kind)
            if kind != "elastic":
                yield self._branches(kind)
            yield from (form for form in primary if form.flow == kind)

    def _spring_matters(self, elastic: Trial) -> bool:
        return self._scales.range.shape > _LARGE_STRAIN or elastic.error < _MOSTLY_ELASTIC

    def _with_mechanisms(self, plain: Trial, elastic: Trial) -> Iterator[Architecture]:
        """The forms that could explain what the `plain` trial does not."""
        large, poor = self._scales.range.shape > _LARGE_STRAIN, plain.error > _WELL_FITTED
        of_spring = ordered(self._possible & OF_EQUILIBRIUM)
        if of_spring and self._spring_matters(elastic):
            # A loop rules out an elastic model, but not one whose only loss is Mullins softening.
            alone = "mullins" in of_spring and self._options.flow == "auto" and not self._creeps
            if alone and (poor or plain.form.flow != "viscous"):
                yield replace(elastic.form, mechanisms=of_spring)
            if poor and plain.form.flow != "elastic":
                yield replace(self._branches(plain.form.flow), mechanisms=of_spring)
        fits = (self._options.given_states or 0) <= _MOST_TENSORS
        yielding = self._possible - {"mullins", "primary", *["stiffening"] * (not large)}
        if yielding - OF_EQUILIBRIUM and fits and (poor or plain.form.has_thresholds):
            yield from self._surfaces(yielding)
