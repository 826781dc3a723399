"""The kinematics at a point of the enhanced element, and the C that is derived from them.

G is the cell's mean deformation gradient, D the point's departure from it, and v the logarithm of
the point's volume ratio. The material sees

    F̄ = φ G,    φ ∝ exp(d),    d = sym L,    L = D G⁻¹,    ln det φ = w = v − ln det G,

with the exponential cut after its square. With G + D in its place, as in the classical element,
the stress would give the hourglass modes a negative stiffness, and cells would zigzag in
compressed rubber and in a neck. Here their energy is as convex as the material's is in the
logarithmic strain.

Derivatives are by the changes z = (g, δ, v), with g = ΔG G⁻¹ and δ = ΔD G⁻¹. In those, few entries
depend on each other. To second order, L becomes (L + δ)(I − g + g²), and ln det G grows by
tr g − tr g²/2.
"""

from itertools import combinations

import basix
import jinja2
import numpy as np

from duhem.base.arrays import Array
from duhem.base.cache import cached, code_beside
from duhem.fem.core.kernels import read_source
from duhem.material import equations
from duhem.material.equations.algebra import IDENTITY, contract, invariants
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Expr, Sym, exp, flatten, inputs, log, ordered, substitute
from duhem.material.tensors import pack, unpack

_FORMS = {
    "add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}", "neg": "-{}",
    "exp": "each_exp({})", "log": "each_log({})",
}  # fmt: skip


def kernel_source(cell: basix.CellType, axisymmetric: bool, prism: bool, symmetric: bool) -> str:
    """enhanced_kernel.c for cells of this kind, and materials whose tangent is `symmetric`.

    It is kept on disk, since deriving it takes longer than a small solve.
    """
    kind = cell, axisymmetric, prism, symmetric
    key = f"{code_beside(__file__, equations.__file__)}{basix.__version__}{kind}"
    return cached(key, ".c", lambda to: to.write_text(_source(*kind), "utf-8")).read_text("utf-8")


def _source(cell: basix.CellType, axisymmetric: bool, prism: bool, symmetric: bool) -> str:
    tables = _tables(cell)
    corners, axes = tables["CORNER"].shape
    dim = 3 if prism else axes
    entries = list(np.ndindex(3, 3)) if dim == 3 else [*np.ndindex(2, 2), (2, 2)]
    functions = _point(entries, symmetric)
    return jinja2.Template(read_source(__package__, "enhanced_kernel.c")).render(
        dim=dim,
        axes=axes,
        nodes=corners + prism,
        axisymmetric=int(axisymmetric),
        symmetric=int(symmetric),
        entries=entries,
        tables=tables,
        shapes=read_source(__package__, "enhanced_shapes.c"),
        modes=read_source(__package__, "enhanced_modes.c"),
        matrices=read_source(__package__, "enhanced_stiffness.c"),
        sizes={name: each.size for name, each in functions.items()},
        **{name: _statements(each) for name, each in functions.items()},
    )


def _tables(cell: basix.CellType) -> dict[str, Array]:
    """The constants of enhanced_shapes.c. Natural coordinates run from −1 to 1."""
    corners, points = 2 * basix.geometry(cell) - 1, basix.make_quadrature(cell, 2)[0]
    table = basix.create_element(basix.ElementFamily.P, cell, 1).tabulate(1, points)[..., 0]
    axes, at = range(corners.shape[1]), 2 * points - 1
    # Each hourglass mode is the product of two or three of them.
    products = [list(each) for n in (2, 3) for each in combinations(axes, n)]
    slopes = [at[:, along].prod(axis=1)[:, None] / at * np.isin(axes, along) for along in products]
    return {
        "CORNER": corners,
        "AT": at,
        "VALUE": table[0],
        "SLOPE": table[1:].transpose(1, 0, 2),
        "PATTERN": np.array([corners[:, along].prod(axis=1) for along in products]),
        "PATTERN_SLOPE": np.array(slopes),
    }


