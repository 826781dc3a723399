"""Loading a single material point, as an RVE of one homogeneous phase would be."""

from dataclasses import replace
from functools import partial

import numpy as np

from duhem.base.errors import WorkError
from duhem.material.contract import Material, held_at
from duhem.material.data.control import Control, Measure
from duhem.material.data.dataset import Dataset
from duhem.material.data.loading import Loading, load_paths
from duhem.material.driving.mixed_control import expansion_of
from duhem.material.driving.replay import replay
from duhem.material.record.record import Record


def sample(material: Material, loading: Loading) -> Dataset:
    """The material's stress histories under `loading`."""
    paths = load_paths(loading, [material], expansion=partial(expansion_of, material))
    F, free = np.vstack([p.F for p in paths]), np.repeat([p.free for p in paths], loading.steps, 0)
    control = Control.of(free, F, np.where(free, 0.0, np.nan), Measure.NOMINAL)
    data = Dataset(
        path=np.repeat(np.arange(len(paths)), loading.steps),
        time=np.concatenate([p.time for p in paths]),
        temperature=np.concatenate([p.temperature for p in paths])
        if loading.temperatures
        else None,
        F=F,
        S=np.full((len(F), 6), np.nan),
        rate_independent=material.rate_independent,
        stress_unit=Record.of(material).unit,
        provenance={"loading": loading.model_dump(mode="json")},
        control=replace(control, solved=free.any(axis=(1, 2))),
    )
    response = replay(material if loading.temperatures else held_at(material), data)
    if not response.converged.all():
        raise WorkError(
            "The lateral stretches were not found. Use more steps or a lower amplitude."
        )
    found = {name: getattr(response, name) for name in ("F", "S", "energy", "dissipation")}
    return replace(data, **found, control=None, free=free)
