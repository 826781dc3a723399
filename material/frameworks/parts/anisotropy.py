"""The anisotropic part of an equilibrium energy. No axes are assumed."""

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym, log, sqrt
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.measures import energy_unit, strain_unit
from duhem.material.tensors import MANDEL, pack

_UPPER = np.triu_indices(6)
_PLACE = np.zeros((6, 6), dtype=int)
_PLACE[_UPPER] = _PLACE[_UPPER[::-1]] = range(21)


def directed_energy(registry: Registry, scales: Scales, now: Kinematics, share: float) -> Sym:
    """A polyconvex energy, stress-free at rest and never negative, of nearly any stiffness.

    It sums g(s m + N:E) + g(s m − N:E) over six learned tensors N. With s = |N| and
    m = (tr C − 3)/2 − ln J, both arguments are convex in F and J. g is convex and monotone, and
    g''(x) + g''(−x) = 1, so near rest a pair is (N:E)²/2.
    """
    unit = strain_unit(registry, scales)
    rows = registry.free("directions", np.sqrt(share / 8) * np.eye(6)[_UPPER])[_PLACE]
    strain = pack(now.E) * MANDEL
    sizes = sqrt((rows * rows).sum(axis=1) + 1e-8)
    along, swell = rows @ strain * (1 / unit), sizes * (2 / unit) * now.polyconvex()[1][0]
    # The knee of g. Its slope there adds an isotropic stiffness of knee × unit, which stays small.
    knee = 0.1 * sizes

    def g(x: Sym) -> Sym:
        root = sqrt(x * x + knee * knee)
        return (x * (x + root) + knee * knee * log((x + root) / knee)) / 4

    pairs = registry.factor("directions", 6) * (g(swell + along) + g(swell - along))
    return energy_unit(registry, scales) * pairs.sum()
