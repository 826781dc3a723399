"""What the data proves about the kind of flow, whatever a fit may prefer."""

from dataclasses import dataclass

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.material.data.coupons.creep import APART, coupons_creep, held_stresses
from duhem.material.data.coupons.signals import turning_points
from duhem.material.data.dataset import Dataset
from duhem.material.record.architecture import FlowKind
from duhem.material.record.mechanisms import MECHANISMS, Mechanism
from duhem.material.tensors import MANDEL, green_strain, pack
from duhem.material.training.coverage import coupons_reverse, stress_states, unloads

_ROUNDING, _DISSIPATIVE, _LOOP = 1e-9, 1e-3, 2e-3
"""Shares of a path's work: no dissipation, enough of it to need flow, and a loop that does."""
_PATHS, _ROWS = 64, 300
"""How many paths are searched for a loop, and between how many rows of each."""
_LEAST_STEPS = 6
"""In a shorter cycle, noise cannot be told from a loop."""
_RELIEF, _MOST_TURNS = 0.2, 4
"""A test whose load turns more often, by this share of it, is one of cycles. Its ends count."""
_LEAP = 4
"""A step that is so many times as long as those beside it may hide any bend."""


@dataclass(frozen=True)
class Allowed:
    kinds: tuple[FlowKind, ...] = ("elastic", "plastic", "viscous", "viscoplastic")
    reason: str = ""

    def without_time(self, timeless: bool) -> list[FlowKind]:
        """The kinds for data that may show no effect of time. Creep outranks that."""
        return [k for k in self.kinds if not (timeless and "visco" in k)] or list(self.kinds)


def allowed_flow(data: Dataset) -> Allowed:
    # While its temperature changes, an elastic body makes loops too, and moves under a fixed load.
    steady, inelastic = data.isothermal, Allowed().kinds[1:]
    loop = largest_loop(steady) if steady else 0.0
    if data.dissipation is not None:
        work = np.abs(np.nan_to_num(data.S) * pack(green_strain(data.F))).max()
        lost = max(np.abs(np.nan_to_num(data.dissipation[rows])).sum() for rows in data.paths)
        if lost <= _ROUNDING * work and np.isfinite(data.dissipation).all():
            if loop > _LOOP:
                raise InputError(
                    "its dissipation is zero in every row, but its stress makes a loop, which "
                    "takes work. Drop the dissipation column, if it is only a filler."
                )
            return Allowed(("elastic",), "the recorded dissipation is zero")
        if lost > _DISSIPATIVE * work:
            return Allowed(inelastic, "dissipation was recorded")
    if steady and coupons_creep(steady):
        return Allowed(inelastic[1:], "the strain grows at a constant stress")
    if loop > _LOOP:
        return Allowed(inelastic, "the stress makes a loop")
    return Allowed()


def observable(data: Dataset, kinds: list[FlowKind]) -> frozenset[Mechanism]:
    """The mechanisms that the data could tell apart, where it allows these kinds of flow."""
    found, creeps, unloaded = set(MECHANISMS), coupons_creep(data), unloads(data)
    found -= set() if creeps and creep_stresses(data) > 1 else {"primary"}
    if not unloaded:
        # A back stress that builds up can explain primary creep too.
        found -= {"mullins", "plateau", "damage", *["kinematic", "recovery"] * (not creeps)}
    if data.only_coupons:
        # Between two kinds of stress, the effect of pressure looks like that of the Lode angle.
        states = stress_states(data)
        found -= {"lode"} if states < 2 else set()
        found -= {"pressure"} if states < 2 + (not data.has_lateral_strain) else set()
        found -= set() if data.has_lateral_strain else {"dilatancy"}
        if not (unloaded and coupons_reverse(data)):
            # A load that falls may be a neck's, and branches are the sounder guess at a reversal.
            found -= {"softening", "damage", "plateau", *["kinematic", "recovery"] * (not creeps)}
    return frozenset({"stiffening"} if kinds == ["elastic"] else found)


