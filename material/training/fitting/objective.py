"""The misfit of a model on a dataset, and its derivatives by the weights."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.parallel import Comm, world
from duhem.material.data.dataset import TRUE, Dataset, concatenate, schedule
from duhem.material.driving.replay import Response, comparable, replay
from duhem.material.equations.assembly import MAPS
from duhem.material.equations.differentiable import Differentiable, PullbackLayout, propagate
from duhem.material.frameworks.points.coupled import map_steps
from duhem.material.tensors import MANDEL, cauchy, deviator, pack, trace, unpack
from duhem.material.training.fitting.coupon_misfit import (
    coupon_weights,
    path_jacobian,
    volume_by_strain,
)
from duhem.material.training.fitting.weights import as_vector, with_vector

_GROUP = 8
"""Paths whose sensitivities advance together. With `_BATCH`, this keeps them in cache."""
_ANCHOR = 0.22
"""An anchor's weight. More would narrow the valleys that the search has to follow."""
_LEAST_SHAPE = 0.03
"""The least share of the stress that a partial deviator counts against. It may be only noise."""
_BATCH = 64
"""Steps whose Jacobians are taken in one call."""


def row_weights(data: Dataset, damper: Array | None = None) -> Array:
    """(rows, 6, 6) maps from the error in S to residuals whose squares sum to the loss.

    Rows with all six components weigh the Cauchy stress's deviator against its own size, because
    pressure would drown it. Any `damper` is applied to their S first. Other rows do the same
    with the components of S that they have, whose mean normal one stands for the pressure.
    Each coupon test counts alike, and together they count as much as all other paths.
    """
    seen = np.isfinite(data.S) & ~data.coupon_rows[:, None]
    S = np.where(seen, data.S, 0)
    whole = seen.all(axis=1)
    maps, damper = _partial_maps(S, seen, whole), np.eye(6) if damper is None else damper
    stress = cauchy(data.F[whole], unpack(S[whole] @ damper))
    if size := np.linalg.norm(stress):
        units = cauchy(data.F[whole, None], unpack(damper))
        shape = deviator(units) / max(np.linalg.norm(deviator(stress)), 1e-4 * size)
        pressure = trace(units)[..., None, None] * np.eye(3) / (3 * size)
        share = np.sqrt(np.count_nonzero(whole) / np.count_nonzero(seen.any(axis=1)))
        maps[whole] = share * (pack(shape + pressure) * MANDEL).mT
    for rows in data.coupon_paths:
        maps[rows, 0, 0] = coupon_weights(data, rows) / np.sqrt(len(data.coupon_paths))
    return np.asarray(maps / np.sqrt(2 if data.coupon_paths and data.driven_paths else 1))


def _partial_maps(S: Array, seen: Flags, whole: Flags) -> Array:
    normal = seen * pack(np.eye(3))
    mean = normal[:, :, None] * normal[:, None] / np.maximum(normal.sum(axis=1), 1)[:, None, None]
    shape, size = seen[:, :, None] * np.eye(6) - mean, np.linalg.norm(S) or 1
    part = ~whole & seen.any(axis=1)
    own = np.linalg.norm(shape[part] @ S[part, :, None]) / (np.linalg.norm(S[part]) or 1)
    return np.asarray((mean + shape / max(own, _LEAST_SHAPE)) / size)


