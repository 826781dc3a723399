"""A material's answer to a coupon test, and how far it is from the measured one."""

from dataclasses import dataclass

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import WorkError
from duhem.material.contract import Material
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.driving.replay import Response, comparable, replay, stated_stress


@dataclass(frozen=True)
class Trial:
    coupon: Coupon
    response: Response
    stress: Array
    """For every row, in the coupon's own measure and unit."""

    @classmethod
    def of(cls, material: Material, coupon: Coupon, unit: str = "") -> "Trial":
        """`unit` is that of the material's stress."""
        data = coupon.dataset()
        response = replay(material, data)
        if not response.converged.all():
            line = coupon.lines[np.argmin(response.converged)]
            raise WorkError(f"{coupon.name}, line {line}: the model could not follow this step.")
        stress = stated_stress(data, comparable(data, response)) / coupon.factor_to(unit)
        return cls(coupon, response, stress)

    def errors(self) -> dict[str, float]:
        """Relative L2 errors in percent: `error` over the rows, `path_error` along the strain."""
        seen = np.isfinite(self.coupon.stress)
        measured, strain = self.coupon.stress[seen], self.coupon.strain[seen]
        squares = np.array([self.stress[seen] - measured, measured]) ** 2
        travelled = np.cumsum(np.abs(np.diff(strain, prepend=0)))
        sums = {"error": squares.sum(axis=1), "path_error": np.trapezoid(squares, travelled)}
        return {name: float(100 * np.sqrt(a / b)) for name, (a, b) in sums.items() if b > 0}
