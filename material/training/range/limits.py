"""A model's range: the limits that its data sets on the measures of a history."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.material.contract import Material
from duhem.material.data.dataset import SAME_TEMPERATURE, Dataset, schedule
from duhem.material.data.scales import Scales, measure, widened
from duhem.material.driving.replay import Response
from duhem.material.equations.expansion import mechanical_strains, thermal_stretch
from duhem.material.equations.expr import lift, maximum, select
from duhem.material.equations.monitor import CLOCKED, PREFIX, RangeMonitor
from duhem.material.equations.program import Program
from duhem.material.equations.step import Equations
from duhem.material.equations.strain_measures import components
from duhem.material.equations.variables import GREEN
from duhem.material.tensors import deviator, log_strain, trace
from duhem.material.training.range.measures import History

MARGINS = {"rate": 1.5, "slowness": 3.0, "duration": 1.5, "dissipation": 1.5}
"""How far past the data these limits lie. Paths spread widely in them, and stress changes less."""
_DIRECTION_MARGIN = 2.0
GRACE = 1.25
"""An excursion to less than this ratio is flagged only while it lasts."""

_MEASURES = {
    "strain": ("shape", "compression", "expansion"),
    "direction": ("stretching", "flattening", "shearing", "unseen", "unloading", "turning"),
    "rate": ("rate", "slowness"),
    "time": ("duration",),
    "dissipation": ("dissipation",),
    "temperature": ("temperature",),
}
_TEMPERATURE_MARGIN = 0.04
"""A share of half the data's span. It is at least the kelvins by which rooms differ."""
_NARROW = 0.1
"""An axis along which the data goes less than this share of its range counts as unseen."""

Compile = Callable[[Program], Material]


@dataclass(frozen=True)
class Limits:
    bounds: dict[str, float]
    """The limit of each measure that has one. It is a record's `range`."""
    numbers: dict[str, Any]
    """What else the measures read."""

    def on(self, program: Program) -> Program:
        """The same model with this range, in place of any other."""
        program, ratios = unmonitored(program), []
        history = History(program.own_state.size, mechanical_strains(program))
        for cause, names in _MEASURES.items():
            if own := [history.ratio(name) for name in names if name in self.bounds]:
                now = reduce(maximum, own)
                worst = history.entries.get(cause) or history.peak(cause, now)
                ratios.append(select(worst - GRACE, worst, now))
        return replace(
            program,
            monitor=RangeMonitor(lift(reduce(maximum, ratios)), history.entries),
            weights=program.weights | _weights(self.bounds | self.numbers),
            record=replace(program.record, range=self.bounds),
        )


def unmonitored(program: Program) -> Program:
    """The model alone, as training needs it."""
    own = {name: value for name, value in program.weights.items() if not name.startswith(PREFIX)}
    return replace(program, monitor=RangeMonitor(), weights=own)


def survey(
    program: Program,
    data: Dataset,
    response: Response,
    scales: Scales,
    compiler: Compile,
    *,
    isotropic: bool,
    elastic: bool,
) -> Limits:
    """The range of a model that gave this `response` to its training data.

    `isotropic` and `elastic` say that the material is known to be so, whatever the paths were.
    """
    if program.expands and data.temperature is not None:
        free = thermal_stretch(program, data.start_temperature, data.temperature)
        response = replace(response, F=response.F @ np.linalg.inv(free))
        felt = measure(replace(data, F=response.F, temperature=None), scales.poisson)
        scales = replace(scales, range=felt.range)
    bounds = {name: getattr(scales.range, name) for name in _MEASURES["strain"]}
    if data.controlled_paths:
        bounds = widened(bounds, response.F[data.controlled_rows])
    # The strain that moves the stress by a tenth of its peak.
    small = 0.1 * scales.elastic_share * scales.range.shape
    factor = bounds["shape"] / max(bounds["expansion"], -bounds["compression"])
    numbers = {
        "rate_span": 0.2 * small / scales.range.rate,
        "stride": 0.5 * bounds["shape"],
        "volume_factor": factor,
        "unseen_axes": (axes := _unseen_axes(response.F, factor, bounds["shape"])),
    }
    seen = _peaks(replace(data, F=response.F), numbers, compiler)
    seen["dissipation"] = max(float(response.dissipation[rows].sum()) for rows in data.paths)

    known = {"unseen": isotropic or not axes.any(), "unloading": elastic, "turning": elastic}
    for name in _MEASURES["direction"]:
        limit = max(_DIRECTION_MARGIN * seen[name], small * (0.2 if name == "unseen" else 1))
        if limit < bounds["shape"] and not known.get(name):
            bounds[name] = limit
    if not seen["dissipation"] and "unloading" not in bounds:
        # What comes back as it went does not depend on the way.
        bounds.pop("turning", None)
    clocked = data.time is not None and not data.rate_independent
    for name, margin in MARGINS.items():
        if seen[name] > 0 and (clocked or name not in CLOCKED):
            bounds[name] = margin * seen[name]
    if bounds.get("slowness", 0) > bounds.get("duration", np.inf):
        del bounds["slowness"]
    if program.depends_on_temperature and data.temperature is not None:
        half = float(np.ptp(data.temperature)) / 2
        bounds["temperature"] = half + max(_TEMPERATURE_MARGIN * half, SAME_TEMPERATURE)
        numbers["middle_temperature"] = data.temperature.min() + half
    return Limits(bounds, numbers)


def _weights(named: Mapping[str, Any]) -> dict[str, Array]:
    return {PREFIX + name: np.array(value, dtype=float) for name, value in named.items()}


def _unseen_axes(F: Array, volume_factor: float, reach: float) -> Array:
    """(6, 6) the projector on the axes of strain that these F hardly take."""
    strain = log_strain(F)
    shape = components(np.moveaxis(deviator(strain), 0, -1))
    points = np.vstack([shape, volume_factor * trace(strain)]).T
    axes = np.linalg.eigh(points.T @ points)[1]
    axes = axes[:, np.abs(points @ axes).max(axis=0) < _NARROW * reach]
    return np.asarray(axes @ axes.T)


def _peaks(data: Dataset, numbers: dict[str, Any], compiler: Compile) -> dict[str, float]:
    """The largest value of each measure, by the equations that will watch it."""
    names, history = (*_MEASURES["direction"], *CLOCKED), History(GREEN.size)
    for name in names:
        history.peak(f"peak {name}", history.ratio(name))
    idle, watch = (
        Equations.of(stress=np.zeros((3, 3)), energy=0),
        RangeMonitor(entries=history.entries),
    )
    weights = _weights(dict.fromkeys(names, 1) | numbers)
    material = compiler(Program(idle, weights, False, True, monitor=watch))
    state = material.initial_state(len(data.paths))
    for rows in schedule(data.paths):
        going = state[: len(rows)]
        going[:] = material.update(data.F[rows], going, data.dt[rows], tangent=False).state
    peaks = dict(zip(history.entries, state[:, GREEN.size :].max(axis=0).tolist(), strict=True))
    return {name: peaks[f"peak {name}"] for name in names}
