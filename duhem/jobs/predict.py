"""`duhem predict`: the response of a material to recorded loading."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from duhem.base.arrays import Array
from duhem.base.errors import InputError, WorkError
from duhem.base.files import PathLike
from duhem.base.outputs import atomic_write, guard, save_picture
from duhem.export.runtimes.base import Runtime
from duhem.material.contract import heated
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.options import CouponOptions, SourceOptions
from duhem.material.data.dataset import Dataset, concatenate, schedule
from duhem.material.data.dataset_io import require_output, write_dataset
from duhem.material.data.read import Test, read_tests
from duhem.material.driving.coupon_response import Trial
from duhem.material.driving.replay import Response, replay, response_errors
from duhem.materials import load, load_program


def predict(
    model: PathLike,
    data: PathLike,
    output: PathLike,
    *,
    runtime: str = "native",
    picture: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Replay the loading in `data` through `model`, and write the response as a dataset.

    What was measured gives `error` and `deviatoric_error`, in percent, and a coupon test's start
    and signs. With `picture`, the curves are drawn beside `output`. The options are those that
    docs/reference/coupons.md gives for reading a test.
    """
    CouponOptions.parse(options, "options")
    tests, material = (
        read_tests(data, SourceOptions.parse(options, "options")),
        load(model, runtime),
    )
    drawing, inputs = Path(output).with_suffix(".png"), [model, data, *(one.name for one in tests)]
    require_output(output, inputs)
    guard(beside=[drawing] * picture, inputs=inputs)
    answers = [_Answer.of(material, test, model, runtime) for test in tests]
    first, trials = answers[0], [one.trial for one in answers if one.trial]
    if (
        sum(bool(one.answer.sweep) for one in trials) == len(answers)
        and Path(output).suffix != ".h5"
    ):
        _write_sweeps([one.answer for one in trials], output)
    else:
        _write(answers, material, Path(data).name, output)
    result = {
        "output": str(output),
        "rows": sum(len(one.loading) for one in answers),
        "paths": sum(len(one.loading.paths) for one in answers),
        "out_of_range_rows": sum(int(np.sum(~one.response.in_range)) for one in answers),
        "out_of_range_causes": dict(sum((one.causes(material) for one in answers), Counter())),
    }
    if picture:
        # Matplotlib takes a second to load.
        from duhem.reports.prediction import prediction_figure

        tables = [(one.loading, one.response) for one in answers if not one.trial]
        save_picture(prediction_figure(trials, tables, material.program.record.unit), drawing, 110)
        result["picture"] = str(drawing)
    if len(answers) == 1:
        return result | first.scores
    each = [{"file": test.name} | one.scores for test, one in zip(tests, answers, strict=True)]
    for name in ("error", "storage_error", "loss_error"):
        if errors := [one[name] for one in each if name in one]:
            result[name] = float(np.sqrt(np.mean(np.square(errors))))
    return result | {"tests": each}


@dataclass(frozen=True)
class _Answer:
    loading: Dataset
    response: Response
    trial: Trial | None
    scores: dict[str, Any]

    @classmethod
    def of(cls, material: Runtime, test: Test, model: PathLike, runtime: str) -> "_Answer":
        measured, unit = test.item, material.program.record.unit
        if measured.time is None and not material.rate_independent:
            raise InputError(
                f"{test.name}: it has no time, and {model} depends on rate. Add a time column."
            )
        if measured.temperature is None and material.depends_on_temperature:
            raise InputError(
                f"{test.name}: it has no temperature, and {model} depends on it. Add a column "
                "temperature [K], or give --temperature."
            )
        if measured.time is None:
            material = load_program(material.program.without_clock(), runtime)
        if isinstance(measured, Coupon):
            trial = Trial.of(material, measured, unit)
            scores = {"coupon": measured.summary(), **trial.errors()}
            return cls(measured.dataset(unit), trial.response, trial, scores)
        loading = measured.in_unit(unit, test.name)
        response = replay(material, loading)
        if not response.converged.all():
            row = np.argmin(response.converged)
            raise WorkError(f"{test.name}, row {row + 1}: {model} could not follow this step.")
        return cls(loading, response, None, response_errors(loading, response))

    def causes(self, material: Runtime) -> Counter[str]:
        """How many of the rows outside the range have left it in each way."""
        outside, counts, loading = ~self.response.in_range, Counter[str](), self.loading
        paths = [rows for rows in loading.paths if outside[rows].any()]
        if loading.time is None and paths:
            material = type(material)(material.program.without_clock())
        state = material.initial_state(len(paths))
        for rows in schedule(paths):
            F, dt = self.response.F[rows], loading.dt[rows]
            state = material.update(
                F, state[: len(rows)], dt, False, **heated(material, loading.temperature, rows)
            ).state
            counts.update(
                {k: int(v[outside[rows]].sum()) for k, v in material.causes(state).items()}
            )
        return +counts

    def predicted(self) -> Dataset:
        found = {name: getattr(self.response, name) for name in ("F", "S", "energy", "dissipation")}
        time = self.trial.coupon.time if self.trial else self.loading.time
        return replace(self.loading, **found, time=time, control=None, free=None)

    def columns(self) -> dict[str, Array]:
        """A coupon's stress and any strain that was solved for, as its own file would have them."""
        found = {}
        for suffix, axis in zip(
            ("", "2"), self.trial.answer.axes if self.trial else (), strict=False
        ):
            found[f"stress{suffix}"] = axis.sign * axis.stress + 0.0
            if self.trial and self.trial.coupon.control == "stress":
                found[f"strain{suffix}"] = axis.stated_strain
        return found


def _write(answers: list[_Answer], material: Runtime, name: str, output: PathLike) -> None:
    data, extra = answers[0].predicted(), answers[0].columns()
    if len(answers) > 1:
        parts, own = [one.predicted() for one in answers], [one.columns() for one in answers]
        data = concatenate(parts)
        extra = {
            key: np.concatenate(
                [
                    one.get(key, np.full(len(part), np.nan))
                    for one, part in zip(own, parts, strict=True)
                ]
            )
            for key in dict.fromkeys(key for one in own for key in one)
        }
    data = replace(
        data,
        rate_independent=material.rate_independent,
        stress_unit=material.program.record.unit,
        provenance={"material": material.description, "loading": name},
    )
    write_dataset(data, output, **extra)


def _write_sweeps(answers: list[Coupon], output: PathLike) -> None:
    unit, tables = answers[0].unit, []
    suffix = f" [{unit}]" if unit else ""
    for number, test in enumerate(answers):
        assert test.sweep
        columns = {
            "path": number if len(answers) > 1 else None,
            "frequency [Hz]": test.sweep.frequency,
            f"storage modulus{suffix}": test.factor_to(unit) * test.sweep.storage,
            f"loss modulus{suffix}": test.factor_to(unit) * test.sweep.loss,
            "temperature [K]": test.temperature,
        }
        tables.append(pd.DataFrame({k: v for k, v in columns.items() if v is not None}))
    with atomic_write(output) as temporary:
        pd.concat(tables).to_csv(temporary, index=False)
