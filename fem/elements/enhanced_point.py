"""The kinematics at a point of the enhanced element, and the C that is derived from them.

G is the cell's mean deformation gradient, D the point's departure from it, and v the logarithm of
the point's volume ratio. The material sees

    F̄ ∝ exp(d) G,    d = sym(D G⁻¹),    det F̄ = exp(v),

with the exponential cut after its square. With G + D in its place, as in the classical element,
the stress would give the hourglass modes a negative stiffness, and cells would zigzag in
compressed rubber and in a neck. Here their energy is as convex as the material's is in the
logarithmic strain.
"""

from functools import cache
from itertools import combinations

import basix
import jinja2
import numpy as np

from duhem.fem.core.kernels import read_source
from duhem.material.equations.algebra import IDENTITY, cofactor, contract, invariants
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Expr, Sym, exp, flatten, inputs, log, ordered

_FORMS = {
    "add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}", "neg": "-{}",
    "exp": "each_exp({})", "log": "each_log({})",
}  # fmt: skip


@cache
def kernel_source(cell: basix.CellType, axisymmetric: bool, prism: bool) -> str:
    """enhanced_kernel.c for cells of this kind."""
    corners, points = 2 * basix.geometry(cell) - 1, basix.make_quadrature(cell, 2)[0]
    table = basix.create_element(basix.ElementFamily.P, cell, 1).tabulate(1, points)[..., 0]
    axes, at = corners.shape[1], 2 * points - 1
    dim = 3 if prism else axes
    # Each hourglass mode is the product of two or three of the natural coordinates.
    hourglasses = [list(each) for n in (2, 3) for each in combinations(range(axes), n)]
    tables = {
        "CORNER": corners,
        "AT": at,
        "VALUE": table[0],
        "SLOPE": table[1:].transpose(1, 0, 2),
        "PATTERN": np.array([corners[:, along].prod(axis=1) for along in hourglasses]),
        "PATTERN_SLOPE": np.array(
            [
                at[:, along].prod(axis=1)[:, None] / at * np.isin(range(axes), along)
                for along in hourglasses
            ]
        ),
    }
    entries = list(np.ndindex(3, 3)) if dim == 3 else [*np.ndindex(2, 2), (2, 2)]
    z = inputs("z", 2 * len(entries) + 1)
    G, D, v = 0 * IDENTITY, 0 * IDENTITY, z[-1]
    places = tuple(np.transpose(entries))
    G[places], D[places] = z[:-1].reshape(2, -1)

    gradient = D @ (cofactor(G).T * (1 / invariants(G)[2]))
    d = (gradient + gradient.T) * 0.5
    F = (IDENTITY + d + d @ d * 0.5) @ G
    F = (F * exp((v - log(invariants(F)[2])) * (1 / 3))).ravel()

    # The forces are the gradient of this work. Its factors are held fixed, and come from the cell.
    P, A = inputs("P", 9), inputs("A", 81).reshape(9, 9)
    swelling, hourglass = inputs("factors", 2)
    forces = pullback([P @ F + swelling * d.trace() + hourglass * contract(d, d) * 0.5], [1], z)

    def column(direction: Sym) -> Sym:
        """The change of the forces. Their derivative at a fixed P is symmetric."""
        seeds = inputs("seeds", 9)
        change = pullback(pullback(F, seeds, z), direction, seeds)
        return pullback([*forces, *F], [*direction, *(A @ change)], z)

    # Columns that differ only in their place within G, or within D, share their code.
    unit = inputs("unit", len(entries))
    none = 0 * unit
    directions = ([*unit, *none, 0], [*none, *unit, 0], [*none, *none, 1])
    template = jinja2.Template(read_source(__package__, "enhanced_kernel.c"))
    return template.render(
        dim=dim,
        axes=axes,
        nodes=len(corners) + prism,
        axisymmetric=int(axisymmetric),
        tables=tables,
        shapes=read_source(__package__, "enhanced_shapes.c"),
        entries=entries,
        trace=_statements([d.trace(), *pullback([d.trace()], [1], z[:-1])]),
        deformation=_statements(F),
        forces=_statements(forces),
        columns=[_statements(column(direction)) for direction in directions],
    )


def _statements(outputs: Sym) -> dict[str, list[str]]:
    """C that fills `out`: the lines that do not read `unit`, and those that do."""
    names: dict[Expr, str] = {}
    code: dict[str, list[str]] = {"once": [], "each": []}
    results = flatten(outputs)
    for node in ordered(results):
        if node.op == "constant":
            names[node] = f"ALL({node.value!r})"
        elif node.op == "input":
            names[node] = "{}[{}]".format(*node.value)
        else:
            names[node] = f"t{len(names)}"
            value = _FORMS[node.op].format(*(names[arg] for arg in node.args))
            code["each" if "unit" in node.reads else "once"].append(
                f"const real {names[node]} = {value};"
            )
    code["each"] += [f"out[{place}] = {names[node]};" for place, node in enumerate(results)]
    return code
