"""Directions in which a material stays far stiffer than in the others, as it does along fibres.

Their stress can be a hundred times that of the matrix. Sizes that are taken from the whole stress
would then say nothing of the part that flows.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from duhem.base.arrays import Array
from duhem.material.data.dataset import Dataset
from duhem.material.data.scales import Scales
from duhem.material.tensors import MANDEL, green_strain, pack

_CONTRAST = 6.0
"""A stiff mode's secant modulus, over the second lowest of the five of shape."""
_VOLUME = pack(np.eye(3))
_SHAPES = scipy.linalg.null_space(_VOLUME[None])


@dataclass(frozen=True)
class StiffModes:
    """Vectors have Mandel components."""

    roots: Array
    """(modes, 6) the r of their stiffness Σ r ⊗ r, between the Green strain and S."""
    shear: float
    """2G of the first steps, in the directions that are left."""
    bulk: float
    peak: float
    """The size of the stress in those directions."""
    share: float
    """The same, over that of the stress in the stiff modes."""

    def scales(self, whole: Scales) -> Scales:
        """Those of the rest of the material."""
        elastic = float(np.clip(self.peak / (self.shear * whole.range.shape), 1e-3, 1))
        return replace(
            whole, shear=self.shear, bulk=self.bulk, elastic_share=elastic, stiff=self.roots
        )

    @property
    def damper(self) -> Array:
        """(6, 6) a map of S that shrinks them, so that an error in the rest can be seen."""
        basis = scipy.linalg.orth(self.roots.T)
        shrunk = np.eye(6) - (1 - np.sqrt(min(self.share, 1))) * basis @ basis.T
        return np.asarray(MANDEL[:, None] * shrunk / MANDEL)


def stiff_modes(data: Dataset) -> StiffModes | None:
    """None if there are none, or if the data lacks components or directions of the strain."""
    whole = np.isfinite(data.S).all(axis=1) & ~data.controlled_rows
    strain, stress = pack(green_strain(data.F[whole])) * MANDEL, data.S[whole] * MANDEL
    secant, _, rank, _ = np.linalg.lstsq(strain, stress, rcond=1e-2)
    if rank < 6:
        return None
    secant = (secant + secant.T) / 2
    moduli = np.linalg.eigvalsh(_SHAPES.T @ secant @ _SHAPES)
    count = np.count_nonzero(moduli > _CONTRAST * moduli[1])
    if not count or moduli[1] <= 0:
        return None

    # The volume is stiff too. What it can take of the largest modes is the bulk modulus.
    values, vectors = (part[..., -count - 1 :] for part in np.linalg.eigh(secant))
    volume = _VOLUME @ vectors
    bulk = 1 / np.sum(volume**2 / values)
    left, turns = np.linalg.eigh(np.diag(values) - bulk * np.outer(volume, volume))
    roots = (vectors @ turns[:, 1:] * np.sqrt(left[1:])).T

    # Pressure acts along C⁻¹, which is far from I at the strains of a polymer.
    pressure = pack(np.linalg.inv(data.F[whole].mT @ data.F[whole])) * MANDEL
    stiff = np.concatenate(
        [np.broadcast_to(roots, (len(stress), *roots.shape)), pressure[:, None]], 1
    )
    rest = np.linalg.svd(stiff)[2][:, count + 1 :]
    soft, moved = (np.einsum("nij,nj->ni", rest, one) for one in (stress, strain))
    reach, sizes = np.linalg.norm(moved, axis=1), np.linalg.norm(soft, axis=1)
    loaded, path = reach > 1e-3 * reach.max(), data.path[whole]
    first = np.flatnonzero(loaded)[np.unique(path[loaded], return_index=True)[1]]
    shear = float(np.median(sizes[first] / reach[first]))
    share = np.linalg.norm(sizes) / np.linalg.norm(stress @ scipy.linalg.orth(roots.T))
    return StiffModes(roots, shear, float(bulk), float(np.quantile(sizes, 0.95)), float(share))
