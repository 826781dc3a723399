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
from duhem.material.frameworks.points.clusters import Clusters, grain_clusters, random_clusters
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
_SURE_COUPLING, _SURE_LATTICE = 1 / 3, 1 / 6
"""The shares of those steps that are left to a lattice whose orientation is known."""
_OF_ALL_LATTICES = (
    *(f"points.log_{name}" for name in ("threshold", "modulus", "softness", "stretch", "drag")),
    f"points.{lattice.TURN}",
    "measures.bending",
)
_COMMON_STEP = 0.25
"""The stress is far more sensitive to those weights than to any of one point."""
DOUBTS = "points.doubts"
"""The name of the fixed weights that are the `Clusters.doubts`."""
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
    if architecture.lattice:
        sizes = architecture.states, architecture.shared
        start = grain_clusters(scales.grains, *sizes) if scales.grains else random_clusters(*sizes)
        first = {"log_modulus": np.log(start.shares), "log_threshold": np.zeros(sizes[0])}
        maps = _lattice_maps(start)
        registry.fixed(DOUBTS, start.doubts[:, None])
    else:
        first = _first_offsets(architecture, scales)
        maps = _first_maps(architecture, scales, np.exp(first["log_modulus"]))
    table = [_of_each_point(registry, own, name, first) for name in own.weights]
    leaves = flatten(*(weights(name, value.shape) for name, value in own.weights.items()))
    law = with_leaves(law, leaves, point_parameters(len(leaves)))
    registry.free(MAPS, maps)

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


def weight_steps(named: dict[str, Array]) -> dict[str, Array]:
    """How far some weights move in training, beside the others."""
    common = [name for name in _OF_ALL_LATTICES if name in named and DOUBTS in named]
    steps = {name: np.full(named[name].shape, _COMMON_STEP) for name in common}
    return steps | {MAPS: _map_steps(named)}


def _map_steps(named: dict[str, Array]) -> Array:
    """Those of the B_i.

    The sixth strain is far stiffer than one that flows, so the stress is that much more sensitive
    to it. A lattice has none, and generalises better if it is not distorted much. The better
    its orientation is known, the less it moves.
    """
    first = named[MAPS]
    steps = np.full(first.shape, _MAP_STEP)
    if first.shape[2] == 6:
        sizes = np.linalg.norm(first[..., 5], axis=1, keepdims=True)
        steps[..., 5] *= _VOLUME_STEP / np.maximum(sizes / _USUAL_VOLUME, 1)
    else:
        doubts = np.reshape(named.get(DOUBTS, 1), (-1, 1, 1))
        steps[:, :-MEASURES] *= np.maximum(doubts, _SURE_COUPLING)
        steps[:, -MEASURES:] *= np.maximum(doubts, _SURE_LATTICE) * _LATTICE_STEP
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
    freedom: Sym = 1 if name in first or name == EXPANSION else _NETWORK_STEP
    if name == lattice.TURN:
        freedom = weights(DOUBTS, (count, 1))
    return common + freedom * registry.free(f"points.{name}.offsets", offsets)


def _first_offsets(architecture: Architecture, scales: Scales) -> dict[str, Array]:
    """A spectrum of thresholds or of relaxation times, as logarithms of factors."""
    count = architecture.states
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


def _lattice_maps(start: Clusters) -> Array:
    coupling = _COUPLING * (start.modes - np.tensordot(start.shares, start.modes, 1))
    whole = np.broadcast_to(np.eye(MEASURES, 5), (len(coupling), MEASURES, 5))
    return np.asarray(np.hstack([coupling, whole]) @ start.turns.mT)


def _first_maps(architecture: Architecture, scales: Scales, shares: Array) -> Array:
    """Each point has the whole strain, and a random part of w. The parts cancel in the mean."""
    count, shared = architecture.states, architecture.shared
    maps = np.zeros((count, shared + MEASURES, 6))
    coupling = _COUPLING * torch.randn(maps[:, :shared].shape, dtype=torch.float64).numpy()
    coupling[..., 5:] *= _VOLUME_STEP
    maps[:, :shared] = coupling - np.tensordot(shares, coupling, 1)
    maps[:, shared : shared + 5, :5] = np.eye(5)
    maps[:, shared + 5, 5] = np.sqrt(0.9 * scales.bulk / scales.shear)
    # The sixth strain never flows, so each stiff mode takes that of one point.
    for point, strain in zip(range(count)[:0:-1], stiff_strains(scales), strict=False):
        maps[point, :, 5] = np.append(np.zeros(shared), strain / np.sqrt(shares[point]))
    return maps
