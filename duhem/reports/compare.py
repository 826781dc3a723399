"""The page of a comparison, and its pictures. All show test paths."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from duhem.base.arrays import Array, Indices
from duhem.export.runtimes.base import Runtime
from duhem.material.checks.slices import Slice, Slices
from duhem.material.contract import heated
from duhem.material.data.dataset import Dataset
from duhem.material.driving.replay import Response, replay
from duhem.material.training.ranking import Row
from duhem.materials import load
from duhem.reports.pages import embedded, write_page
from duhem.reports.stress_panels import DATA, clock, stress_figure

_MEASURES = {
    "error": "stress",
    "deviatoric_error": "deviatoric",
    "dissipation_error": "dissipation",
}
_COLOURS = {"dp": "#0072b2", "gsm": "#d55e00", "mp": "#009e73", "ism": "#cc79a7"}
_DASHES = {"dp": "--", "gsm": "-", "mp": ":", "ism": "-."}
_TENSORS = ("branch_", "point_", "plastic", "back_")
_MOST_VISITED = 800


@dataclass(frozen=True)
class _Shown:
    """A framework's best model on the test paths."""

    name: str
    model: Runtime
    response: Response
    state: Array
    """The model's own at the end of each step, without the entries of its range."""

    @classmethod
    def of(cls, run: Row, test: Dataset) -> "_Shown":
        model = load(run["model"])
        response = replay(model, test, keep_states=True)
        assert response.old_state is not None
        inputs = heated(model, test.temperature)
        state = model.update(response.F, response.old_state, test.dt, False, **inputs).state
        return cls(run["framework"], model, response, state[:, : model.program.own_state.size])

    @property
    def style(self) -> dict[str, Any]:
        colour, dashes = _COLOURS.get(self.name), _DASHES.get(self.name, "-")
        return {"color": colour, "linestyle": dashes, "linewidth": 1.4, "label": self.name}


def write_report(path: Path, summary: dict[str, Any], best: dict[str, Row], test: Dataset) -> None:
    shown = [_Shown.of(run, test) for run in best.values()]
    measure = summary["measure"]
    order = np.argsort([one.get(measure, 0) for one in best[summary["recommended"]]["test_paths"]])
    titles = {order[(len(order) - 1) // 2]: "A typical test path", order[-1]: "The worst test path"}
    lines = [(one.response.S, one.style) for one in shown]
    paths = [
        {
            "title": title if len(order) > 1 else "The test path",
            "number": summary["test_paths"][index],
            "stress": embedded(stress_figure(test, test.paths[index], lines)),
            "inside": embedded(_inside(shown, test, test.paths[index])),
        }
        for index, title in titles.items()
    ]
    measures = {k: v for k, v in _MEASURES.items() if k in summary["runs"][0]["test"]}
    write_page(
        path,
        "compare.html",
        measures=measures,
        shown_paths=paths,
        errors=embedded(_distributions(summary["runs"], measures)),
        potentials=embedded(_potentials(shown, test)),
        **summary,
    )


def _panels(rows: int, columns: int, height: float) -> tuple[Figure, Any]:
    figure = Figure(figsize=(max(3.3 * columns, 11), height * rows))
    figure.set_layout_engine("constrained", h_pad=0.08)
    return figure, figure.subplots(rows, columns, squeeze=False)


def _inside(shown: list[_Shown], test: Dataset, rows: Indices) -> Figure:
    """The dissipation, and each model's internal variables."""
    figure, ((total, *panels),) = _panels(1, 1 + len(shown), 3)
    time, label = clock(test, rows)
    if test.dissipation is not None:
        total.plot(time, np.cumsum(test.dissipation[rows]), **DATA)
    for one, axes in zip(shown, panels, strict=True):
        total.plot(time, np.cumsum(one.response.dissipation[rows]), **one.style)
        program = one.model.program
        if program.record.form.flow == "elastic":
            _blank(axes, f"{one.name} has no flow")
            continue
        variables, name = one.state[rows, program.internal], "κᵢ"
        if program.record.form.state == "tensor":
            parts = program.state.split(one.state[rows])
            deviators = [v[:, :5] for k, v in parts.items() if k.startswith(_TENSORS)]
            variables, name = np.linalg.norm(deviators, axis=2).T, "|κᵢ|"
        axes.plot(time, variables, linewidth=1.2)
        axes.set(title=f"{one.name}: internal variables", xlabel=label, ylabel=name)
    total.set(title="dissipated so far", xlabel=label, ylabel="energy per volume")
    total.legend(frameon=False)
    return figure


def _distributions(runs: list[Row], measures: dict[str, str]) -> Figure:
    figure, (panels,) = _panels(1, len(measures), 3.2)
    names = list(dict.fromkeys(run["framework"] for run in runs))
    for axes, (key, title) in zip(panels, measures.items(), strict=True):
        for place, name in enumerate(names):
            own = [run for run in runs if run["framework"] == name]
            values = [one[key] for run in own for one in run["test_paths"] if key in one]
            axes.boxplot(
                [values], positions=[place], widths=0.6, whis=(0, 100), medianprops={"color": "k"}
            )
            across = place + np.linspace(-0.2, 0.2, len(values))
            axes.plot(across, values, ".", color=_COLOURS.get(name), alpha=0.7)
        axes.set_xticks(range(len(names)), names)
        axes.set(title=title, ylabel="error of a test path, %")
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    return figure


def _potentials(shown: list[_Shown], test: Dataset) -> Figure:
    figure, panels = _panels(len(shown), 3, 3.1)
    rows = np.linspace(0, len(test) - 1, min(len(test), _MOST_VISITED)).astype(int)
    for one, (strain, state, flow) in zip(shown, panels, strict=True):
        potentials = Slices(
            one.model.program, type(one.model), one.response.F[rows], one.state[rows]
        )
        _draw(strain, potentials.energy_by_strain(), f"{one.name}: ψ at κ = 0")
        if one.model.program.record.form.flow == "elastic":
            _blank(state, "no inelastic strain")
            _blank(flow, "nothing flows")
            continue
        _draw(state, potentials.energy_by_state(), f"{one.name}: ψ")
        what = "yield set and dissipation" if one.model.rate_independent else "φ = ∫ κ̇·dk"
        _draw(flow, potentials.flow(), f"{one.name}: {what}")
    return figure


def _draw(axes: Axes, plane: Slice, title: str) -> None:
    filled = axes.contourf(plane.x, plane.y, np.ma.masked_invalid(plane.values), 12, cmap="Blues")
    axes.figure.colorbar(filled, ax=axes)
    axes.plot(*plane.visited.T, ".", color="#d55e00", markersize=2)
    if plane.edge is not None:
        axes.plot(*plane.edge.T, color="k", linewidth=1.2)
    axes.set(title=title, xlabel=plane.labels[0], ylabel=plane.labels[1])
    axes.locator_params(nbins=4)


def _blank(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text, ha="center", color="0.4", transform=axes.transAxes)
    axes.set_axis_off()
