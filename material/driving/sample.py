"""Loading a single material point, as an RVE of one homogeneous phase would be."""

import numpy as np

from duhem.base.errors import WorkError
from duhem.material.contract import Material
from duhem.material.data.dataset import Dataset
from duhem.material.data.loading import Loading, load_paths
from duhem.material.driving.mixed_control import balance
from duhem.material.record.record import Record
from duhem.material.tensors import pack


def sample(material: Material, loading: Loading) -> Dataset:
    """The material's stress histories under `loading`."""
    paths = load_paths(loading, [material])
    time, F = np.array([p.time for p in paths]), np.array([p.F for p in paths])
    free = np.array([p.free for p in paths])
    dt, state = np.diff(time, prepend=0.0), material.initial_state(len(paths))
    offset, steps = np.zeros_like(F[:, 0]), []
    for t in range(loading.steps):
        solved, step = balance(material, F[:, t] + offset, free, state, dt[:, t])
        if not step.converged.all():
            raise WorkError(
                "The lateral stretches were not found. Use more steps or a lower amplitude."
            )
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
        stress_unit=Record.of(material).unit,
        provenance={"loading": loading.model_dump(mode="json")},
    )
