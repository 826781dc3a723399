"""The one contract between materials and everything that uses them."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array, Flags


@dataclass(frozen=True)
class Step:
    """The end of one load step at n points.

    A point that did not converge keeps its old state, and its other entries are zero.
    """

    S: Array
    """(n, 3, 3) second Piola-Kirchhoff stress."""
    P: Array
    """(n, 3, 3) first Piola-Kirchhoff stress."""
    tangent: Array | None
    """`dP_dF`, or None if it was not asked for."""
    state: Array
    """(n, state_size) a new array, which the caller commits by passing it to the next step."""
    energy: Array
    """(n,) free energy per reference volume."""
    dissipation: Array
    """(n,) energy dissipated in this step per reference volume, never negative."""
    converged: Flags
    """(n,) False where the local solve failed, det F ≤ 0 or an input is not finite."""
    range_ratio: Array
    """(n,) how far the point is into the training range: 1 at its edge, 0 for classical laws."""

    @property
    def in_range(self) -> Flags:
        """(n,) converged, and within the strains and rates that the model was trained on."""
        return self.converged & (self.range_ratio <= 1)

    @property
    def dP_dF(self) -> Array:
        """(n, 3, 3, 3, 3) exact derivative ∂P_iJ/∂F_kL of this discrete update."""
        if self.tangent is None:
            raise AttributeError("this step has no dP_dF: it was computed with tangent=False")
        return self.tangent


class Material(Protocol):
    """A pointwise stress update at finite strain, batched and in float64.

    One that reads a temperature also has `depends_on_temperature = True`.
    """

    @property
    def state_size(self) -> int:
        """How many numbers each point carries from one step to the next."""

    @property
    def rate_independent(self) -> bool:
        """Whether the response ignores dt."""

    @property
    def symmetric_tangent(self) -> bool:
        """Whether dP_dF has major symmetry."""

    def initial_state(self, n: int) -> Array:
        """The (n, state_size) state of undeformed material: all zeros."""

    def update(
        self,
        F: ArrayLike,
        state: ArrayLike,
        dt: ArrayLike,
        tangent: bool = True,
        *,
        temperature: ArrayLike | None = None,
    ) -> Step:
        """Step from `state` to the deformation gradients F, (n, 3, 3), in the time dt.

        dt is one number or one per point, and so is the temperature at the end of the step, in
        kelvin. A point has no thermal strain at the temperature of its first update. The call is
        pure: it changes no argument and remembers nothing.
        """


ROOM_TEMPERATURE = 293.15


def depends_on_temperature(material: object) -> bool:
    return bool(getattr(material, "depends_on_temperature", False))


def needs_temperature(material: object) -> bool:
    """Whether it matters which one it is. To a material that only expands, it does not."""
    described = getattr(material, "description", None)
    return depends_on_temperature(material) and (described is None or "temperatures" in described)


def heated(material: object, temperature: Any, rows: Any = ()) -> dict[str, Any]:
    """The keyword of `update` for these rows of any temperatures, if the material reads one."""
    if temperature is None or not depends_on_temperature(material):
        return {}
    return {"temperature": np.asarray(temperature)[rows] if np.ndim(temperature) else temperature}


def state_at_rest(material: Material, n: int, temperature: ArrayLike | None) -> Array:
    """That of n undeformed points, which have no thermal strain at this temperature."""
    state = material.initial_state(n)
    if not (given := heated(material, temperature)):
        return state
    return material.update(np.tile(np.eye(3), (n, 1, 1)), state, 0, False, **given).state


@dataclass(frozen=True)
class Isothermal:
    """A material that stays at one temperature, and so needs none."""

    material: Material
    temperature: float
    depends_on_temperature = False

    def __getattr__(self, name: str) -> Any:
        # Its own ways through a path would ask for the temperature.
        if name == "follow":
            raise AttributeError(name)
        return getattr(self.material, name)

    def update(self, F: ArrayLike, state: ArrayLike, dt: ArrayLike, tangent: bool = True) -> Step:
        return self.material.update(F, state, dt, tangent, temperature=self.temperature)


def usual_temperature(material: object) -> float:
    """The middle of those that it knows."""
    return float(
        np.mean(getattr(material, "description", {}).get("temperatures", ROOM_TEMPERATURE))
    )


def held_at(material: Material, temperature: float | None = None) -> Any:
    """The material at this temperature, or else at its usual one."""
    if not depends_on_temperature(material):
        return material
    return Isothermal(material, temperature or usual_temperature(material))
