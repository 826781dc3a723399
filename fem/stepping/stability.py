"""Stability of an equilibrium: testing it, leaving an unstable one, and detecting a snap-through.

The stiffness is the consistent tangent, in which points that flow go on flowing. So a plastic
column buckles at the tangent-modulus load, as Shanley found that it does.
"""

import math
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.stepping.newton import SINGULAR, Equilibrium, Increment, Rejected
from duhem.fem.stepping.problem import AT_REST
from duhem.fem.stepping.state import ConvergedState

UNSTABLE = "the equilibrium is unstable"
JUMP = "the body would snap to a distant equilibrium"

_NEUTRAL_WORK = 0.05
"""A mode is neutral if a motion as large as the body would release less than this fraction of the
work done on the body. A round column that has buckled may turn about its axis in such a mode."""
_ARNOLDI_VECTORS = 16
"""The largest Krylov space in which the lowest mode is sought."""
_MAX_SPRING_STAGES = 60
_RELEASES = 4
"""How many times the springs are anchored anew at the displacement that they led to."""
_MAX_DRIFT = 0.1
"""The fraction of the largest displacement by which the last release may still move the body."""
_KINK = 0.25
"""The fraction of an increment's motion that the path's tangents may leave unexplained."""
_NEGLIGIBLE_JUMP = 0.02
"""A jump below this fraction of the largest displacement is ignored."""


class CutBack(Enum):
    """Whether a shorter increment would help to locate a loss of stability."""

    USEFUL = auto()
    NEEDLESS = auto()
    """The increment is already short enough for that."""
    IMPOSSIBLE = auto()
    """The increment is the shortest that is allowed."""


def stable_equilibrium(
    increment: Increment,
    here: ConvergedState,
    guess: Array,
    springs: Increment | None,
    cut_back: CutBack,
) -> tuple[Equilibrium, Array | None]:
    """The stable equilibrium that the path leads to, and the buckling mode if it branched.

    An instability is a reason to cut back until it has been located. Raises `Rejected`.
    """
    problem, work = increment.problem, here.work
    try:
        found = solve_with_springs(springs, guess) if springs else increment.solve(guess)
    except Rejected:
        if cut_back is CutBack.USEFUL:
            raise
        if (near := unstable_guess(increment, guess)) is None:
            raise
        found, motion = near, 0 * guess
    else:
        if not problem.may_buckle(increment.dt):
            return found, None
        strictly = cut_back is not CutBack.IMPOSSIBLE
        require_no_jump(increment, found, here, guess, strictly)
        if (away := unstable_motion(increment, found, here.x, work)) is None:
            return found, None
        if cut_back is CutBack.USEFUL:
            raise Rejected(UNSTABLE)
        motion = away
    motion, left = first_buckling_mode(increment, found, here, motion), found.x
    found = descend_to_stable(increment, left + motion, work)
    require_no_jump(increment, found, here, guess, strictly=False)
    return found, motion if increment.max_norm(motion) else found.x - left


def unstable_motion(
    increment: Increment, found: Equilibrium, start: Array, work: float
) -> Array | None:
    """A change of x that leads away from `found`, or None if that equilibrium is stable.

    `start` is x at the start of the increment, and `work` is the work done on the body so far. The
    problem's last trial must be `found`, and is so again afterwards if `found` is stable.
    """
    problem = increment.problem
    if not problem.linearise(reassemble=not found.linearised):
        raise Rejected(SINGULAR)
    if problem.is_positive_definite(0.0):
        return None
    problem.linearise(reassemble=found.linearised)
    neutral = _neutral_stiffness(increment, work)
    shift = 2 * _positive_shift(increment, neutral)
    problem.is_positive_definite(shift)
    value, mode = _lowest_mode(increment, shift, start - found.x)
    # Past a limit load, the mode is along the displacement. A neutral mode is normal to it.
    along = _mass_product(increment, mode, found.x) ** 2
    mode_square, x_square = (_mass_product(increment, each, each) for each in (mode, found.x))
    if along > 0.1 * mode_square * x_square:
        neutral *= 1e-3
    motion = None if value > -neutral else _downhill(increment, found, mode, start)
    if motion is None:
        increment.evaluate(found.x)
    return motion


def first_buckling_mode(
    increment: Increment, found: Equilibrium, start: ConvergedState, motion: Array
) -> Array:
    """The softest mode of the elastic body if it leads away from `found`, and else `motion`.

    When a perfect column yields, many modes turn negative at once. The least imperfection would
    have made it take the one that is nearest to elastic buckling.
    """
    replace(increment, load_factors=start.load_factors, dt=0.0).evaluate(start.x)
    if not increment.problem.linearise(reassemble=True):
        return motion
    shift = _positive_shift(increment, _neutral_stiffness(increment, start.work))
    mode = _lowest_mode(increment, shift, start.x - found.x)[1]
    softest = _downhill(increment, found, mode, start.x)
    return motion if softest is None else softest


