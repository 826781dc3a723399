"""Paths that hold an anisotropic model to the data's initial stiffness.

The elastic rows are few and their stress is small, so the misfit alone would trade them away.
"""

import numpy as np

from duhem.material.data.dataset import Dataset
from duhem.material.tensors import MANDEL, log_strain, pack, stretch, unpack

_LINEAR = 3e-3
"""First steps are linear if one stiffness fits them this well."""
_LEAST_PATHS, _MOST_PATHS = 8, 256


def anchors(data: Dataset) -> Dataset | None:
    """A tiny step along each mode of the stiffness, if the shortest first steps determine it."""
    moved = np.abs(data.F - np.eye(3)).max(axis=(1, 2)) > 1e-9
    first = np.array([r[moved[r]][0] for r in data.driven_paths if moved[r].any()], dtype=int)
    first = first[np.isfinite(data.S[first]).all(axis=1)]
    strain = log_strain(data.F[first])
    U = stretch(strain)
    x, y = (pack(tensor) * MANDEL for tensor in (strain, U @ unpack(data.S[first]) @ U))
    size = np.linalg.norm(x, axis=1, keepdims=True)
    order = np.argsort(size[:, 0])[:_MOST_PATHS]

    units = np.eye(36).reshape(6, 6, 6, 6)[np.triu_indices(6)]
    units = np.maximum(units, units.mT)
    design, target = np.einsum("kij,nj->nik", units, x / size), y / size
    for count in range(len(order), _LEAST_PATHS - 1, -1):
        A, b = design[order[:count]].reshape(-1, 21), target[order[:count]].ravel()
        entries, _, rank, _ = np.linalg.lstsq(A, b, rcond=1e-2)
        if rank < 21:
            break
        # The worst row counts, and against its own size: one that has yielded spoils the rest.
        misses = np.linalg.norm((A @ entries - b).reshape(-1, 6), axis=1)
        if (misses < _LINEAR * np.linalg.norm(b.reshape(-1, 6), axis=1)).all():
            moduli, modes = np.linalg.eigh(np.tensordot(entries, units, 1))
            tiny = 1e-3 * size[order[0], 0] * modes.T / MANDEL
            time = (
                None if data.time is None else np.full(6, np.median(data.dt[first[order[:count]]]))
            )
            warmth = None if data.temperature is None else np.full(6, data.temperature.mean())
            F, S = stretch(unpack(tiny)), moduli[:, None] * tiny
            return Dataset(np.arange(6), time, F, S, temperature=warmth)
    return None
