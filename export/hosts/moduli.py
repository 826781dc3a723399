"""The few moduli that the cards of other solvers ask for."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from duhem.base.arrays import Array
from duhem.export.runtimes.base import Runtime
from duhem.material.tensors import deviator, norm, stretch

_STRAINS, _NORMALS, _MARGIN = 12, 200, 1.02
_IN_PLANE, _ACROSS = [0, 1, 3, 4], [8, 2, 5]
"""Entries of F."""


@dataclass(frozen=True)
class Moduli:
    wave: float
    """The largest density times the square of a speed of sound, in a step of no time."""
    plane_wave: float
    """The same in plane stress."""
    shear: float
    """Across the x-y plane, at rest."""

    @property
    def isotropic(self) -> tuple[float, float]:
        """A bulk and a shear modulus whose waves are no slower, in a solid or a shell."""
        shear = self.plane_wave / 2
        return max(self.wave - 4 * shear / 3, 2 * shear / 3), shear


def moduli_of(material: Runtime, usual: dict[str, Array]) -> Moduli:
    """At rest and at the edge of its range, over its temperatures. `usual` has its inputs."""
    record, rng = material.program.record, np.random.default_rng(0)
    strains = deviator(rng.normal(size=(_STRAINS, 3, 3)))
    strains += strains.mT
    strains *= record.range.get("shape", 0) / norm(strains)[:, None, None]
    volumes = [record.range.get(end, 0) / 3 for end in ("compression", "expansion")]
    strains += np.resize(volumes, _STRAINS)[:, None, None] * np.eye(3)
    strains[0] = 0
    heats = [usual, *(usual | {"temperature": np.array(one)} for one in record.temperatures or ())]
    state = material.initial_state(_STRAINS)
    steps = [material.update(stretch(strains), state, 0, True, **inputs) for inputs in heats]
    F = np.concatenate([stretch(strains)[step.converged] for step in steps])
    A = np.concatenate([step.dP_dF[step.converged] for step in steps])
    # The moduli of the deformed body.
    A = (
        np.einsum("niJkL,njJ,nlL->nijkl", A, F, F).reshape(-1, 9, 9)
        / np.linalg.det(F)[:, None, None]
    )
    own, across = A[:, _IN_PLANE], A[:, _ACROSS]
    relieved = own[..., _ACROSS] @ np.linalg.pinv(across[..., _ACROSS]) @ across[..., _IN_PLANE]
    plane = (own[..., _IN_PLANE] - relieved).reshape(-1, 2, 2, 2, 2)
    shear = float(A[0, 2, 2] + A[0, 5, 5]) / 2
    return Moduli(_fastest(A.reshape(-1, 3, 3, 3, 3), rng), _fastest(plane, rng), shear)


def _fastest(A: Array, rng: np.random.Generator) -> float:
    lattice = [one for one in product((-1, 0, 1), repeat=A.shape[1]) if any(one)]
    normals = np.vstack([lattice, rng.normal(size=(_NORMALS, A.shape[1]))])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    acoustic = np.einsum("nijkl,mj,ml->nmik", A, normals, normals, optimize=True)
    return _MARGIN * float(np.linalg.eigvalsh(acoustic + acoustic.mT).max()) / 2
