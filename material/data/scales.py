"""The sizes of things in a dataset. They make training the same in any units."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.material.data.dataset import Dataset
from duhem.material.data.first_moduli import (
    NEARLY_INCOMPRESSIBLE,
    hencky_basis,
    moduli_of_known_paths,
    moduli_under_control,
)
from duhem.material.data.grain_map import GRAINS, GrainMap
from duhem.material.data.temperatures import Thermal, thermal
from duhem.material.tensors import deviator, log_strain, norm, trace, unpack

_MARGIN = 1.02
"""The range reaches a little past the data, so that rounding leaves no training row outside."""
_LONG_TEST = 100
"""A path that lasts this many times as long as its loading is one of creep or relaxation."""


@dataclass(frozen=True)
class Range:
    """What the data covers, in logarithmic strain."""

    shape: float
    """The largest norm of the deviatoric strain."""
    compression: float
    """The smallest ln J, which is negative."""
    expansion: float
    """The largest ln J."""
    rate: float
    """The largest norm of the strain rate."""
    duration: float
    """The longest path. A longer step than this is slower than anything in the data."""


@dataclass(frozen=True)
class Scales:
    range: Range
    shear: float
    """2G of the first steps."""
    bulk: float
    elastic_share: float
    """The peak deviatoric stress, over that of an elastic body at the largest strain."""
    path_length: float
    """The mean of the paths' accumulated deviatoric strain."""
    slow_rate: float
    """The peak strain rate of the slowest path, or less if a path is very long."""
    poisson: float | None = None
    """Given if the data cannot tell how the volume changes, as most coupon tests cannot."""
    stiff: Array = field(default_factory=lambda: np.zeros((0, 6)), compare=False)
    """The roots of any `StiffModes`. The moduli and the share are then those of the rest."""
    principal: tuple[float, float] = (0.0, 0.0)
    """The largest principal value of the deviatoric strain, and that of its negative."""
    decades: float = 0.0
    """Those of the frequencies of any DMA tests."""
    linear: bool = False
    """Whether those are the only data, which then show only linear viscoelasticity."""
    thermal: Thermal | None = None
    """Given if the data shows an effect of temperature. The sizes are then those of its `reduced`
    loading."""
    grains: GrainMap | None = None
    """Given if the data is known to be that of this polycrystal."""

    def without_expansion(self) -> "Scales":
        return replace(self, thermal=self.thermal and replace(self.thermal, expands=False))


def measure(data: Dataset, poisson: float | None = None, known: Thermal | None = None) -> Scales:
    """`poisson` counts only if no path has a known F. Coupon tests that observe no lateral strain
    are given 0.3 without it. `known` stands in for what the rows show of temperature."""
    if warmth := known or thermal(data):
        data = warmth.reduced(data)
    if data.driven_paths:
        poisson = None
    elif poisson is not None or (data.only_coupons and not data.has_lateral_strain):
        poisson = min(0.3 if poisson is None else poisson, NEARLY_INCOMPRESSIBLE)
    strain = log_strain(data.F)
    shape, volume = norm(deviator(strain)), trace(strain)
    if max(shape.max(), np.abs(volume).max()) < 1e-9:
        raise InputError("no training row is deformed. F must differ from the identity.")
    steady = data.isothermal or data
    if data.driven_paths:
        shear, bulk = moduli_of_known_paths(steady if steady.driven_paths else data)
    else:
        shear, bulk = moduli_under_control(steady, poisson)
    kirchhoff = data.F @ unpack(np.nan_to_num(data.S)) @ data.F.mT
    if poisson is None:
        # Free faces were guessed to keep the volume, which changes at least as elasticity says.
        volume = np.where(data.controlled_rows, trace(kirchhoff) / (3 * bulk), volume)
    change = strain - np.where(data.previous[:, None, None] < 0, 0, strain[data.previous])
    # A jump in no time has no rate.
    rate = norm(change) / np.where(data.dt > 0, data.dt, np.inf)
    peaks = [top for rows in data.paths if (top := float(rate[rows].max())) > 0] or [1.0]
    least = 1e-3 * max(shape.max(), np.abs(volume).max())
    covered = Range(
        shape=float(_MARGIN * max(shape.max(), least)),
        compression=float(_MARGIN * min(volume.min(), -least)),
        expansion=float(_MARGIN * max(volume.max(), least)),
        rate=float(_MARGIN * max(peaks)),
        duration=float(_MARGIN * max(data.dt[rows].sum() for rows in data.paths)) or 1.0,
    )

    deviatoric = np.abs(data.S - bulk * hencky_basis(strain)[..., 1])
    peak = np.sqrt(1.5) * np.nanquantile(np.fmax.reduce(deviatoric, axis=1), 0.95)
    if not data.driven_paths:
        peak = norm(deviator(kirchhoff)).max()
    length = norm(deviator(change)).sum() / len(data.paths)
    principal, grains = np.linalg.eigvalsh(deviator(strain)), data.provenance.get(GRAINS)
    return Scales(
        range=covered,
        shear=shear,
        bulk=bulk,
        elastic_share=float(np.clip(peak / (shear * covered.shape), 1e-3, 1)),
        path_length=float(max(length, covered.shape)),
        slow_rate=float(min(*peaks, _LONG_TEST * covered.shape / covered.duration)),
        poisson=poisson,
        principal=(float(principal.max()), float(-principal.min())),
        thermal=warmth,
        grains=None if grains is None else GrainMap.parse(grains, "its map of grains"),
    )


def widened(covered: Mapping[str, float], F: Array) -> dict[str, float]:
    """A model's range, with the F that it found under mixed control.

    A coupon's pressure is a third of its stress, and the range admits one as large as the stress.
    """
    strain = log_strain(F)
    volume = _MARGIN * float(np.abs(trace(strain)).max())
    volume = max(volume, min(3 * volume, 0.05))
    return {
        **covered,
        "shape": max(covered["shape"], _MARGIN * float(norm(deviator(strain)).max())),
        "compression": min(covered["compression"], -volume),
        "expansion": max(covered["expansion"], volume),
    }
