"""Hyperelastic laws."""

from duhem.material.equations.algebra import contract, deviator, invariants, isochoric, log_volume
from duhem.material.equations.expr import Sym
from duhem.material.equations.step import STRAIN, Equations
from duhem.material.laws.base import IsotropicLaw
from duhem.material.tensors import unpack


def neo_hooke_energy(bulk: Sym, shear: Sym) -> Sym:
    """ψ = μ/2 (J^(−2/3) tr C − 3) + K/4 (J² − 1 − 2 ln J)."""
    E = unpack(STRAIN)
    swelling = sum(invariants(2 * E)) - 2 * log_volume(E)
    return shear / 2 * (isochoric(E).trace() - 3) + bulk / 4 * swelling


class NeoHooke(IsotropicLaw):
    name = "neo-hooke"

    def equations(self) -> Equations:
        energy = neo_hooke_energy(*self.moduli())
        return Equations.hyperelastic(energy)


class SaintVenant(IsotropicLaw):
    """ψ = K/2 (tr E)² + μ |dev E|²."""

    name = "saint-venant"

    def equations(self) -> Equations:
        bulk, shear = self.moduli()
        E = unpack(STRAIN)
        energy = bulk / 2 * E.trace() ** 2 + shear * contract(deviator(E), deviator(E))
        return Equations.hyperelastic(energy)
