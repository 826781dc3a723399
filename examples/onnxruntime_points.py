"""The stress of a model of coupled points in simple shear, with onnx, onnxruntime and NumPy alone.

python onnxruntime_points.py MODEL.onnx
"""

import json
import sys

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

model = onnx.load(sys.argv[1])
header = json.loads(next(p.value for p in model.metadata_props if p.key == "duhem.model"))
sizes, law = header["points"], next(one for one in model.functions if one.name == "point")
count, shared, unknowns = sizes["count"], sizes["shared"], sizes["unknowns"]
maps = next(numpy_helper.to_array(t) for t in model.graph.initializer if t.name == "points.maps")
SPRING = 3e-4


def function_of(graph: onnx.GraphProto):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    alone = helper.make_model(graph, opset_imports=law.opset_import, ir_version=model.ir_version)
    session = onnxruntime.InferenceSession(alone.SerializeToString(), options)
    names = [output.name for output in graph.output]
    return lambda **feed: dict(zip(names, session.run(names, feed), strict=True))


def matrices(names: list[str]) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(n, onnx.TensorProto.DOUBLE, [None] * 2) for n in names]


whole = function_of(model.graph)
point = function_of(helper.make_graph(law.node, "point", matrices(law.input), matrices(law.output)))


def points(y: np.ndarray, step: dict[str, np.ndarray], fixed: dict[str, np.ndarray]):
    """The law's outputs and the force on x, for rows y of w and then all the points' unknowns."""
    x = np.hstack([y[:, :shared], np.tile(fixed["measures"], (len(y), 1))])
    states = step["state"][0, 6 : 6 + count * sizes["states"]].reshape(count, -1)
    found = point(
        strain=np.einsum("na,pai->npi", x, maps).reshape(len(y) * count, -1),
        state=np.tile(states, (len(y), 1)),
        dt=np.tile(step["dt"], (len(y) * count, 1)),
        unknown=y[:, shared:].reshape(-1, unknowns),
        parameters=np.tile(fixed["parameters"].reshape(count, -1), (len(y), 1)),
    )
    found = {name: values.reshape(len(y), -1) for name, values in found.items()}
    force = np.einsum("npi,pai->na", found["stress"].reshape(len(y), count, -1), maps)
    force[:, :shared] += SPRING * y[:, :shared]
    return found, force


def solve(w: np.ndarray, step: dict[str, np.ndarray], fixed: dict[str, np.ndarray]) -> np.ndarray:
    """Newton's method on all the unknowns at once, with a Jacobian from differences."""
    y = np.append(w, np.zeros(count * unknowns))[None]
    y[:, shared:] = points(y, step, fixed)[0]["guess"]
    for _ in range(50):
        found, force = points(y + 1e-8 * np.eye(y.size + 1, y.size, -1), step, fixed)
        residuals = np.hstack([force[:, :shared], found["residual"]])
        if np.linalg.norm(residuals[0]) < 1e-12:
            return y
        y = y - np.linalg.solve((residuals[1:] - residuals[0]).T / 1e-8, residuals[0])
    sys.exit("The step is too long. Take more of them.")


print("shear,S12,energy,equilibrium_energy,dissipation")
state, w = np.zeros((1, header["state_size"])), np.zeros(shared)
for shear in header["description"]["range"]["shape"] * np.arange(1, 101) / 100:
    strain = np.array([[0, shear**2 / 2, 0, shear / 2, 0, 0]])
    step = {"strain": strain, "state": state, "dt": np.ones((1, 1))}
    fixed = whole(**step, totals=np.zeros((1, sizes["measures"] + 2)))
    y = solve(w, step, fixed)
    (found, force), w = points(y, step, fixed), y[0, :shared]
    sums = [found["energy"].sum() + SPRING * w @ w / 2, found["dissipation"].sum()]
    result = whole(**step, totals=np.append(force[0, shared:], sums)[None])
    scalars = [result[name][0, 0] for name in ("energy", "equilibrium_energy", "dissipation")]
    print(shear, result["stress"][0, 3], *scalars, sep=",")
    state = np.insert(result["new_state"], [6], np.append(found["new_state"], w), axis=1)
