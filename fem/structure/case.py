"""The case file of a structural solve."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, PlainValidator, model_validator

from duhem.base.arrays import Array
from duhem.base.settings import Settings, suggestion
from duhem.fem.mesh.checks import Kind
from duhem.fem.stepping.accuracy import ACCURACY, Accuracy
from duhem.fem.structure.solver_options import Solver

AXES = ("x", "y", "z")
MAX_STEPS = 10_000

Place = str | int | dict[str, float]
"""A group's name or number, or coordinates: one for a plane, more for a line or a point."""
Curve = float | list[tuple[float, float]]
"""The final value of a ramp from zero, or a table of times and values."""


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


def _place(value: Any) -> Place:
    if isinstance(value, str | int) and not isinstance(value, bool):
        return value
    if not (isinstance(value, dict) and value and all(map(_is_number, value.values()))):
        raise ValueError("give a group's name or number, or a plane such as { y = 0.0 }")
    for axis in value:
        if axis not in AXES:
            raise ValueError(f"unknown axis '{axis}'. {suggestion(axis, AXES)}")
    return {axis: float(coordinate) for axis, coordinate in value.items()}


def _curve(value: Any) -> Curve:
    if _is_number(value):
        return float(value)
    rows = value if isinstance(value, list) else []
    if not rows or not all(
        isinstance(row, list) and len(row) == 2 and all(map(_is_number, row)) for row in rows
    ):
        raise ValueError("give a finite number, or a table of them such as [[0, 0], [1, 0.5]]")
    if rows[0][0] < 0 or any(a[0] >= b[0] for a, b in pairwise(rows)):
        raise ValueError("the times must increase, from zero or later")
    return [(float(time), float(level)) for time, level in rows]


_Curve = Annotated[Curve, PlainValidator(_curve)]
_Name = Annotated[str, Field(min_length=1, max_length=200)]


def tabulate(curve: Curve, end: float) -> Array:
    """(2, knots) the times and values of a curve, from time zero. It is level past the last."""
    rows = [(end, curve)] if isinstance(curve, float) else curve
    return np.array(rows if rows[0][0] == 0 else [(0.0, 0.0), *rows]).T


class Condition(Settings):
    on: Annotated[Place, PlainValidator(_place)]
    name: _Name | None = None


class Vector(Settings):
    """Components that vary in time."""

    x: _Curve | None = None
    y: _Curve | None = None
    z: _Curve | None = None

    @property
    def curves(self) -> dict[int, Curve]:
        """The components that are given, by axis."""
        return {i: curve for i, curve in enumerate((self.x, self.y, self.z)) if curve is not None}


class VectorCondition(Condition, Vector):
    """A `[[displacement]]`, a `[[traction]]` or a `[[force]]`."""


class Pressure(Condition):
    value: _Curve


def _direction(vector: list[float]) -> list[float]:
    if not any(vector):
        raise ValueError("a direction cannot be zero")
    return vector


_Point = Annotated[list[float], Field(min_length=2, max_length=3)]
_Direction = Annotated[_Point, AfterValidator(_direction)]


class Rotation(Condition):
    about: _Point
    axis: _Direction = Field([0.0, 0.0, 1.0], min_length=3)
    angle: _Curve
    """In degrees."""


class Plane(Settings):
    at: _Point
    normal: _Direction
    """From the tool towards the body."""


class Sphere(Settings):
    centre: _Point
    radius: float = Field(gt=0)


class Cylinder(Sphere):
    axis: _Direction = Field([0.0, 0.0, 1.0], min_length=3)


class Contact(Condition, Vector):
    """A rigid tool, and its displacement."""

    plane: Plane | None = None
    sphere: Sphere | None = None
    cylinder: Cylinder | None = None

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        if sum(shape is not None for shape in (self.plane, self.sphere, self.cylinder)) != 1:
            raise ValueError("give one of plane, sphere and cylinder")
        return self


class Probe(Settings):
    name: _Name
    at: list[float] = Field(min_length=2, max_length=3)


