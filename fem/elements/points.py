"""Materials at the quadrature points of a dolfinx mesh."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem
from dolfinx.mesh import Mesh
from numpy.typing import ArrayLike

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.errors import InputError, WorkError
from duhem.base.parallel import together
from duhem.fem.mesh.axes import rotations
from duhem.material.contract import Material, Step, depends_on_temperature, heated, state_at_rest
from duhem.material.equations.monitor import CAUSES
from duhem.material.equations.softening import strength_lost

_BATCH = 2048
"""Points in one call of a material: few enough for their tangents to stay in the cache."""
_NOTHING = np.empty((0, 3, 3))


@dataclass(frozen=True)
class Region:
    material: Material
    cells: Indices
    """This rank's cells of the region. There may be none. Ghosts may be listed or not."""
    axes: ArrayLike | None = None
    """(2, 3), or (cells, 2, 3): the material's x axis, and a direction in its x-y plane."""


@dataclass(frozen=True)
class _Batch:
    material: Material
    points: Indices
    rotations: Array | None

    @cached_property
    def place(self) -> Indices | slice:
        """The points, as a slice if they follow each other, since that saves a copy."""
        in_a_row = (np.diff(self.points) == 1).all()
        return slice(self.points[0], self.points[-1] + 1) if in_a_row else self.points


@dataclass(frozen=True)
class Committed:
    """What the points have kept. Nothing in it is changed later, so it can be returned to."""

    states: list[Array]
    """One for each batch."""
    energy: Array
    dissipated: Array
    range_ratio: Array
    inelastic_strain: Array


