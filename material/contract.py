"""The one contract between materials and everything that uses them."""

from dataclasses import dataclass
from typing import Protocol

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
    """A pointwise stress update at finite strain, batched and in float64."""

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

    def update(self, F: ArrayLike, state: ArrayLike, dt: ArrayLike, tangent: bool = True) -> Step:
        """Step from `state` to the deformation gradients F, (n, 3, 3), in the time dt.

        dt is one number or one per point. The call is pure: it changes no argument and
        remembers nothing.
        """
