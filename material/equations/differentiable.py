"""What training needs from a runtime, and the recursion that it builds on that."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.material.contract import Material
from duhem.material.equations.variables import GREEN, Layout

if TYPE_CHECKING:
    from duhem.material.equations.program import Program


@dataclass(frozen=True)
class PullbackLayout:
    """Where things are along the last axis of a pullback's seeds, and of its result."""

    state: Layout

    tensor = slice(0, GREEN.size)
    """The stress among the seeds, and the strain in the result."""
    green = slice(GREEN.size, 2 * GREEN.size)
    """The strain that the state holds."""

    @property
    def size(self) -> int:
        """Of the seeds."""
        return self.tensor.stop + self.state.size

    @property
    def whole_state(self) -> slice:
        return slice(self.tensor.stop, self.size)

    @property
    def internal(self) -> slice:
        return slice(self.green.stop, self.size)

    @property
    def weights(self) -> slice:
        """Only the result has these."""
        return slice(self.size, None)


@dataclass(frozen=True)
class FreeCoordinates:
    """How k coordinates of each of n rows enter a step under mixed control. Their stresses T are
    prescribed. A spare one has a 1 in `by_itself`, and zeros elsewhere."""

    green: Array
    """(n, 6, k) the derivatives of the Green strain."""
    by_stress: Array
    """(n, k, 6) those of T by S."""
    by_itself: Array
    """(n, k, k) those of T by the coordinates, while S stays."""


Misfit = Callable[[Indices, Array], tuple[float, Array, tuple[FreeCoordinates, Array] | None]]
"""From rows and their (n, 6) stress, to their loss and its derivatives by the stress. Under mixed
control, the free coordinates follow, with its derivatives by them."""


class Sweeps(Protocol):
    """A pass forward along some paths, and one backward through time."""

    def __call__(
        self,
        named: dict[str, Array],
        F: Array,
        misfit: Misfit,
        gradient: bool,
        each: Callable[..., Iterable[Any]],
    ) -> tuple[float, dict[str, Array]]:
        """The loss with these weights and, if asked for, its gradient by the trained ones.

        The loss is infinite if a step fails. `F` has any free coordinates solved for.
        `each` is a `map`, which may use threads.
        """

    def by_path(
        self,
        named: dict[str, Array],
        F: Array,
        misfits: Sequence[Misfit],
        some: slice,
        each: Callable[..., Iterable[Any]],
    ) -> dict[str, Array]:
        """(size, n) gradients in single precision: one for each misfit and each path.

        It takes `some` of the groups of paths, and none in which a step fails.
        """


class Differentiable(Material, Protocol):
    """A material that can be trained."""

    program: "Program"

    def with_weights(self, weights: dict[str, Array]) -> "Differentiable":
        """The same equations with other numbers."""

    def sweeps(self, data: Any) -> Sweeps:
        """For a program with an `assembly`, along the paths of a `Dataset`."""

    def pullback(self, F: Array, state: Array, dt: Array, seeds: Array, **inputs: Any) -> Array:
        """Derivatives of one update at n points, along d directions.

        `seeds`, (n, d, 6 + state_size), weigh the stress components and the new state. The
        result, (n, d, 6 + state_size + p), differentiates each weighted sum by the Green strain
        components, the old state and the p trained weights. It is zero where the update fails.
        An assembly has too many weights for that, so its p is 0.
        """


def propagate(
    local: Array, lengths: list[int], outputs: int, sensitivity: Array | None
) -> tuple[Array, Array]:
    """Chain the Jacobians of single steps through time, for paths that advance together.

    `local`, (rows, …, outputs + k, k + p), has the derivatives of each step's outputs and its k new
    states, by its old states and p weights. Its rows are the steps in turn, with `lengths` paths in
    each. `sensitivity`, (paths, …, k, p), is that of the states to the weights before the first
    step, or None in undeformed material.

    Returns the (rows, …, outputs, p) derivatives of the outputs, and the last sensitivity.
    """
    states, first = local.shape[-2] - outputs, 0
    total = local[..., states:].copy()
    for length in lengths:
        step = slice(first, first := first + length)
        if sensitivity is not None:
            total[step] += local[step, ..., :states] @ sensitivity[:length]
        sensitivity = total[step, ..., outputs:, :]
    return total[..., :outputs, :], np.asarray(sensitivity)
