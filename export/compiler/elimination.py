"""Whole Jacobians, by eliminating the vertices of a linearised graph.

A reverse sweep for each output repeats most of its work, and cannot see a zero. Removing the
cheapest vertex first (Markowitz's rule) finds the graph's bottlenecks by itself, such as the five
components of a deviator or the few units of a layer.
"""

import heapq
from collections import defaultdict

from duhem.material.equations.autodiff import PrimalValues, partial
from duhem.material.equations.expr import ONE, ZERO, Expr, lift, ordered

_MINUS_ONE = lift(-1)
_LEAST_PRODUCTS = 2.5
"""For each vertex, in practice. It spares a hopeless attempt on a large network."""


def jacobian(
    outputs: list[Expr], leaves: list[Expr], primal: PrimalValues, limit: int
) -> list[list[Expr]] | None:
    """∂outputs[i]/∂leaves[j], thawed. None if that takes more than `limit` products."""
    number = {leaf: vertex for vertex, leaf in enumerate(leaves)}
    into: dict[int, dict[int, Expr]] = defaultdict(dict)
    onto: dict[int, set[int]] = defaultdict(set)

    def link(source: int, target: int, slope: Expr) -> None:
        into[target][source] = into[target].get(source, ZERO) + slope
        onto[source].add(target)

    nodes = ordered(outputs, lambda node: node.op == "frozen")
    names = {leaf.value[0] for leaf in leaves}
    if _LEAST_PRODUCTS * sum(not names.isdisjoint(node.reads) for node in nodes) > limit:
        return None
    for node in nodes:
        for position, arg in enumerate(node.args):
            if arg in number and (slope := primal(partial(node, position))) is not ZERO:
                link(number[arg], number.setdefault(node, len(number)), slope)
    inner, sinks = range(len(leaves), len(number)), range(len(number), len(number) + len(outputs))
    for node, sink in zip(outputs, sinks, strict=True):
        if node in number:
            link(number[node], sink, ONE)

    def fill(vertex: int) -> int:
        return len(into[vertex]) * len(onto[vertex])

    queue, products = [(fill(vertex), vertex) for vertex in inner], 0
    heapq.heapify(queue)
    left = set(inner)
    while queue:
        cost, vertex = heapq.heappop(queue)
        if vertex not in left or cost != fill(vertex):
            continue
        left.remove(vertex)
        sources, targets = into.pop(vertex), onto.pop(vertex)
        if (products := products + cost) > limit:
            return None
        for source in sources:
            onto[source].remove(vertex)
        for target in targets:
            outer = into[target].pop(vertex)
            for source, slope in sources.items():
                link(source, target, _product(outer, slope))
        for neighbour in left.intersection([*sources, *targets]):
            heapq.heappush(queue, (fill(neighbour), neighbour))
    return [[into[sink].get(leaf, ZERO) for leaf in range(len(leaves))] for sink in sinks]


def _product(a: Expr, b: Expr) -> Expr:
    """With the signs outside, where a sum absorbs them."""
    negative = False
    factors = []
    for factor in (a, b):
        if factor.op == "neg" or factor is _MINUS_ONE:
            negative, factor = not negative, -factor
        factors.append(factor)
    product: Expr = factors[0] * factors[1]
    return -product if negative else product