def creep_stresses(data: Dataset) -> float:
    """At how many stresses the data is held. It is infinite unless all it does is creep or rest."""
    levels: list[float] = []
    for number, rows in enumerate(data.paths):
        if not coupons_creep(data.select([number])):
            return np.inf
        load, dt = np.nan_to_num(np.linalg.norm(data.curves(rows)[1], axis=1)), data.dt[rows]
        if len(turning_points(load, _RELIEF)) > _MOST_TURNS:
            return np.inf
        levels += held_stresses(load, dt)
    count, last = 0, 0.0
    for level in sorted(levels):
        if level > APART * last:
            count, last = count + 1, level
    return count


def largest_loop(data: Dataset) -> float:
    """The most work that a closed cycle surely takes, over the peak stress times the peak strain.

    No elastic material has any. It is zero too if no path comes back to where it has been.
    """
    chosen = np.random.default_rng(0).permutation(len(data.paths))[:_PATHS]
    return max(_loop(*_history(data, data.paths[i])) for i in chosen)


def _history(data: Dataset, rows: Indices) -> tuple[Array, Array]:
    """The stress and the strain from rest on, or at rest alone if their work is not known."""
    seen = np.isfinite(data.S[rows]).any(axis=0)
    rows = rows[np.isfinite(data.S[rows][:, seen]).all(axis=1)]
    strain = pack(green_strain(data.F[rows])) * MANDEL
    # The faces of a coupon are free, so they do no work.
    if strain[:, ~seen].any() and not data.controlled_rows[rows].any():
        rows, strain = rows[:0], strain[:0]
    stress, strain = (np.pad(x[:, seen], [(1, 0), (0, 0)]) for x in (data.S[rows] * MANDEL, strain))
    return stress, strain


def _loop(stress: Array, strain: Array) -> float:
    """Any two rows make a cycle, with the straight way back from the second to the first."""
    rise, move = np.diff(stress, axis=0), np.diff(strain, axis=0)
    moves = np.linalg.norm(move, axis=1)
    scale = np.linalg.norm(stress, axis=1).max() * np.linalg.norm(strain, axis=1).max()
    if len(move) < _LEAST_STEPS or not scale:
        return 0.0
    work = np.append(0, np.cumsum(np.sum((stress[1:] - rise / 2) * move, axis=1)))
    # Twice what the trapezoid rule changes by, if each row is left out. Noise shows in it too.
    bends = np.abs(np.sum(rise[1:] * move[:-1] - rise[:-1] * move[1:], axis=1))
    beside = np.pad(moves, 1)
    leaps = moves > _LEAP * np.maximum(beside[:-2], beside[2:])
    hidden = np.append(0, np.cumsum(leaps * np.abs(np.sum(rise * move, axis=1)) / 2))
    doubt = np.append([0, 0], np.cumsum(bends))
    large = moves >= 0.5 * np.median(moves[moves > 0])
    stiffness = np.quantile(np.linalg.norm(rise[large], axis=1) / moves[large], 0.95)

    kept = np.unique(np.linspace(0, len(stress) - 1, _ROWS).astype(int))
    first, last = (kept[ends] for ends in np.triu_indices(len(kept), _LEAST_STEPS))
    gap, mean = strain[last] - strain[first], (stress[last] + stress[first]) / 2
    taken = work[last] - work[first] - np.sum(mean * gap, axis=1)
    size = np.linalg.norm(gap, axis=1)
    # On the way back, nothing is known of the stress but how fast it can change.
    closing = size * (stiffness * size + np.linalg.norm(stress[last] - stress[first], axis=1)) / 2
    near = size < 0.1 * np.linalg.norm(strain, axis=1).max()
    taken -= hidden[last] - hidden[first]
    sure = taken - closing - (doubt[np.minimum(last + 1, len(doubt) - 1)] - doubt[first])
    return float(sure[near].max(initial=0) / scale)
