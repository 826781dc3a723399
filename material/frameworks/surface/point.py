"""One backward-Euler step of a point with a learned yield surface.

    ψ = c ω(q) (|ε − κ|²/2 + Σ c_j |α_j|²/2 + H(p)),    ξ = ε − κ − Σ c_j α_j
    g(ξ) ≤ y(p),    κ̇ = ṗ (∂g/∂s, η ∂g/∂m),    α̇_j = dev κ̇ − b_j(α_j) ṗ α_j,    q̇ = ṗ r(ε − κ)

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
        self.modulus = energy_unit * registry.varying("modulus", 1.0)
        self._shape = YieldShape(registry, architecture)
        network = ISNN(convex_monotone=1, width=1, layers=1, gain=0.05)
        self._flow = Flow(registry, replace(architecture, states=1), scales, np.ones(1), network)
        # Cyclic coupon tests level off, and must not be taken to harden for ever.
        self._hardening = Hardening(registry, scales, np.ones(1), 3, scales.poisson is None)
        # With less dilatancy than friction, stored hardening could exceed the plastic work.
        self._stores = "dilatancy" not in has
        self._force_unit = registry.fixed("force_scale", scales.elastic_share)

        self._moduli = self._recall = self._onsets = np.zeros(backs)
        if backs:
            rates = np.geomspace(0.7, 0.7 / scales.elastic_share, backs)
            moduli = 0.2 * scales.elastic_share * rates
            self._moduli = registry.gate("kinematic") * registry.varying("back_moduli", moduli)
            if "recovery" in has:
                self._recall = registry.gate("recovery") * registry.varying("recall", rates)
                self._onsets = registry.free("recall_onsets", np.full(backs, 0.5)) ** 2
        self._fading = {
            name: (registry.gate(name), _rising(registry, name))
            for name in ("softening", "damage")
            if name in has
        }
        self._plateau: Sym = None
        if "plateau" in has:
            first = 0.2 * scales.elastic_share
            self._plateau = registry.gate("plateau") * registry.varying("plateau", first)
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
        self._old = {
            name: internal(name, *components)
            for name, mechanism, components in (
                ("straight", "plateau", numbered(backs)),
                ("sheared", "softening", ()),
                ("wear", "damage", ()),
            )
            if mechanism in has
        }
        """The sizes of the α_j had all flow gone one way, the slip in shear, and q."""

    def step(self, strain: Sym, stiffness_beside: Sym = 0) -> Outcome:
        """`stiffness_beside` is that of any spring in parallel, over c.

        The unknowns are a point on the ray through the new (ρ, m), whose distance from the old
        surface stands for the slip. On a cylinder that is the trial ρ itself. A negative ρ is what
        remains of the return at a tip. A section that is not round adds a deviator along the new s.
        """
        shape, trial = self._shape, strain - self._kappa
        old_limit = self._threshold(self._old) + self._rise(self._slip)
        z = unknowns(5 * (not shape.is_round) + 2 - shape.is_cylinder)
        signed, mean = (z[-1], 0) if shape.is_cylinder else z[-2:]
        size = signed if shape.is_cylinder else maximum(signed, 0)
        gauge = shape.gauge(size, mean)
        (excess,), (slip,), _ = self._flow.finish(np.array([gauge - old_limit]), Start())

        heading = shape.normal(trial[:5] - self._moduli @ self._backs)
        recall = self._recall_at(((self._backs + slip * heading) ** 2).sum(axis=1), slip)
        kept = 1 / (1 + recall * slip)
        stiffness = 1 + self._moduli @ kept
        relative = trial[:5] - (self._moduli * kept) @ self._backs
        direction = relative if shape.is_round else z[:5]
        reach, normal = shape.size(direction), shape.normal(direction)
        (by_size, by_mean), normality = shape.slopes(size, mean), shape.normality(size, mean)
        asked = stiffness * slip * by_size
        drop = asked if shape.is_cylinder else minimum(asked, reach)
        shear = drop / stiffness
        change = np.append(shear * normal, slip * normality * by_mean)
        elastic, backs = trial - change, kept[:, None] * (self._backs + change[:5])

        new = {name: old + shear for name, old in self._old.items()}
        if "straight" in new:
            new["straight"] /= 1 + self._recall_at(new["straight"] ** 2, slip) * slip
        if "wear" in new:
            new["wear"] = self._old["wear"] + slip * self._wearing(elastic)
        threshold = self._threshold(new)
        limit = threshold + self._rise(self._slip + slip)
        if shape.is_cylinder:
            radius, residual = limit + excess, [limit + excess + asked - reach]
        else:
            flowing = gauge - old_limit
            shrink = select(flowing, (limit + excess) / select(flowing, gauge, 1), 1)
            radius = shrink * size
            residual = [
                radius + (signed - size) + asked - reach,
                shrink * mean + change[5] - trial[5],
            ]
        if not shape.is_round:
            residual[:0] = direction + drop * (normal - direction * (1 / reach)) - relative

        squares = (backs * backs).sum(axis=1)
        stored = (elastic @ elastic + self._moduli @ squares) / 2
        if self._stores:
            stored = stored + self._hardening.energy(np.array([self._slip + slip]))
        resisted = (threshold if self._stores else limit) + maximum(excess, 0)
        resisted = normality * resisted + (1 - normality) * maximum(by_size * radius, 0)
        lost = maximum(slip, 0) * (resisted + (self._moduli * recall) @ squares)
        was_intact, intact = (self._share_left("damage", x.get("wear")) for x in (self._old, new))
        lost = was_intact * lost + maximum(was_intact - intact, 0) * maximum(stored, 0)

        new |= {"plastic": (self._kappa + change)[: 6 - shape.is_cylinder]}
        new |= {"slip": self._slip + slip} | {f"back_{j + 1}": x for j, x in enumerate(backs)}
        new = {name: self._unit * value for name, value in new.items()}
        if "wear" in new:
            self._declared.internal("damage")
            new["damage"] = 1 - intact
        # On von Mises' surface, a plateau takes away no more than the back stresses add.
        if self._fading or ("straight" in new and not (shape.is_round and shape.is_cylinder)):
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
            dissipation=self.modulus * lost,
        )

    def rule(self, strain: Sym) -> dict[str, list[Expr]]:
        """After `step`. What is not normal to the surface is linear in the forces and in ṗ."""
        layout, shape = self._declared.state, self._shape
        modulus = self.modulus * self._share_left("damage", self._old.get("wear"))
        forces, rates = inputs("force", layout.size), inputs("rate", layout.size)
        k = {name: self._unit / modulus * forces[place] for name, place in layout.slices.items()}
        on_backs = np.array([k[f"back_{j}"] for j in numbered(len(self._backs))]).reshape(-1, 5)
        on_mean = np.append(k["plastic"], 0)[5]
        gauge = shape.gauge(shape.size(k["plastic"][:5] + on_backs.sum(axis=0)), on_mean)
        limit = self._threshold(self._old) + (0 if self._stores else self._rise(self._slip))
        excess = gauge + k["slip"][0] - limit

        elastic = strain - self._kappa
        here = shape.size(elastic[:5] - self._moduli @ self._backs), elastic[5]
        by_size, by_mean = shape.slopes(*here)
        drift = (shape.normality(*here) - 1) * by_mean * on_mean
        recall = self._recall_at((self._backs**2).sum(axis=1), 0)
        drift = drift - recall @ (self._backs * on_backs).sum(axis=1)
        if "straight" in k:
            sizes = self._old["straight"]
            drift = drift + (by_size - self._recall_at(sizes**2, 0) * sizes) @ k["straight"]
        if "sheared" in k:
            drift = drift + by_size * k["sheared"][0]
        if "wear" in k:
            drift = drift + self._wearing(elastic) * k["wear"][0]
        potential = self._flow.potential(np.array([excess]))
        potential = potential + rates[layout.slices["slip"]][0] / self._unit * drift
        return {"potential": flatten(modulus * potential), "excess": flatten(excess)}

    def _guess(self, trial: Sym, limit: Sym) -> Sym:
        """A return along the ray to the origin, or to the tip if that is where it ends."""
        shape, relative = self._shape, trial[:5] - self._moduli @ self._backs
        reach, stiffness = shape.size(relative), 1 + self._moduli.sum()

        def returned(size: Sym, shear: Sym) -> tuple[Sym, Sym]:
            """The unknowns for a return from (size, m), and what it takes off the size."""
            gauge, (by_size, by_mean) = shape.gauge(size, trial[5]), shape.slopes(size, trial[5])
            along = shear * by_size**2 + shape.normality(size, trial[5]) * by_mean**2 + 1e-9
            z = self._flow.guess(np.array([gauge - limit]), along, Start())
            if shape.is_cylinder:
                return limit + z, 0
            factor = select(gauge - limit, (limit + z[0]) / select(gauge - limit, gauge, 1), 1)
            slip = self._flow.finish(z, Start())[1][0]
            return factor * np.array([size, trial[5]]), stiffness * slip * by_size

        point = returned(reach, stiffness)[0]
        if not shape.is_cylinder:
            (_, mean), asked = returned(0, 0)
            point = select(asked - reach, np.array([reach - asked, mean]), point)
        return point if shape.is_round else np.append(relative, point)

    def _recall_at(self, squares: Sym, slip: Sym) -> Sym:
        """b_j (b_j |α_j|)^m_j. With m = 0 that is Armstrong and Frederick's rule, and else Ohno and
        Wang's. `squares` are those of the α_j before they recover in this much slip.

        ln b|α| takes one Newton step from its value for m = 0. That errs towards more recovery, so
        that no long step carries α past saturation, from where it would fall back as softening.
        """
        whole = self._recall * slip
        size = log(squares * (self._recall / (1 + whole)) ** 2 + 1e-4) / 2
        part = whole * exp(self._onsets * size)
        size = size - log((1 + part) / (1 + whole)) / (1 + self._onsets * part / (1 + part))
        return self._recall * exp(self._onsets * size)

    def _rise(self, slip: Sym) -> Sym:
        """H′"""
        return self._hardening.rise(np.array([slip]))[0]

    def _threshold(self, state: dict[str, Sym]) -> Sym:
        """y without H′. A plateau is a surplus that the back stresses use up.

        It falls only by slip in shear. At a tip, any fall would give a step several solutions.
        """
        threshold = self._flow.thresholds[0] * self._share_left("softening", state.get("sheared"))
        if self._plateau is None:
            return threshold
        return threshold + maximum(self._plateau - self._moduli @ state["straight"], 0)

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
