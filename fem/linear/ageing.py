"""When multigrid should group its nodes anew.

Its coarse motions are rigid in the body as it was. A part that has since turned strains in them,
and takes many times the iterations.
"""

import math

_SLOWER, _ALLOWED = 2, 10
"""A solve is slow beyond this many times the fewest iterations so far, and this many more."""
_COST = 40
"""That of new groups, in iterations."""


class Ageing:
    """They are due when slow solves have wasted their cost. While they do not help, each wait is
    twice the last."""

    def __init__(self) -> None:
        self._fewest, self._wasted, self._wait = math.inf, 0.0, _COST

    def count(self, iterations: int, digits: float, solved: bool) -> None:
        excess = iterations - _SLOWER * self._fewest * digits - _ALLOWED
        if solved and digits >= 1:
            self._fewest = min(self._fewest, iterations / digits)
        if excess > 0:
            self._wasted += excess
        elif solved and not self._wasted:
            self._wait = _COST

    def take_turn(self) -> bool:
        """Whether they are due. If so, the caller must make them."""
        if due := self._wasted > self._wait:
            self._wasted, self._wait = 0.0, 2 * self._wait
        return due
