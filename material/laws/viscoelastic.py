"""A neo-Hookean solid in parallel with multiplicative Maxwell branches.

A branch stores μ/2 (tr C̄ Cv⁻¹ − 3), and flows by τ Ċv = dev(C̄ Cv⁻¹) Cv. That is linear in Cv but
for the factor that keeps det Cv = 1, so a step needs no iteration. The state is each Cv − I.
"""

from typing import Annotated

from pydantic import Field

from duhem.material.equations.algebra import (
    IDENTITY,
    cofactor,
    contract,
    deviator,
    invariants,
    isochoric,
)
from duhem.material.equations.expr import Sym, exp, log, maximum, weights
from duhem.material.equations.program import (
    DT,
    PREVIOUS_STRAIN,
    STRAIN,
    Equations,
    internal_state,
    stress_from,
)
from duhem.material.equations.time_rule import explicit_share
from duhem.material.laws.base import Law
from duhem.material.laws.elastic import neo_hooke_energy
from duhem.material.tensors import pack, unpack

Positive = Annotated[float, Field(gt=0)]


class Prony(Law):
    name = "prony"
    rate_independent = False

    bulk: float = Field(gt=0)
    shear: float = Field(ge=0)
    branches: list[tuple[Positive, Positive]] = Field(max_length=64)

    def equations(self) -> Equations:
        count = len(self.branches)
        before, now = isochoric(unpack(PREVIOUS_STRAIN)), isochoric(unpack(STRAIN))
        energy = neo_hooke_energy(weights("bulk"), weights("shear"))
        stress, dissipation, force, internal = stress_from(energy), 0, 0 * IDENTITY, []
        states = internal_state(6 * count).reshape(count, 6)
        for (modulus, time), state in zip(weights("branches", (count, 2)), states, strict=True):
            h, old = DT / time, IDENTITY + unpack(state)
            early = h * explicit_share(h)
            new = (1 - early) * old + early * before + (h - early) * now
            new = new * exp(log(invariants(new)[2]) * (-1 / 3))
            internal.append(pack(new - IDENTITY))
            energy = energy + modulus / 2 * (contract(now, cofactor(new)) - 3)
            force = force + modulus / 2 * cofactor(new)
            share = explicit_share(2 * h)
            mean = share * _distortion(before, old) + (1 - share) * _distortion(now, new)
            dissipation = dissipation + modulus / 2 * h * mean
        return Equations.of(
            stress=stress + stress_from(now, force),
            internal=internal,
            energy=energy,
            dissipation=dissipation,
        )


def _distortion(C: Sym, viscous: Sym) -> Sym:
    """tr (dev C̄ Cv⁻¹)², which only rounding can make negative."""
    elastic = deviator(C @ cofactor(viscous))
    return maximum(contract(elastic, elastic.T), 0)