def unstable_guess(increment: Increment, x: Array) -> Equilibrium | None:
    """x as if it were an equilibrium, if the stiffness there is not positive definite.

    Newton's method may fail next to an instability, and the search for a stable branch then starts
    from its first guess.
    """
    problem, residual = increment.problem, increment.evaluate(x).residual
    usable = problem.may_buckle(increment.dt) and problem.linearise(reassemble=True)
    if usable and not problem.is_positive_definite(0.0):
        return Equilibrium(x, residual, increment.peak_force, [])
    return None


def with_springs(increment: Increment, anchor: Array, work: float) -> Increment:
    """The increment, with weak springs to `anchor` that just stabilise a neutral mode."""
    return replace(increment, shift=_neutral_stiffness(increment, work), anchor=anchor)


def solve_with_springs(springs: Increment, x: Array) -> Equilibrium:
    """Newton's method for a body that may have a neutral mode, along which it would wander.

    `springs` is an increment from `with_springs`. It is solved a few times, each time with the
    springs anchored at the last solution. That converges in every mode but a neutral one. The
    motion in the last solve is the equilibrium's `drift`.
    """
    increment, norms = replace(springs, shift=0.0, anchor=None), list[float]()
    for _ in range(_RELEASES):
        found = springs.solve(x)
        drift, x, norms = increment.max_norm(found.x - x), found.x, norms or found.norms[:-1]
        residual, springs = increment.evaluate(x).residual, replace(springs, anchor=x)
        left = increment.norm(residual) / (found.force or 1.0)
        if left <= increment.tolerance:
            return Equilibrium(x, residual, found.force, [*norms, left])
    if drift > max(_MAX_DRIFT * increment.max_norm(x), AT_REST * increment.problem.length):
        raise Rejected(UNSTABLE)
    return Equilibrium(x, residual, found.force, [*norms, left], drift)


def descend_to_stable(increment: Increment, x: Array, work: float) -> Equilibrium:
    """Let the body slide from x to a stable equilibrium, as it would in a viscous fluid.

    Each stage ties the unknowns to where the last one ended, by springs that are just stiff enough
    to make the stage stable. Raises `Rejected`.
    """
    problem, neutral, start = increment.problem, _neutral_stiffness(increment, work), x
    shift = failed = 0.0
    for _ in range(_MAX_SPRING_STAGES):
        increment.evaluate(x)
        if not problem.linearise(reassemble=True):
            raise Rejected(SINGULAR)
        if not failed and problem.is_positive_definite(neutral):
            with suppress(Rejected):
                found = solve_with_springs(with_springs(increment, x, work), x)
                if unstable_motion(increment, found, x, work) is None:
                    return found
            shift = max(shift / 4, neutral)
        else:
            shift = max(failed, 2 * _positive_shift(increment, max(shift / 8, neutral), 2))
        try:
            x, failed = replace(increment, shift=shift, anchor=x).solve(x).x, 0.0
        except Rejected:
            failed = 4 * shift
        if increment.max_norm(x - start) > problem.length:
            raise Rejected(JUMP)
    raise Rejected(UNSTABLE)


def require_no_jump(
    increment: Increment, found: Equilibrium, start: ConvergedState, guess: Array, strictly: bool
) -> None:
    """Raise `Rejected` unless the path's tangents at the increment's ends explain its motion.

    `guess` is the x that was predicted from the start. If `strictly`, the motion must lie between
    the two tangents, as it does in a short increment of a smooth path. Otherwise the motion along
    the end's tangent need only be of the same order, as it is just past a bifurcation. At a jump,
    that motion shrinks with the increment while the true one does not.

    The problem's last trial must be `found`, and is so again afterwards.
    """
    problem, own = increment.problem, increment.problem.unknowns
    motion, predictor_error = found.x - start.x, found.x - guess
    size, error_size = increment.max_norm(motion), increment.max_norm(predictor_error)
    if error_size <= max(_KINK * size, AT_REST * problem.length):
        return
    reach = max(problem.displacement_sizes(x).max() for x in (start.x, found.x))
    if error_size <= (negligible := _NEGLIGIBLE_JUMP * reach + 2 * _RELEASES * found.drift):
        return
    if strictly and increment.dot(motion[own], (motion - predictor_error)[own]) < 0:
        raise Rejected(JUMP)
    back, change = 1e-3, increment.load_factors - start.load_factors
    earlier = (
        found.x - back * motion,
        increment.load_factors - back * change,
        (1 - back) * increment.dt,
    )
    residual = problem.trial_residual(*earlier)
    end_tangent_error = (
        None if residual is None else problem.solve_again((residual - found.residual) / back, 1e-3)
    )
    if (
        end_tangent_error is None
        or problem.trial_residual(found.x, increment.load_factors, increment.dt) is None
    ):
        raise Rejected(SINGULAR)
    between = end_tangent_error - predictor_error
    fraction = -increment.dot(predictor_error[own], between[own]) / (
        increment.dot(between[own], between[own]) or 1.0
    )
    beyond = increment.max_norm(predictor_error + np.clip(fraction, 0, 1) * between)
    explained = not strictly and increment.max_norm(motion - end_tangent_error) > 0.1 * size
    if beyond > max(_KINK * size, negligible) and not explained:
        raise Rejected(JUMP)


