"""A model in simple shear, with onnxruntime and NumPy alone.

python onnxruntime_alone.py MODEL.onnx SHEAR [KELVIN]
"""

import sys

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
(size,) = (one.shape[1] for one in session.get_inputs() if one.name == "state")
given = {"F": np.eye(3)[None], "state": np.zeros((1, size)), "dt": np.ones(1)}
if sys.argv[3:]:
    given["temperature"] = np.array([float(sys.argv[3])])

print("shear,S12,dP12_dF12")
for shear in float(sys.argv[2]) * np.arange(1, 21) / 20:
    given["F"][0, 0, 1] = shear
    S, dP_dF, given["state"], done = session.run(["S", "dP_dF", "new_state", "converged"], given)
    if not done.all():
        sys.exit("The step failed.")
    print(shear, S[0, 0, 1], dP_dF[0, 0, 1, 0, 1], sep=",")
