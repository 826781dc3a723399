"""Crystal viscoplasticity of a face-centred cubic lattice: F = Fe Fp, by backward Euler.

The stress Se is linear in the elastic Green strain. Each of the twelve {111}⟨110⟩ systems slips
at γ̇ = slip_rate |τ/g|^exponent sign τ, where τ is its share of the Mandel stress Ce Se. The
internal state is the change of Fp⁻¹, and the rise of each resistance g.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from duhem.base.arrays import Array
from duhem.material.equations.algebra import IDENTITY, congruent, contract, deviator, invariants
from duhem.material.equations.expr import (
    Sym,
    absolute,
    exp,
    log,
    maximum,
    minimum,
    power,
    select,
    sqrt,
    weights,
)
from duhem.material.equations.program import InelasticStrain, Program
from duhem.material.equations.step import DT, PREVIOUS_STRAIN, STRAIN, Equations, unknowns
from duhem.material.equations.variables import FULL, Declarations, numbered
from duhem.material.laws.base import Law
from duhem.material.tensors import equivalent, pack, strain_between, unpack

_PLANES = np.array([[1, 1, 1], [-1, 1, 1], [1, -1, 1], [1, 1, -1]])
_DIRECTIONS = np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]])
"""Those of the first plane. On a plane n, each is multiplied by n entry by entry."""

_RESIDUAL_SCALE = 30
"""The residual is a strain. This much tighter it is still clear of rounding."""


class Crystal(Law):
    """Kocks–Mecking hardening, or saturating hardening if `saturation` is given.

    Kocks–Mecking: one g, with ġ = (hardening − recovery g) Σ|γ̇|.
    Saturating: ġᵢ = hardening Σⱼ qᵢⱼ (1 − gⱼ/saturation)^saturation_exponent |γ̇ⱼ|, where q is 1
    within a plane and `latent` between planes. So each plane has one g.
    """

    name = "crystal"
    rate_independent = False
    isotropic = False
    times = ("slip_rate",)

    c11: float = Field(gt=0)
    c12: float
    c44: float = Field(gt=0)
    resistance: float = Field(gt=0)
    slip_rate: float = Field(gt=0)
    exponent: float = Field(ge=1, le=200)
    hardening: float = Field(0, ge=0)
    recovery: float = Field(0, ge=0)
    saturation: float = Field(0, ge=0)
    saturation_exponent: float = Field(1, ge=1)
    latent: float = Field(1, ge=0)
    orientation: tuple[float, float, float, float] = (1, 0, 0, 0)
    """The unit quaternion (w, x, y, z) that turns the cell's axes into the lattice's."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not -self.c11 / 2 < self.c12 < self.c11:
            raise ValueError("the lattice is unstable. Put c12 between −c11/2 and c11")
        if abs(np.linalg.norm(self.orientation) - 1) > 1e-2:
            raise ValueError("orientation is not a quaternion of length 1. Scale it")
        if self.saturation and self.recovery:
            raise ValueError("recovery and saturation are of different rules. Remove one")
        if self.saturation and self.saturation <= self.resistance:
            raise ValueError("saturation is the final resistance. Put it above 'resistance'")
        if not self.saturation and (self.latent != 1 or self.saturation_exponent != 1):
            raise ValueError("latent and saturation_exponent need saturation. Add it")
        return self

    @property
    def symmetric_tangent(self) -> bool:
        return False

    @property
    def _axes(self) -> Array:
        # SciPy would double the time that it takes to load any other material.
        from scipy.spatial.transform import Rotation

        return np.asarray(Rotation.from_quat(self.orientation, scalar_first=True).as_matrix())

    @property
    def inelastic_strain(self) -> InelasticStrain:
        axes = self._axes

        def between(old: dict[str, Array], new: dict[str, Array]) -> Array:
            first, last = (axes + state["fp_inverse"].reshape(-1, 3, 3) for state in (old, new))
            return equivalent(strain_between(first @ first.mT, last @ last.mT))

        return between

    def program(self) -> Program:
        program = super().program()
        return replace(program, weights=program.weights | {"axes": self._axes})

    def equations(self) -> Equations:
        count = 4 if self.saturation else 1
        declared, z = Declarations(), unknowns(6 + count)
        inverse = weights("axes", (3, 3)) + declared.internal("fp_inverse", FULL).reshape(3, 3)
        rise = declared.internal("resistance", numbered(count))
        old = weights("resistance") + rise
        trial, before = (_elastic(inverse, unpack(E)) for E in (STRAIN, PREVIOUS_STRAIN))

        # Resistances are unknowns over c44, which makes them strains too.
        modulus, elastic = weights("c44"), unpack(z[:6])
        flow = _Flow.at(elastic, z[6:] * modulus, self._steepened)
        step = IDENTITY - _sheared(flow.slips)
        isochoric = exp(log(invariants(step)[2]) * (-1 / 3))
        hardened = self._hardened(old, z[6:] * modulus, flow.amounts)
        residual = [
            *pack(elastic - _elastic(step, trial, isochoric)),
            *(z[6:] - hardened / modulus),
        ]

        guess = _guess(trial, before, old)
        updated, stress = inverse @ step * isochoric, _stress(elastic)
        return Equations.of(
            declared,
            guess=[*pack(guess), *(old / modulus)],
            residual=np.array(residual) * _RESIDUAL_SCALE,
            stress=congruent(updated, stress),
            internal={
                "fp_inverse": updated - weights("axes", (3, 3)),
                "resistance": hardened - old + rise,
            },
            energy=contract(stress, elastic) / 2,
            dissipation=absolute(flow.shears) @ flow.amounts,
        )

    def _steepened(self, ratios: Sym) -> Sym:
        """Their sizes to the power of the exponent, with their signs."""
        if self.exponent % 1 or "exponent" in self._tabulated:
            # The tiny term keeps the slope of a linear law at zero stress.
            return ratios * power(absolute(ratios) + 1e-30, weights("exponent") - 1)
        # A few products cost far less than a logarithm and an exponential.
        whole = int(self.exponent)
        return ratios**whole if whole % 2 else ratios ** (whole - 1) * absolute(ratios)

    def _hardened(self, old: Sym, new: Sym, amounts: Sym) -> Sym:
        """The resistances after these twelve amounts of slip."""
        hardening = weights("hardening")
        if not self.saturation:
            total, recovery = amounts.sum(), weights("recovery")
            return (old + hardening * total) / (1 + recovery * total)
        gap = 1 - new / weights("saturation")
        slope = gap * power(absolute(gap) + 1e-30, weights("saturation_exponent") - 1)
        own = hardening * slope * amounts.reshape(4, 3).sum(axis=1)
        return old + own + weights("latent") * (own.sum() - own)


