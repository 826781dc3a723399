"""Whether an equilibrium is stable, the way to one that is, and whether the body jumped there.

The stiffness is the consistent tangent, in which points that flow go on flowing. So a plastic
column buckles at the tangent-modulus load, as Shanley found that it does.
"""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.stepping.newton import SINGULAR, Equilibrium, Increment, Rejected
from duhem.fem.stepping.state import Footing

UNSTABLE = "the equilibrium is unstable"
JUMP = "the body would snap to a distant equilibrium"

_NEUTRAL = 0.05
"""A mode is neutral if a motion as large as the body would release less than this share of the
work done on it. A round column that has buckled may turn about its axis in such a mode."""
_DIRECTIONS = 16
"""The most vectors among which a mode is sought."""
_SPRING_STEPS = 60
_RELEASES = 4
_MOST_DRIFT = 0.1
"""The share of the largest displacement by which a body may still move when it is let go."""
_KINK = 0.25
"""The share of an increment's motion that may lie beyond the path's tangents."""
_SLIGHT = 0.02
"""A jump below this share of the largest displacement is no matter."""


def unstable_motion(
    increment: Increment, found: Equilibrium, start: Array, work: float
) -> Array | None:
    """A change of x that leads away from `found`, or None if that is stable.

    `start` is the x from which the increment set out, and `work` what has been done on the body.
    The last try must be `found`, and is so again if that is stable.
    """
    problem = increment.problem
    if not problem.linearise(afresh=not found.linearised):
        raise Rejected(SINGULAR)
    if problem.is_positive(0.0):
        return None
    problem.linearise(afresh=found.linearised)
    neutral = _neutral(increment, work)
    shift = 2 * _positive_shift(increment, neutral)
    problem.is_positive(shift)
    value, mode = _lowest_mode(increment, shift, start - found.x)
    # Past a limit load, the mode is the displacement itself. A neutral one runs across that.
    along = _product(increment, mode, found.x) ** 2
    if along > 0.1 * _product(increment, mode, mode) * _product(increment, found.x, found.x):
        neutral *= 1e-3
    motion = None if value > -neutral else _downhill(increment, found, mode, start)
    if motion is None:
        increment.balance(found.x)
    return motion


def first_to_buckle(
    increment: Increment, found: Equilibrium, start: Footing, motion: Array
) -> Array:
    """`motion`, or the softest mode of the elastic body if that too leads away from `found`.

    When a perfect column yields, many modes turn negative at once. The least imperfection would
    have made it take the one that is nearest to elastic buckling.
    """
    replace(increment, drive=start.drive, dt=0.0).balance(start.x)
    if not increment.problem.linearise(afresh=True):
        return motion
    shift = _positive_shift(increment, _neutral(increment, start.work))
    mode = _lowest_mode(increment, shift, start.x - found.x)[1]
    softest = _downhill(increment, found, mode, start.x)
    return motion if softest is None else softest


def if_unstable(increment: Increment, x: Array) -> Equilibrium | None:
    """x with its residual, though it is no equilibrium, if its stiffness is not positive."""
    problem, residual = increment.problem, increment.balance(x).residual
    usable = problem.may_buckle(increment.dt) and problem.linearise(afresh=True)
    if usable and not problem.is_positive(0.0):
        return Equilibrium(x, residual, increment.peak_force, [])
    return None


def on_springs(increment: Increment, anchor: Array, work: float) -> Increment:
    """The increment, with springs that are as weak as a neutral mode."""
    return replace(increment, shift=_neutral(increment, work), anchor=anchor)


def settle(springs: Increment, x: Array) -> Equilibrium:
    """Newton's method for a body that may have a neutral mode, along which it would wander.

    The springs of `on_springs` hold the body, and are let go a few times. That converges in every
    other mode. What they still hold at the end is the equilibrium's `drift`.
    """
    increment, norms = replace(springs, shift=0.0, anchor=None), list[float]()
    for _ in range(_RELEASES):
        found = springs.solve(x)
        drift, x, norms = increment.largest(found.x - x), found.x, norms or found.norms[:-1]
        residual, springs = increment.balance(x).residual, replace(springs, anchor=x)
        left = increment.norm(residual) / (found.force or 1.0)
        if left <= increment.tolerance:
            return Equilibrium(x, residual, found.force, [*norms, left])
    if drift > _MOST_DRIFT * increment.largest(x):
        raise Rejected(UNSTABLE)
    return Equilibrium(x, residual, found.force, [*norms, left], drift)


def descend(increment: Increment, x: Array, work: float) -> Equilibrium:
    """Let the body slide from x to a stable equilibrium, as it would in a thick fluid.

    Each stage holds the unknowns on springs, just stiff enough to make that stage stable, and lets
    go of them where it ends. Raises `Rejected`.
    """
    problem, neutral, start = increment.problem, _neutral(increment, work), x
    shift = failed = 0.0
    for _ in range(_SPRING_STEPS):
        increment.balance(x)
        if not problem.linearise(afresh=True):
            raise Rejected(SINGULAR)
        if not failed and problem.is_positive(neutral):
            with suppress(Rejected):
                found = settle(on_springs(increment, x, work), x)
                if unstable_motion(increment, found, x, work) is None:
                    return found
            shift = max(shift / 4, neutral)
        else:
            shift = max(failed, 2 * _positive_shift(increment, max(shift / 8, neutral), 2))
        try:
            x, failed = replace(increment, shift=shift, anchor=x).solve(x).x, 0.0
        except Rejected:
            failed = 4 * shift
        if increment.largest(x - start) > problem.length:
            raise Rejected(JUMP)
    raise Rejected(UNSTABLE)