class Temperature(Settings):
    """The `[temperature]` table, in kelvin."""

    start: float | None = Field(default=None, gt=0)
    value: _Curve | None = None
    field: _Name | None = None
    amplitude: _Curve | None = None
    """The share of the way from `start` to the `field`. By default it is a ramp."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.value is not None and self.field is not None:
            raise ValueError("give either value or field")
        if self.first is None and self.field is None:
            raise ValueError("give its value, or a field")
        if self.amplitude is not None and (self.field is None or self.start is None):
            raise ValueError("amplitude is the share of the way from start to a field. Add both")
        if self.value is not None and np.min(np.atleast_2d(self.value)[:, -1]) <= 0:
            raise ValueError("a value is not above absolute zero. Give it in kelvin")
        return self

    @property
    def first(self) -> float | None:
        """Where there is no thermal strain, unless that is at the `field`."""
        return self.start or (self.value[0][1] if isinstance(self.value, list) else self.value)

    @property
    def curve(self) -> Curve:
        """The rise above `first`, or the `amplitude`."""
        if self.value is None or self.first is None:
            return float(self.field is not None) if self.amplitude is None else self.amplitude
        if isinstance(self.value, list):
            return [(time, level - self.first) for time, level in self.value]
        return self.value - self.first


class Time(Settings):
    end: float | None = Field(default=None, gt=0)
    steps: int = Field(default=20, ge=1, le=MAX_STEPS)
    accuracy: Accuracy = ACCURACY


class Case(Settings):
    mesh: str
    kind: Kind = "3d"
    order: Literal[1, 2] | None = None
    thickness: float | None = Field(default=None, gt=0)
    materials: dict[str, dict[str, Any]]
    time: Time = Time()
    solver: Solver = Solver()
    temperature: Temperature | None = None
    displacement: list[VectorCondition] = Field(default_factory=list)
    traction: list[VectorCondition] = Field(default_factory=list)
    pressure: list[Pressure] = Field(default_factory=list)
    force: list[VectorCondition] = Field(default_factory=list)
    rotation: list[Rotation] = Field(default_factory=list)
    contact: list[Contact] = Field(default_factory=list)
    gravity: Vector | None = None
    probe: list[Probe] = Field(default_factory=list)

    @property
    def dim(self) -> int:
        return 3 if self.kind == "3d" else 2

    @property
    def tables_end(self) -> float | None:
        """The last time in any table, if one goes past time zero."""
        curves = [each.value for each in self.pressure] + [each.angle for each in self.rotation]
        curves += [curve for _, each in self._vectors() for curve in each.curves.values()]
        curves += [self.temperature.curve] if self.temperature else []
        return max((curve[-1][0] for curve in curves if isinstance(curve, list)), default=0) or None

    @property
    def end(self) -> float:
        return self.time.end or self.tables_end or 1.0

    def conditions(self) -> Iterator[tuple[str, Condition]]:
        """Each that acts on a part of the body, with its place in the file."""
        for key in ("displacement", "traction", "pressure", "force", "rotation", "contact"):
            for number, condition in enumerate(getattr(self, key), 1):
                yield f"{key}[{number}]", condition

    def _vectors(self) -> Iterator[tuple[str, Vector]]:
        yield from ((where, x) for where, x in self.conditions() if isinstance(x, Vector))
        yield from [("gravity", self.gravity)] if self.gravity else []

    def _faults_of_space(self, one: Rotation | Contact) -> Iterator[str]:
        """Why a rotation or a tool does not fit this kind of analysis."""
        ring = self.kind == "axisymmetric"
        shapes = [one] if isinstance(one, Rotation) else [one.plane, one.sphere, one.cylinder]
        (shape,) = filter(None, shapes)
        given = {key: getattr(shape, key, [0] * 3) for key in ("about", "at", "centre", "normal")}
        if min(map(len, given.values())) < self.dim:
            yield "needs three coordinates. Add z"
        if (
            self.dim == 3
            and isinstance(shape, Rotation | Cylinder)
            and "axis" not in shape.model_fields_set
        ):
            yield "needs an axis. Add it"
        if self.dim == 2 and (any(getattr(shape, "axis", [0])[:2]) or any(given["normal"][2:])):
            yield "does not lie in the plane. An axis must be along z, and a normal across it"
        if ring and (isinstance(shape, Rotation | Cylinder) or given["centre"][0]):
            yield "is not axisymmetric. A tool must be a plane, or a sphere on the axis"
        if self.dim == 2 and not ring and type(shape) is Sphere:
            yield "is a sphere, which a plane analysis cannot have. Make it a cylinder"

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.thickness is not None and not self.kind.startswith("plane"):
            raise ValueError(f'thickness has no meaning for kind = "{self.kind}". Remove it')
        for where, vector in self._vectors():
            if not vector.curves and not isinstance(vector, Contact):
                raise ValueError(f"{where} has no component. Give x, y or z")
            if self.dim == 2 and vector.z is not None:
                raise ValueError(f"{where} has z, which {self.kind} lacks. Remove it")
        for where, condition in self.conditions():
            if isinstance(condition, Rotation | Contact):
                for fault in self._faults_of_space(condition):
                    raise ValueError(f"{where} {fault}")
        for number, probe in enumerate(self.probe, 1):
            if len(probe.at) < self.dim:
                raise ValueError(f"probe[{number}].at needs three coordinates. Add z")
        conditions = [condition.name for _, condition in self.conditions() if condition.name]
        for kind, names in (("conditions", conditions), ("probes", [p.name for p in self.probe])):
            if twice := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"two {kind} are named '{twice[0]}'. Rename one")
        return self
