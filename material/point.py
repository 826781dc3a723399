"""Loading a single material point, as an RVE of one homogeneous phase would be."""

import numpy as np

from duhem.material.contract import Array, Flags, Material, Step
from duhem.material.dataset import Dataset
from duhem.material.errors import WorkError
from duhem.material.loading import Loading, load_paths
from duhem.material.tensors import norm, pack


def sample(material: Material, loading: Loading) -> Dataset:
    """The material's stress histories under `loading`."""
    paths = load_paths(loading, [material])
    time, F = np.array([p.time for p in paths]), np.array([p.F for p in paths])
    free = np.array([p.free for p in paths])
    dt, state = np.diff(time, prepend=0.0), material.initial_state(len(paths))
    offset, steps = np.zeros_like(F[:, 0]), []
    for t in range(loading.steps):
        solved, step = _balance(material, F[:, t] + offset, free, state, dt[:, t])
        offset, F[:, t], state = solved - F[:, t], solved, step.state
        steps.append((pack(step.S), step.energy, step.dissipation))
    S, energy, dissipation = (np.stack(column, axis=1) for column in zip(*steps, strict=True))
    return Dataset(
        path=np.repeat(np.arange(len(paths)), loading.steps),
        time=time.ravel(),
        F=F.reshape(-1, 3, 3),
        S=S.reshape(-1, 6),
        energy=energy.ravel(),
        dissipation=dissipation.ravel(),
        rate_independent=material.rate_independent,
        provenance={"loading": loading.model_dump(mode="json")},
    )


def _balance(
    material: Material, F: Array, free: Flags, state: Array, dt: Array
) -> tuple[Array, Step]:
    """Newton on the `free` entries of F, until the same entries of P vanish."""
    both = free.reshape(-1, 9, 1) & free.reshape(-1, 1, 9)
    for _ in range(50):
        step = material.update(F, state, dt)
        if not step.converged.all():
            break
        matrix = np.where(both, step.dP_dF.reshape(-1, 9, 9), np.eye(9))
        move = np.linalg.solve(matrix, (step.P * free).reshape(-1, 9, 1)).reshape(-1, 3, 3)
        if norm(move).max() < 1e-12:
            return F, step
        F = F - move
    raise WorkError("The lateral stretches were not found. Use more steps or a lower amplitude.")
