"""Small-strain laws of plasticity in the logarithmic strain ln U, by backward Euler.

The stress of each is the one that does work on ln U. The strain is split additively, so they are
close to a law with F = Fe Fp while the strain is moderate, and equal to it if its axes do not turn.
"""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from duhem.material.equations.algebra import (
    IDENTITY,
    contract,
    deviator,
    logarithmic_strain,
)
from duhem.material.equations.expr import (
    Sym,
    absolute,
    frozen,
    maximum,
    minimum,
    select,
    sqrt,
    weights,
)
from duhem.material.equations.program import InelasticStrain
from duhem.material.equations.softening import strength_loss
from duhem.material.equations.step import STRAIN, YIELD_MARGIN, Equations, unknowns
from duhem.material.equations.variables import SYMMETRIC, Declarations, numbered
from duhem.material.laws.base import IsotropicLaw
from duhem.material.laws.plastic import VoceLaw, accumulated_strain, voce_hardening
from duhem.material.tensors import pack, unpack

NotNegative = Annotated[float, Field(ge=0)]


class Chaboche(VoceLaw):
    """Von Mises plasticity with back stresses Ẋ = ⅔ C ε̇ᵖ − γ X ṗ."""

    name = "chaboche"
    pairs = ("backstresses",)

    saturation: float = 0
    backstresses: list[tuple[Annotated[float, Field(gt=0)], NotNegative]] = Field([], max_length=16)

    @model_validator(mode="after")
    def _keeps_some_strength(self) -> Self:
        if self.yield_stress + self.saturation <= 0:
            raise ValueError("saturation would take away the whole yield_stress. Raise it")
        if -self.saturation * self.saturation_rate >= 1.5 * self.young / (1 + self.poisson):
            raise ValueError(
                "it would soften faster than it unloads, so a step would have several solutions. "
                "Lower saturation_rate"
            )
        return self

    @property
    def symmetric_tangent(self) -> bool:
        return not any(recall for _, recall in self.backstresses)

    @property
    def generality(self) -> int:
        return self.saturation < 0

    def equations(self) -> Equations:
        (bulk, shear), initial = self.moduli(), weights("yield_stress")
        declared, (strain, second_piola) = Declarations(), logarithmic_strain(unpack(STRAIN))
        plastic, p = (
            unpack(declared.internal("plastic", SYMMETRIC)),
            declared.internal("plastic_strain"),
        )
        names = [f"back_{number}" for number in numbered(len(self.backstresses))]
        backs = [unpack(declared.internal(name, SYMMETRIC)) for name in names]
        moduli, recalls = weights("backstresses", (len(names), 2)).T
        trial = 2 * shear * deviator(strain - plastic)

        def relative(kept: Sym) -> tuple[Sym, Sym]:
            """The trial stress less what is kept of the back stresses, and its von Mises size."""
            xi = trial - sum(2 / 3 * moduli[j] * kept[j] * back for j, back in enumerate(backs))
            return xi, sqrt(1.5 * contract(xi, xi) + (1e-20 * initial) ** 2)

        old_limit, first = initial + voce_hardening(p)[0], relative(np.ones(len(names)))[1]
        z, scale = unknowns(1)[0], frozen(first + initial)
        slip, overstress, guess = self.flow(z, first - old_limit, 3 * shear + moduli.sum(), scale)
        kept = 1 / (1 + recalls * slip)
        (xi, von_mises), (rise, _) = relative(kept), voce_hardening(p + slip)
        residual = von_mises - (3 * shear + moduli @ kept) * slip - initial - rise - overstress

        normal = 1.5 / von_mises * xi
        new = [kept[j] * (back + slip * normal) for j, back in enumerate(backs)]
        shape, volume = deviator(strain - plastic) - slip * normal, strain.trace()
        stored = np.array([moduli[j] / 3 * contract(back, back) for j, back in enumerate(new)])
        internal = {"plastic": pack(plastic + slip * normal), "plastic_strain": p + slip}
        internal |= dict(zip(names, map(pack, new), strict=True))
        if self.saturation < 0:
            before, after = (
                sum(2 / 3 * moduli[j] * contract(back, normal) for j, back in enumerate(tensors))
                for tensors in (backs, new)
            )
            fall = (old_limit + before - initial - rise - after) / (old_limit + absolute(before))
            internal |= strength_loss(declared, fall)
        return Equations.of(
            declared,
            guess=guess,
            residual=residual / scale,
            stress=second_piola(2 * shear * shape + bulk * volume * IDENTITY),
            internal=internal,
            energy=bulk / 2 * volume**2 + shear * contract(shape, shape) + stored.sum(),
            dissipation=(initial + rise + 2 * recalls @ stored) * slip,
        )


class DruckerPrager(IsotropicLaw):
    """q + friction m ≤ cohesion + hardening p, and ε̇ᵖ = ṗ ∂(q + dilatancy m)/∂σ.

    q is the von Mises stress, and m the mean stress. Both returns are in closed form.
    """

    name = "drucker-prager"

    cohesion: float = Field(gt=0)
    friction: NotNegative
    dilatancy: NotNegative
    hardening: NotNegative = 0

    @model_validator(mode="after")
    def _dissipates(self) -> Self:
        if self.dilatancy > self.friction:
            raise ValueError("with more dilatancy than friction, flow gives out work. Lower it")
        return self

    @property
    def symmetric_tangent(self) -> bool:
        return self.dilatancy == self.friction

    @property
    def inelastic_strain(self) -> InelasticStrain:
        return accumulated_strain

    def equations(self) -> Equations:
        bulk, shear = self.moduli()
        cohesion, friction, dilatancy, hardening = map(
            weights, ("cohesion", "friction", "dilatancy", "hardening")
        )
        declared, (strain, second_piola) = Declarations(), logarithmic_strain(unpack(STRAIN))
        plastic, p = (
            unpack(declared.internal("plastic", SYMMETRIC)),
            declared.internal("plastic_strain"),
        )
        trial = strain - plastic
        shape, mean = deviator(trial), bulk * trial.trace()
        q = 2 * shear * sqrt(1.5 * contract(shape, shape) + (1e-20 * cohesion / shear) ** 2)

        excess = q + friction * mean - cohesion - hardening * p
        resistance = bulk * friction * dilatancy + hardening
        excess = select(excess - YIELD_MARGIN * (q + cohesion), excess, 0)
        shearing = minimum(excess / (3 * shear + resistance), q / (3 * shear))
        # At the apex the shear is used up. What is left of the excess goes by swelling and by
        # hardening or, if the law has neither, by the swelling that a vanishing dilatancy gives.
        left = select(excess - q - resistance * shearing, excess - q - resistance * shearing, 0)
        slip = shearing + select(resistance, left / select(resistance, resistance, 1), 0)
        opening = select(resistance, 0, left / (bulk * select(friction, friction, 1)))
        swelling = dilatancy * slip + opening

        share = 3 * shear * shearing / q
        elastic, volume = (1 - share) * shape, trial.trace() - swelling
        change = share * shape + swelling / 3 * IDENTITY
        return Equations.of(
            declared,
            stress=second_piola(2 * shear * elastic + bulk * volume * IDENTITY),
            internal={"plastic": pack(plastic + change), "plastic_strain": p + slip},
            energy=bulk / 2 * volume**2 + shear * contract(elastic, elastic),
            dissipation=maximum((1 - share) * q * shearing + bulk * volume * swelling, 0),
        )
