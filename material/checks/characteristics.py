"""Standard tests of a material, through the contract alone, that show what it has learned."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from duhem.base.arrays import Array
from duhem.material.contract import Material
from duhem.material.data.dataset import Dataset
from duhem.material.driving.replay import replay
from duhem.material.tensors import cauchy, deviator, norm, stretch, unpack

AXIAL = np.diag([2.0, -1.0, -1.0]) / 6**0.5
ACROSS = np.diag([0.0, 1.0, -1.0]) / 2**0.5
SHEAR = np.array([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]) / 2**0.5
"""Orthonormal deviators."""

_RAYS, _STEPS = 73, 120
_OFFSETS = (0.01, 0.1, 0.5)
"""Inelastic strains, as shares of the largest strain."""


@dataclass(frozen=True)
class Locus:
    offset: float
    """The equivalent inelastic strain."""
    points: Array
    """(rays, 2) scaled so that the distance from the origin is the von Mises stress."""


def middle_rate(covered: Mapping[str, float]) -> float:
    """Halfway between the fastest and the slowest of a model's range, in decades."""
    reach = covered["shape"]
    return float(np.sqrt(covered.get("rate", 1) * reach / covered.get("duration", reach)))


def yield_loci(
    material: Material, plane: tuple[Array, Array], reach: float, rate: float
) -> list[Locus]:
    """The stresses in this plane of deviators at which straight paths of strain pass some offsets.

    The paths go to a strain of `reach`, at this `rate`. One that stays short of an offset is NaN.
    """
    angles, sizes = np.linspace(0, 2 * np.pi, _RAYS), reach * np.geomspace(1e-4, 1, _STEPS)
    rays = np.tensordot(np.column_stack([np.cos(angles), np.sin(angles)]), np.array(plane), 1)
    stress = _stress(material, rays[:, None] * sizes[:, None, None], sizes / rate)
    along = np.sum(stress * rays[:, None], axis=(2, 3))
    inelastic = np.maximum.accumulate(sizes - along * sizes[0] / along[:, :1], axis=1)
    points = 1.5**0.5 * np.einsum("rsij,kij->rks", stress, np.array(plane))

    def at(offset: float) -> Array:
        pairs = zip(inelastic, points, strict=True)
        return np.array([[np.interp(offset, x, y, right=np.nan) for y in ray] for x, ray in pairs])

    return [Locus((2 / 3) ** 0.5 * share * reach, at(share * reach)) for share in _OFFSETS]


def relaxation(material: Material, strain: float, times: Array) -> tuple[Array, Array]:
    """The shear modulus G after a sudden shear of this size, and its spectrum −dG/d ln t."""
    held = np.tile(strain * SHEAR, (1, len(times) + 1, 1, 1))
    modulus = np.sum(_stress(material, held, np.append(0, times))[0, 1:] * SHEAR, axis=(1, 2))
    modulus /= 2 * strain
    return modulus, -np.gradient(modulus, np.log(times))


def monotonic(
    material: Material, direction: Array, reach: float, rate: float
) -> tuple[Array, Array]:
    """The equivalent strain and the von Mises stress, along one deviator at a constant volume."""
    sizes = reach * np.linspace(0, 1, _STEPS) ** 2
    stress = _stress(material, (sizes[:, None, None] * direction)[None], sizes / rate)[0]
    return (2 / 3) ** 0.5 * sizes, 1.5**0.5 * norm(stress)


def _stress(material: Material, strain: Array, time: Array) -> Array:
    """The Cauchy deviator along (paths, steps, 3, 3) logarithmic strains. NaN is a failed step."""
    paths, steps = strain.shape[:2]
    F, labels = stretch(strain.reshape(-1, 3, 3)), np.repeat(np.arange(paths), steps)
    response = replay(material, Dataset(labels, np.tile(time, paths), F, np.zeros((len(F), 6))))
    S = np.where(response.converged[:, None], response.S, np.nan)
    return deviator(cauchy(F, unpack(S))).reshape(strain.shape)
