"""A model of coupled points: its first weights and its equilibrium energy.

    ψ = ψ_eq(C) + Σ ψ_i(B_i x, κ_i) + k |w|²/2,    x = (w, e)

The e are those of measures.py. No axes are assumed.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from duhem.base.arrays import Array
from duhem.material.data.scales import Scales
from duhem.material.equations.assembly import (
    MAPS,
    Assembly,
    conditions_of,
    point_parameters,
    totals,
    with_leaves,
)
from duhem.material.equations.expr import Sym, flatten, inputs, weights
from duhem.material.equations.step import STRAIN, Equations, stress_from
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.equations.variables import Variable, numbered
from duhem.material.frameworks.networks.curves import Features
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.anisotropy import directed_energy
from duhem.material.frameworks.parts.equilibrium import (
    elastic_share,
    equilibrium_energy,
    linear_energy,
)
from duhem.material.frameworks.parts.expansion import EXPANSION, point_expansion, point_rises
from duhem.material.frameworks.parts.flow import first_times
from duhem.material.frameworks.parts.measures import energy_unit
from duhem.material.frameworks.points import lattice
from duhem.material.frameworks.points.measures import (
    MEASURES,
    stiff_strains,
    strain_measures,
)
from duhem.material.frameworks.points.mises import MisesPoint
from duhem.material.frameworks.points.surface import surface_law
from duhem.material.frameworks.tensor.variables import TensorVariables
from duhem.material.record.architecture import Architecture

FlowRule = Callable[[TensorVariables, Registry, Scales], Equations]

_COUPLING = 0.25
"""The spread of the first entries of B_i that w goes through."""
_MAP_STEP, _VOLUME_STEP, _LATTICE_STEP = 3.0, 0.15, 0.2
_USUAL_VOLUME = 2.0
"""The size of a sixth strain's map, beyond which its steps shrink."""
_NETWORK_STEP = 0.3
"""The factor on a point's departure from the others' networks, which makes it dear in training."""


def coupled_points(
    registry: Registry, architecture: Architecture, scales: Scales, rule: FlowRule, symmetric: bool
) -> tuple[Equations, Assembly]:
    """`rule` and `symmetric`, which is whether its tangent is, are the framework's."""
    now, features = Kinematics(STRAIN), registry.features.vector if registry.features else []
    risen = point_rises(registry) if scales.thermal and scales.thermal.expands else []
    conditions = tuple(flatten(features, risen))
    given = inputs("external", len(conditions))
    own = Registry(scales.thermal, Features.of(given[: len(features)]) if conditions else None)
    if architecture.lattice:
        law = lattice.law(own, architecture, scales, recovers=not symmetric)
    elif architecture.surface:
        law = surface_law(own, architecture, scales)
    else:
        law = rule(MisesPoint(own, architecture, scales), own, scales)
    law, strain = replace(law, inputs=conditions_of(len(conditions))), STRAIN[: len(law.stress)]
    if len(risen):
        thermal = point_expansion(own, scales, given[len(features) :], len(strain))
        law = with_leaves(law, strain, strain - thermal)
    first = _first_offsets(architecture, scales)
    table = [_of_each_point(registry, own, name, first) for name in own.weights]
    leaves = flatten(*(weights(name, value.shape) for name, value in own.weights.items()))
    law = with_leaves(law, leaves, point_parameters(len(leaves)))
    registry.free(MAPS, _first_maps(architecture, scales, np.exp(first["log_modulus"])))

    share = elastic_share(architecture.flow, scales) * 0.25
    bulk = 1.0 if architecture.lattice else 0.1
    if architecture.has_thresholds:
        equilibrium = registry.factor("equilibrium") * linear_energy(
            registry, scales, now, share, bulk
        )
    else:
        equilibrium = registry.factor("equilibrium") * equilibrium_energy(
            registry, scales, now, share, bulk
        )
        equilibrium += directed_energy(registry, scales, now, share)

    measures, unit = strain_measures(registry, scales, now), energy_unit(registry, scales)
    unit *= registry.factor("stiffness")
    force, energy, dissipation = totals(len(measures))
    equations = Equations.of(
        stress=stress_from([equilibrium, *measures], [1, *(unit * force)]),
        energy=equilibrium + unit * energy,
        dissipation=unit * dissipation,
        equilibrium=equilibrium,
    )
    entries = tuple(name.lower().replace("_", "") for name in law.state.names)
    variables = [Variable(f"point_{i}", entries) for i in numbered(architecture.states)]
    variables += [Variable("shared", numbered(architecture.shared))] * bool(architecture.shared)
    radial = symmetric and not (architecture.lattice or architecture.surface)
    return equations, Assembly(
        law, flatten(measures), np.hstack(table), tuple(variables), radial, conditions
    )


