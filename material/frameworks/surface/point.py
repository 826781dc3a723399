"""One backward-Euler step of a point with a learned yield surface.

    ψ = c ω(q) (|ε − κ|²/2 + Σ c_j |α_j|²/2 + H(p)),    ξ = ε − κ − Σ c_j α_j
    g(ξ) ≤ y(p),    κ̇ = ṗ (∂g/∂s, η ∂g/∂m),    α̇_j = dev κ̇ − b_j ṗ α_j,    q̇ = ṗ r(ε − κ)

ε has five components of shape and one of volume, in units of the data's largest strain. ω and the
first part of y fall along networks, H is a convex one, and g is that of shape.py. With time, the
excess of g over y sets ṗ, by the potential of parts/flow.py.
"""

from dataclasses import dataclass, replace

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import (
    Expr,
    Sym,
    absolute,
    exp,
    flatten,
    inputs,
    log,
    maximum,
    minimum,
    select,
    sqrt,
)
from duhem.material.equations.softening import strength_loss
from duhem.material.equations.step import unknowns
from duhem.material.equations.variables import Declarations, numbered
from duhem.material.frameworks.networks.isnn import ISNN
from duhem.material.frameworks.networks.registry import Potential, Registry
from duhem.material.frameworks.parts.flow import Flow, Start
from duhem.material.frameworks.parts.hardening import Hardening
from duhem.material.frameworks.surface.shape import YieldShape
from duhem.material.record.architecture import Architecture

_RESIDUAL_SCALE = 0.1
"""At a tip, the unknowns grow to many times the strain, and so does their rounding."""


@dataclass(frozen=True)
class Outcome:
    """Of a step. The force is that on ε."""

    guess: Sym
    residual: Sym
    force: Sym
    internal: dict[str, Sym]
    energy: Sym
    dissipation: Sym