def require_no_jump(
    increment: Increment, found: Equilibrium, start: Footing, guess: Array, strictly: bool
) -> None:
    """Raise `Rejected` unless the path's tangents at its ends explain the increment's motion.

    `guess` is the x that the start predicted. `strictly`, the motion must lie between the tangents,
    as it does in a short increment of a smooth path. Otherwise the last tangent need only be of its
    order, as it is just past a bifurcation. At a jump it shrinks with the increment.
    The last try must be `found`, and is so again afterwards.
    """
    problem, own = increment.problem, increment.problem.unknowns
    motion, miss = found.x - start.x, found.x - guess
    size, missed = increment.largest(motion), increment.largest(miss)
    if missed <= _KINK * size:
        return
    reach = max(problem.motions(x).max() for x in (start.x, found.x))
    if missed <= (slight := _SLIGHT * reach + 2 * _RELEASES * found.drift):
        return
    if strictly and increment.dot(motion[own], (motion - miss)[own]) < 0:
        raise Rejected(JUMP)
    back, change = 1e-3, increment.drive - start.drive
    earlier = found.x - back * motion, increment.drive - back * change, (1 - back) * increment.dt
    residual = problem.probe(*earlier)
    last_miss = (
        None if residual is None else problem.resolve((residual - found.residual) / back, 1e-3)
    )
    if last_miss is None or problem.probe(found.x, increment.drive, increment.dt) is None:
        raise Rejected(SINGULAR)
    gap = last_miss - miss
    share = -increment.dot(miss[own], gap[own]) / (increment.dot(gap[own], gap[own]) or 1.0)
    beyond = increment.largest(miss + np.clip(share, 0, 1) * gap)
    explained = not strictly and increment.largest(motion - last_miss) > 0.1 * size
    if beyond > max(_KINK * size, slight) and not explained:
        raise Rejected(JUMP)


def _neutral(increment: Increment, work: float) -> float:
    """The negative stiffness, for each unit of mass, that still counts as none."""
    length = increment.problem.length
    return max(_NEUTRAL * work / length**2, 1e-12 * increment.peak_force / length, 1e-300)


def _product(increment: Increment, a: Array, b: Array) -> float:
    """The mean over the body of the product of two motions."""
    problem = increment.problem
    return increment.dot(problem.masses * a[problem.unknowns], b[problem.unknowns])


def _positive_shift(increment: Increment, shift: float, factor: float = 4) -> float:
    """The first shift in a rising series that makes the stiffness positive."""
    for _ in range(50):
        if increment.problem.is_positive(shift):
            return shift
        shift *= factor
    raise Rejected(SINGULAR)


def _lowest_mode(increment: Increment, shift: float, leaning: Array) -> tuple[float, Array]:
    """The eigenvalue of the stiffness that has the lowest real part, and its mode.

    It is Arnoldi's method on the inverse of the shifted stiffness, which may be unsymmetric. Among
    equal modes, it takes the one towards which the body is `leaning`.
    """
    problem, own, masses = increment.problem, increment.problem.unknowns, increment.problem.masses

    def inverse(motion: Array) -> Array:
        if (result := problem.resolve(-masses * motion, 1e-4)) is None:
            raise Rejected(SINGULAR)
        return result

    def size(x: Array) -> float:
        return math.sqrt(_product(increment, x, x))

    random = inverse(problem.noise(0))
    vector = inverse(leaning[own]) * shift + random * (1e-4 * size(leaning) / size(random))
    vector = vector if size(vector) else random
    basis, H = [vector / size(vector)], np.zeros((_DIRECTIONS + 1, _DIRECTIONS))
    for n in range(1, _DIRECTIONS + 1):
        vector = inverse(basis[-1][own])
        for _ in range(2):
            parts = problem.comm.allreduce(
                np.array([(masses * b[own]) @ vector[own] for b in basis])
            )
            H[:n, n - 1] += parts
            vector = vector - parts @ np.array(basis)
        H[n, n - 1] = size(vector)
        values, vectors = np.linalg.eig(H[:n, :n])
        best = int(np.argmax(values.real))
        lowest = float((1 / values[best]).real - shift)
        error = abs(H[n, n - 1] * vectors[-1, best] / values[best])
        if error < (1e-3 if lowest < 0 else 1e-7) or H[n, n - 1] < 1e-12 * abs(values[best]):
            break
        basis.append(vector / H[n, n - 1])
    mode = vectors[:, best].real @ np.array(basis[:n])
    return lowest, mode / increment.largest(mode)


def _downhill(increment: Increment, found: Equilibrium, mode: Array, start: Array) -> Array | None:
    """The largest multiple of `mode` at which the forces still push the body on.

    None if that is a small part of the increment's own motion, as when points unload at once.
    """
    problem, own = increment.problem, increment.problem.unknowns
    scale = increment.largest(found.x - start)
    lean = _product(increment, mode, start - found.x)
    if abs(lean) < 1e-7 * scale * _product(increment, mode, mode):
        lean = increment.dot(mode[own], problem.noise(0))
    mode = np.copysign(1, lean) * mode
    size = 0.05 * problem.length
    while size > max(1e-3 * scale, 1e-11 * problem.length):
        residual = problem.probe(found.x + size * mode, increment.drive, increment.dt)
        if residual is not None and increment.dot(residual - found.residual, mode[own]) < 0:
            return np.asarray(size * mode)
        size /= 2
    return None