def map_steps(first: Array) -> Array:
    """How far each entry of the B_i moves in training, beside the other weights.

    The sixth strain is far stiffer than one that flows, so the stress is that much more sensitive
    to it. A lattice has none, and generalises better if it is not distorted much.
    """
    steps = np.full(first.shape, _MAP_STEP)
    if first.shape[2] == 6:
        sizes = np.linalg.norm(first[..., 5], axis=1, keepdims=True)
        steps[..., 5] *= _VOLUME_STEP / np.maximum(sizes / _USUAL_VOLUME, 1)
    else:
        steps[:, -MEASURES:] *= _LATTICE_STEP
    return steps


def _of_each_point(registry: Registry, own: Registry, name: str, first: dict[str, Array]) -> Sym:
    """(points, size) one weight of the law: a value that all share, and an offset for each."""
    value, count = own.weights[name].ravel(), len(first["log_modulus"])
    if name not in own.trained:
        return np.tile(registry.fixed(f"points.{name}", value), (count, 1))
    common = registry.free(f"points.{name}", value)
    if name.startswith(("resistance", "log_stretch", "exponents")):
        return np.tile(common, (count, 1))
    offsets = np.zeros((count, len(value))) + first.get(name, np.zeros(count))[:, None]
    freedom = 1 if name in first or name == EXPANSION else _NETWORK_STEP
    return common + freedom * registry.free(f"points.{name}.offsets", offsets)


def _first_offsets(architecture: Architecture, scales: Scales) -> dict[str, Array]:
    """A spectrum of thresholds or of relaxation times, as logarithms of factors."""
    count = architecture.states
    if architecture.lattice:
        return {"log_modulus": np.full(count, -np.log(count)), "log_threshold": np.zeros(count)}
    if not architecture.has_thresholds:
        times = np.log(first_times(count, scales) / first_times(1, scales))
        shares = np.full(count, -np.log(count))
        return {"log_modulus": shares, "log_times": times, "log_drags": times / 3}
    # The last points stay elastic, as fibres or hard particles do.
    elastic = count // 4
    spread = np.geomspace(0.8, 3, count - elastic)
    thresholds = np.append(spread, np.full(elastic, 6 / scales.elastic_share))
    shares = np.append(spread**-1.0, np.full(elastic, 0.1))
    return {"log_modulus": np.log(shares / shares.sum()), "log_thresholds": np.log(thresholds)}


def _first_maps(architecture: Architecture, scales: Scales, shares: Array) -> Array:
    """Each point has the whole strain, and a random part of w. The parts cancel in the mean."""
    count, shared = architecture.states, architecture.shared
    maps = np.zeros((count, shared + MEASURES, 5 if architecture.lattice else 6))
    coupling = _COUPLING * torch.randn(maps[:, :shared].shape, dtype=torch.float64).numpy()
    coupling[..., 5:] *= _VOLUME_STEP
    maps[:, :shared] = coupling - np.tensordot(shares, coupling, 1)
    maps[:, shared : shared + 5, :5] = np.eye(5)
    if architecture.lattice:
        return np.asarray(maps @ lattice.random_turns(count).mT)
    maps[:, shared + 5, 5] = np.sqrt(0.9 * scales.bulk / scales.shear)
    # The sixth strain never flows, so each stiff mode takes that of one point.
    for point, strain in zip(range(count)[:0:-1], stiff_strains(scales), strict=False):
        maps[point, :, 5] = np.append(np.zeros(shared), strain / np.sqrt(shares[point]))
    return maps