@dataclass(frozen=True)
class Rollout:
    """A pass along this rank's paths with the weights x."""

    x: Array
    loss: float
    """Over all ranks. It is infinite if the local solve failed anywhere."""
    material: Differentiable
    response: Response
    residuals: Array
    coupon_jacobians: list[Array] = field(default_factory=list)
    """One for each coupon test, made on first use. With one residual a row, they are small."""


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
        maps = row_weights(data, damper)
        if anchors is not None:
            sizes = np.linalg.norm(anchors.S * MANDEL, axis=1)[:, None, None]
            maps = np.concatenate(
                [maps[np.concatenate(data.paths)], _ANCHOR * np.diag(MANDEL) / sizes]
            )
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
        self._data = data.select(chosen)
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
            steps[MAPS] = map_steps(self._weights[MAPS])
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

    def _swept(self, x: Array, gradient: bool) -> tuple[float, Array]:
        assert self._sweeps
        data, F, followed = self._data, self._data.F, True
        if data.coupon_paths:
            tests = [i for i, rows in enumerate(data.paths) if data.coupon_rows[rows[0]]]
            response, F = replay(self.material(x), data.select(tests)), F.copy()
            F[np.concatenate(data.coupon_paths)] = response.F
            followed = bool(response.converged.all())
        loss, named = np.inf, dict[str, Array]()
        with ThreadPoolExecutor(_threads()) as pool:
            if followed:
                loss, named = self._sweeps(
                    self.weights(x), F, partial(self._misfit, F), gradient, pool.map
                )
        total = np.append(as_vector(named, self._trained) if named else np.zeros(len(x)), loss)
        total = self.comm.allreduce(total)
        return float(total[-1]) if np.isfinite(total).all() else np.inf, total[:-1]

    def _misfit(self, F: Array, rows: Indices, S: Array) -> tuple[float, Array, Array]:
        """See `Misfit`."""
        data, maps, volume = self._data, self._maps[rows], np.ones((len(rows), 1))
        true = (
            np.zeros(len(rows), dtype=bool)
            if data.uniaxial is None
            else data.uniaxial[rows] == TRUE
        )
        volume[true, 0] = np.linalg.det(F[rows[true]])
        misfit = np.nan_to_num(S / volume - data.S[rows])[:, self._observed]
        residuals = np.einsum("nij,nj->ni", maps, misfit)
        by_stress, by_strain = np.zeros((2, len(rows), 6))
        by_stress[:, self._observed] = 2 * np.einsum("nij,ni->nj", maps, residuals) / volume
        if true.any():
            work = np.sum(by_stress * S, axis=1, keepdims=True)
            by_strain[true] = -work[true] * volume_by_strain(F[rows[true]])
        return float(np.vdot(residuals, residuals)), by_stress, by_strain

    def rollout(self, x: Array) -> Rollout:
        material = self.material(x)
        response = replay(material, self._data, keep_states=True)
        misfit = np.nan_to_num(comparable(self._data, response) - self._data.S)[
            :, self._observed, None
        ]
        residuals = (self._maps @ misfit)[..., 0]
        with np.errstate(over="ignore"):
            loss = float(np.sum(residuals**2)) if response.converged.all() else np.inf
        return Rollout(x, sum(self.comm.allgather(loss)), material, response, residuals)

    def normal_equations(self, at: Rollout) -> tuple[Array, Array]:
        """JᵀJ and Jᵀr for the residuals r."""
        with ThreadPoolExecutor(_threads()) as pool:
            total = sum(pool.map(partial(self._accumulate, at), self._groups))
        for rows, jacobian in self._coupons(at):
            block = np.column_stack([jacobian, at.residuals[rows, 0]])
            total = total + block.T @ block
        both: Array = self.comm.allreduce(total)
        return both[:-1, :-1], both[:-1, -1]

    def _coupons(self, at: Rollout) -> list[tuple[Indices, Array]]:
        """The rows of each coupon test, and their J."""
        paths = self._data.coupon_paths

        def jacobian(rows: Indices) -> Array:
            plain = path_jacobian(at.material, self._data, at.response, rows)
            return np.asarray(self._maps[rows, 0, :1] * plain)

        if paths and not at.coupon_jacobians:
            with ThreadPoolExecutor(_threads()) as pool:
                at.coupon_jacobians.extend(pool.map(jacobian, paths))
        return list(zip(paths, at.coupon_jacobians, strict=True))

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
            block = np.dstack([maps @ by_weights, at.residuals[rows]])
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
        inputs, lengths = self._inputs(at, np.concatenate(steps)), [len(rows) for rows in steps]
        # The strain and its copy in the state are data, so only the internal state has any.
        layout = self._layout
        units = np.eye(layout.size)
        local = at.material.pullback(
            *inputs, np.vstack([units[self._observed], units[layout.internal]])
        )
        return propagate(
            local[..., layout.internal.start :], lengths, len(self._observed), sensitivity
        )

    def transposed(self, at: Rollout, residuals: Array) -> Array:
        """Jᵀ times any residuals, by one pass backward through time: far cheaper than J."""
        layout, by_stress = self._layout, residuals[:, None] @ self._maps
        seeds, product = np.zeros((len(self._data.paths), 1, layout.size)), np.zeros(len(at.x))
        for rows, jacobian in self._coupons(at):
            product += residuals[rows, 0] @ jacobian
        for rows in reversed(self._data.driven_steps):
            active = seeds[: len(rows)]
            active[..., self._observed] = by_stress[rows]
            local = at.material.pullback(*self._inputs(at, rows), active)
            active[..., layout.internal] = local[..., layout.internal]
            product += local[:, 0, layout.weights].sum(axis=0)
        return np.asarray(self.comm.allreduce(product))

    def _inputs(self, at: Rollout, rows: Indices) -> tuple[Array, Array, Array]:
        states = at.response.old_state
        assert states is not None
        return self._data.F[rows], states[rows], self._data.dt[rows]


def _threads() -> int:
    """One per rank under MPI, and else what OMP_NUM_THREADS or the scheduler allows."""
    if world().size > 1:
        return 1
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(int(asked), 1)
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(2)
    return min(len(cores), 16)
