"""What load stepping needs of a structure or a periodic cell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from duhem.base.arrays import Array, Indices
from duhem.base.parallel import Comm

ESTIMATE = 0.03
"""The accuracy of a linear solve that only estimates an error."""


@dataclass(frozen=True)
class Balance:
    residual: Array
    """The forces that are out of balance, at this rank's unknowns."""
    squares: float
    """The sum of squares of this rank's cell forces, against which the residual is judged."""
    relaxed: Callable[[], Array] | None = None
    """Gives the residual without a stiff part that the next iteration will remove. Collective."""


class Problem(Protocol):
    """Equilibrium in the values x, under a drive: a few dimensionless load parameters.

    Every method is collective. A try is a step from the committed state, and any number of them
    may come before `commit` keeps the last. A change of x is zero at the prescribed entries.
    """

    @property
    def comm(self) -> Comm: ...

    @property
    def length(self) -> float:
        """The size of the body, in the unit of x."""

    @property
    def unknowns(self) -> Indices:
        """The entries of x that this rank solves for."""

    @property
    def masses(self) -> Array:
        """The weight of each unknown in the mean square of a motion."""

    @property
    def rate_independent(self) -> bool: ...

    def constrain(self, x: Array, drive: Array) -> Array:
        """A copy of x with its prescribed entries set."""

    def balance(self, x: Array, drive: Array, dt: float) -> Balance | None:
        """Make a try that a `correction` may follow. None if it fails on any rank."""

    def probe(self, x: Array, drive: Array, dt: float) -> Array | None:
        """The residual of a try that leaves the stiffness as it is."""

    def correction(self, residual: Array, gap: Array | None, shift: float) -> Array | None:
        """Newton's change of x from the last `balance`, as the prescribed entries move by `gap`.

        The stiffness is raised by `shift` times the masses. None if the solver fails.
        """

    def linearise(self, afresh: bool) -> bool:
        """Take the stiffness of the last `balance`. False if it is not finite.

        Unless `afresh`, that of the last `correction` is close enough.
        """

    def is_positive(self, shift: float) -> bool:
        """Raise the stiffness by `shift` times the masses. Does every motion then take work?"""

    def resolve(self, residual: Array, accuracy: float) -> Array | None:
        """One more `correction` with the stiffness and the shift that were last used."""

    def may_buckle(self, dt: float) -> bool:
        """False if the stress of the last try is too low for any instability."""

    def noise(self, seed: int) -> Array:
        """A random number for each unknown."""

    def motions(self, x: Array) -> Array:
        """The size of each kind of displacement that is reported, in x or in a change of it."""

    def reactions(self) -> Array:
        """The forces that are reported, in the last try."""

    def commit(self) -> Array | None:
        """Keep the last try. A problem may return its estimate of the error that is left in x."""

    def energies(self) -> tuple[float, float]:
        """The committed free energy of the body, and all that it has dissipated."""

    def save(self) -> Any:
        """The committed state, with what is reported of it."""

    def restore(self, saved: Any) -> None:
        """Return to what `save` gave."""

    def reported(self, saved: Any) -> None:
        """Drop from what `save` gave all that only its report needed."""
