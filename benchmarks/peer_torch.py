"""A model's update in eager torch: its equations batched over the points, and autograd."""

import numpy as np
import torch

from duhem.export.runtimes.substeps import nominal_tangent
from duhem.material.equations.expr import OPERATIONS, WEIGHTS, evaluate, ordered
from duhem.material.equations.program import Program
from duhem.material.equations.step import TOLERANCE
from duhem.material.tensors import green_strain, pack, unpack

TORCH = OPERATIONS | {
    "sqrt": torch.sqrt,
    "exp": torch.exp,
    "log": torch.log,
    "select": lambda test, a, b: torch.where(test > 0, a, b),
    "frozen": torch.detach,
}


class Eager:
    """Plain Newton, with no line search: it is enough for the benchmark's step."""

    def __init__(self, program: Program) -> None:
        self.equations = e = program.equations
        nodes = ordered([node for part in e.outputs.values() for node in part])
        fixed = [node for node in nodes if node.reads <= WEIGHTS]
        values = torch.tensor(np.array(evaluate(fixed, program.weights), dtype=float))
        self.fixed = dict(zip(fixed, values, strict=True))

    def update(self, F, state, dt):
        """dP_dF, after all the other results of a step."""
        e, n = self.equations, len(F)
        strain = torch.tensor(pack(green_strain(F)).T.copy(), requires_grad=True)
        given = {"strain": strain.unbind(), "state": torch.tensor(state.T.copy())}
        given["dt"] = torch.full((1, n), dt, dtype=torch.float64)
        known = dict(self.fixed)

        def run(outputs):
            for node in ordered(outputs, known.__contains__):
                if node.args:
                    known[node] = TORCH[node.op](*(known[arg] for arg in node.args))
                else:
                    known[node] = given[node.value[0]][node.value[1]]
            return torch.stack([known[node].expand(n) for node in outputs])

        def slopes(outputs, *leaves):
            seeds = torch.eye(len(outputs), dtype=torch.float64)[..., None].expand(-1, -1, n)
            rows = torch.autograd.grad(
                outputs, leaves, seeds, retain_graph=True, is_grads_batched=True
            )
            return [row.permute(2, 0, 1) for row in rows]

        z = run(e.guess)
        while True:
            z = z.detach().requires_grad_()
            given["unknown"] = z.unbind()
            known = {node: value for node, value in known.items() if "unknown" not in node.reads}
            residual = run(e.residual)
            if residual.norm(dim=0).max() <= TOLERANCE:
                break
            z = z - torch.linalg.solve(slopes(residual, z)[0], residual.T).T
        stress = run(e.stress)
        run(e.new_state + e.energy + e.dissipation)
        (R_E, R_z), (S_E, S_z) = slopes(residual, strain, z), slopes(stress, strain, z)
        dS_dE = S_E - S_z @ torch.linalg.solve(R_z, R_E)
        return nominal_tangent(F, unpack(stress.detach().numpy().T), dS_dE.numpy())
