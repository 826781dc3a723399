"""Yeoh's rubber with the pseudo-elastic softening of Ogden and Roxburgh."""

import math
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from duhem.material.equations.algebra import isochoric, log_volume
from duhem.material.equations.expr import (
    Sym,
    absolute,
    exp,
    frozen,
    infinitesimal,
    maximum,
    select,
    weights,
)
from duhem.material.equations.program import InelasticStrain
from duhem.material.equations.step import STRAIN, YIELD_MARGIN, Equations, stress_from
from duhem.material.equations.variables import GREEN, Declarations
from duhem.material.laws.base import Law
from duhem.material.tensors import unpack

_scaled_tail = np.vectorize(lambda x: math.exp(x * x) * math.erfc(x))
_ERF_SPLIT = 3.0
_ERFCX = (
    np.polynomial.Chebyshev.interpolate(
        lambda u: _scaled_tail(_ERF_SPLIT * (1 + u) / (1 - u)), 16, [-1, 0.35]
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)


class Mullins(Law):
    """The stress of W = c1 x + c2 x² + c3 x³, with x = tr C̄ − 3, is scaled by
    η = 1 − erf((M − W)/(m + beta M))/r, where M is the largest W so far. ψ = ∫ η dW + K/2 (J − 1)².
    """

    name = "mullins"

    c1: float = Field(gt=0)
    c2: float = 0
    c3: float = Field(0, ge=0)
    bulk: float = Field(gt=0)
    r: float = Field(gt=1)
    m: float = Field(ge=0)
    beta: float = Field(0, ge=0)

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.c2 < 0 and self.c2**2 >= 3 * self.c1 * self.c3:
            raise ValueError("W would fall as the stretch grows. Raise c2 or c3")
        if not self.m + self.beta:
            raise ValueError("m and beta cannot both be zero. Raise one")
        return self

    @property
    def inelastic_strain(self) -> InelasticStrain:
        return lambda old, new: np.zeros(len(new[GREEN.name]))

    def equations(self) -> Equations:
        c1, c2, c3, bulk, r, m, beta = map(weights, ("c1", "c2", "c3", "bulk", "r", "m", "beta"))
        declared, E = Declarations(), unpack(STRAIN)
        x, old = isochoric(E).trace() - 3, declared.internal("peak_energy")
        work, swelling = x * (c1 + x * (c2 + x * c3)), bulk / 2 * (exp(log_volume(E)) - 1) ** 2
        peak = select(work - old - YIELD_MARGIN * old, work, old)

        def softened(w: Sym, M: Sym) -> Sym:
            """∫ (1 − η) dW from w to M."""
            length = m + beta * M + 1e-12 * c1
            t = (M - w) / length
            return length / r * (t * _erf(t) + (exp(-t * t) - 1) / np.pi**0.5)

        factor = 1 - _erf((peak - work) / (m + beta * peak + 1e-12 * c1)) / r
        return Equations.of(
            declared,
            stress=stress_from([work, swelling], [factor, 1]),
            internal={"peak_energy": peak},
            energy=work - softened(0, peak) + softened(work, peak) + swelling,
            dissipation=maximum(softened(0, peak) - softened(0, old), 0),
        )


def _erf(x: Sym) -> Sym:
    """To about 1e-14, since ONNX has none in float64."""
    size = absolute(x)
    u, scaled = (size - _ERF_SPLIT) / (size + _ERF_SPLIT), 0
    for coefficient in _ERFCX:
        scaled = scaled * u + coefficient
    value = frozen(1 - exp(-size * size) * scaled)
    return select(x, value, -value) + frozen(2 / np.pi**0.5 * exp(-x * x)) * infinitesimal(x)
