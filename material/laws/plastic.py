"""Von Mises plasticity and viscoplasticity: F = Fe Fp, with Hencky elasticity.

The return map is radial in the logarithmic elastic strain. The internal state is Fp⁻¹ − I, the
equivalent plastic strain p and, with kinematic hardening, the back strain.
"""

from typing import Self

from pydantic import Field, model_validator

from duhem.base.arrays import Array
from duhem.material.equations.algebra import (
    IDENTITY,
    congruent,
    contract,
    deviator,
    diagonalised,
    exp_diagonal,
    log_diagonal,
    principal_axes,
)
from duhem.material.equations.expr import (
    Sym,
    exp,
    frozen,
    maximum,
    minimum,
    power,
    select,
    sqrt,
    weights,
)
from duhem.material.equations.program import InelasticStrain
from duhem.material.equations.step import DT, STRAIN, YIELD_MARGIN, Equations, unknowns
from duhem.material.equations.variables import FULL, SYMMETRIC, Declarations
from duhem.material.laws.base import IsotropicLaw
from duhem.material.tensors import pack, unpack


class VoceLaw(IsotropicLaw):
    """The flow stress is yield_stress + hardening p + saturation (1 − exp(−saturation_rate p))."""

    yield_stress: float = Field(gt=0)
    hardening: float = Field(0, ge=0)
    saturation: float = Field(0, ge=0)
    saturation_rate: float = Field(0, ge=0)

    @model_validator(mode="after")
    def _saturation_has_a_rate(self) -> Self:
        if self.saturation and "saturation_rate" not in self.model_fields_set:
            raise ValueError("saturation does nothing without saturation_rate. Add it")
        return self

    @property
    def inelastic_strain(self) -> InelasticStrain:
        return accumulated_strain

    def flow(self, z: Sym, excess: Sym, modulus: Sym, scale: Sym) -> tuple[Sym, Sym, Sym]:
        """The increment of p and the overstress for the unknown z, and a guess at z.

        `excess` is the trial overstress, which falls by `modulus` per unit of p. A negative z
        is the distance to yield over `scale`, so one equation covers both cases.
        """
        flowing = z - YIELD_MARGIN
        return (
            select(flowing, z * scale / modulus, 0),
            select(flowing, 0, z * scale),
            excess / scale,
        )


class J2(VoceLaw):
    name = "j2"

    kinematic: float = Field(0, ge=0)

    @property
    def symmetric_tangent(self) -> bool:
        return not self.kinematic

    @property
    def generality(self) -> int:
        return bool(self.kinematic)

    def equations(self) -> Equations:
        bulk, shear = self.moduli()
        initial, kinematic = weights("yield_stress"), weights("kinematic")
        declared = Declarations()
        old = {"fp_inverse": declared.internal("fp_inverse", FULL)}
        p = old["plastic_strain"] = declared.internal("plastic_strain")
        if self.kinematic:
            old["back"] = declared.internal("back", SYMMETRIC)
        inverse = IDENTITY + old["fp_inverse"].reshape(3, 3)

        # Everything below is in the principal axes of the trial elastic stretch.
        C = IDENTITY + 2 * unpack(STRAIN)
        axes = principal_axes(congruent(inverse.T, C))
        to_reference = inverse @ axes
        trial = log_diagonal(diagonalised(to_reference, C)) * 0.5
        back = congruent(axes.T, unpack(old["back"])) if self.kinematic else 0 * IDENTITY
        relative = 2 * shear * deviator(trial) - 2 / 3 * kinematic * back
        von_mises = sqrt(1.5 * contract(relative, relative) + (1e-20 * initial) ** 2)

        z = unknowns(1)[0]
        modulus, scale = 3 * shear + kinematic, frozen(von_mises + initial)
        excess = von_mises - initial - voce_hardening(p)[0]
        slip, overstress, guess = self.flow(z, excess, modulus + weights("hardening"), scale)
        hardening, stored = voce_hardening(p + slip)
        residual = (von_mises - modulus * slip - initial - hardening - overstress) / scale

        plastic = 1.5 * slip / von_mises * relative
        elastic, back = trial - plastic, back + plastic
        shape, volume = deviator(elastic), trial.trace()
        energy = bulk / 2 * volume**2 + shear * contract(shape, shape) + stored
        unstretch = exp_diagonal(-trial)
        stress = congruent(unstretch, 2 * shear * shape + bulk * volume * IDENTITY)

        if self.kinematic:
            energy = energy + kinematic / 3 * contract(back, back)
            turn = principal_axes(elastic)
            stretch = congruent(turn, exp_diagonal(diagonalised(turn, elastic)))
        else:
            stretch = exp_diagonal(elastic)
        new = {
            "fp_inverse": (to_reference @ (unstretch @ stretch) @ axes.T - IDENTITY).ravel(),
            "plastic_strain": p + slip,
            "back": pack(congruent(axes, back)),
        }
        return Equations.of(
            declared,
            guess=guess,
            residual=residual,
            stress=congruent(to_reference, stress),
            internal={name: select(slip, new[name], value) for name, value in old.items()},
            energy=energy,
            dissipation=(initial + maximum(overstress, 0)) * slip,
        )


class Perzyna(J2):
    """ṗ = ⟨overstress/viscosity⟩^exponent, by backward Euler."""

    name = "perzyna"
    rate_independent = False
    times = ("viscosity",)

    viscosity: float = Field(gt=0)
    exponent: float = Field(gt=0)

    def flow(self, z: Sym, excess: Sym, modulus: Sym, scale: Sym) -> tuple[Sym, Sym, Sym]:
        viscosity, exponent = weights("viscosity"), weights("exponent")
        # Both the overstress and the rate are then powers of z of at least the first.
        order = maximum(1 / exponent, 1)
        overstress = scale * select(z, power(z, order), z)
        slip = DT * power(overstress / viscosity, exponent)
        # The overstress is at most its trial value, and at most what removes that in this step.
        relaxed = viscosity * power(excess / (modulus * DT + 1e-100 * scale), 1 / exponent)
        bound = power(minimum(excess, relaxed) / scale, 1 / order)
        return slip, overstress, select(excess, bound, excess / scale)


def accumulated_strain(old: dict[str, Array], new: dict[str, Array]) -> Array:
    return (new["plastic_strain"] - old["plastic_strain"])[:, 0]


def voce_hardening(p: Sym) -> tuple[Sym, Sym]:
    """The rise of the flow stress, and the energy that it stores."""
    linear, saturation, rate = map(weights, ("hardening", "saturation", "saturation_rate"))
    reached = 1 - exp(-rate * p)
    lag = select(rate, p - reached / select(rate, rate, 1), 0)
    return linear * p + saturation * reached, linear / 2 * p * p + saturation * lag
