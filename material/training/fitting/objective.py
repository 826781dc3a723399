"""The misfit of a model on a dataset, and its derivatives by the weights."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.parallel import Comm, world
from duhem.material.data.dataset import Dataset, concatenate, schedule
from duhem.material.driving.replay import Response, replay
from duhem.material.equations.assembly import MAPS
from duhem.material.equations.differentiable import (
    Differentiable,
    FreeCoordinates,
    PullbackLayout,
    propagate,
)
from duhem.material.frameworks.points.coupled import weight_steps
from duhem.material.tensors import MANDEL
from duhem.material.training.fitting.controlled import (
    ControlledMisfit,
    controlled_weights,
    pullback_rows,
)
from duhem.material.training.fitting.row_weights import row_weights, shares
from duhem.material.training.fitting.weights import as_vector, with_vector

_GROUP = 8
"""Paths whose sensitivities advance together. With `_BATCH`, this keeps them in cache."""
_ANCHOR = 0.22
"""An anchor's weight. More would narrow the valleys that the search has to follow."""
_BATCH = 64
"""Steps whose Jacobians are taken in one call."""
_DRAWS = 32
"""The most backward sweeps of a sketch. Each takes one bit of a random integer as its sign."""


@dataclass(frozen=True)
class Rollout:
    """A pass along this rank's paths with the weights x."""

    x: Array
    loss: float
    """Over all ranks. It is infinite if the local solve failed anywhere."""
    material: Differentiable
    response: Response
    residuals: Array
    """(rows, 9) Rows with a known F use the first six."""
    jacobians: list[tuple[Any, Array]] = field(default_factory=list)
    """Of the paths under mixed control, made on first use. With few residuals, they are small."""


