"""A neo-Hookean solid in parallel with multiplicative Maxwell branches.

A branch stores μ/2 (tr C̄ Cv⁻¹ − 3), and flows by τ Ċv = dev(C̄ Cv⁻¹) Cv. That is linear in Cv but
for the factor that keeps det Cv = 1, so a step needs no iteration. The state is each Cv − I.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from duhem.base.arrays import Array
from duhem.material.equations.algebra import (
    IDENTITY,
    cofactor,
    contract,
    deviator,
    invariants,
    isochoric,
)
from duhem.material.equations.expr import Sym, exp, log, maximum, weights
from duhem.material.equations.program import InelasticStrain
from duhem.material.equations.step import DT, PREVIOUS_STRAIN, STRAIN, Equations, stress_from
from duhem.material.equations.time_rule import explicit_share
from duhem.material.equations.variables import GREEN, SYMMETRIC, Declarations, numbered
from duhem.material.laws.base import Law
from duhem.material.laws.elastic import neo_hooke_energy
from duhem.material.tensors import equivalent, pack, strain_between, unpack

Positive = Annotated[float, Field(gt=0)]


class Prony(Law):
    name = "prony"
    rate_independent = False
    pairs = ("branches",)
    times = ("branches", "shift")

    bulk: float = Field(gt=0)
    shear: float = Field(ge=0)
    branches: list[tuple[Positive, Positive]] = Field(max_length=64)
    shift: float = Field(1, gt=0)
    """A factor on all the times."""

    @property
    def _names(self) -> list[str]:
        return [f"viscous_{number}" for number in numbered(len(self.branches))]

    @property
    def inelastic_strain(self) -> InelasticStrain:
        """That of the branches together, each weighted by its share of the shear modulus."""
        moduli = np.array([modulus for modulus, _ in self.branches])

        def between(old: dict[str, Array], new: dict[str, Array]) -> Array:
            total = np.zeros((len(new[GREEN.name]), 3, 3))
            for name, share in zip(self._names, moduli / (self.shear + moduli.sum()), strict=True):
                total += share * strain_between(*(np.eye(3) + unpack(x[name]) for x in (old, new)))
            return equivalent(total)

        return between

    def equations(self) -> Equations:
        count = len(self.branches)
        before, now = isochoric(unpack(PREVIOUS_STRAIN)), isochoric(unpack(STRAIN))
        energy = neo_hooke_energy(weights("bulk"), weights("shear"))
        stress, dissipation, force, internal = stress_from(energy), 0, 0 * IDENTITY, {}
        declared = Declarations()
        for name, (modulus, time) in zip(self._names, weights("branches", (count, 2)), strict=True):
            h = DT / (time * weights("shift"))
            old = IDENTITY + unpack(declared.internal(name, SYMMETRIC))
            early = h * explicit_share(h)
            new = (1 - early) * old + early * before + (h - early) * now
            new = new * exp(log(invariants(new)[2]) * (-1 / 3))
            internal[name] = pack(new - IDENTITY)
            energy = energy + modulus / 2 * (contract(now, cofactor(new)) - 3)
            force = force + modulus / 2 * cofactor(new)
            share = explicit_share(2 * h)
            mean = share * _distortion(before, old) + (1 - share) * _distortion(now, new)
            dissipation = dissipation + modulus / 2 * h * mean
        return Equations.of(
            declared,
            stress=stress + stress_from(now, force),
            internal=internal,
            energy=energy,
            dissipation=dissipation,
        )


def _distortion(C: Sym, viscous: Sym) -> Sym:
    """tr (dev C̄ Cv⁻¹)², which only rounding can make negative."""
    elastic = deviator(C @ cofactor(viscous))
    return maximum(contract(elastic, elastic.T), 0)