@dataclass(frozen=True)
class _Flow:
    """The twelve resolved shear stresses, and the slips of one step with and without signs."""

    shears: Sym
    slips: Sym
    amounts: Sym

    @classmethod
    def at(cls, elastic: Sym, resistances: Sym, steepened: Callable[[Sym], Sym]) -> "_Flow":
        shears = _resolved((IDENTITY + 2 * elastic) @ _stress(elastic))
        ratios = shears * np.repeat(1 / resistances, 12 // len(resistances))
        slips = steepened(ratios) * (DT * weights("slip_rate"))
        return cls(shears, slips, absolute(slips))


def _guess(trial: Sym, before: Sym, resistances: Sym) -> Sym:
    """The elastic strain where the way from the last one to the trial one starts to flow fast.

    Newton's method gains little per iteration on a high power, so it must start close. No system
    can slip by much more than the step's strain, which bounds its τ/g.
    """
    change = deviator(trial - before)
    start = trial - change
    scale = np.repeat(1 / resistances, 12 // len(resistances))
    first, rise = (_resolved(_stress(E)) * scale for E in (start, change))
    strain = sqrt(contract(change, change)) + 1e-3 * resistances[0] / weights("c44")
    bound = power(strain / (DT * weights("slip_rate") + 1e-100), 1 / weights("exponent"))
    share: Sym = 1
    for begun, rising in zip(first, rise, strict=True):
        room = bound - select(rising, begun, -begun)
        share = minimum(share, maximum(room, 0) / (absolute(rising) + 1e-100))
    peak: Sym = bound
    for ratio in first + share * rise:
        peak = maximum(peak, absolute(ratio))
    # After a fall in the rate, the last stress is itself past the bound.
    return trial - deviator(trial) + deviator(start + share * change) * (bound / peak)


def _elastic(inverse: Sym, E: Sym, factor: Sym = 1) -> Sym:
    """The Green strain that is left of E if Fp⁻¹ is `factor` times `inverse`."""
    return congruent(inverse.T, IDENTITY * 0.5 + E) * (factor * factor) - IDENTITY * 0.5


def _stress(E: Sym) -> Sym:
    c11, c12, c44 = map(weights, ("c11", "c12", "c44"))
    return np.where(np.eye(3, dtype=bool), (c11 - c12) * E + c12 * E.trace(), 2 * c44 * E)


def _resolved(stress: Sym) -> Sym:
    """Its twelve shears, plane by plane. With `_PLANES` as n, each is d · (n ∘ stress n)/√6."""
    total = stress.sum(axis=1)
    tractions = _PLANES * np.array([total, *(total - 2 * stress.T)])
    return (tractions @ _DIRECTIONS.T).ravel() * 6**-0.5


def _sheared(slips: Sym) -> Sym:
    """Σ slip × direction ⊗ normal, which is the transpose of `_resolved`."""
    along = _PLANES * (slips.reshape(4, 3) @ _DIRECTIONS)
    return (along.sum(axis=0) - 2 * along[1:]).T * 6**-0.5
