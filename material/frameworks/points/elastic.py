"""Elastic points: ψ = Σ |B_i e|²/2. They have no state, so nothing needs to couple them.

They serve elastic data that no polyconvex energy can follow. A fibre that is as stiff in
compression as in tension is one cause, since a polyconvex body cannot have it without buckling.
"""

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.measures import energy_unit
from duhem.material.frameworks.points.measures import (
    MEASURES,
    stiff_strains,
    strain_measures,
)

POINTS = 2
"""With six strains each, they span every quadratic energy of the measures."""


def elastic_points(registry: Registry, scales: Scales, now: Kinematics, share: float) -> Sym:
    """The first starts isotropic with this share of the stiffness, and the second with any stiff
    modes."""
    sizes = np.sqrt(share) * np.repeat([1, np.sqrt(scales.bulk / scales.shear), 0.1], [5, 1, 6])
    first, stiff = np.diag(sizes), stiff_strains(scales)
    first[6 : 6 + len(stiff)] += stiff
    strains = registry.free("elastic_maps", first.reshape(POINTS, 6, MEASURES))
    strains = (strains @ strain_measures(registry, scales, now)).ravel()
    stresses = registry.factor("elastic_maps", len(strains)) * strains
    return energy_unit(registry, scales) * (stresses @ strains) / 2
