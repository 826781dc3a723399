"""An update for a solver that has no way to be told of a failure, or of a guess."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array
from duhem.base.errors import WorkError
from duhem.material.contract import Material, Step, heated, state_at_rest
from duhem.material.equations import softening


@dataclass(frozen=True)
class Points:
    """Their variables are the material's state and then the largest range ratio so far."""

    material: Material
    start: ArrayLike | None
    """The temperature at which there is no thermal strain."""
    localisation: str

    @property
    def size(self) -> int:
        return self.material.state_size + 1

    def update(
        self, F: Array, variables: Array, dt: float, temperature: ArrayLike | None, tangent: bool
    ) -> tuple[Step, Array]:
        """The step, and the new variables. Both have the points first."""
        material, state, furthest = self.material, variables[:, :-1], variables[:, -1]
        if not variables.any():
            state = state_at_rest(material, len(F), self.start)
        if furthest.max() > 1:
            warnings.warn(
                "A duhem model has left its training range, and is a guess there.", stacklevel=1
            )
        lost = softening.strength_lost(material, state).max()
        if self.localisation != "continue" and lost > softening.LIMIT:
            raise WorkError(
                "The material has softened, so strain would localise, and the results from here on "
                'would depend on the mesh. To go on, give localisation="continue".'
            )
        step = material.update(F, state, dt, tangent, **heated(material, temperature))
        if not step.converged.all():
            raise WorkError(
                f"The material could not follow the step at {np.sum(~step.converged)} points, or "
                "they have turned inside out. Use shorter steps."
            )
        return step, np.column_stack([step.state, np.maximum(furthest, step.range_ratio)])
