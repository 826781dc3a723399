"""The report of a training: one page that needs no other file."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from duhem.base.outputs import save_picture
from duhem.material.checks import characteristics as tests
from duhem.material.contract import Material, held_at
from duhem.material.data.coupons.coupon import describe
from duhem.material.record.verdict import MAX_ERROR, MEASURES, worst
from duhem.material.training.assessment import Assessment
from duhem.material.training.scoring.scores import Scored
from duhem.reports.coupon_picture import MODEL, coupon_figure
from duhem.reports.pages import embedded, write_page
from duhem.reports.stress_panels import stress_figure
from duhem.reports.temperature_picture import temperature_figure

_MOST_LISTED = 1000
_LIMITS = {
    "shape": "the norm of the deviatoric logarithmic strain",
    "compression": "ln J, from below",
    "expansion": "ln J, from above",
    "stretching": "strain like that of uniaxial tension",
    "flattening": "strain like that of uniaxial compression or equibiaxial tension",
    "shearing": "strain like that of shear",
    "unseen": "strain along axes that the data hardly took",
    "unloading": "strain back towards rest",
    "turning": "strain across the direction so far, summed",
    "rate": "the norm of the strain rate",
    "slowness": "the time that the last stride of strain took",
    "duration": "the time since the first strain",
    "dissipation": "the energy dissipated so far, per volume",
    "temperature": "kelvins from the middle of the data's temperatures",
}


def write_report(
    model: Path, assessed: Assessment, summary: dict[str, Any], accepted: bool
) -> dict[str, str]:
    """Write it beside the model, and return its name as `report`. Coupons get a `picture` too."""
    fit, held_out = assessed.parts
    page, unit = model.with_suffix(".report.html"), summary.get("stress_unit", "")
    written, values = {"report": str(page)}, {}
    if assessed.trials:
        picture = model.with_suffix(".report.png")
        save_picture(coupon_figure(assessed.material, assessed.trials, summary), picture, 110)
        written["picture"] = str(picture)
        values["picture"] = base64.b64encode(picture.read_bytes()).decode()
    paths = fit.by_path + (held_out.by_path if held_out else [])
    measures = {key: name for key, name in MEASURES.items() if key in summary}
    write_page(
        page,
        "fit.html",
        **values,
        **summary,
        scores=summary,
        name=model.name,
        accepted=accepted,
        poor=worst(summary) > MAX_ERROR,
        describe=describe,
        measures=measures,
        limits=_LIMITS,
        shown=list(_shown(held_out if held_out and not held_out.data.only_coupons else fit, unit)),
        spread=embedded(_spread(paths)) if len(paths) > 3 else None,
        listed=sorted(paths, key=worst, reverse=True)[:_MOST_LISTED],
        learned=embedded(_learned(held_at(assessed.material), summary, unit)),
        heated=embedded(temperature_figure(assessed.material, summary, unit))
        if "temperatures" in summary
        else None,
    )
    return written


def _shown(part: Scored, unit: str) -> Iterator[dict[str, Any]]:
    """The worst, a typical and the best of the paths of F. Coupon tests have their own picture."""
    data, rows = part.data, part.by_path
    order = [
        i for i in range(len(rows)) if "error" in rows[i] and not data.coupon_rows[data.paths[i][0]]
    ]
    order.sort(key=lambda i: worst(rows[i]))
    titles = zip((len(order) // 2, 0, -1), ("A typical", "The best", "The worst"), strict=True)
    chosen = {order[place]: title for place, title in titles} if order else {}
    for i in sorted(chosen, key=order.index, reverse=True):
        figure = stress_figure(data, data.paths[i], [(part.response.S, MODEL)], unit)
        yield rows[i] | {"title": chosen[i], "picture": embedded(figure)}


def _spread(paths: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(11, 2.6))
    axes = figure.add_axes((0.07, 0.2, 0.92, 0.76))
    paths = sorted(paths, key=worst)
    for kind, colour in (("fit", "0.6"), ("held-out", "C3")):
        if own := [(i + 1, worst(one)) for i, one in enumerate(paths) if one["error_kind"] == kind]:
            label = "trained on" if kind == "fit" else "held out"
            axes.plot(*zip(*own, strict=True), "o", color=colour, markersize=4, label=label)
    axes.set(
        xlabel="paths, from the best to the worst", ylabel="the larger error, %", ylim=(0, None)
    )
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False)
    return figure


def _learned(material: Material, summary: dict[str, Any], unit: str) -> Figure:
    """Its curves at a constant volume, and its yield surface or relaxation or both."""
    covered, flow = summary["range"], summary["flow"]
    reach, stress = covered["shape"], "stress" + f" [{unit}]" * bool(unit)
    rate = tests.middle_rate(covered)
    yields, relaxes = "plastic" in flow, "visco" in flow and "duration" in covered
    count = 1 + 2 * yields + 2 * relaxes
    figure = Figure(figsize=(11 if count > 1 else 5, 3.6 if count < 5 else 7), layout="tight")
    shape = (1, count) if count < 5 else (2, 3)
    panels = (figure.add_subplot(*shape, number + 1) for number in range(count))

    axes = next(panels)
    loadings = {"tension": tests.AXIAL, "compression": -tests.AXIAL, "shear": tests.SHEAR}
    for (name, direction), dashes in zip(loadings.items(), ("-", "--", ":"), strict=True):
        axes.plot(*tests.monotonic(material, direction, reach, rate), dashes, label=name)
    title = "Loading" + f" at a rate of {rate:.2g}" * relaxes
    _label(axes, title, "equivalent strain", f"von Mises {stress}")
    planes = {"(σ22 − σ33) √3/2": tests.ACROSS, "σ12 √3": tests.SHEAR} if yields else {}
    for name, second in planes.items():
        axes = next(panels)
        for locus in tests.yield_loci(material, (tests.AXIAL, second), reach, rate):
            axes.plot(*locus.points.T, label=f"{100 * locus.offset:.2g} %")
        axes.set_aspect("equal", adjustable="datalim")
        _label(axes, "Yield surface, by offset", "σ11 − (σ22 + σ33)/2", name)
    if relaxes:
        span = reach / covered["rate"], covered["duration"]
        times = np.geomspace(min(span) / 100, 10 * max(span), 200)
        curves = {s: tests.relaxation(material, s * reach, times) for s in (0.05, 0.5)}
        for k, (title, name) in enumerate(
            (("Relaxation", "G"), ("Relaxation spectrum", "−dG/d ln t"))
        ):
            axes = next(panels)
            for share, curve in curves.items():
                axes.semilogx(times, curve[k], label=f"shear {2**0.5 * share * reach:.2g}")
            axes.axvspan(*span, color="0.92", zorder=0)
            _label(axes, title, "time", name + f" [{unit}]" * bool(unit))
    return figure


def _label(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set(title=title, xlabel=x, ylabel=y)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, fontsize=9)