class Objective:
    """The squared relative error as a function of one vector of weights. Ranks share the paths."""

    def __init__(
        self,
        material: Differentiable,
        weights: dict[str, Array],
        trained: list[str],
        data: Dataset,
        comm: Comm,
        anchors: Dataset | None = None,
        damper: Array | None = None,
    ) -> None:
        """The one-step paths `anchors` each count against their own stress."""
        share = shares(data)[:, None, None]
        maps, mixed = share * row_weights(data, damper), share * controlled_weights(data)
        if anchors is not None:
            sizes = np.linalg.norm(anchors.S * MANDEL, axis=1)[:, None, None]
            order = np.concatenate(data.paths)
            maps = np.concatenate([maps[order], _ANCHOR * np.diag(MANDEL) / sizes])
            mixed = np.concatenate([mixed[order], np.zeros(anchors.F.shape)])
            data = concatenate([data, anchors])
        self._material, self._weights, self._trained, self.comm = material, weights, trained, comm
        self.initial = as_vector(weights, trained)
        self._layout = PullbackLayout(material.program.state)
        self._observed = np.flatnonzero(np.isfinite(data.S).any(axis=0))
        mine = range(comm.rank, len(data.paths), comm.size)
        # A rank with no path of its own weighs one by zero, which spares a special case.
        chosen = mine or [0]
        rows = np.concatenate([data.paths[i] for i in chosen])
        self._maps = maps[rows][:, :, self._observed] * bool(mine)
        self._data, self._paths = data.select(chosen), len(data.paths)
        # They are drawn for all rows, so that they are the same on any number of ranks.
        self._signs = np.random.default_rng(0).integers(2**_DRAWS, size=(len(data), 9))[rows]
        self._mixed = ControlledMisfit(self._data, mixed[rows] * bool(mine))
        self._controlled_rows = np.flatnonzero(self._data.controlled_rows)
        self._controlled = self._data.rows(self._controlled_rows)
        self._sweeps = material.sweeps(self._data) if material.program.assembly else None
        paths = sorted(self._data.driven_paths, key=len)
        self._groups = [schedule(paths[i : i + _GROUP]) for i in range(0, len(paths), _GROUP)]

    def weights(self, x: Array) -> dict[str, Array]:
        return with_vector(self._weights, self._trained, x)

    def material(self, x: Array) -> Differentiable:
        return self._material.with_weights(self.weights(x))

    @property
    def steps(self) -> Array:
        """How far each weight should move, beside the others."""
        steps = {name: np.ones(value.shape) for name, value in self._weights.items()}
        if MAPS in self._trained:
            steps |= weight_steps(self._weights)
        return as_vector(steps, self._trained)

    def loss(self, x: Array) -> float:
        """Over all ranks. It is infinite if the local solve failed anywhere."""
        return self._swept(x, gradient=False)[0] if self._sweeps else self.rollout(x).loss

    def gradient(self, x: Array) -> tuple[float, Array]:
        """The loss, and its gradient by reverse mode."""
        if self._sweeps:
            return self._swept(x, gradient=True)
        here = self.rollout(x)
        return here.loss, 2 * self.transposed(here, here.residuals)

    def sketch(self, x: Array, wanted: int) -> Array:
        """About so many columns G on rank 0, and none elsewhere. G Gᵀ estimates a multiple of JᵀJ.

        Each is Jᵀ times random signs in place of the residuals of one path.
        """
        assert self._sweeps
        F, strain, _ = self._strains(x)
        draws, stride = -(-wanted // self._paths), max(self._paths // wanted, 1)
        misfits = [partial(self._misfit, strain, draw) for draw in range(min(draws, _DRAWS))]
        some = slice(self.comm.rank % stride, None, stride)
        with ThreadPoolExecutor(_threads()) as pool:
            named = self._sweeps.by_path(self.weights(x), F, misfits, some, pool.map)
        own = np.concatenate([named[name] for name in self._trained])
        return np.hstack(self.comm.gather(own) or [own[:, :0]])

    def _swept(self, x: Array, gradient: bool) -> tuple[float, Array]:
        assert self._sweeps
        (F, strain, followed), loss, named = self._strains(x), np.inf, dict[str, Array]()
        with ThreadPoolExecutor(_threads()) as pool:
            if followed:
                misfit = partial(self._misfit, strain, None)
                loss, named = self._sweeps(self.weights(x), F, misfit, gradient, pool.map)
        total = np.append(as_vector(named, self._trained) if named else np.zeros(len(x)), loss)
        total = self.comm.allreduce(total)
        return float(total[-1]) if np.isfinite(total).all() else np.inf, total[:-1]

    def _strains(self, x: Array) -> tuple[Array, Array, bool]:
        """F and the coordinates of all rows, and whether the free ones could be solved for."""
        if not len(rows := self._controlled_rows):
            return self._data.F, self._data.F, True
        response = replay(self.material(x), self._controlled)
        F, strain = self._data.F.copy(), self._data.F.copy()
        F[rows], strain[rows] = response.F, response.strain
        return F, strain, bool(response.converged.all())

    def _misfit(
        self, strain: Array, draw: int | None, rows: Indices, S: Array
    ) -> tuple[float, Array, tuple[FreeCoordinates, Array] | None]:
        """See `Misfit`. The rows are all of one kind. A `draw` has signs for residuals."""
        controlled = self._data.controlled_rows[rows[0]]
        if draw is not None:
            signs = (self._signs[rows, : 9 if controlled else 6] >> draw) & 1
            residuals = 2.0 * signs - 1
        elif controlled:
            residuals = self._mixed.residuals(rows, strain[rows], S)
        else:
            residuals = self._plain_residuals(rows, S)
        loss = float(np.vdot(residuals, residuals))
        if controlled:
            moving, *slopes = self._mixed.linearised(rows, strain[rows], S)
            by_stress, by_free = (2 * np.einsum("nij,ni->nj", one, residuals) for one in slopes)
            return loss, by_stress, (moving, by_free)
        by_stress = np.zeros_like(S)
        by_stress[:, self._observed] = 2 * np.einsum("nij,ni->nj", self._maps[rows], residuals)
        return loss, by_stress, None

    def _plain_residuals(self, rows: Indices | slice, S: Array) -> Array:
        misfit = np.nan_to_num(S - self._data.S[rows])[:, self._observed]
        return np.asarray(np.einsum("nij,nj->ni", self._maps[rows], misfit))

    def rollout(self, x: Array) -> Rollout:
        material, residuals, loss = self.material(x), np.zeros((len(self._data), 9)), np.inf
        response, rows = replay(material, self._data, keep_states=True), self._controlled_rows
        if response.converged.all():
            residuals[:, :6] = self._plain_residuals(slice(None), response.S)
            residuals[rows] = self._mixed.residuals(rows, response.strain[rows], response.S[rows])
            with np.errstate(over="ignore"):
                loss = float(np.sum(residuals**2))
        return Rollout(x, sum(self.comm.allgather(loss)), material, response, residuals)

    def normal_equations(self, at: Rollout) -> tuple[Array, Array]:
        """JᵀJ and Jᵀr for the residuals r."""
        with ThreadPoolExecutor(_threads()) as pool:
            total = sum(pool.map(partial(self._accumulate, at), self._groups))
        for places, jacobian in self._jacobians(at):
            block = np.column_stack([jacobian, at.residuals[places].ravel()])
            total = total + block.T @ block
        both: Array = self.comm.allreduce(total)
        return both[:-1, :-1], both[:-1, -1]

    def _jacobians(self, at: Rollout) -> list[tuple[Any, Array]]:
        """For each path under mixed control, where its residuals are, and their J.

        Its steps are small arrays, so threads would only fight over the interpreter's lock.
        """
        for rows in () if at.jacobians else self._data.controlled_paths:
            used, values = self._mixed.jacobian(at.material, at.response, rows)
            at.jacobians.append((np.ix_(rows, used), values))
        return at.jacobians

    def _accumulate(self, at: Rollout, steps: list[Indices]) -> Array:
        """[J r]ᵀ[J r] of some paths, by the linear recursion for the state's sensitivities."""
        count, sensitivity = len(self.initial), None
        total, pending = np.zeros((count + 1, count + 1)), []
        stride = _BATCH // len(steps[0])
        for first in range(0, len(steps), stride):
            batch = steps[first : first + stride]
            rows = np.concatenate(batch)
            by_weights, sensitivity = self._advance(at, batch, sensitivity)
            maps = self._maps[rows]
            block = np.dstack([maps @ by_weights, at.residuals[rows, :6]])
            pending.append(block[maps.any(axis=2)])
            # The product is only fast once it has about as many rows as columns.
            if sum(map(len, pending)) >= count or first + stride >= len(steps):
                jacobian, pending = np.concatenate(pending), []
                total += jacobian.T @ jacobian
        return total

    def _advance(
        self, at: Rollout, steps: list[Indices], sensitivity: Array | None
    ) -> tuple[Array, Array]:
        """The observed stresses of these steps by the weights, and then the last state by them."""
        # The strain and its copy in the state are data, so only the internal state has any.
        layout = self._layout
        units = np.eye(layout.size)
        seeds = np.vstack([units[self._observed], units[layout.internal]])
        local = pullback_rows(at.material, self._data, at.response, np.concatenate(steps), seeds)
        lengths = [len(rows) for rows in steps]
        return propagate(
            local[..., layout.internal.start :], lengths, len(self._observed), sensitivity
        )

    def transposed(self, at: Rollout, residuals: Array) -> Array:
        """Jᵀ times any residuals, by one pass backward through time: far cheaper than J."""
        layout, by_stress = self._layout, residuals[:, None, :6] @ self._maps
        seeds, product = np.zeros((len(self._data.paths), 1, layout.size)), np.zeros(len(at.x))
        for places, jacobian in self._jacobians(at):
            product += residuals[places].ravel() @ jacobian
        for rows in reversed(self._data.driven_steps):
            active = seeds[: len(rows)]
            active[..., self._observed] = by_stress[rows]
            local = pullback_rows(at.material, self._data, at.response, rows, active)
            active[..., layout.internal] = local[..., layout.internal]
            product += local[:, 0, layout.weights].sum(axis=0)
        return np.asarray(self.comm.allreduce(product))


def _threads() -> int:
    """One per rank under MPI, and else what OMP_NUM_THREADS or the scheduler allows."""
    if world().size > 1:
        return 1
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(int(asked), 1)
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(2)
    return min(len(cores), 16)
