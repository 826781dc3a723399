"""The weights of a learned model, and the tracing of torch potentials into its equations."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import fx

from duhem.base.arrays import Array
from duhem.material.equations import expr
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Sym
from duhem.material.frameworks.networks.gauge import Meridian, Section
from duhem.material.frameworks.networks.isnn import ISNN

GATE = "gate."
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


class Registry:
    """Hands out symbolic weights, and keeps their first values.

    Every number that comes from data goes through here, so that models of one architecture
    share their equations and their compiled kernel.
    """

    def __init__(self) -> None:
        self.weights: dict[str, Array] = {}
        self.trained: list[str] = []

    def fixed(self, name: str, value: ArrayLike) -> Sym:
        self.weights[name] = np.array(value, dtype=float)
        return expr.weights(name, self.weights[name].shape)

    def free(self, name: str, value: ArrayLike) -> Sym:
        self.trained.append(name)
        return self.fixed(name, value)

    def positive(self, name: str, value: ArrayLike) -> Sym:
        return expr.exp(self.free(f"log_{name}", np.log(value)))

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
