"""Implicit standard material: the forces k and the rates κ̇ are joined by a bipotential.

With φ the potential of a generalised standard material and φ* its conjugate,

    β(κ̇, k) = φ(k) + φ*(κ̇ − ṗ h) + ṗ h·k ≥ k·κ̇

is convex in each argument, and equality gives κ̇ = ∂φ/∂k + ṗ h. The drift h may read the strain and
the state. It is dynamic recovery, and on a yield surface also the dilatancy that falls short of
friction, and the growth of damage.
"""

from duhem.material.data.scales import Scales
from duhem.material.equations.step import Equations
from duhem.material.frameworks import gsm
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.tensor.radial import radial_return
from duhem.material.frameworks.tensor.variables import TensorVariables
from duhem.material.record.mechanisms import MECHANISMS

SYMMETRIC_TANGENT = False
ALLOWS = frozenset(MECHANISMS)

scalar = gsm.scalar
"""Scalars have no direction to drift in, so their bipotential is the separable one."""


def tensor(model: TensorVariables, registry: Registry, scales: Scales) -> Equations:
    return radial_return(model, recall=model.recall(registry))
