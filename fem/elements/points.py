"""Materials at the quadrature points of some cells."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.errors import InputError, WorkError
from duhem.base.parallel import Comm, together
from duhem.fem.elements.batches import Batch, Cells, Region, split
from duhem.material.compiled import Compiled, CompiledUpdate
from duhem.material.contract import Step, depends_on_temperature, heated, state_at_rest
from duhem.material.equations.monitor import CAUSES
from duhem.material.equations.softening import strength_lost

Deformation = Callable[[Cells], Array]
"""Gives the F of some cells, (cells, points, 3, 3)."""

_MOST_CALLED = 64
"""The most points for which an element's kernel calls a material at once."""
_NOTHING = np.empty((0, 3, 3))


@dataclass(frozen=True)
class Committed:
    """What the points have kept. Nothing in it is changed later, so it can be returned to."""

    states: list[Array]
    """One for each batch."""
    energy: Array
    dissipated: Array
    range_ratio: Array
    inelastic_strain: Array


@dataclass(frozen=True)
class _Trial:
    """What it takes to repeat an update."""

    F: Deformation
    dt: float
    temperature: ArrayLike | None
    codes: dict[int, CompiledUpdate] = field(default_factory=dict)
    """By the identity of each material that a kernel has called."""


@dataclass(frozen=True)
class Call:
    """A batch's part of a trial, for an element's kernel that calls the material itself."""

    cells: Cells
    code: CompiledUpdate
    state: Array
    turns: Array | None


