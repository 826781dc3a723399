"""The first guess of an increment, from which Newton's method starts."""

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.stepping.newton import Increment
from duhem.fem.stepping.state import ConvergedState, same_direction


def predict(
    increment: Increment, here: ConvergedState, extrapolate: bool
) -> tuple[Array, Array | None]:
    """The first guess at x, and the plain linear extrapolation that it is based on, if any.

    The last increment is extrapolated as far as the load continues it, and the rest of the load is
    applied by a linear solve. After a reversal nothing is extrapolated. The solve then uses the
    committed state's tangent, which is the elastic one that unloading needs. If the last two
    extrapolations had a similar error, the guess is corrected for that too.
    """
    change, last = increment.load_factors - here.load_factors, here.load_change
    repeat = 0.0
    if extrapolate and same_direction(change, last):
        repeat = min(2.0, float(change @ last / (last @ last)))
    elif extrapolate and here.last_dt and not (change.any() or last.any()):
        repeat = min(2.0, increment.dt / here.last_dt)
    guess, repeated = here.x, None
    if repeat:
        guess = repeated = here.corrected_x + repeat * here.x_change
        if len(here.predictor_errors) == 2:
            older, newer = here.predictor_errors
            trend = increment.dot(older, newer) / (increment.dot(older, older) or 1.0)
            smooth = here.newton_error is not None or (
                increment.norm(newer) < 0.15 * increment.norm(here.x_change)
            )
            guess = guess + smooth * min(max(trend, 0.0), 1.0) * newer
    x = increment.problem.constrain(guess, increment.load_factors)
    if np.linalg.norm(change - repeat * last) > 1e-9 * np.linalg.norm(change):
        x = x + increment.correction(increment.evaluate(guess), x - guess)
    return x, repeated
