"""What makes a tensor-state model anisotropic. No axes are assumed.

With ε = (e, ln J), branch i is attached to A_i ε + G_i w. The A_i are 6 × 6 maps. The
few modes w are in equilibrium at every step, like the fluctuation in a periodic cell. Without them
all branches would be in parallel, and a laminate's layers are also in series.
"""

import numpy as np
import torch

from duhem.material.data.scales import Scales
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Sym, log, sqrt
from duhem.material.equations.linear import solve
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.tensors import MANDEL, pack

MODES = 3
_SOFTEST_MODE = 3e-3
"""The stiffness that the modes keep where all branches flow, as a share of the elastic one."""

_UPPER = np.triu_indices(6)
_PLACE = np.zeros((6, 6), dtype=int)
_PLACE[_UPPER] = _PLACE[_UPPER[::-1]] = range(21)
_VOLUME = 0.05


class Attachment:
    """Strains are in units of the data's largest, and energies in those of `Branches`."""

    def __init__(self, registry: Registry, branches: int, spring: bool) -> None:
        """`spring` adds a branch that never flows, such as a fibre."""
        # Turning a branch changes nothing, so each G_i may be triangular, which spares the local
        # solve half of its work. The random first turns are what gives the modes directions.
        start = np.tile(np.diag([1, 1, 1, 1, 1, _VOLUME]), (branches, 1, 1))
        start[:, :5, :5] = np.linalg.qr(torch.randn(branches, 5, 5, dtype=torch.float64).numpy())[0]
        self._maps = registry.free("maps", start)
        # At zero, the modes would have no say, and so no gradient.
        first = 0.4 * np.eye(MODES)[upper := np.triu_indices(MODES)]
        self._modes = np.zeros((branches, 6, MODES), dtype=object)
        self._modes[:, *upper] = registry.free("modes", np.tile(first, (branches, 1)))
        self._spring: Sym = np.zeros((6, 6))
        self._spring_modes: Sym = np.zeros((6, MODES))
        if spring:
            self._spring = registry.free("spring", 0.15 * np.eye(6)[_UPPER])[_PLACE]
            self._spring_modes = registry.free("spring_modes", np.zeros((6, MODES)))

    def strains(self, strain: Sym, w: Sym) -> Sym:
        """(n, 6) from ε."""
        return self._maps @ strain + self._modes @ w

    def energy(self, strain: Sym, w: Sym) -> Sym:
        stretch = self._spring @ strain + self._spring_modes @ w
        return (stretch @ stretch + _SOFTEST_MODE * (w @ w)) / 2

    def imbalance(self, strain: Sym, w: Sym, forces: Sym) -> Sym:
        """∂ψ/∂w, where the branches carry these (n, 6) forces."""
        return pullback(
            [self.energy(strain, w), *self.strains(strain, w).flat], [1, *forces.flat], w
        )

    def elastic_move(self, moduli: Sym, move: Sym) -> Sym:
        """How w follows a move of ε while no branch flows."""
        G = np.concatenate([*self._modes, self._spring_modes])
        weighted = G.T * np.repeat([*moduli, 1], 6)
        load = weighted @ np.concatenate([*self._maps, self._spring])
        return -(solve(weighted @ G + _SOFTEST_MODE * np.eye(MODES), load) @ move)


def directed_energy(registry: Registry, scales: Scales, now: Kinematics, share: float) -> Sym:
    """A polyconvex energy, stress-free at rest and never negative, of nearly any stiffness.

    It sums g(s m + N:E) + g(s m − N:E) over six learned tensors N. With s = |N| and
    m = (tr C − 3)/2 − ln J, both arguments are convex in F and J. g is convex and monotone, and
    g''(x) + g''(−x) = 1, so near rest a pair is (N:E)²/2.
    """
    unit = registry.fixed("strain_scale", scales.range.shape)
    rows = registry.free("directions", np.sqrt(share / 8) * np.eye(6)[_UPPER])[_PLACE]
    strain = pack(now.E) * MANDEL
    sizes = sqrt((rows * rows).sum(axis=1) + 1e-8)
    along, swell = rows @ strain * (1 / unit), sizes * (2 / unit) * now.polyconvex()[1][0]
    # The knee of g. Its slope there adds an isotropic stiffness of knee × unit, which stays small.
    knee = 0.1 * sizes

    def g(x: Sym) -> Sym:
        root = sqrt(x * x + knee * knee)
        return (x * (x + root) + knee * knee * log((x + root) / knee)) / 4

    energy = registry.fixed("energy_scale", scales.shear * scales.range.shape**2)
    return energy * (g(swell + along) + g(swell - along)).sum()
