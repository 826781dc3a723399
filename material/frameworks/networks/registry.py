"""The weights of a learned model, and the tracing of torch potentials into its equations."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import fx

from duhem.base.arrays import Array
from duhem.material.data.temperatures import Thermal
from duhem.material.equations import expr
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Sym
from duhem.material.frameworks.networks.curves import Basis, Features
from duhem.material.frameworks.networks.gauge import Meridian, Section
from duhem.material.frameworks.networks.isnn import ISNN

GATE = "gate."
CURVES, CLOCK = (".curve", ".slopes"), "clock.curve"
"""The endings of the weights that say how something changes with temperature, and one of those."""
_OWN_SLOPE, _BEND, _CLOCK_SLOPE, _CLOCK_BEND = 0.15, 0.1, 3.0, 1.0
"""The factors on these weights, which set how dear their change is in training."""
_FUNCTIONS: dict[Any, Callable[..., Sym]] = {
    operator.add: operator.add,
    operator.mul: operator.mul,
    operator.truediv: operator.truediv,
    torch.sqrt: expr.sqrt,
    operator.getitem: operator.getitem,
    operator.matmul: operator.matmul,
    torch.exp: expr.exp,
    torch.tanh: expr.tanh,
    torch.nn.functional.softplus: expr.softplus,
}


class Potential:
    """A traced network, less its value at zero input."""

    def __init__(self, inputs: Sym, value: Sym) -> None:
        self._inputs, self._whole = inputs, value
        self._value = value - expr.substitute(value, inputs, 0 * inputs)[0]
        self._gradient = pullback(value, 1, inputs)

    def __call__(self, *groups: Sym) -> Sym:
        return expr.substitute(self._value, self._inputs, expr.flatten(*groups))[0]

    def whole(self, *groups: Sym) -> Sym:
        """With its value at zero."""
        return expr.substitute(self._whole, self._inputs, expr.flatten(*groups))[0]

    def gradient(self, *groups: Sym) -> Sym:
        return expr.substitute(self._gradient, self._inputs, expr.flatten(*groups))

    def rise(self, *groups: Sym) -> Sym:
        """The gradient, less the one at zero input."""
        return self.gradient(*groups) - self.gradient(0 * self._inputs)

    def above_tangent(self, first: Sym, *others: Sym) -> Sym:
        """The value, less its part that is linear in the `first` inputs at zero."""
        return self(first, *others) - self.gradient(0 * self._inputs)[: len(first)] @ first


def _of_clock(at: Features) -> Sym:
    return np.append(_CLOCK_SLOPE * at.reciprocal, _CLOCK_BEND * at.bends)


class Registry:
    """Hands out symbolic weights, and keeps their first values.

    Every number that comes from data goes through here, so that models of one architecture
    share their equations and their compiled kernel.
    """

    def __init__(self, thermal: Thermal | None = None, features: Features | None = None) -> None:
        """With `thermal`, its `factor`s read the temperature, or else these features of it."""
        self.weights: dict[str, Array] = {}
        self.trained: list[str] = []
        self._thermal, self.features = thermal, features
        if thermal and not features:
            self.basis = Basis(thermal.knots, self.fixed)
            self.features = self.basis.at(expr.inputs("external", 1)[0])

    def fixed(self, name: str, value: ArrayLike) -> Sym:
        self.weights[name] = np.array(value, dtype=float)
        return expr.weights(name, self.weights[name].shape)

    def free(self, name: str, value: ArrayLike) -> Sym:
        self.trained += [name] * (name not in self.trained)
        return self.fixed(name, value)

    def positive(self, name: str, value: ArrayLike) -> Sym:
        return expr.exp(self.free(f"log_{name}", np.log(value)))

    def factor(self, name: str, size: int = 1) -> Sym:
        """A positive function of temperature, which starts as 1, and is 1 in an isothermal model.

        With a `size`, there are so many. They share their bends, and each has a slope of its own.
        """
        if not (at := self.features):
            return 1
        terms = [at.linear, *(_BEND * at.bends)]
        curve = self.free(f"{name}.curve", np.zeros(len(terms))) @ terms
        if size > 1:
            curve = curve + _OWN_SLOPE * self.free(f"{name}.slopes", np.zeros(size)) * at.linear
        return expr.exp(curve)

    def varying(self, name: str, value: ArrayLike) -> Sym:
        """`positive`, times a `factor`."""
        return self.positive(name, value) * self.factor(name, np.size(value))

    def clock(self) -> Sym:
        """The `factor` on all rates of flow. It can change by many decades."""
        if not (self._thermal and (at := self.features)):
            return 1
        knots, other = np.array(self._thermal.knots), Registry(self._thermal)
        assert other.features
        terms = expr.flatten(1, _of_clock(other.features))
        design = expr.evaluate_rows(terms, {"external": knots[:, None]}, other.weights)
        level, *first = np.linalg.lstsq(design, self._thermal.speeds)[0]
        curve = self.free(CLOCK, first) @ _of_clock(at)
        return expr.exp(self.fixed("clock.level", level) + curve)

    def gate(self, mechanism: str) -> Sym:
        """It is 1. Training sets it to 0 to try the same kernel without the mechanism."""
        return self.fixed(GATE + mechanism, 1)

    def potential(self, name: str, network: ISNN | Meridian | Section) -> Potential:
        inputs = expr.inputs("argument", network.inputs)
        values: dict[fx.Node, Sym] = {}
        for node in fx.symbolic_trace(network).graph.nodes:
            args: Any = fx.map_arg(node.args, values.__getitem__)
            if node.op == "placeholder":
                values[node] = inputs
            elif node.op == "get_attr":
                tensor = network.get_parameter(node.target)
                values[node] = self.free(f"{name}.{node.target}", tensor.detach().numpy())
            elif node.op == "call_function":
                values[node] = _FUNCTIONS[node.target](*args)
        return Potential(inputs, expr.flatten(args[0])[0])
