"""What a dataset cannot tell about the material."""

import numpy as np

from duhem.material.dataset import Dataset
from duhem.material.dataset_io import S_NAMES
from duhem.material.tensors import deviator, log_strain, norm, trace


def undetermined(data: Dataset) -> list[str]:
    """A sentence for each part of the response that is the model's form and not the data's."""
    notes = []
    seen = np.isfinite(data.S).any(axis=0)
    if not seen.all():
        names = ", ".join(np.array(S_NAMES)[seen])
        notes.append(f"Only {names} was observed: the other stress components are undetermined.")

    strain = log_strain(data.F)
    shape, size = deviator(strain), norm(strain)
    if np.abs(trace(strain)).max() < 1e-6 * size.max():
        notes.append("The volume never changes: the bulk modulus is undetermined.")
    if norm(shape).max() < 1e-6 * size.max():
        notes.append("The shape never changes: the response in shear is undetermined.")
    elif not any(_turns(shape[rows].reshape(-1, 9)) for rows in data.paths):
        notes.append("No path changes its direction: non-proportional loading is undetermined.")
    if all((np.diff(size[rows]) >= -1e-9 * size.max()).all() for rows in data.paths):
        notes.append("No path unloads: how much of the strain is permanent is undetermined.")

    if data.time is not None and not data.rate_independent:
        timed = (data.previous >= 0) & (data.dt > 0)
        rates = norm(strain - strain[data.previous])[timed] / data.dt[timed]
        if not len(rates) or np.quantile(rates, 0.95) < 2 * np.quantile(rates, 0.05):
            notes.append("The strain rate hardly varies: the effect of rate is undetermined.")
    return notes


def _turns(shapes: np.ndarray) -> bool:
    spread = np.linalg.svd(shapes, compute_uv=False)
    return len(spread) > 1 and bool(spread[1] > 0.1 * spread[0])
