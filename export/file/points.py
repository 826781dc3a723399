"""An assembly in a model file. Its law is an ONNX function, which is stored once."""

from collections.abc import Mapping

import numpy as np
import onnx

from duhem.base.arrays import Array
from duhem.export.file.functions import (
    function_of,
    potential_functions,
    read_function,
    with_flow_rule,
)
from duhem.export.file.graph import GraphError, Shape, require_sizes
from duhem.export.file.header import Points, input_shapes
from duhem.material.equations.assembly import (
    MAPS,
    Assembly,
    conditions_of,
    point_parameters,
    with_leaves,
)
from duhem.material.equations.expr import Expr, flatten, inputs
from duhem.material.equations.step import OUTPUTS, Equations
from duhem.material.equations.variables import Layout, Variable, numbered

_LAW = "point"


def sizes_of(assembly: Assembly) -> Points:
    law = assembly.law
    return Points(
        count=assembly.points,
        shared=assembly.shared,
        measures=len(assembly.measures),
        strains=len(law.stress),
        states=law.state.size,
        unknowns=len(law.residual),
        parameters=assembly.parameters.shape[1],
        conditions=len(assembly.conditions),
        radial=assembly.radial,
    )


def outputs_of(assembly: Assembly) -> dict[str, list[Expr]]:
    """What it adds to the step."""
    outputs = {"measures": assembly.measures, "parameters": flatten(assembly.parameters)}
    return outputs | ({"conditions": list(assembly.conditions)} if assembly.conditions else {})


def law_functions(assembly: Assembly) -> list[onnx.FunctionProto]:
    law, shapes = assembly.law_of_inputs(), _shapes(sizes_of(assembly))
    outputs = {name: values for name, values in law.outputs.items() if values}
    return [
        function_of(_LAW, outputs, shapes, {}),
        *potential_functions(f"{_LAW}_", law, shapes, {}),
    ]


def read_assembly(
    model: onnx.ModelProto,
    sizes: Points,
    outputs: Mapping[str, list[Expr]],
    weights: Mapping[str, Array],
    variables: tuple[Variable, ...],
) -> Assembly:
    """`outputs` are those of the step, and `variables` those of the points and w."""
    count, columns = sizes.count, sizes.shared + sizes.measures
    require_sizes(outputs, {"measures": sizes.measures, "parameters": count * sizes.parameters})
    require_sizes(outputs, {"conditions": sizes.conditions})
    conditions = tuple(outputs.get("conditions", ()))
    if any(
        node.reads & {"dt", "unknown", "totals"} for node in (*outputs["measures"], *conditions)
    ):
        raise GraphError("its measures read more than the strain and the temperature")
    if any("strain" in node.reads for node in conditions):
        raise GraphError("the conditions of its points read the strain")
    if any(node.reads - {"weights"} for node in outputs["parameters"]):
        raise GraphError("the parameters of its points read more than the weights")
    if MAPS not in weights or weights[MAPS].shape != (count, columns, sizes.strains):
        raise GraphError("its maps do not fit its points")
    if sum(one.size for one in variables) != count * sizes.states + sizes.shared:
        raise GraphError("its state does not fit its points")
    table = np.array(outputs["parameters"]).reshape(count, -1)
    assembly = Assembly(
        _law(model, sizes), outputs["measures"], table, variables, sizes.radial, conditions
    )
    if sizes.radial and (sizes.strains != 6 or assembly.sixth_modulus[0].reads - {"weights"}):
        raise GraphError("the law of its points is not radial, as it claims")
    return assembly


def _law(model: onnx.ModelProto, sizes: Points) -> Equations:
    outputs, weights = read_function(model, _LAW, _shapes(sizes))
    solve = dict.fromkeys(("guess", "residual"), sizes.unknowns)
    results = {"stress": sizes.strains, "new_state": sizes.states, "energy": 1, "dissipation": 1}
    require_sizes(outputs, solve | results | {"equilibrium_energy": 0})
    if weights or any("unknown" in value.reads for value in outputs["guess"]):
        raise GraphError("the law of its points has weights, or a guess that reads the unknowns")
    state = Layout((Variable("internal", numbered(sizes.states)),))
    law = Equations(
        **{k: outputs.get(k, []) for k in OUTPUTS},
        state=state,
        inputs=conditions_of(sizes.conditions),
        flow_rule={},
    )
    law, size = with_flow_rule(model, f"{_LAW}_", law, _shapes(sizes), {}), sizes.parameters
    return with_leaves(law, inputs("parameters", size), point_parameters(size))


def _shapes(sizes: Points) -> dict[str, Shape]:
    return input_shapes(
        strain=sizes.strains,
        state=sizes.states,
        unknown=sizes.unknowns,
        parameters=sizes.parameters,
        external=sizes.conditions,
    )
