"""What the load stepping needs of a periodic cell, whether of voxels or on a mesh.

The displacement is (F̄ − I) X + w, with a periodic fluctuation w. The force that is conjugate to
F̄ is the mean first Piola-Kirchhoff stress, so an entry of F̄ whose stress is prescribed is one
more unknown.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.parallel import Comm
from duhem.material.contract import Material

Element = Literal["mean-dilatation", "full", "reduced", "enhanced"]


class Solver(Protocol):
    """Solves with a cell's last stiffness, plus a `diagonal` at this rank's unknowns."""

    def solve(self, load: Array, accuracy: float, diagonal: Array | float) -> Array | None:
        """The change of x under a load on the unknowns, to a relative accuracy, or None."""

    def estimate(self, load: Array, accuracy: float, diagonal: Array | float) -> Array | None:
        """`solve`, which may fall short of the accuracy to save time."""

    def is_positive_definite(self, noise: Array, diagonal: Array | float) -> bool:
        """Whether that matrix is positive definite. `noise` is a random load on the unknowns."""


@dataclass(frozen=True)
class Totals:
    """Integrals over the whole cell, at the end of an increment."""

    energy: float
    dissipation: float
    """The energy dissipated in the increment."""
    left_range: bool
    """Whether a learned phase was outside its training range."""
    strength_loss: float = 0.0
    """The largest of any point."""


class Cell(Protocol):
    """A discrete periodic cell, whose longest side is 1. Every method is collective.

    Its values x are the entries of w that this rank holds, and then the nine of F̄ − I.
    """

    comm: Comm
    size: int
    volume: float
    materials: list[Material]
    nodes: int
    """The number of nodes of the whole cell, on all ranks."""
    porous: bool
    """Whether it has holes."""

    def unknowns(self, free: Flags) -> Indices:
        """The entries of x that this rank solves for, if these nine entries of F̄ are free."""

    def loading(self, free: Flags, temperature: float) -> AbstractContextManager[Solver]:
        """Start undeformed at this temperature, with a solver for the last stiffness."""

    def forces(
        self, x: Array, dt: float, temperature: float, tangent: bool
    ) -> tuple[Array, float] | None:
        """Try a step. Return the forces conjugate to x, and this rank's `force_squares`.

        None if it fails on any rank. Without `tangent`, the stiffness stays as it was.
        """

    def multiply(self, x: Array) -> Array:
        """The last stiffness times a change of x."""

    def commit(self) -> Totals:
        """Keep the last trial."""

    def local(self, x: Array, temperature: float) -> tuple[Indices, Array, Array, Array, Array]:
        """The numbers of this rank's solid cells, their means of F, the Cauchy stress and the
        inelastic strain, and their largest range ratio. The committed state must be that of x."""

    def save(self) -> Any:
        """The committed state."""

    def restore(self, saved: Any) -> None:
        """Return to what `save` gave."""