class Points:
    """The stress, tangent and state of materials, at the points of this rank's cells.

    Points are ordered cell by cell. `attempt` tries a step, any number of times, and `commit`
    keeps the last trial.
    """

    def __init__(
        self,
        comm: Comm,
        cells: int,
        points: Array,
        regions: Sequence[Region],
        temperature: ArrayLike | None = None,
    ) -> None:
        """Regions must cover each cell once. `temperature` is as in `reset`."""
        self.comm = comm
        self.points = points
        """(points of a cell, dim) in the reference cell."""
        self.cells = cells
        """How many cells this rank owns."""
        self.seconds = 0.0
        """The time that this rank has spent in the materials."""
        self.follows_inelastic_strain = False
        """Whether `commit` adds to `inelastic_strain`, which the materials must then offer."""
        self.P: Array = _NOTHING
        """(points, 3, 3) the first Piola-Kirchhoff stress of the last trial. If `direct` left some
        of it out, this is empty or has rows that are not set, and `stress_of` has them."""
        with together(self.comm):
            listed = np.concatenate([np.asarray(region.cells, np.intp) for region in regions])
            counts = np.bincount(listed, minlength=self.cells)[: self.cells]
            if (counts != 1).any():
                cell = np.argmax(counts != 1)
                raise InputError(
                    f"Cell {cell} of rank {self.comm.rank} is in {counts[cell]} regions. Put each "
                    "cell in one."
                )
            self._batches = [x for region in regions for x in split(region, len(points), cells)]
        self.symmetric = all(region.material.symmetric_tangent for region in regions)
        self.rate_independent = all(region.material.rate_independent for region in regions)
        self.width = max(region.material.state_size for region in regions)
        """The largest size of any material's state."""
        self._tangents: list[Array | None] = [None] * len(self._batches)
        self._batch_of, self._lacking = np.empty(cells, dtype="i4"), set[int]()
        """The latter are the batches that gave no `P` in the last trial."""
        for number, batch in enumerate(self._batches):
            self._batch_of[batch.cells] = number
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
    def state(self) -> Array:
        """(points, the largest state_size) a copy of the committed state, padded with zeros."""
        state = self.state_of(self.committed, slice(None))
        return state.reshape(self.cells * len(self.points), self.width)

    def state_of(self, committed: Committed, cells: Cells) -> Array:
        """(cells, points, width) the `state` of any earlier `committed`, in some cells."""
        batches, places = self._batch_of[cells], np.full(self.cells, -1, dtype="i4")
        places[cells] = np.arange(len(batches))
        state = np.zeros((len(batches), len(self.points), self.width))
        for number in np.flatnonzero(np.bincount(batches)):
            own, part = places[self._batches[number].cells], committed.states[number]
            by_cell = part.reshape(len(own), len(self.points), part.shape[1])
            state[own[own >= 0], :, : part.shape[1]] = by_cell[own >= 0]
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
        means, count = np.zeros((self.cells, self.width)), len(self.points)
        for batch, part in zip(self._batches, self.committed.states, strict=True):
            by_cell = part.reshape(len(batch.members), count, -1)
            means[batch.cells, : part.shape[1]] = np.vecmat(weights[batch.cells], by_cell)
        return means

    def reset(self, temperature: ArrayLike | None = None) -> None:
        """Return to undeformed material, which has no thermal strain at this temperature."""
        self.temperature = temperature
        """That of the next trials, in kelvin: one number, or one for each point."""
        self._has_start = temperature is not None
        shared: dict[tuple[int, ...], Array] = {}

        def at_rest(batch: Batch) -> Array:
            heat = self._heated(batch, temperature).get("temperature")
            state = state_at_rest(batch.material, len(batch.points), heat)
            return state if state.any() else shared.setdefault(state.shape, state)

        zeros = np.zeros(self.cells * len(self.points))
        self.committed = Committed([*map(at_rest, self._batches)], zeros, zeros, zeros, zeros)
        self._trial: _Trial | None = None
        self._steps: list[Step] = []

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

    def return_to(self, committed: Committed) -> None:
        """Take up an earlier `committed`, and drop the last trial."""
        self.committed = committed
        self._drop_trial()

    def attempt(
        self,
        F: Deformation,
        dt: float,
        tangent: bool = True,
        keep: bool = True,
        direct: Callable[[Call], Step | None] | None = None,
    ) -> bool:
        """Try a step from the committed state to F, which must stay as it is until the next.

        Collective: every rank learns whether all points of all ranks converged. `tangent` and
        `keep` say whether `tangents` and `commit` are likely to follow. Both work without that.
        `direct` may do the step of a batch that is a `Call`, and may leave its P empty.
        """
        self._drop_trial()
        trial, converged, steps = _Trial(F, dt, self.temperature), True, list[Step]()
        with together(self.comm):
            for number, batch in enumerate(self._batches):
                if depends_on_temperature(batch.material) and not self._has_start:
                    raise InputError(
                        "A material depends on temperature. Give QuadratureMaterial the one that "
                        "it starts from, as temperature=293.15."
                    )
                step = direct(call) if direct and (call := self._call(number, trial)) else None
                step = step or self._step(number, trial, tangent and self._keeps_tangent(batch))
                if not (converged := bool(step.converged.all())):
                    break
                self._store(number, step)
                if keep:
                    steps.append(replace(step, S=_NOTHING, P=_NOTHING, tangent=None))
        if all(self.comm.allgather(converged)):
            self._trial, self._steps = trial, steps
        return self._trial is not None

    def stress_of(self, cells: Cells) -> Array:
        """(cells, points, 3, 3) their `P`, which is worked out again where it was left empty."""
        for number in self._lacking and self._lacking.intersection(self._batch_of[cells].tolist()):
            assert self._trial is not None
            self._store(number, self._step(number, self._trial, False))
        return self.P.reshape(-1, len(self.points), 3, 3)[cells]

    def tangents(self, calls: bool) -> Iterator[tuple[Cells, Callable[[], Array], Call | None]]:
        """Batches of cells, what gives the ∂P/∂F of their last trial, (cells, points, 9, 9), and
        with `calls` any way for a kernel to do without that."""
        trial = self._trial
        assert trial is not None
        for number, batch in enumerate(self._batches):
            call = self._call(number, trial) if calls else None
            yield batch.cells, partial(self._tangent, number, trial), call

    def commit(self) -> None:
        """Keep the last trial, which must have succeeded."""
        if (trial := self._trial) is None:
            raise WorkError("There is no step to commit. Call update, and check that it is True.")
        (energy, dissipated), ratio = np.empty((2, len(self.energy))), self.range_ratio
        states = []
        for number, batch in enumerate(self._batches):
            step = self._steps[number] if self._steps else self._step(number, trial, False)
            points = batch.place
            energy[points] = step.energy
            dissipated[points] = self.dissipated[points] + step.dissipation
            if (step.range_ratio > ratio[points]).any():
                ratio = ratio.copy() if ratio is self.range_ratio else ratio
                ratio[points] = np.maximum(ratio[points], step.range_ratio)
            states.append(step.state)
        inelastic = self.inelastic_strain + self._inelastic_between(self.committed.states, states)
        self.committed, self._steps = Committed(states, energy, dissipated, ratio, inelastic), []
        self._trial = None

    def _drop_trial(self) -> None:
        self._trial, self._steps, self._tangents = None, [], [None] * len(self._batches)
        self.P, self._lacking = _NOTHING, set()

    def _keeps_tangent(self, batch: Batch) -> bool:
        return not batch.is_cheap

    def _store(self, number: int, step: Step) -> None:
        if not len(step.P):
            self._lacking.add(number)
            return
        if self.P is _NOTHING:
            self.P = np.empty((len(self.energy), 3, 3))
        self.P[self._batches[number].place], self._tangents[number] = step.P, step.tangent
        self._lacking.discard(number)

    def _tangent(self, number: int, trial: _Trial) -> Array:
        kept, count = self._tangents[number], len(self.points)
        A = self._step(number, trial, True).dP_dF if kept is None else kept
        return np.ascontiguousarray(A).reshape(-1, count, 9, 9)

    def _call(self, number: int, trial: _Trial) -> Call | None:
        """Only a cheap material gains by it. All points must have the same inputs."""
        batch, material = self._batches[number], self._batches[number].material
        heat = self._heated(batch, trial.temperature)
        if self._keeps_tangent(batch) or any(map(np.ndim, heat.values())):
            return None
        if id(material) not in trial.codes:
            if not isinstance(material, Compiled):
                return None
            trial.codes[id(material)] = material.compiled(_MOST_CALLED, trial.dt, **heat)
        code = trial.codes[id(material)]
        return Call(batch.cells, code, self.committed.states[number], batch.turns)

    def _step(self, number: int, trial: _Trial, tangent: bool) -> Step:
        """That of a batch, with P and its derivative in the mesh's axes."""
        batch, state = self._batches[number], self.committed.states[number]
        F, R = trial.F(batch.cells).reshape(-1, 3, 3), batch.rotations
        seen, heat = F if R is None else F @ R, self._heated(batch, trial.temperature)
        start = time.perf_counter()
        step = batch.material.update(seen, state, trial.dt, tangent, **heat)
        self.seconds += time.perf_counter() - start
        if R is None:
            return step
        if (A := step.tangent) is not None:
            A = (A.reshape(-1, 27, 3) @ R.mT).reshape(-1, 3, 3, 9)
            A = (R[:, None] @ A).reshape(-1, 3, 3, 3, 3)
        return replace(step, P=step.P @ R.mT, tangent=A)

    def _heated(self, batch: Batch, temperature: ArrayLike | None) -> dict[str, Any]:
        shape = np.asarray(temperature).shape
        if shape not in ((), (points := self.cells * len(self.points),)):
            raise InputError(
                f"temperature must be one number, or one for each of this rank's {points} points. "
                f"Its shape is {shape}."
            )
        return heated(batch.material, temperature, batch.place)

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