def _point(entries: list[tuple[int, ...]], symmetric: bool) -> dict[str, Sym]:
    """F̄, and the work's first two derivatives by z. Only these `entries` of a gradient vary."""
    count, flat = len(entries), np.ravel_multi_index(tuple(np.transpose(entries)), (3, 3))
    units = np.eye(9)[flat].reshape(count, 3, 3)
    G, L = (np.tensordot(inputs(name, 9)[flat], units, 1) for name in "GL")
    P, A = inputs("P", 9).reshape(3, 3) @ G.T, inputs("A", 81).reshape(9, 9)
    w, swelling, hourglass, volume = inputs("factors", 4)

    # First in y = (d, w). The work's factors are held fixed, and come from the cell.
    y = np.append(pack((L + L.T) * 0.5), w)
    free, held = inputs("y", 7), unpack(inputs("held", 6))
    d = unpack(free[:6])
    stretch = IDENTITY + d + d @ d * 0.5
    stretch = stretch * exp((free[6] - log(invariants(stretch)[2])) * (1 / 3))
    work = contract(held, stretch) + swelling * d.trace() + hourglass * contract(d, d) * 0.5
    first = pullback([work], [1], free)
    derivatives = (
        pack(stretch),
        np.array([pullback([each], [1], free) for each in pack(stretch)]),
        first,
        np.array([pullback([each], [1], free) for each in first]),
    )
    old, new = [*free, *pack(held)], [*y, *pack((P + P.T) * 0.5)]
    packed, slopes, forces, curvature = (
        np.reshape(substitute(each, old, new), each.shape) for each in derivatives
    )
    functions = {"deformation": unpack(packed) @ G}
    on_y_and_g = np.append(forces, (unpack(packed) @ P).ravel()[flat])
    known = packed, slopes, forces, _mirrored(curvature)
    functions["stretched"], (packed, slopes, forces, curvature) = _stage("stretched", *known)
    stretch = unpack(packed)

    def congruent(matrix: Sym, by: Sym) -> Sym:
        """The form of a matrix in other variables."""
        result = by.T @ ((_mirrored(matrix) if symmetric else matrix) @ by)
        return _mirrored(result) if symmetric else result

    # Then in (y, g), by way of the changes of F̄ G⁻¹, and of φ and g.
    sides = unpack(np.eye(6)).reshape(6, 9)
    form = congruent(A, np.kron(np.eye(3), G.T)) * volume
    form = congruent(form, np.vstack([sides, (stretch @ units).reshape(count, 9)]).T)
    mixed = sides @ (P @ units.mT).reshape(count, 9).T
    form[:6, 6:] += mixed
    form[6:, :6] += mixed.T
    chain = np.zeros((6 + count, 7 + count), dtype=object)
    chain[:6, :7], chain[6:, 7:] = slopes, np.eye(count)
    form = congruent(form, chain)
    form[:7, :7] += curvature
    functions["moduli"], (form,) = _stage("moduli", _mirrored(form) if symmetric else form)

    # And at last in z.
    chain = np.zeros((7 + count, 2 * count + 1), dtype=object)
    chain[:6, :-1] = np.vstack([pack(each + each.mT) * 0.5 for each in (-L @ units, units)]).T
    chain[6, :count], chain[6, -1] = -np.trace(units, axis1=1, axis2=2), 1
    chain[7:, :count] = np.eye(count)
    form = congruent(form, chain)
    on_d = unpack(forces[:6] * np.array([1, 1, 1, 0.5, 0.5, 0.5]))
    products = (units[:, None] @ units).reshape(count, count, 9)
    by_g = products @ (L.T @ on_d + forces[6] * 0.5 * IDENTITY).ravel()
    across = products @ on_d.ravel()
    form[:count, :count] += by_g + by_g.T
    form[count:-1, :count] -= across
    form[:count, count:-1] -= across.T
    return functions | {
        "forces": chain.T @ on_y_and_g,
        "stiffness": _mirrored(form) if symmetric else form,
    }


def _stage(name: str, *arrays: Sym) -> tuple[Sym, list[Sym]]:
    """What a function must give for these arrays, and the arrays as later ones read them."""
    nodes = [*dict.fromkeys(x for each in arrays for x in flatten(each) if x.op != "constant")]
    read = dict(zip(nodes, inputs(name, len(nodes)), strict=True))
    return np.array(nodes), [
        np.reshape([read.get(x, x) for x in flatten(a)], a.shape) for a in arrays
    ]


def _mirrored(matrix: Sym) -> Sym:
    """With its upper triangle in the place of its lower."""
    return np.where(np.tri(len(matrix), dtype=bool), matrix.T, matrix)


def _statements(outputs: Sym) -> str:
    """C that fills `out`, each entry as soon as it is known."""
    names: dict[Expr, str] = {}
    places: dict[Expr, list[int]] = {}
    for place, node in enumerate(results := flatten(outputs)):
        places.setdefault(node, []).append(place)
    lines = []
    for node in ordered(results):
        if node.op == "constant":
            names[node] = f"ALL({node.value!r})"
        elif node.op == "input":
            names[node] = "{}[{}]".format(*node.value)
        else:
            names[node] = f"t{len(names)}"
            value = _FORMS[node.op].format(*(names[arg] for arg in node.args))
            lines.append(f"const real {names[node]} = {value};")
        lines += [f"out[{place}] = {names[node]};" for place in places.get(node, [])]
    return "\n    ".join(lines)
