"""Derivatives of expressions."""

import numpy as np

from duhem.material.equations.expr import ONE, ZERO, Expr, Sym, apply, flatten, lift, ordered


class PrimalValues:
    """Gives the plain values of expressions that will not be differentiated again.

    It removes `frozen`, and so `infinitesimal` becomes a zero that folds away.
    """

    def __init__(self) -> None:
        self._done: dict[Expr, Expr] = {}

    def __call__(self, expression: Expr) -> Expr:
        done = self._done
        for node in ordered([expression], done.__contains__):
            args = tuple(done[arg] for arg in node.args)
            if node.op == "frozen":
                done[node] = args[0]
            elif node.op == "sub" and args[0] is args[1]:
                done[node] = ZERO
            else:
                done[node] = node if args == node.args else apply(node.op, *args)
        return done[expression]


def pullback(outputs: Sym, seeds: Sym, leaves: Sym) -> Sym:
    """Reverse-mode derivative: the vector Σ_i seeds[i] ∂outputs[i]/∂leaves."""
    nodes, targets = flatten(outputs), flatten(leaves)
    live = set(targets)
    order = ordered(nodes, lambda node: node.op == "frozen")
    for node in order:
        if not live.isdisjoint(node.args):
            live.add(node)
    adjoints: dict[Expr, Expr] = {}
    for node, seed in zip(nodes, flatten(seeds), strict=True):
        adjoints[node] = adjoints.get(node, ZERO) + seed
    for node in reversed(order):
        for position, arg in enumerate(node.args):
            if arg in live and node in adjoints:
                adjoints[arg] = adjoints.get(arg, ZERO) + _share(node, position, adjoints[node])
    return np.array([adjoints.get(leaf, ZERO) for leaf in targets], dtype=object)


def pushforward(outputs: Sym, leaves: Sym, changes: Sym) -> list[Expr]:
    """Forward-mode derivative: how the outputs change as the leaves do."""
    nodes, found = flatten(outputs), dict(zip(flatten(leaves), flatten(changes), strict=True))
    for node in ordered(nodes, lambda node: node.op == "frozen"):
        shares = [_share(node, i, found[arg]) for i, arg in enumerate(node.args) if arg in found]
        if node.op == "select" and shares:
            shares = [apply("select", node.args[0], *(found.get(x, ZERO) for x in node.args[1:]))]
        if (total := sum(shares, ZERO)) is not ZERO:
            found[node] = total
    return [found.get(node, ZERO) for node in nodes]


def partial(node: Expr, position: int) -> Expr:
    """The derivative of an operation by one of its arguments."""
    return lift(_share(node, position, ONE))


def _share(node: Expr, position: int, seed: Expr) -> Sym:
    """What `node` passes back to one argument. Quotients stay clear of the seed, to be reused."""
    a, b = node.args[0], node.args[-1]
    match node.op, position:
        case ("add", _) | ("sub", 0):
            return seed
        case ("sub", 1) | ("neg", _):
            return -seed
        case "mul", _:
            return seed * (a if position else b)
        case "div", 0:
            return seed * (1 / b)
        case "div", 1:
            return -(seed * (node * (1 / b)))
        case "sqrt", _:
            return seed * (0.5 / node)
        case "exp", _:
            return seed * node
        case "log", _:
            return seed * (1 / a)
        case "select", 1:
            return apply("select", a, seed, ZERO)
        case "select", 2:
            return apply("select", a, ZERO, seed)
    return ZERO
