"""The kind of flow of an isotropic model."""

from duhem.material.data.scales import Scales
from duhem.material.frameworks import Architecture
from duhem.material.training.coverage import coupon_rates_vary, coupons_unload
from duhem.material.training.options import MOST_BRANCHES, Options
from duhem.material.training.selection.evidence import Allowed
from duhem.material.training.selection.rule import RESOLUTION, as_good, simplest
from duhem.material.training.selection.samples import Samples
from duhem.material.training.selection.trials import Bench, Trial

_PATHS, _ITERATIONS = 16, 15
_LEAST_JUDGES = 4
"""Fewer might all be too slow to show rate, or too small to yield. So few weights cannot overfit
by much, so the fit then judges."""
_SCATTER, _WITHOUT_MEMORY = 0.5, 3.0
"""The resolution of coupon tests, which differ from specimen to specimen, and of those that show
no memory at all."""
_OF_ELASTIC_ERROR = 0.05
"""If the data records dissipation, the resolution is at most this share of the elastic error. The
whole hysteresis of a rubber can be a thousandth of the one stress that was observed."""


def choose_isotropic(bench: Bench, options: Options, scales: Scales, allowed: Allowed) -> Trial:
    """A material that ignores time gets a model that does, also when time was recorded."""
    data, resolution, timeless = bench.data, RESOLUTION, bench.data.rate_independent
    if not data.driven_paths:
        # Any kind can follow one rising curve, and a viscous one would then creep unfounded.
        blind = not coupons_unload(data) and (timeless or not coupon_rates_vary(data))
        timeless, resolution = timeless or blind, _WITHOUT_MEMORY if blind else _SCATTER
    kinds = options.flows(allowed.without_time(timeless))
    samples = Samples.of(data, options.seed, _LEAST_JUDGES)
    sample, trials = samples.first(_PATHS), list[Trial]()
    # The elastic trial also sets the resolution, so it runs even where it cannot win.
    for kind in dict.fromkeys(["elastic", *kinds]):
        states = 0 if kind == "elastic" else min(options.states, MOST_BRANCHES)
        form = Architecture(options.framework, options.state, states, kind)
        trial = bench.fit(form, scales, _ITERATIONS, sample, samples.judges)
        if kind == "elastic" and data.dissipation is not None and data.dissipation.max() > 0:
            resolution = min(resolution, _OF_ELASTIC_ERROR * trial.error)
        if kind in kinds:
            trials = [*bench.with_limit(trials, trial, samples.judges or sample), trial]
            if as_good(trial, 0, resolution):
                break
    return simplest(trials, resolution)
