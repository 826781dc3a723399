"""A material's answer to a coupon test, and how far it is from the measured one."""

from dataclasses import dataclass, replace

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import WorkError
from duhem.material.contract import Material
from duhem.material.data.coupons.coupon import LAYOUTS, Coupon
from duhem.material.data.coupons.dma import Sweep
from duhem.material.driving.replay import Response, replay, stated_stress

_LINEAR = 1e-4
"""The strain at which moduli are measured."""


@dataclass(frozen=True)
class Trial:
    coupon: Coupon
    response: Response
    answer: Coupon
    """The same test as the material would have given it, in the same measures and unit."""

    @classmethod
    def of(cls, material: Material, coupon: Coupon, unit: str = "") -> "Trial":
        """`unit` is that of the material's stress."""
        response, answer = answer_to(material, coupon, unit)
        if not response.converged.all():
            line = coupon.lines[np.argmin(response.converged)]
            limit = " Its stress may be more than the material can bear." * (
                coupon.control == "stress"
            )
            raise WorkError(
                f"{coupon.name}, line {line}: the model could not follow this step.{limit}"
            )
        if coupon.sweep:
            answer = replace(answer, sweep=_moduli(material, coupon, coupon.sweep, unit))
        return cls(coupon, response, answer)

    def errors(self) -> dict[str, float]:
        """Relative L2 errors in percent, of what was measured and not prescribed.

        `error` is over the rows, and `path_error` along the strain.
        """
        coupon, answer = self.coupon, self.answer
        if coupon.sweep and answer.sweep:
            return coupon.sweep.errors(answer.sweep)
        what = "stress" if coupon.control == "strain" else "deformation"
        theirs, ours, strain = (
            np.array([getattr(axis, name) for axis in test.axes])
            for test, name in ((coupon, what), (answer, what), (coupon, "strain"))
        )
        seen = np.isfinite(theirs).any(axis=0)
        squares = np.nansum(np.array([ours - theirs, theirs])[..., seen] ** 2, axis=1)
        travelled = np.cumsum(np.linalg.norm(np.diff(strain[:, seen], prepend=0), axis=0))
        sums = {"error": squares.sum(axis=1), "path_error": np.trapezoid(squares, travelled)}
        if coupon.lateral is not None and answer.lateral is not None:
            gaps = np.log([answer.lateral / coupon.lateral, coupon.lateral])
            sums["lateral_error"] = np.nansum(gaps**2, axis=(1, 2))
        return {name: float(100 * np.sqrt(a / b)) for name, (a, b) in sums.items() if b > 0}


def answer_to(material: Material, coupon: Coupon, unit: str = "") -> tuple[Response, Coupon]:
    """The answer is NaN from any step that fails."""
    data = coupon.dataset()
    response = replay(material, data)
    failed: Array = np.where(response.converged, 0, np.nan)
    stress, axes = stated_stress(data, response) / coupon.factor_to(unit), []
    for (i, j), axis in zip(LAYOUTS[coupon.mode][0], coupon.axes, strict=False):
        F = response.F[:, i, j] + failed
        axes.append(
            replace(axis, stretch=F if i == j else np.exp(F), stress=stress[:, i, j] + failed)
        )
    lateral = response.F[:, [1, 2], [1, 2]]
    return response, replace(axes[0], second=axes[1] if axes[1:] else None, lateral=lateral)


def _moduli(material: Material, coupon: Coupon, sweep: Sweep, unit: str) -> Sweep:
    """From the material's relaxation after a sudden, small strain."""
    time = np.append(0, sweep.times(rows_a_decade=60, beyond=1e4, before=1e-3))
    lines, stretch = np.zeros(len(time), dtype=int), np.full(len(time), np.exp(_LINEAR))
    test = replace(coupon, lines=lines, time=time, stretch=stretch, stress=time + 1, lead=0.0)
    return sweep.of_relaxation(time, answer_to(material, test, unit)[1].stress / _LINEAR)
