"""Convex, homogeneous networks of a force, in torch. Their level sets are yield surfaces."""

from typing import cast

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor, nn

from duhem.base.arrays import Array

_BLUNTEST = 0.2
"""The least slope of a unit by the mean stress. With less, it would round a tip so tightly that
Newton's method could not find it. The linear term makes true tips."""
_DEGREE = 16
_ROUND = 0.03
"""The share of a section that stays a circle, so that no face is quite flat."""


def _parameter(values: list[float]) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values, dtype=torch.float64))


class Meridian(nn.Module):
    """g(ρ, m), of the size ρ ≥ 0 of a deviator and a mean stress m. It rises with ρ.

        g = ρ + μ m + Σ w_k (√((a_k ρ + b_k m)² + ρ²) + |a_k| ρ)

    Each unit is a rounded kink in the slope by m/ρ, so with enough of them this is any convex
    meridian. It starts close to von Mises' cylinder.
    """

    inputs = 2

    def __init__(self) -> None:
        super().__init__()
        self.lean = _parameter([0.0])
        self.places = _parameter([-1.0, 0.1, 1.0])
        self.log_slopes = _parameter([0.0, -0.5, 0.0])
        self.log_sizes = _parameter([-4.5, -3.0, -4.5])

    def forward(self, inputs: Tensor) -> Tensor:
        size, mean = inputs[..., :1], inputs[..., 1:]
        along = self.places * size + (_BLUNTEST + torch.exp(self.log_slopes)) * mean
        units = torch.sqrt(along * along + size * size + 1e-20)
        units = units + torch.sqrt(self.places * self.places + 1e-4) * size
        return (size + self.lean * mean)[..., 0] + units @ torch.exp(self.log_sizes)


def _corner(degree: int, at: float) -> Array:
    """The Chebyshev series in cos 3θ of the section whose curvature is gathered around 3θ = `at`.

    Γ + Γ″ is the Fejér–Korovkin kernel, the narrowest of its degree that is nowhere negative.
    """
    taper = np.sin(np.pi * np.arange(1, degree + 2) / (degree + 2))
    j = np.arange(degree + 1)
    kernel = np.correlate(taper, taper, "full")[degree:] / (taper @ taper) * np.cos(j * at)
    return np.pad(np.where(j, 2, 1) * kernel / (1 - 9 * j * j), (0, _DEGREE - degree))


_CORNERS = [
    *((degree, at) for degree in (_DEGREE, 4) for at in (0, np.pi, np.pi / 2)),
    *((1, at) for at in (0, np.pi)),
]


class Section(nn.Module):
    """Γ(cos 3θ), such that |s| Γ is a convex function of a deviator s with the Lode angle θ.

    That holds if Γ + Γ″ ≥ 0. So Γ is a mixture of a circle and of sections that have sharp or
    blunt corners in tension, in compression or in shear. Tresca's and Mohr's hexagons are near such
    mixtures.
    """

    inputs = 1

    def __init__(self) -> None:
        super().__init__()
        self.log_shares = _parameter([-3.5] * len(_CORNERS))
        powers = [chebyshev.cheb2poly(_corner(*corner)) for corner in _CORNERS]
        self._series = [
            [float(one[k]) if k < len(one) else 0.0 for one in powers] for k in range(_DEGREE + 1)
        ]

    def forward(self, inputs: Tensor) -> Tensor:
        weights = torch.exp(self.log_shares)
        each = [weights[i] for i in range(len(_CORNERS))]
        scale = (1 - _ROUND) / (1 + sum(each))
        value: Tensor | float = 0.0
        for row in self._series[:0:-1]:
            coefficient = scale * sum(c * w for c, w in zip(row, each, strict=True))
            value = (value + coefficient) * inputs[..., 0]
        first = sum((c - 1) * w for c, w in zip(self._series[0], each, strict=True))
        return cast(Tensor, 1 + scale * first + value)
