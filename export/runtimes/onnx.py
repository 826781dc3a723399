"""The runtime on onnxruntime, which needs no compiler.

It runs the graph that a model file has. That is made anew from the equations, so no loop from a
stranger's file is ever run.
"""

from typing import Any

import onnxruntime

from duhem.base.arrays import Array
from duhem.export.file.update.whole import update_model
from duhem.export.runtimes.base import Runtime
from duhem.material.contract import Step
from duhem.material.equations.program import Program


class OnnxRuntime(Runtime):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._sessions: dict[bool, Any] = {}

    def _step(self, F: Array, state: Array, given: Array, tangent: bool) -> Step:
        session, declared = self._session(tangent), self.program.equations.inputs
        feed = {"F": F, "state": state, "dt": given[:, 0]}
        for variable, values in zip(
            declared.variables, declared.split(given[:, 1:]).values(), strict=True
        ):
            feed[variable.name] = values if variable.components else values[:, 0]
        names = [output.name for output in session.get_outputs()]
        found = dict(zip(names, session.run(None, feed), strict=True))
        return Step(tangent=found.pop("dP_dF", None), state=found.pop("new_state"), **found)

    def _session(self, tangent: bool) -> Any:
        if tangent not in self._sessions:
            options = onnxruntime.SessionOptions()
            # Its own thread pool would fight MPI.
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            model = update_model(self.program, tangent).SerializeToString()
            self._sessions[tangent] = onnxruntime.InferenceSession(
                model, options, ["CPUExecutionProvider"]
            )
        return self._sessions[tangent]
