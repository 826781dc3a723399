"""A uniaxial test, as it was understood."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.units import stress_factor
from duhem.material.data.dataset import NOMINAL, TRUE, Dataset


@dataclass(frozen=True)
class Coupon:
    """One entry per row of the file. Tension is positive."""

    name: str
    lines: Indices
    time: Array | None
    """In seconds, if the file gave a unit. It need not start at zero."""
    stretch: Array
    stress: Array
    """NaN is unobserved."""
    strain_measure: str
    """`true`, `engineering` or `stretch`: the one that the file had."""
    stress_measure: str
    """`true` or `nominal`."""
    unit: str = ""
    """Of the stress. It is empty if the file gave none."""
    sign: float = 1.0
    """−1 if the file counts a compressive stress as positive."""
    columns: dict[str, str] = field(default_factory=dict)
    """For each role, which column it is and how it was read."""
    notes: tuple[str, ...] = ()
    lead: float | None = None
    """How long the loading before the first row took, if the test starts at a preload."""
    doubt: str = ""
    """Why nothing may be learned from it as it was read. Its strain can still be replayed."""
    from_crosshead: bool = False
    """Whether its strain is the machine's travel over a length."""

    def __len__(self) -> int:
        return len(self.stretch)

    @property
    def strain(self) -> Array:
        """The true strain."""
        return np.log(self.stretch)

    @property
    def stated_strain(self) -> Array:
        """In the file's own measure."""
        if self.strain_measure == "true":
            return self.strain
        return self.stretch - (self.strain_measure == "engineering")

    @property
    def nominal_stress(self) -> Array:
        """From a true stress, as if the volume did not change."""
        return self.stress / self.stretch if self.stress_measure == "true" else self.stress

    def take(self, rows: Indices) -> "Coupon":
        columns = {name: getattr(self, name) for name in ("lines", "time", "stretch", "stress")}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})

    @property
    def deformation(self) -> Array:
        """The stated strain, or a stretch less one."""
        return self.strain if self.strain_measure == "true" else self.stretch - 1

    def with_deformation(self, x: Array) -> "Coupon":
        with np.errstate(over="ignore"):
            return replace(self, stretch=np.exp(x) if self.strain_measure == "true" else 1 + x)

    def noting(self, note: str) -> "Coupon":
        return replace(self, notes=(*self.notes, note))

    def doubting(self, row: int, cause: str) -> "Coupon":
        """The first doubt is the one that counts."""
        if self.doubt:
            return self
        place = f"line {self.lines[row]}: {cause}"
        return replace(self.noting(f"On {place}"), doubt=f"{self.name}, {place}")

    def factor_to(self, unit: str) -> float:
        """What turns its stress into that unit."""
        return stress_factor(self.name, self.unit, unit)

    def dataset(self, unit: str = "") -> Dataset:
        """One path, whose lateral stretches are first guesses that keep the volume."""
        true, time = self.stress_measure == "true", self.time
        if time is not None:
            # A first row that is already deformed took one step to get there, if there was time.
            lead = np.clip(time[0], 0, time[:2][-1] - time[0]) if self.stretch[0] != 1 else 0
            time = time - time[0] + (lead if self.lead is None else self.lead)
        S = np.full((len(self), 6), np.nan)
        S[:, 0] = self.factor_to(unit) * self.nominal_stress / self.stretch
        return Dataset(
            path=np.zeros(len(self), dtype=np.int64),
            time=time,
            F=(self.stretch[:, None] ** [1, -0.5, -0.5])[:, None] * np.eye(3),
            S=S,
            uniaxial=np.full(len(self), TRUE if true else NOMINAL),
        )

    def summary(self) -> dict[str, Any]:
        """What was understood, as JSON values."""

        def span(values: Array | None) -> list[float] | None:
            if values is None or np.isnan(values).all():
                return None
            return [float(np.nanmin(values)), float(np.nanmax(values))]

        return {
            "file": self.name,
            "rows": len(self),
            "lines": [int(self.lines[0]), int(self.lines[-1])],
            "columns": self.columns,
            "strain_measure": self.strain_measure,
            "stress_measure": self.stress_measure,
            "stress_unit": self.unit,
            "time_range": span(self.time),
            "strain_range": span(self.stated_strain),
            "stress_range": span(self.stress),
            "notes": list(self.notes),
        }


def describe(summary: dict[str, Any]) -> str:
    """A `Coupon.summary` as a few lines of text."""
    first, last = summary["lines"]
    lines = [
        f"{summary['file']}: a coupon test of {summary['rows']:,} rows, lines {first} to {last}"
    ]
    for role, unit in (("time", ""), ("strain", ""), ("stress", summary["stress_unit"])):
        text = "none, so the material is taken as rate-independent" if role == "time" else "none"
        if span := summary[f"{role}_range"]:
            column = summary["columns"].get(role, "given")
            text = f"{column}: {span[0]:.6g} to {span[1]:.6g} {unit}".rstrip()
        lines.append(f"  {role:7} {text}")
    return "\n".join(lines + [f"  {note}" for note in summary["notes"]])