class QuadratureMaterial:
    """The stress, tangent and state of a mesh's materials, at this rank's own points.

    Points are ordered cell by cell. `update` tries a step, any number of times, and `commit`
    keeps the last trial.
    """

    def __init__(
        self,
        mesh: Mesh,
        degree: int,
        materials: Material | Sequence[Region],
        axes: ArrayLike | None = None,
        temperature: ArrayLike | None = None,
    ) -> None:
        """Use basix's default quadrature of this degree. Regions must cover each cell once.

        `axes` are those of a lone material, as in `Region`, for the cells that this rank owns.
        `temperature` is the one to start from, as in `reset`.
        """

        def function(*shape: int) -> fem.Function:
            element = basix.ufl.quadrature_element(mesh.basix_cell(), shape, "default", degree)
            return fem.Function(fem.functionspace(mesh, element))

        self.mesh, self.comm = mesh, mesh.comm
        self.stress = function(3, 3)
        """The first Piola-Kirchhoff stress of the last trial, for use in forms."""
        self.tangent = function(3, 3, 3, 3)
        """Its derivative with respect to F."""
        self.dx = ufl.dx(domain=mesh, metadata={"quadrature_degree": degree})
        """The measure that forms with those need."""
        self.points = basix.make_quadrature(mesh.basix_cell(), degree)[0]
        """(points of a cell, dim) in the reference cell."""
        self.cells = int(mesh.topology.index_map(mesh.topology.dim).size_local)
        """How many cells this rank owns."""
        self.seconds = 0.0
        """The time that this rank has spent in the materials."""
        self.follows_inelastic_strain = False
        """Whether `commit` adds to `inelastic_strain`, which the materials must then offer."""

        regions = materials
        if not isinstance(regions, Sequence):
            regions = [Region(regions, np.arange(self.cells), axes)]
        elif axes is not None:
            raise InputError("axes are for a lone material. Give each Region its own.")
        with together(self.comm):
            listed = np.concatenate([np.asarray(region.cells, np.intp) for region in regions])
            counts = np.bincount(listed, minlength=self.cells)[: self.cells]
            if (counts != 1).any():
                cell = np.argmax(counts != 1)
                raise InputError(
                    f"Cell {cell} of rank {self.comm.rank} is in {counts[cell]} regions. Put each "
                    "cell in one."
                )
            self._batches = [batch for region in regions for batch in self._split(region)]
        self.symmetric = all(region.material.symmetric_tangent for region in regions)
        self.rate_independent = all(region.material.rate_independent for region in regions)
        self._width = max(region.material.state_size for region in regions)
        self.reset(temperature)

    @property
    def energy(self) -> Array:
        """(points,) committed free energy per reference volume."""
        return self.committed.energy

    @property
    def dissipated(self) -> Array:
        """(points,) energy dissipated so far per reference volume."""
        return self.committed.dissipated

    @property
    def range_ratio(self) -> Array:
        """(points,) the largest `Step.range_ratio` of the committed steps."""
        return self.committed.range_ratio

    @property
    def inelastic_strain(self) -> Array:
        """(points,) the accumulated equivalent inelastic strain."""
        return self.committed.inelastic_strain

    @property
    def P(self) -> Array:
        """(points, 3, 3) a view of `stress`."""
        return np.asarray(self.stress.x.array).reshape(-1, 3, 3)[: len(self.energy)]

    @property
    def dP_dF(self) -> Array:
        """(points, 3, 3, 3, 3) a view of `tangent`."""
        return np.asarray(self.tangent.x.array).reshape(-1, 3, 3, 3, 3)[: len(self.energy)]

    @property
    def state(self) -> Array:
        """(points, the largest state_size) a copy of the committed state, padded with zeros."""
        state = np.zeros((len(self.energy), self._width))
        for batch, part in zip(self._batches, self.committed.states, strict=True):
            state[batch.points, : part.shape[1]] = part
        return state

    @property
    def left_range(self) -> Flags:
        """(points,) whether any committed step was outside the material's training range."""
        return self.range_ratio > 1

    def largest_strength_loss(self) -> float:
        """The largest share of its strength that any point has lost by softening. Collective."""
        pairs = zip(self._batches, self.committed.states, strict=True)
        losses = [float(strength_lost(batch.material, state).max()) for batch, state in pairs]
        return float(max(self.comm.allgather(max(losses, default=0.0))))

    def causes(self) -> dict[str, Flags]:
        """For each way of leaving a training range, the points that did, as their material says."""
        left = {name: np.zeros(len(self.energy), dtype=bool) for name in CAUSES}
        for batch, state in zip(self._batches, self.committed.states, strict=True):
            for name, flags in getattr(batch.material, "causes", lambda _: {})(state).items():
                left[name][batch.points] = flags
        return left

    def in_own_axes(self, F: Array, points: Indices) -> Array:
        """(..., points, 3, 3) the F of some points, as their materials see it."""
        seen = F.copy()
        for batch in self._batches:
            if batch.rotations is not None:
                _, chosen, own = np.intersect1d(points, batch.points, return_indices=True)
                seen[..., chosen, :, :] = F[..., chosen, :, :] @ batch.rotations[own]
        return seen

    def mean_state(self, weights: Array) -> Array:
        """(cells, the largest state_size) the sums of `state` with weights, (cells, points)."""
        means, count = np.zeros((self.cells, self._width)), len(self.points)
        for batch, part in zip(self._batches, self.committed.states, strict=True):
            cells, width = batch.points[::count] // count, part.shape[1]
            means[cells, :width] = (weights[cells, None] @ part.reshape(len(cells), count, -1))[
                :, 0
            ]
        return means

    def reset(self, temperature: ArrayLike | None = None) -> None:
        """Return to undeformed material, which has no thermal strain at this temperature."""
        self.temperature = temperature
        """That of the next trials, in kelvin: one number, or one for each point."""
        self._has_start = temperature is not None
        states = [
            state_at_rest(each.material, len(each.points), self._heated(each).get("temperature"))
            for each in self._batches
        ]
        self.committed = Committed(states, *np.zeros((4, self.cells * len(self.points))))
        self._trial: list[Step] | None = None

    def restore(
        self,
        state: Array,
        energy: Array,
        dissipated: Array,
        range_ratio: Array,
        inelastic_strain: Array | None = None,
    ) -> None:
        """Return to what these attributes once were.

        An inelastic strain that was not kept is taken to have gone straight to this state.
        """
        states = [state[each.points, : each.material.state_size] for each in self._batches]
        if inelastic_strain is None:
            inelastic_strain = self._inelastic_between([*map(np.zeros_like, states)], states)
        self.committed = Committed(states, energy, dissipated, range_ratio, inelastic_strain)
        self._trial = None

    def update(self, F: Array, dt: float, tangent: bool = True) -> bool:
        """Try a step from the committed state to F, (points, 3, 3).

        Collective: every rank learns whether all points of all ranks converged. Without
        `tangent`, the tangent of the last trial stays.
        """
        self._trial, trial = None, []
        with together(self.comm):
            for batch, state in zip(self._batches, self.committed.states, strict=True):
                if depends_on_temperature(batch.material) and not self._has_start:
                    raise InputError(
                        "A material depends on temperature. Give QuadratureMaterial the one that "
                        "it starts from, as temperature=293.15."
                    )
                points, R = batch.place, batch.rotations
                seen = F[points] if R is None else F[points] @ R
                start = time.perf_counter()
                step = batch.material.update(seen, state, dt, tangent, **self._heated(batch))
                self.seconds += time.perf_counter() - start
                if not step.converged.all():
                    break
                self.P[points] = step.P if R is None else step.P @ R.mT
                if (A := step.tangent) is not None:
                    if R is not None:
                        A = (A.reshape(-1, 27, 3) @ R.mT).reshape(-1, 3, 3, 9)
                        A = (R[:, None] @ A).reshape(-1, 3, 3, 3, 3)
                    self.dP_dF[points] = A
                trial.append(replace(step, S=_NOTHING, P=_NOTHING, tangent=None))
        if all(self.comm.allgather(len(trial) == len(self._batches))):
            self._trial = trial
        return self._trial is not None

    def commit(self) -> None:
        """Keep the last trial, which must have succeeded."""
        if self._trial is None:
            raise WorkError("There is no step to commit. Call update, and check that it is True.")
        energy, dissipation, ratio = np.empty((3, len(self.energy)))
        for batch, step in zip(self._batches, self._trial, strict=True):
            points = batch.place
            energy[points], dissipation[points] = step.energy, step.dissipation
            ratio[points] = step.range_ratio
        states = [step.state for step in self._trial]
        inelastic = self.inelastic_strain + self._inelastic_between(self.committed.states, states)
        totals = self.dissipated + dissipation, np.maximum(self.range_ratio, ratio)
        self.committed, self._trial = Committed(states, energy, *totals, inelastic), None

    def _heated(self, batch: _Batch) -> dict[str, Any]:
        shape = np.asarray(self.temperature).shape
        if shape not in ((), (points := self.cells * len(self.points),)):
            raise InputError(
                f"temperature must be one number, or one for each of this rank's {points} points. "
                f"Its shape is {shape}."
            )
        return heated(batch.material, self.temperature, batch.place)

    def inelastic_from_rest(self) -> Array:
        """That of the committed state, as if it had been reached in a straight line."""
        strain = np.zeros(len(self.energy))
        for batch, state in zip(self._batches, self.committed.states, strict=True):
            strain[batch.place] = cast(Any, batch.material).inelastic_strain(state)
        return strain

    def _inelastic_between(self, before: list[Array], after: list[Array]) -> Array:
        strain = np.zeros(len(self.energy))
        if self.follows_inelastic_strain:
            for batch, old, new in zip(self._batches, before, after, strict=True):
                strain[batch.place] = cast(Any, batch.material).inelastic_strain(new, old)
        return strain

    def _split(self, region: Region) -> list[_Batch]:
        count, cells = len(self.points), np.asarray(region.cells, dtype=np.intp)
        owned = cells < self.cells
        points = (cells[owned, None] * count + np.arange(count)).ravel()
        R = None
        if region.axes is not None:
            shaped = np.shape(region.axes) in ((2, 3), (len(cells), 2, 3))
            if not shaped or not np.isfinite(turns := rotations(region.axes)).all():
                raise InputError(
                    f"axes must be two directions that span a plane, with the shape (2, 3) or "
                    f"({len(cells)}, 2, 3). Theirs is {np.shape(region.axes)}."
                )
            R = np.broadcast_to(turns, (len(cells), 3, 3))[owned].repeat(count, axis=0)
        size = max(1, _BATCH // count) * count
        parts = [slice(start, start + size) for start in range(0, len(points), size)]
        return [_Batch(region.material, points[p], None if R is None else R[p]) for p in parts]
