"""The picture of a fit to coupon tests."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from duhem.base.arrays import Array
from duhem.material.contract import Material
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.failure import intact_rows
from duhem.material.driving.coupon_response import Trial
from duhem.material.driving.replay import comparable, replay, stated_stress

_MOST_PANELS = 24
_REACH = 5.0
"""The model is shown out to this multiple of the tested strain, but at most 0.5 past it."""


def coupon_figure(material: Material, trials: list[Trial], summary: dict[str, Any]) -> Figure:
    shown = list(zip(trials, summary["coupons"], strict=True))[:_MOST_PANELS]
    views = ["strain"] if material.rate_independent else ["strain", "time"]
    panels = len(shown) * len(views) + 1
    columns = min(panels, 4 if len(views) > 1 and panels > 3 else 3)
    rows = -(-panels // columns)
    figure = Figure(figsize=(4.8 * columns, 4 * rows), layout="constrained")
    places = (figure.add_subplot(rows, columns, number + 1) for number in range(panels))
    for trial, scores in shown:
        for view in views:
            _compare(next(places), trial, scores, view)
    _extrapolate(next(places), material, [trial.coupon for trial in trials], summary)
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.locator_params(axis="x", nbins=6)
        axes.legend(frameon=False, fontsize=9)
        # File names and units are the user's text, and no formulas.
        for text in (axes.title, axes.yaxis.label):
            text.set_parse_math(False)
    return figure


def _compare(axes: Axes, trial: Trial, scores: dict[str, Any], view: str) -> None:
    coupon = trial.coupon
    x, label = coupon.stated_strain, f"{coupon.strain_measure} strain"
    if view == "time" and coupon.time is not None:
        x, label = coupon.time, "time"
    seen = np.isfinite(coupon.stress)
    axes.plot(x[seen], coupon.stress[seen], color="0.55", linewidth=2.2, label="measured")
    axes.plot(x, trial.stress, color="C3", linewidth=1.0, label="model")
    if (last := intact_rows(coupon)) < len(coupon):
        axes.axvline(x[last - 1], color="k", linestyle=":", label="necking or fracture")
    errors = f"{scores['error_kind']} error {scores['error']:.2f} %"
    if "path_error" in scores:
        errors += f", along the strain {scores['path_error']:.2f} %"
    axes.set_title(f"{Path(coupon.name).name}\n{errors}", size=11)
    axes.set_xlabel(label.replace("stretch strain", "stretch"))
    axes.set_ylabel(_stress_label(coupon.stress_measure, coupon.unit))


def _extrapolate(
    axes: Axes, material: Material, coupons: list[Coupon], summary: dict[str, Any]
) -> None:
    """Monotonic tension and compression, at the mean rate of the first test."""
    low = min(0.0, *(float(coupon.strain.min()) for coupon in coupons))
    high = max(0.0, *(float(coupon.strain.max()) for coupon in coupons))
    tested, first = max(high, -low), coupons[0]
    rate = 1.0
    if first.time is not None and np.ptp(first.time):
        rate = np.abs(np.diff(first.strain, prepend=0)).sum() / np.ptp(first.time)
    for sign in (1, -1):
        # Away from the tested side, a rubber's stress would soon dwarf the rest.
        reach = min(_REACH * tested, max(sign * high, sign * low) + 0.5)
        strain: Array = sign * reach * np.linspace(0, 1, 300) ** 2
        time, stress = np.abs(strain) / rate, np.zeros(len(strain))
        data = Coupon("", np.arange(300), time, np.exp(strain), stress, "true", "true").dataset()
        response = replay(material, data)
        stress = np.where(
            response.converged, stated_stress(data, comparable(data, response)), np.nan
        )
        axes.plot(strain, stress, color="C3", linewidth=1.0, label="model" if sign > 0 else None)
    axes.axvspan(low, high, color="0.9", label="tested")
    axes.set_title("Monotonic loading\npast the tested strain", size=11)
    axes.set_xlabel("true strain")
    axes.set_ylabel(_stress_label("true", summary["stress_unit"]))


def _stress_label(measure: str, unit: str) -> str:
    return f"{measure} stress" + (f" [{unit}]" if unit else "")
