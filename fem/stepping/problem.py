"""What load stepping needs of a structure or a periodic cell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from duhem.base.arrays import Array, Indices
from duhem.base.parallel import Comm

ESTIMATE_ACCURACY = 0.03
"""The accuracy of a linear solve that only estimates an error."""


@dataclass(frozen=True)
class Evaluation:
    residual: Array
    """The forces that are out of balance, at this rank's unknowns."""
    force_squares: float
    """The sum of squares of this rank's cell forces, against which the residual is judged."""
    relaxed_residual: Callable[[], Array] | None = None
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

    def constrain(self, x: Array, load_factors: Array) -> Array:
        """A copy of x with its prescribed entries set."""

    def evaluate(self, x: Array, load_factors: Array, dt: float) -> Evaluation | None:
        """Make a try that a `correction` may follow. None if it fails on any rank."""

    def trial_residual(self, x: Array, load_factors: Array, dt: float) -> Array | None:
        """The residual of a try that leaves the stiffness as it is."""

    def correction(
        self, residual: Array, prescribed_change: Array | None, shift: float
    ) -> Array | None:
        """Newton's change of x from the last `evaluate`, as the prescribed entries move by `prescribed_change`.

        The stiffness is raised by `shift` times the masses. None if the solver fails.
        """

    def linearise(self, reassemble: bool) -> bool:
        """Take the stiffness of the last `evaluate`. False if it is not finite.

        Unless `reassemble`, that of the last `correction` is close enough.
        """

    def is_positive_definite(self, shift: float) -> bool:
        """Raise the stiffness by `shift` times the masses. Does every motion then take work?"""

    def solve_again(self, residual: Array, accuracy: float) -> Array | None:
        """One more `correction` with the stiffness and the shift that were last used."""

    def may_buckle(self, dt: float) -> bool:
        """False if the stress of the last try is too low for any instability."""

    def random_vector(self, seed: int) -> Array:
        """A random number for each unknown."""

    def displacement_sizes(self, x: Array) -> Array:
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

    def drop_output_data(self, saved: Any) -> None:
        """Drop from what `save` gave all that only its report needed."""