class SurfacePoint:
    """The state holds strains that are `strain_unit` times those here. c is `energy_unit` times a
    learned modulus."""

    def __init__(
        self,
        registry: Registry,
        architecture: Architecture,
        scales: Scales,
        declared: Declarations,
        strain_unit: Sym = 1,
        energy_unit: Sym = 1,
    ) -> None:
        has, backs = architecture.mechanisms, architecture.states - 1
        self._declared, self._unit = declared, strain_unit
        self.modulus = energy_unit * registry.positive("modulus", 1.0)
        self._shape = YieldShape(registry, architecture)
        network = ISNN(convex_monotone=1, width=1, layers=1, gain=0.05)
        self._flow = Flow(registry, replace(architecture, states=1), scales, np.ones(1), network)
        self._hardening = Hardening(registry, scales, np.ones(1), width=3)
        # With less dilatancy than friction, stored hardening could exceed the plastic work.
        self._stores = "dilatancy" not in has
        self._force_unit = registry.fixed("force_scale", scales.elastic_share)

        self._moduli = self._recall = np.zeros(backs)
        if backs:
            rates = np.geomspace(0.7, 0.7 / scales.elastic_share, backs)
            moduli = 0.2 * scales.elastic_share * rates
            self._moduli = registry.gate("kinematic") * registry.positive("back_moduli", moduli)
            if "recovery" in has:
                self._recall = registry.gate("recovery") * registry.positive("recall", rates)
        self._fading = {
            name: (registry.gate(name), _rising(registry, name))
            for name in ("softening", "damage")
            if name in has
        }
        if "damage" in has:
            # Coupon tests have one triaxiality in tension, and its opposite in compression.
            weights = registry.free if scales.poisson is None else registry.fixed
            self._wear_rate = weights("wear_rate", np.zeros(3))

        def internal(name: str, *components: str) -> Sym:
            return declared.internal(name, components) * (1 / strain_unit)

        self._kappa = np.append(internal("plastic", *numbered(6 - self._shape.is_cylinder)), 0)[:6]
        self._slip = internal("slip")
        self._backs = np.array([internal(f"back_{j}", *numbered(5)) for j in numbered(backs)])
        self._backs = self._backs.reshape(backs, 5)
        self._wear = internal("wear") if "damage" in has else 0

    def step(self, strain: Sym, stiffness_beside: Sym = 0) -> Outcome:
        """`stiffness_beside` is that of any spring in parallel, over c.

        The unknowns are a point on the ray through the new (ρ, m), whose distance from the old
        surface stands for the slip. On a cylinder that is the trial ρ itself. A negative ρ is what
        remains of the return at a tip. A section that is not round adds a deviator along the new s.
        """
        shape, flow, p = self._shape, self._flow, self._slip
        trial, old_limit = strain - self._kappa, self._limit(p)
        z = unknowns(5 * (not shape.is_round) + 2 - shape.is_cylinder)
        signed, mean = (z[-1], 0) if shape.is_cylinder else z[-2:]
        size = signed if shape.is_cylinder else maximum(signed, 0)

        gauge = shape.gauge(size, mean)
        excess, slip, _ = (_one(x) for x in flow.finish(np.array([gauge - old_limit]), Start()))
        limit = self._limit(p + slip)
        if shape.is_cylinder:
            radius, shrink = limit + excess, 0
        else:
            flowing = gauge - old_limit
            shrink = select(flowing, (limit + excess) / select(flowing, gauge, 1), 1)
            radius = shrink * size + (signed - size)

        kept = 1 / (1 + self._recall * slip)
        stiffness = 1 + self._moduli @ kept
        relative = trial[:5] - (self._moduli * kept) @ self._backs
        direction = relative if shape.is_round else z[:5]
        reach, normal = shape.size(direction), shape.normal(direction)
        by_size, by_mean = shape.slopes(size, mean)
        normality = shape.normality(size, mean)
        asked = stiffness * slip * by_size
        drop = asked if shape.is_cylinder else minimum(asked, reach)
        change = np.append(drop / stiffness * normal, slip * normality * by_mean)

        residual = [radius + asked - reach]
        if not shape.is_round:
            residual[:0] = direction + drop * (normal - direction * (1 / reach)) - relative
        if not shape.is_cylinder:
            residual.append(shrink * mean + change[5] - trial[5])

        elastic, backs = trial - change, kept[:, None] * (self._backs + change[:5])
        squares = (backs * backs).sum(axis=1)
        stored = (elastic @ elastic + self._moduli @ squares) / 2
        resisted = limit + maximum(excess, 0)
        if self._stores:
            stored = stored + self._hardening.energy(np.array([p + slip]))
            resisted = self._threshold(p + slip) + maximum(excess, 0)
        resisted = normality * resisted + (1 - normality) * maximum(by_size * shrink * size, 0)
        lost = maximum(slip, 0) * (resisted + (self._moduli * self._recall) @ squares)

        new = {"plastic": (self._kappa + change)[: 6 - shape.is_cylinder], "slip": p + slip}
        new |= {f"back_{j + 1}": back for j, back in enumerate(backs)}
        was_intact = intact = self._share_left("damage", self._wear)
        if "damage" in self._fading:
            new["wear"] = self._wear + slip * self._wearing(elastic)
            intact = self._share_left("damage", new["wear"])
        new = {name: self._unit * value for name, value in new.items()}
        if "damage" in self._fading:
            self._declared.internal("damage")
            new["damage"] = 1 - intact
        if self._fading:
            before, after = (by_size * normal @ (self._moduli @ x) for x in (self._backs, backs))
            fall = was_intact * (old_limit + before) - intact * (limit + after)
            fall = fall - stiffness_beside * by_size * normal @ change[:5]
            scale = was_intact * (old_limit + absolute(before))
            new |= strength_loss(self._declared, select(slip, fall / scale, 0))
        return Outcome(
            guess=self._guess(trial, old_limit),
            residual=_RESIDUAL_SCALE * np.array(residual),
            force=self.modulus * intact * elastic,
            internal=new,
            energy=self.modulus * intact * stored,
            dissipation=self.modulus
            * (was_intact * lost + maximum(was_intact - intact, 0) * maximum(stored, 0)),
        )

    def rule(self, strain: Sym) -> dict[str, list[Expr]]:
        """After `step`. What is not normal to the surface is linear in the forces and in ṗ."""
        layout, shape = self._declared.state, self._shape
        intact = self._share_left("damage", self._wear)
        unit = self._unit / (self.modulus * intact)
        forces, rates = (
            layout.split(inputs(name, layout.size)[None]) for name in ("force", "rate")
        )
        k = {name: unit * value[0] for name, value in forces.items()}
        on_backs = np.array([k[f"back_{j}"] for j in numbered(len(self._backs))]).reshape(-1, 5)
        on_mean = np.append(k["plastic"], 0)[5]
        gauge = shape.gauge(shape.size(k["plastic"][:5] + on_backs.sum(axis=0)), on_mean)
        limit = self._threshold(self._slip) if self._stores else self._limit(self._slip)
        excess = gauge + k["slip"][0] - limit

        elastic = strain - self._kappa
        here = shape.size(elastic[:5] - self._moduli @ self._backs), elastic[5]
        drift = (shape.normality(*here) - 1) * shape.slopes(*here)[1] * on_mean
        drift = drift - self._recall @ (self._backs * on_backs).sum(axis=1)
        if "damage" in self._fading:
            drift = drift + self._wearing(elastic) * k["wear"][0]
        potential = self._flow.potential(np.array([excess]))
        potential = potential + rates["slip"][0, 0] / self._unit * drift
        return {"potential": flatten(self.modulus * intact * potential), "excess": flatten(excess)}

    def _guess(self, trial: Sym, limit: Sym) -> Sym:
        """A return along the ray to the origin."""
        shape, relative = self._shape, trial[:5] - self._moduli @ self._backs
        point = np.array([shape.size(relative), trial[5]])
        gauge = shape.gauge(*point)
        by_size, by_mean = shape.slopes(*point)
        stiffness = (1 + self._moduli.sum()) * by_size**2 + shape.normality(*point) * by_mean**2
        excess = gauge - limit
        wanted = limit + self._flow.guess(np.array([excess]), stiffness + 1e-9, Start())[0]
        if shape.is_cylinder:
            point = np.array([wanted])
        else:
            point = point * select(excess, wanted / select(excess, gauge, 1), 1)
        return point if shape.is_round else np.append(relative, point)

    def _limit(self, slip: Sym) -> Sym:
        """y"""
        return self._threshold(slip) + self._hardening.rise(np.array([slip]))[0]

    def _threshold(self, slip: Sym) -> Sym:
        return self._flow.thresholds[0] * self._share_left("softening", slip)

    def _share_left(self, mechanism: str, slip: Sym) -> Sym:
        """It falls from 1, and stays above a positive limit."""
        if mechanism not in self._fading:
            return 1
        gate, network = self._fading[mechanism]
        return 1 / (1 + gate * network.rise(slip / self._hardening.slip_unit)[0])

    def _wearing(self, elastic: Sym) -> Sym:
        """r, from the triaxiality and the elastic energy."""
        squares, mean = elastic[:5] @ elastic[:5], elastic[5]
        triaxiality = mean / sqrt(squares + mean * mean / 16 + 1e-16)
        energy = log(0.01 + (squares + mean * mean) / self._force_unit**2)
        return exp(self._wear_rate @ np.array([triaxiality / 3, triaxiality**2 / 10, energy / 3]))


def _rising(registry: Registry, name: str) -> Potential:
    """Its slope is a sum of sigmoids that start at different paces."""
    network = ISNN(convex_monotone=1, width=3, layers=1, gain=0.1)
    network.spread(onsets=(0.0, 0.0, 2.0), slopes=(8.0, 2.0, 1.0))
    return registry.potential(name, network)


def _one(value: Sym) -> Sym:
    return None if value is None else value[0]
