"""Scalar expressions: what a material's equations are written in.

Tensors are NumPy object arrays of `Expr`, so arithmetic, `@` and `sum` work on them. Equal
expressions are one object, and zeros and ones fold away, which is how the runtimes profit from a
model's sparsity.
"""

import operator
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from duhem.base.arrays import Array

Sym = Any
"""An `Expr`, a number, or an array of them."""

OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "select": lambda test, positive, otherwise: np.where(test > 0, positive, otherwise),
    "frozen": lambda value: value,
}
"""Every operation, with its meaning on numbers. `frozen` has no derivative."""

_NOTHING: frozenset[str] = frozenset()
WEIGHTS = frozenset({"weights"})


class Expr:
    """A leaf (`constant`, `input` or `weight`), or an operation on other expressions."""

    __slots__ = ("__weakref__", "args", "digest", "op", "reads", "value")
    _known: ClassVar[WeakValueDictionary[Any, "Expr"]] = WeakValueDictionary()

    op: str
    args: tuple["Expr", ...]
    value: Any
    """A constant's number, or the (array name, flat index) of an input or a weight."""
    reads: frozenset[str]
    """The names of the inputs that it depends on, and "weights" if on any of those."""
    digest: int
    """The same in every process, so that generated code is too."""

    def __new__(cls, op: str, args: tuple["Expr", ...] = (), value: Any = None) -> "Expr":
        key = (op, args, value)
        if (self := cls._known.get(key)) is None:
            self = cls._known[key] = super().__new__(cls)
            self.op, self.args, self.value = op, args, value
            self.reads = _NOTHING
            if op in ("input", "weight"):
                self.reads = frozenset({value[0]}) if op == "input" else WEIGHTS
            for arg in args:
                self.reads = arg.reads if self.reads <= arg.reads else self.reads | arg.reads
            self.digest = hash((zlib.crc32(f"{op}{value}".encode()), *(a.digest for a in args)))
        return self

    def __add__(self, other: Sym) -> Sym:
        return _binary("add", self, other)

    def __sub__(self, other: Sym) -> Sym:
        return _binary("sub", self, other)

    def __rsub__(self, other: Sym) -> Sym:
        return _binary("sub", other, self)

    def __mul__(self, other: Sym) -> Sym:
        return _binary("mul", self, other)

    def __truediv__(self, other: Sym) -> Sym:
        return _binary("div", self, other)

    def __rtruediv__(self, other: Sym) -> Sym:
        return _binary("div", other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Expr":
        return apply("neg", self)

    def __pow__(self, exponent: int) -> Sym:
        if exponent < 4:
            return self if exponent == 1 else self * self ** (exponent - 1)
        square = (self ** (exponent // 2)) ** 2
        return self * square if exponent % 2 else square


def lift(value: Sym) -> Expr:
    return value if isinstance(value, Expr) else Expr("constant", value=float(value) + 0.0)


ZERO, ONE = lift(0), lift(1)


def _binary(op: str, a: Sym, b: Sym) -> Sym:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return NotImplemented
    return apply(op, a, b)


def apply(op: str, *operands: Sym) -> Expr:
    """One of `OPERATIONS`, simplified where that is exact. Applying it anew changes nothing."""
    args = tuple(map(lift, operands))
    if all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            return lift(OPERATIONS[op](*(np.float64(arg.value) for arg in args)))
    a, b = args[0], args[-1]
    if op in ("add", "sub") and b is ZERO:
        return a
    if op in ("add", "sub") and a is ZERO:
        return b if op == "add" else -b
    if op in ("add", "sub") and b.op == "neg":
        return apply("sub" if op == "add" else "add", a, b.args[0])
    if op == "add" and a.op == "neg":
        return apply("sub", b, a.args[0])
    if op in ("mul", "div") and (a is ZERO or b is ONE):
        return a
    if op == "mul" and (b is ZERO or a is ONE):
        return b
    if op == "neg" and a.op == "neg":
        return a.args[0]
    if op == "select" and (a.op == "constant" or args[1] is b):
        return args[1] if a.op == "constant" and a.value > 0 else b
    if op in ("add", "mul") and a.digest > b.digest:
        args = (b, a)
    return Expr(op, args)


def inputs(name: str, size: int) -> Sym:
    """A vector that has a value at each point."""
    return np.array([Expr("input", value=(name, i)) for i in range(size)], dtype=object)


def weights(name: str, shape: tuple[int, ...] = ()) -> Sym:
    """An array of numbers that all points share. With no shape, one number."""
    leaves = [Expr("weight", value=(name, i)) for i in range(int(np.prod(shape)))]
    return np.array(leaves, dtype=object).reshape(shape)[()]


def flatten(*parts: Sym) -> list[Expr]:
    return [lift(entry) for part in parts for entry in np.ravel(np.asarray(part, dtype=object))]


def ordered(outputs: Iterable[Expr], skip: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """All that `outputs` need, arguments first, without looking behind what `skip` accepts."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack = [(node, False) for node in reversed(list(outputs))]
    while stack:
        node, ready = stack.pop()
        if ready:
            order.append(node)
        elif node not in seen and not (skip and skip(node)):
            seen.add(node)
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return order


def substitute(outputs: Sym, old: Sym, new: Sym) -> Sym:
    """The vector `outputs` with the leaves `old` replaced by `new`."""
    done = dict(zip(flatten(old), flatten(new), strict=True))
    nodes = flatten(outputs)
    for node in ordered(nodes, done.__contains__):
        done[node] = apply(node.op, *(done[arg] for arg in node.args)) if node.args else node
    return np.array([done[node] for node in nodes], dtype=object)


def evaluate(outputs: list[Expr], arrays: Mapping[str, Any]) -> list[Any]:
    """The numbers that `outputs` take for these named inputs and weights."""
    flat = {name: np.ravel(array) for name, array in arrays.items()}
    values: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):
        for node in ordered(outputs):
            if node.args:
                values[node] = OPERATIONS[node.op](*(values[arg] for arg in node.args))
            elif node.op == "constant":
                values[node] = np.float64(node.value)
            else:
                values[node] = flat[node.value[0]][node.value[1]]
    return [values[node] for node in outputs]


def evaluate_rows(
    outputs: list[Expr], given: Mapping[str, Any], weights: Mapping[str, Any]
) -> Array:
    """(n, outputs), from (n, size) inputs."""
    columns = {name: np.fromiter(one.T, object) for name, one in given.items()}
    rows = len(next(iter(given.values())))
    found = evaluate(outputs, {**weights, **columns})
    return np.column_stack([np.broadcast_to(one, rows) for one in found])


def _elementwise(op: str, arity: int) -> Any:
    return np.frompyfunc(lambda *operands: apply(op, *operands), arity, 1)


select = _elementwise("select", 3)
"""select(test, a, b) is a where test > 0, and else b. Both must have finite derivatives."""
frozen = _elementwise("frozen", 1)
sqrt = _elementwise("sqrt", 1)
exp = _elementwise("exp", 1)
log = _elementwise("log", 1)


def infinitesimal(x: Sym) -> Sym:
    """Exactly zero, with the derivative of x."""
    return x - frozen(x)


def maximum(a: Sym, b: Sym) -> Sym:
    return select(a - b, a, b)


def minimum(a: Sym, b: Sym) -> Sym:
    return select(a - b, b, a)


def absolute(x: Sym) -> Sym:
    return select(x, x, -x)


def power(base: Sym, exponent: Sym) -> Sym:
    """base^exponent for a positive base, and else zero."""
    test = base - 1e-100
    return select(test, exp(exponent * log(select(test, base, 1))), 0)


def softplus(x: Sym) -> Sym:
    return select(x, x, 0) + log(1 + exp(-absolute(x)))


def tanh(x: Sym) -> Sym:
    decay = exp(-2 * absolute(x))
    size = (1 - decay) / (1 + decay)
    return select(x, size, -size)
