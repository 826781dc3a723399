"""One path of a dataset in all six components, beside what models predict."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from duhem.base.arrays import Array, Indices
from duhem.material.data.components import S_NAMES
from duhem.material.data.dataset import Dataset

DATA: dict[str, Any] = {"color": "0.75", "linewidth": 4, "label": "data"}


def clock(data: Dataset, rows: Indices) -> tuple[Array, str]:
    return (np.cumsum(data.dt[rows]), "step") if data.time is None else (data.time[rows], "time")


def stress_figure(
    data: Dataset, rows: Indices, models: Sequence[tuple[Array, dict[str, Any]]], unit: str = ""
) -> Figure:
    """A model is its (rows of the data, 6) stress, and the style of its line."""
    figure = Figure(figsize=(11, 5))
    # A layout engine would take as long as all the drawing.
    margins = {"left": 0.08, "right": 0.99, "bottom": 0.1, "top": 0.91, "wspace": 0.33}
    panels = figure.subplots(2, 3, sharex=True, gridspec_kw=margins)
    time, label = clock(data, rows)
    # A component that stays near zero is not blown up to look like a misfit.
    least = 0.05 * np.nanmax(np.abs(data.S[rows]))
    for component, axes in enumerate(panels.flat):
        seen = np.isfinite(data.S[rows, component])
        axes.plot(time[seen], data.S[rows[seen], component], **DATA)
        for S, style in models:
            axes.plot(time, S[rows, component], **style)
        low, high = axes.get_ylim()
        name = S_NAMES[component] + f" [{unit}]" * bool(unit) + ", unobserved" * (not seen.any())
        axes.set(
            xlabel=label * (component > 2), ylabel=name, ylim=(min(low, -least), max(high, least))
        )
        axes.locator_params(nbins=5)
    figure.legend(*axes.get_legend_handles_labels(), loc="upper center", ncols=4, frameon=False)
    return figure
