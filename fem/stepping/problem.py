"""The interface through which load stepping sees a structure or a periodic cell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from duhem.base.arrays import Array, Indices
from duhem.base.parallel import Comm
from duhem.fem.stepping.state import Snapshot

ESTIMATE_ACCURACY = 0.03
"""The largest relative residual of a linear solve whose result only estimates an error."""
AT_REST = 1e-12
"""A motion below this fraction of a problem's length is rounding, as an unloaded body shows it."""


@dataclass(frozen=True)
class Evaluation:
    """The out-of-balance forces of one trial."""

    residual: Array
    """(unknowns,) the internal forces less the external ones, on this rank."""
    force_squares: float
    """The sum of squares of this rank's cell forces, against which the residual is judged."""
    relaxed_residual: Callable[[], Array] | None = None
    """Computes the residual without the false pressure that a step causes in a nearly
    incompressible solid or under a tool, and that the next iteration will remove. Collective."""


class Problem(Protocol):
    """Equilibrium equations in the values x, under a few dimensionless load factors.

    Every method is collective. A trial is a step from the committed state. Any number of trials may
    be made before `commit` keeps the last one. A correction of x is zero at the prescribed entries.
    """

    @property
    def comm(self) -> Comm: ...

    @property
    def length(self) -> float:
        """The size of the body, in the unit of x."""

    @property
    def unknowns(self) -> Indices:
        """The positions in x of the entries that this rank solves for."""

    @property
    def masses(self) -> Array:
        """(unknowns,) the weight of each unknown in the mean square of a displacement."""

    @property
    def rate_independent(self) -> bool: ...

    def constrain(self, x: Array, load_factors: Array) -> Array:
        """A copy of x whose prescribed entries have their values under these load factors."""

    def evaluate(self, x: Array, load_factors: Array, dt: float) -> Evaluation | None:
        """Make a trial with its tangent, for a `correction`. None if it fails on any rank."""

    def trial_residual(self, x: Array, load_factors: Array, dt: float) -> Array | None:
        """Make a trial that leaves the stiffness as it is. Return its residual, or None."""

    def correction(
        self, residual: Array, prescribed_change: Array | None, shift: float
    ) -> Array | None:
        """Newton's correction of x at the last `evaluate`, or None if the linear solver fails.

        The prescribed entries move by `prescribed_change`. The diagonal of the stiffness is raised
        by `shift` times the masses.
        """

    def linearise(self, reassemble: bool) -> bool:
        """Take the stiffness of the last `evaluate`, and return whether it is finite.

        Without `reassemble`, the stiffness of the last `correction` may stand in for it.
        """

    def is_positive_definite(self, shift: float) -> bool:
        """Whether the stiffness is positive definite, with `shift` times the masses added."""

    def solve_again(self, residual: Array, accuracy: float) -> Array | None:
        """Another `correction` with the last stiffness and shift, to a relative `accuracy`."""

    def accuracy_for(self, residual: Array, error: float) -> float:
        """The `accuracy` at which `solve_again` leaves about this error in the `reactions`."""

    def overstep(self, start: Array, load_factors: Array) -> float:
        """The length of the step from this x and these load factors to the last trial, over the
        longest that could not have passed an obstacle unseen. Raises `TooCoarse`."""

    def may_buckle(self, dt: float) -> bool:
        """False if the stress of the last trial is too low for any instability."""

    def random_vector(self, seed: int) -> Array:
        """(unknowns,) normally distributed numbers."""

    def displacement_sizes(self, x: Array) -> Array:
        """The absolute value of each displacement that is reported, in x or in a change of it."""

    def reactions(self) -> Array:
        """The forces that are reported, in the last trial."""

    def commit(self) -> Array | None:
        """Keep the last trial. A problem may return its estimate of the error that is left in x."""

    def energies(self) -> tuple[float, float]:
        """The committed free energy of the body, and the total that it has dissipated."""

    def save(self) -> Snapshot:
        """A snapshot of the committed state, with the data that its output needs."""

    def restore(self, saved: Snapshot) -> None:
        """Return to a snapshot from `save`."""
