"""Many copies of a small material that work in parallel, each with numbers of its own.

Their equations are written out like any others, so the model file holds nothing new. A runtime
finds the copies again, and solves one after another in a loop, which is many times faster.
"""

from dataclasses import dataclass, replace

import numpy as np

from duhem.material.equations.expr import (
    Expr,
    Sym,
    flatten,
    infinitesimal,
    inputs,
    ordered,
    substitute,
    weights,
)
from duhem.material.equations.program import (
    STRAIN,
    Equations,
    internal_state,
    stress_from,
    unknowns,
)
from duhem.material.tensors import pack


def own_numbers(size: int) -> Sym:
    """All that one copy has for weights."""
    return weights("own", (size,))


@dataclass(frozen=True)
class Copies:
    rest: Equations
    """A hyperelastic material that stands beside them."""
    one: Equations
    """Its strain is `drive`, and its stress the force on that. Its state is internal alone."""
    drive: list[Expr]
    """Measures of the strain, with no weights."""
    own: Sym
    """(copies, size) functions of the weights."""

    def written_out(self) -> Equations:
        one, count = self.one, len(self.own)
        state = internal_state(count * len(one.new_state)).reshape(count, -1)
        unknown = unknowns(count * len(one.residual)).reshape(count, -1)
        sizes = (len(self.drive), self.own.shape[1], len(one.new_state), len(one.residual))
        leaves = _leaves(*sizes)
        parts = [one.guess, one.residual, one.new_state, one.stress + one.energy + one.dissipation]
        table = [
            substitute(flatten(*parts), leaves, flatten(self.drive, *given))
            for given in zip(self.own, state, unknown, strict=True)
        ]
        guess, residual, new, shares = np.hsplit(np.array(table), np.cumsum([*map(len, parts[:3])]))
        return replace(
            self._beside(shares.sum(axis=0)),
            guess=flatten(guess),
            residual=flatten(residual),
            new_state=flatten(STRAIN, new),
            drive=self.drive,
            own=flatten(self.own),
            shares=flatten(shares),
        )

    @classmethod
    def of(cls, equations: Equations) -> "Copies | None":
        """The reverse of `written_out`, if the equations are of its making.

        The marks are only a hint. Equations that do not bear them out are solved as they stand.
        """
        e = equations
        count = len(e.shares) // (len(e.drive) + 2)
        lists = [e.guess, e.residual, e.new_state[6:], e.shares, e.own]
        if not 0 < len(e.drive) <= 6 or not count or any(not x or len(x) % count for x in lists):
            return None
        guess, residual, new, shares, own = (np.array(x).reshape(count, -1) for x in lists)
        sizes = (len(e.drive), own.shape[1], new.shape[1], residual.shape[1])
        # Under a name of their own, they can be told from any other leaf that the first copy reads.
        marks = inputs("mark", sum(sizes))
        given = flatten(e.drive, own[0], internal_state(sizes[2]), unknowns(sizes[3]))
        parts = [guess[0], residual[0], shares[0, :-2], new[0], shares[0, -2:-1], shares[0, -1:]]
        first = flatten(substitute(flatten(*parts), given, marks))
        one = Equations(*_split(substitute(first, marks, _leaves(*sizes)), [*parts, []]))

        parts = [e.stress, e.energy, e.dissipation]
        lasting = flatten(substitute(flatten(*parts), e.shares, np.zeros(len(e.shares))))
        stress, energy, dissipation = _split(lasting, parts)
        rest = Equations([], [], stress, flatten(STRAIN), energy, dissipation, e.equilibrium_energy)
        allowed = [
            (first, {"mark", "dt"}),
            (e.drive, {"strain"}),
            (e.own, {"weights"}),
            (lasting, {"strain", "weights"}),
        ]
        stray = any(node.reads - names for nodes, names in allowed for node in nodes)
        # A small file must not be able to ask for a long comparison.
        swollen = len(ordered(first)) * count > 2 * len(ordered(flatten(residual, new, shares)))
        if stray or swollen or len(one.stress) != len(e.drive):
            return None
        found = cls(rest, one, e.drive, own)
        return found if found.written_out() == e else None

    def whole(self, tangent: bool) -> Equations:
        """The rest, with the copies as the input `sums`.

        That is their force, energy and dissipation, and for a `tangent` their stiffness too.
        """
        size = len(self.drive)
        sums = inputs("sums", size + 2 + size * size)
        shares, stiffness = sums[: size + 2], sums[size + 2 :].reshape(size, size)
        if tangent:
            shares[:size] += stiffness @ infinitesimal(np.array(self.drive))
        return self._beside(shares)

    def _beside(self, shares: Sym) -> Equations:
        rest, (*force, energy, dissipation) = self.rest, shares
        return replace(
            rest,
            stress=flatten(np.array(rest.stress) + pack(stress_from(self.drive, force))),
            energy=flatten(rest.energy[0] + energy),
            dissipation=flatten(rest.dissipation[0] + dissipation),
        )


def _leaves(drive: int, own: int, state: int, unknown: int) -> list[Expr]:
    return flatten(STRAIN[:drive], own_numbers(own), inputs("state", state), unknowns(unknown))


def _split(values: Sym, parts: Sym) -> list[list[Expr]]:
    """Into lists that are as long as the `parts`."""
    return [
        flatten(part) for part in np.split(np.array(values), np.cumsum([*map(len, parts)])[:-1])
    ]
