"""`duhem predict`: the response of a material to recorded loading."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from duhem.base.errors import InputError, WorkError
from duhem.base.files import PathLike
from duhem.export.runtimes.base import Runtime
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.dataset import Dataset, schedule
from duhem.material.data.dataset_io import require_output, write_dataset
from duhem.material.data.read import read_data
from duhem.material.driving.coupon_response import Trial
from duhem.material.driving.replay import Response, errors, replay
from duhem.materials import load, load_program


def predict(
    model: PathLike, data: PathLike, output: PathLike, *, runtime: str = "native", **options: Any
) -> dict[str, Any]:
    """Replay the loading in `data` through `model`, and write the response as a dataset.

    The measured stress gives `error` and `deviatoric_error`, in percent, and a coupon test's start
    and signs. The options are those that docs/reference/coupons.md gives for reading a coupon test.
    """
    measured, material = read_data(data, **options), load(model, runtime)
    if measured.time is None and not material.rate_independent:
        raise InputError(f"{data}: it has no time, and {model} depends on rate. Add a time column.")
    require_output(output, [model, data])
    if measured.time is None:
        material = load_program(material.program.without_clock(), runtime)
    if isinstance(measured, Coupon):
        trial = Trial.of(material, measured, material.program.record.unit)
        loading, response = replace(measured.dataset(), time=measured.time), trial.response
        extra = {"stress": measured.sign * trial.stress + 0.0}
        results = {"coupon": measured.summary(), **trial.errors()}
    else:
        measured = measured.in_unit(material.program.record.unit, data)
        loading, response = measured, replay(material, measured)
        if not response.converged.all():
            row = np.argmin(response.converged)
            raise WorkError(f"{data}, row {row + 1}: {model} could not follow this step.")
        extra, results = {}, dict(errors(measured, response.S))
    write_dataset(_predicted(loading, response, material, Path(data).name), output, **extra)
    return {
        "output": str(output),
        "rows": len(loading),
        "paths": len(loading.paths),
        "out_of_range_rows": int(np.count_nonzero(~response.in_range)),
        "out_of_range_causes": _causes(material, loading, response),
        **results,
    }


def _causes(material: Runtime, loading: Dataset, response: Response) -> dict[str, int]:
    """How many of the rows outside the range have left it in each way."""
    outside, counts = ~response.in_range, Counter[str]()
    paths = [rows for rows in loading.paths if outside[rows].any()]
    state = material.initial_state(len(paths))
    for rows in schedule(paths):
        state = material.update(response.F[rows], state[: len(rows)], loading.dt[rows], False).state
        counts.update({k: int(v[outside[rows]].sum()) for k, v in material.causes(state).items()})
    return dict(+counts)


def _predicted(loading: Dataset, response: Response, material: Runtime, name: str) -> Dataset:
    return replace(
        loading,
        F=response.F,
        S=response.S,
        energy=response.energy,
        dissipation=response.dissipation,
        rate_independent=material.rate_independent,
        stress_unit=material.program.record.unit,
        provenance={"material": material.description, "loading": name},
    )
