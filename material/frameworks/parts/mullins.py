"""Mullins softening of an energy W, by the largest value M that it has had.

    ∂ψ/∂W = η = (1 + Σ N_j′(−t_j))/(1 + Σ N_j′(0)),    t_j = (M − a_j W)/(l_j + b_j M)

The N_j are convex and monotone, and 0 < a_j < 1. So η lies between 0 and 1 and rises with W, which
keeps ψ polyconvex, and it falls with M, which makes the dissipation positive. With a = 1 the first
loading is not softened, as in pseudo-elasticity. With a = 0, 1 − η is a damage variable.
"""

import numpy as np

from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Sym, inputs, log, maximum, select, substitute
from duhem.material.equations.step import YIELD_MARGIN
from duhem.material.frameworks.networks.isnn import ISNN
from duhem.material.frameworks.networks.registry import Registry

_ARGUMENTS = inputs("mullins", 2)
_GAUSS = 0.5 + np.array([-1, 1]) / 12**0.5


class Mullins:
    """Energies are in units of about the data's largest."""

    def __init__(self, registry: Registry) -> None:
        work, peak = _ARGUMENTS
        shares = 1 / (1 + registry.positive("mullins_damage", [0.02, 3.0]))
        lengths = registry.positive("mullins_lengths", [0.2, 0.3])
        lengths = lengths + registry.positive("mullins_growth", [0.2, 0.05]) * peak
        gate, energy, total = registry.gate("mullins"), work, 1
        for j, (share, length, gain) in enumerate(zip(shares, lengths, (1.5, 0.3), strict=True)):
            network = ISNN(convex_monotone=1, width=2, layers=1, gain=gain)
            N = registry.potential(f"mullins{j + 1}", network)
            loaded, unloaded = (N((share * w - peak) / length) for w in (work, 0))
            energy = energy + gate * length / share * (loaded - unloaded)
            total = total + gate * N.gradient(0)[0]
        self._energy = energy / total
        self._factor, self._by_peak = pullback(self._energy, 1, _ARGUMENTS)

    def energy(self, work: Sym, peak: Sym) -> Sym:
        return _at(self._energy, work, peak)

    def factor(self, work: Sym, peak: Sym) -> Sym:
        """η"""
        return _at(self._factor, work, peak)

    def threshold(self, peak: Sym) -> Sym:
        """The force −∂ψ/∂M at which M grows. Only rounding could make it negative."""
        return maximum(-_at(self._by_peak, peak, peak), 0)

    @staticmethod
    def new_peak(work: Sym, peak: Sym) -> Sym:
        return select(work - peak - YIELD_MARGIN * peak, work, peak)

    def dissipation(self, old: Sym, new: Sym) -> Sym:
        return (new - old) * sum(self.threshold(old + x * (new - old)) for x in _GAUSS) / 2

    def weakening(self, old: Sym, new: Sym) -> Sym:
        """The relative fall of the stress on first loading, if W is no stiffer than quadratic."""
        before, after = (self.factor(M, M) ** 2 * (M + 1e-12) for M in (old, new))
        return log(before / after) / 2


def _at(expression: Sym, work: Sym, peak: Sym) -> Sym:
    return substitute(expression, _ARGUMENTS, [work, peak])[0]
