"""The stiffness of linear simplices that share their change of volume θ in patches."""

import numpy as np
from scipy import sparse

from duhem.base.arrays import Array, Indices
from duhem.fem.elements.mean_dilatation import MeanDilatation
from duhem.fem.linear.blocks import BlockMatrix, Graph, incidence
from duhem.fem.linear.mixed import Constraints

_SOFTENED = 5.0
"""The bulk modulus that multigrid is left with, in shear moduli. From 2 up, it matters little."""
_RESISTANCE = _SOFTENED + 3


class Patches:
    """Assembles a `matrix` in which all the nodes of a patch are neighbours."""

    def __init__(self, body: MeanDilatation, cells: Indices, matrix: BlockMatrix) -> None:
        """`cells` are the nodes of each, as the matrix numbers them."""
        assert body.patches is not None
        self._body, self._patches, self._cells, self._matrix = body, body.patches, cells, matrix
        cliques = incidence(body.patches[:, None], cells, matrix.nodes.size)
        self._cliques = Graph(cliques)
        numbered = sparse.csr_array((np.arange(cliques.nnz), cliques.indices, cliques.indptr))
        places = numbered[body.patches.repeat(cells.shape[1]), cells.ravel()]
        self._sums = sparse.csr_array((np.ones(cells.size), (places, np.arange(cells.size))))
        """From values on the nodes of each cell to their sums at the entries of the cliques."""
        self._constraints: Constraints | None = None

    def constraints(self) -> Constraints:
        """Those of the patches' volumes, which `assemble` from now on keeps up to date."""
        nodes, cells = self._matrix.nodes, self._cells
        own = incidence(np.arange(len(cells))[:, None], cells, nodes.size)
        softened = BlockMatrix(nodes, 3, own.T.tocsr() @ own, True, self._matrix.compiler)
        self._constraints = Constraints(
            softened, None, *np.zeros((2, self._patches.max(initial=-1) + 1))
        )
        return self._constraints

    def assemble(self) -> None:
        body, constraints = self._body, self._constraints
        gradients = body.patch_gradients()
        by_theta = np.empty((2, len(gradients), gradients.shape[1] + 1))
        shear = np.empty(len(gradients))
        if constraints:
            constraints.softened.clear()
        for cells, K in body.matrices(condensed=False):
            self._matrix.add(self._cells[cells], K)
            by_theta[:, cells] = K[:, :, -1], K[:, -1]
            if constraints:
                shear[cells] = _soften(K, gradients[cells] / body.patch_shares[cells])
                constraints.softened.add(self._cells[cells], K)
        # The θ of a patch is v · u, so it adds a vᵀ + v bᵀ, and its own stiffness along v.
        a, b, v = (self._sums @ each.reshape(-1, 3) for each in (*by_theta[..., :-1], gradients))
        bulk = np.bincount(self._patches, by_theta[0, :, -1])
        self._matrix.add_outer(self._cliques, a + bulk[self._cliques.rows, None] * v, b, v)
        if constraints:
            shear = np.bincount(self._patches, shear)
            V = self._cliques.filled(v[:, None], self._matrix.nodes.size)
            constraints.gradients, constraints.resistance = V.tocsr(), _RESISTANCE * shear
            constraints.stiffness = np.maximum(bulk - _SOFTENED * shear, 0)


def _soften(K: Array, dJ: Array) -> Array:
    """Give cells a moderate stiffness against their own change of volume, in place.

    Returns each one's shear modulus times its volume, from the trace that an isotropic solid has.
    """
    shear = 0.3 * np.abs(np.einsum("cii->c", K[:, :-1, :-1])) / np.vecdot(dJ, dJ)
    bulk = np.clip(K[:, -1, -1], 0, _SOFTENED * shear)
    K[:, :-1, :-1] += (bulk[:, None] * dJ)[:, :, None] * dJ[:, None]
    return np.asarray(shear)
