"""A test of a specimen, as it was understood."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.units import stress_factor
from duhem.material.data.control import Control, Measure
from duhem.material.data.coupons.dma import Sweep
from duhem.material.data.dataset import Dataset
from duhem.material.tensors import COMPONENT

_THICKNESS = [(2, 2), (0, 2), (1, 2)]
LAYOUTS = {
    "uniaxial": ([(0, 0)], [(1, 1), (0, 1), *_THICKNESS]),
    "equibiaxial": ([(0, 0), (1, 1)], _THICKNESS),
    "planar": ([(0, 0)], _THICKNESS),
    "biaxial": ([(0, 0), (1, 1)], _THICKNESS),
    "shear": ([(0, 1)], []),
    "tension-torsion": ([(0, 0), (1, 0)], [(1, 1), *_THICKNESS]),
}
"""For each mode, the entries of F that it loads, and those whose stress is zero. The others stay at
rest. An isotropic material leaves the free shears at zero."""


@dataclass(frozen=True)
class Coupon:
    """One entry per row of the file. Tension is positive."""

    name: str
    lines: Indices
    time: Array | None
    """In seconds, if the file gave a unit. It need not start at zero."""
    stretch: Array
    """NaN if it was not measured. In shear, its logarithm is the engineering shear."""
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
    mode: str = "uniaxial"
    """A key of `LAYOUTS`."""
    control: str = "strain"
    """Or `stress`, if that is the loading and the strain is the measurement."""
    second: "Coupon | None" = None
    """The strain and the stress of the second axis, if it has its own."""
    lateral: Array | None = None
    """(rows, 2) the stretches of its width and its thickness. NaN is unobserved."""
    sweep: Sweep | None = None
    """The moduli of a DMA test. The rows are then those of the relaxation that they imply."""
    temperature: Array | float | None = None
    """In kelvin."""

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
        names = ("lines", "time", "stretch", "stress", "lateral", "temperature")
        columns = {k: v[rows] for k in names if np.ndim(v := getattr(self, k))}
        return replace(
            self, **columns, second=None if self.second is None else self.second.take(rows)
        )

    @property
    def axes(self) -> list["Coupon"]:
        """Those that have their own columns."""
        return [self] if self.second is None else [self, self.second]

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
        """One path, whose unknown stretches are first guesses that keep the volume."""
        time, (loaded, unloaded) = self.time, LAYOUTS[self.mode]
        if time is not None:
            # A first row that is already deformed took one step to get there, if there was time.
            lead = np.clip(time[0], 0, time[:2][-1] - time[0]) if self.stretch[0] != 1 else 0
            time = time - time[0] + (lead if self.lead is None else self.lead)
        strain, free = np.tile(np.eye(3), (len(self), 1, 1)), np.zeros((3, 3), dtype=bool)
        S, stress = np.full((len(self), 6), np.nan), np.full(strain.shape, np.nan)
        for (i, j), axis in zip(loaded, 2 * self.axes, strict=False):
            factor, free[i, j] = self.factor_to(unit), self.control == "stress"
            strain[:, i, j] = axis.stretch if i == j else axis.strain
            stress[:, i, j] = S[:, COMPONENT[i, j]] = factor * axis.stress
            if i == j:
                S[:, i] = factor * axis.nominal_stress / axis.stretch
        F = np.where(np.isnan(strain), np.eye(3), strain)
        faces = [i for i, j in unloaded if i == j]
        volume = F[:, 0, 0] * F[:, 1, 1]
        F[:, faces, faces] = volume[:, None] ** np.full(len(faces), -1 / max(len(faces), 1))
        for i, j in unloaded:
            free[i, j], stress[:, i, j], strain[:, i, j] = True, 0, np.nan
        if self.lateral is not None:
            strain[:, faces, faces] = self.lateral[:, np.subtract(faces, 1)]
        measure = Measure.TRUE if self.stress_measure == "true" else Measure.NOMINAL
        control = Control.of(free, strain, stress, measure)
        path = np.zeros(len(self), dtype=np.int64)
        temperature = None if self.temperature is None else self.temperature + np.zeros(len(self))
        return Dataset(path, time, F, S, control=control, temperature=temperature)

    def summary(self) -> dict[str, Any]:
        """What was understood, as JSON values."""

        def span(values: Array | None) -> list[float] | None:
            if values is None or np.isnan(values).all():
                return None
            return [float(np.nanmin(values)), float(np.nanmax(values))]

        ranges = {"time": self.time, "strain": self.stated_strain, "stress": self.stress}
        if self.second is not None:
            ranges |= {"strain2": self.second.stated_strain, "stress2": self.second.stress}
        if self.lateral is not None:
            ranges["lateral"] = np.log(self.lateral)
        warmth = {} if self.temperature is None else {"temperature": np.ravel(self.temperature)}
        return {
            "file": self.name,
            "rows": len(self if self.sweep is None else self.sweep.frequency),
            "lines": [int(self.lines.min()), int(self.lines.max())],
            "mode": self.mode if self.sweep is None else "dma",
            "control": self.control,
            "columns": self.columns,
            "strain_measure": self.strain_measure,
            "stress_measure": self.stress_measure,
            "stress_unit": self.unit,
            **{
                f"{k}_range": span(v)
                for k, v in (vars(self.sweep) | warmth if self.sweep else ranges | warmth).items()
            },
            "notes": list(self.notes),
        }


def describe(summary: dict[str, Any]) -> str:
    """A `Coupon.summary` as a few lines of text."""
    first, last = summary["lines"]
    mode, unit = summary.get("mode", "uniaxial"), summary["stress_unit"]
    kind = {"uniaxial": "a coupon", "dma": "a DMA", "equibiaxial": "an equibiaxial"}.get(
        mode, f"a {mode}"
    )
    lines = [
        f"{summary['file']}: {kind} test of {summary['rows']:,} rows, lines {first} to {last}"
        + ", under stress control" * (summary.get("control") == "stress")
    ]
    units = {"frequency": "Hz", "temperature": "K"} | dict.fromkeys(
        ("stress", "stress2", "storage", "loss"), unit
    )
    for role in (key.removesuffix("_range") for key in summary if key.endswith("_range")):
        text = "none, so the material is taken as rate-independent" if role == "time" else "none"
        if span := summary[f"{role}_range"]:
            column = summary["columns"].get(role, "given")
            text = f"{column}: {span[0]:.6g} to {span[1]:.6g} {units.get(role, '')}".rstrip()
        lines.append(f"  {role:7} {text}")
    return "\n".join(lines + [f"  {note}" for note in summary["notes"]])
