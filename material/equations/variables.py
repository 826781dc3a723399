"""The inputs and the state of a material, declared by name and size.

Runtimes, training, hosts and output files all read these declarations, so a material that gains a
variable changes nothing but its own file.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from duhem.base.arrays import Array
from duhem.material.equations.expr import Expr, Sym, flatten, inputs

SYMMETRIC = ("11", "22", "33", "12", "13", "23")
"""The components of a symmetric tensor. Its shears are tensor shears."""
FULL = tuple(i + j for i in "123" for j in "123")
"""Those of any second-order tensor."""


def numbered(count: int) -> tuple[str, ...]:
    """The components of a vector."""
    return tuple(str(number + 1) for number in range(count))


@dataclass(frozen=True)
class Variable:
    name: str
    components: tuple[str, ...] = ()
    """A scalar has none."""

    @property
    def size(self) -> int:
        return len(self.components) or 1


@dataclass(frozen=True)
class Layout:
    """Variables that lie one after another in a vector."""

    variables: tuple[Variable, ...] = ()

    def __add__(self, more: Iterable[Variable]) -> "Layout":
        return Layout((*self.variables, *more))

    @cached_property
    def size(self) -> int:
        return sum(variable.size for variable in self.variables)

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each variable is."""
        ends = accumulate(variable.size for variable in self.variables)
        pairs = zip(self.variables, ends, strict=True)
        return {variable.name: slice(end - variable.size, end) for variable, end in pairs}

    @property
    def names(self) -> list[str]:
        """One for each entry, in capitals, as the cards of other solvers want them."""
        return [
            "_".join(filter(None, (variable.name, component))).upper()
            for variable in self.variables
            for component in variable.components or ("",)
        ]

    def split(self, values: Array) -> dict[str, Array]:
        """From (n, size) values to (n, its size) for each variable."""
        return {name: values[:, place] for name, place in self.slices.items()}


GREEN = Variable("green", SYMMETRIC)
"""Every state starts with the Green strain of the last step. Its internal variables follow."""
TEMPERATURE = Variable("temperature")
"""An input, in kelvin."""
START_TEMPERATURE, LAST_TEMPERATURE = Variable("start_temperature"), Variable("last_temperature")
THERMAL_STRAIN = "thermal_strain"
"""A material that expands keeps these three between the Green strain and its internal variables."""


class Declarations:
    """Collects the variables of one material while its equations are written.

    Each method returns symbols: one for a scalar, and else a vector of them.
    """

    def __init__(self, start: Iterable[Variable] = (GREEN,)) -> None:
        self.state, self.inputs = Layout(tuple(start)), Layout()

    def internal(self, name: str, components: tuple[str, ...] = ()) -> Sym:
        """Add a variable to the state, and return its value at the start of the step.

        It is zero in undeformed material.
        """
        self.state, symbols = _with(self.state, Variable(name, components), "state")
        return symbols

    def input(self, name: str, components: tuple[str, ...] = ()) -> Sym:
        """Add a value that the caller gives at each point, besides F and dt."""
        self.inputs, symbols = _with(self.inputs, Variable(name, components), "external")
        return symbols

    def in_order(self, values: Mapping[str, Sym]) -> list[Expr]:
        """A whole state, from the value of each of its variables."""
        sizes = {name: np.size(value) for name, value in values.items()}
        if sizes != (declared := {one.name: one.size for one in self.state.variables}):
            raise ValueError(f"The state is declared as {declared}, and updated as {sizes}.")
        return flatten(*(values[name] for name in declared))


def _with(layout: Layout, variable: Variable, vector: str) -> tuple[Layout, Sym]:
    if variable.name in layout.slices:
        raise ValueError(f"The variable '{variable.name}' is declared twice.")
    layout += [variable]
    symbols = inputs(vector, layout.size)[layout.slices[variable.name]]
    return layout, symbols if variable.components else symbols[0]