def _neutral_stiffness(increment: Increment, work: float) -> float:
    """The size of a negative stiffness per unit of mass that still counts as zero."""
    length = increment.problem.length
    return max(_NEUTRAL_WORK * work / length**2, 1e-12 * increment.peak_force / length, 1e-300)


def _mass_product(increment: Increment, a: Array, b: Array) -> float:
    """The mean over the body of the product of two motions."""
    problem = increment.problem
    return increment.dot(problem.masses * a[problem.unknowns], b[problem.unknowns])


def _positive_shift(increment: Increment, shift: float, factor: float = 4) -> float:
    """The first shift in a rising series that makes the stiffness positive."""
    for _ in range(50):
        if increment.problem.is_positive_definite(shift):
            return shift
        shift *= factor
    raise Rejected(SINGULAR)


def _lowest_mode(increment: Increment, shift: float, preferred: Array) -> tuple[float, Array]:
    """The eigenvalue of the stiffness that has the lowest real part, and its mode.

    This is Arnoldi's method on the inverse of the shifted stiffness, which may be unsymmetric.
    Among modes of equal eigenvalue, it finds the one that is nearest to the motion `preferred`.
    """
    problem, own, masses = increment.problem, increment.problem.unknowns, increment.problem.masses

    def inverse(motion: Array) -> Array:
        if (result := problem.solve_again(-masses * motion, 1e-4)) is None:
            raise Rejected(SINGULAR)
        return result

    def size(x: Array) -> float:
        return math.sqrt(_mass_product(increment, x, x))

    random_response = inverse(problem.random_vector(0))
    vector = inverse(preferred[own]) * shift + random_response * (
        1e-4 * size(preferred) / size(random_response)
    )
    vector = vector if size(vector) else random_response
    basis, H = [vector / size(vector)], np.zeros((_ARNOLDI_VECTORS + 1, _ARNOLDI_VECTORS))
    for n in range(1, _ARNOLDI_VECTORS + 1):
        vector = inverse(basis[-1][own])
        for _ in range(2):
            parts = problem.comm.allreduce(
                np.array([(masses * b[own]) @ vector[own] for b in basis])
            )
            H[:n, n - 1] += parts
            vector = vector - parts @ np.array(basis)
        H[n, n - 1] = size(vector)
        values, vectors = np.linalg.eig(H[:n, :n])
        dominant = int(np.argmax(values.real))
        lowest = float((1 / values[dominant]).real - shift)
        error = abs(H[n, n - 1] * vectors[-1, dominant] / values[dominant])
        if error < (1e-3 if lowest < 0 else 1e-7) or H[n, n - 1] < 1e-12 * abs(values[dominant]):
            break
        basis.append(vector / H[n, n - 1])
    mode = vectors[:, dominant].real @ np.array(basis[:n])
    return lowest, mode / increment.max_norm(mode)


def _downhill(increment: Increment, found: Equilibrium, mode: Array, start: Array) -> Array | None:
    """The largest multiple of `mode` at which the forces still push the body further along it.

    None if that is a small part of the increment's own motion, as when points unload at once.
    """
    problem, own = increment.problem, increment.problem.unknowns
    scale = increment.max_norm(found.x - start)
    lean = _mass_product(increment, mode, start - found.x)
    if abs(lean) < 1e-7 * scale * _mass_product(increment, mode, mode):
        lean = increment.dot(mode[own], problem.random_vector(0))
    mode = np.copysign(1, lean) * mode
    size = 0.05 * problem.length
    while size > max(1e-3 * scale, 1e-11 * problem.length):
        residual = problem.trial_residual(
            found.x + size * mode, increment.load_factors, increment.dt
        )
        if residual is not None and increment.dot(residual - found.residual, mode[own]) < 0:
            return np.asarray(size * mode)
        size /= 2
    return None
