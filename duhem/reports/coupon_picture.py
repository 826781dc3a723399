"""Pictures of coupon tests, each as its own field draws it."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from duhem.base.arrays import Array
from duhem.material.contract import Material, held_at
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.creep import coupons_creep
from duhem.material.data.coupons.failure import intact_rows
from duhem.material.driving.coupon_response import Trial, answer_to

MODEL: dict[str, Any] = {"color": "C3", "linewidth": 1.2, "label": "model"}
_DOTS: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": 3}
_SMALL: dict[str, Any] = {"markersize": 1.5}
_MEASURED: dict[str, Any] = {"color": "0.55", "linewidth": 2.2, "label": "measured"}
_MOST_TESTS, _ROWS = 24, 300
_REACH = 5.0
"""The model is shown out to this multiple of the tested strain, but at most 0.5 past it."""
_SIMPLE_MODES = ("uniaxial", "planar", "equibiaxial", "shear")

Scored = tuple[Trial, dict[str, Any]]


def coupon_figure(material: Material, trials: list[Trial], summary: dict[str, Any]) -> Figure:
    """The tests, and what the model does beyond them and in the other modes."""
    scored = list(zip(trials, summary["coupons"], strict=True))
    figure, (far, modes) = trial_figure(scored, not material.rate_independent, spare=2)
    coupons, unit = [trial.coupon for trial in trials], summary["stress_unit"]
    _extrapolate(far, held_at(material), coupons, unit)
    _other_modes(modes, held_at(material), coupons, unit)
    for axes in (far, modes):
        _finish(axes)
    return figure


def trial_figure(scored: list[Scored], timed: bool, spare: int = 0) -> tuple[Figure, list[Axes]]:
    """With `spare` empty panels. If `timed`, a test is drawn against time too."""
    panels = [(one, draw) for one in scored[:_MOST_TESTS] for draw in _views(one[0], timed)]
    count = len(panels) + spare
    columns = min(count, 4 if count in (4, 8) or count > 9 else 3)
    rows = -(-count // columns)
    figure = Figure(figsize=(4.8 * columns, 4 * rows), layout="constrained")
    places = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for axes, ((trial, scores), draw) in zip(places, panels, strict=False):
        draw(axes)
        axes.set_title(
            f"{Path(trial.coupon.name).name}, {_kind(trial.coupon)}\n{_errors(scores)}", size=11
        )
        _finish(axes)
    return figure, places[len(panels) :]


def _finish(axes: Axes) -> None:
    axes.grid(alpha=0.25)
    if axes.get_xscale() == "linear":
        axes.locator_params(axis="x", nbins=6)
    axes.legend(frameon=False, fontsize=9)
    # File names and units are the user's text, and no formulas.
    for text in (axes.title, axes.yaxis.label):
        text.set_parse_math(False)


def _kind(coupon: Coupon) -> str:
    warmth = "" if coupon.temperature is None else f", {np.mean(coupon.temperature):.0f} K"
    return ("DMA" if coupon.sweep else coupon.mode) + warmth


def _errors(scores: dict[str, Any]) -> str:
    if "error" not in scores:
        return "nothing was measured"
    names = {"path_error": "along the strain", "storage_error": "storage", "loss_error": "loss"}
    parts = [f"{scores.get('error_kind', '')} error {scores['error']:.2f} %".strip()]
    return ", ".join(
        parts + [f"{name} {scores[k]:.2f} %" for k, name in names.items() if k in scores]
    )


def _views(trial: Trial, timed: bool) -> Iterator[Callable[[Axes], None]]:
    coupon = trial.coupon
    if coupon.sweep:
        yield partial(_moduli, trial)
        return
    timed = timed and coupon.time is not None
    creeps = timed and (coupon.control == "stress" or coupons_creep(coupon.dataset()))
    for axis in range(len(coupon.axes)):
        yield partial(
            _curve, trial, axis, *(("time", "strain") if creeps else ("strain", "stress"))
        )
        if timed and not axis:
            by_load = coupon.control == "stress"
            yield partial(
                _curve, trial, axis, *(("strain", "stress") if by_load else ("time", "stress"))
            )


def _curve(trial: Trial, axis: int, x: str, y: str, axes: Axes) -> None:
    coupon, answer = trial.coupon.axes[axis], trial.answer.axes[axis]
    sheared = trial.coupon.mode == "shear" or (trial.coupon.mode == "tension-torsion" and axis)
    strain = (
        "shear strain"
        if sheared
        else f"{coupon.strain_measure} strain".replace("stretch strain", "stretch")
    )
    stress = _stress_label("shear" if sheared else coupon.stress_measure, coupon.unit)
    suffix = f", axis {axis + 1}" * (trial.coupon.mode == "biaxial")
    labels = {"time": "time", "strain": strain + suffix, "stress": stress}

    def values(test: Coupon, name: str) -> Array:
        return np.asarray(getattr(test, "stated_strain" if name == "strain" else name))

    # The states of a biaxial test may be separate ones.
    dots = _DOTS if _jumps(coupon) else {}
    if (seen := np.isfinite(values(coupon, x) + values(coupon, y))).any():
        axes.plot(values(coupon, x)[seen], values(coupon, y)[seen], **_MEASURED | dots)
    axes.plot(values(answer, x), values(answer, y), **MODEL | dots | _SMALL)
    if (last := intact_rows(trial.coupon)) < len(coupon):
        axes.axvline(
            values(coupon, x)[last - 1], color="k", linestyle=":", label="necking or fracture"
        )
    axes.set(xlabel=labels[x], ylabel=labels[y])


def _jumps(coupon: Coupon) -> bool:
    return len(coupon) < 200 and coupon.time is None


def _moduli(trial: Trial, axes: Axes) -> None:
    for sweep, style in ((trial.coupon.sweep, _MEASURED), (trial.answer.sweep, MODEL)):
        assert sweep
        order = np.argsort(sweep.frequency)
        for name, dashes in (("storage", "-"), ("loss", "--")):
            own: dict[str, Any] = style | {
                "label": f"{name}, {style['label']}",
                "linestyle": dashes,
            }
            axes.plot(sweep.frequency[order], getattr(sweep, name)[order], **own)
    axes.set(xscale="log", yscale="log", xlabel="frequency [Hz]")
    axes.set_ylabel("modulus" + f" [{trial.coupon.unit}]" * bool(trial.coupon.unit))


def _monotonic(
    material: Material, coupons: list[Coupon], mode: str, reach: float, measure: str
) -> Coupon:
    """To this strain, at the mean rate of the first test."""
    first, rate = coupons[0], 1.0
    if first.time is not None and np.ptp(first.time):
        rate = np.abs(np.diff(first.strain, prepend=0)).sum() / np.ptp(first.time)
    strain: Array = reach * np.linspace(0, 1, _ROWS) ** 2
    rows = np.arange(_ROWS), np.abs(strain) / rate, np.exp(strain), np.ones(_ROWS)
    return answer_to(material, Coupon("", *rows, "true", measure, mode=mode))[1]


def _extrapolate(axes: Axes, material: Material, coupons: list[Coupon], unit: str) -> None:
    """Uniaxial tension and compression."""
    pulled = [one for one in coupons if one.mode == "uniaxial"]
    strains = np.concatenate([[0], *(one.strain for one in pulled or coupons)])
    low, high = strains.min(), strains.max()
    for sign in (1, -1):
        # Away from the tested side, a rubber's stress would soon dwarf the rest.
        reach = min(_REACH * max(high, -low), max(sign * high, sign * low) + 0.5)
        curve = _monotonic(material, coupons, "uniaxial", sign * reach, "true")
        style: dict[str, Any] = MODEL | {"label": "model" if sign > 0 else None}
        axes.plot(curve.strain, curve.stress, **style)
    if pulled:
        axes.axvspan(low, high, color="0.9", label="tested")
    axes.set_title("Monotonic loading\npast the tested strain", size=11)
    axes.set(xlabel="true strain", ylabel=_stress_label("true", unit))


def _other_modes(axes: Axes, material: Material, coupons: list[Coupon], unit: str) -> None:
    tested = {one.mode for one in coupons}
    strains = np.concatenate([one.strain for one in coupons])
    reach = strains[np.argmax(np.abs(strains))]
    for mode in _SIMPLE_MODES:
        # Two axes strain the thickness twice as far.
        own = reach / (2 if mode == "equibiaxial" and mode not in tested else 1)
        curve = _monotonic(material, coupons, mode, own, "nominal")
        label = mode if mode in tested else f"{mode}: no data backs it"
        axes.plot(curve.strain, curve.stress, "-" if mode in tested else "--", label=label)
    axes.set_title("The model in each mode", size=11)
    axes.set(xlabel="true strain, or shear", ylabel=_stress_label("nominal", unit))


def _stress_label(measure: str, unit: str) -> str:
    return f"{measure} stress" + (f" [{unit}]" if unit else "")
