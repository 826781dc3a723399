"""The audit of a material: what it guarantees, measured from outside through the contract."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from duhem.base.arrays import Array
from duhem.material.checks.random_paths import heated_in_turns, random_paths, refined, with_heating
from duhem.material.contract import ROOM_TEMPERATURE, Material, Step, depends_on_temperature, heated
from duhem.material.data.dataset import Dataset
from duhem.material.data.scales import Range
from duhem.material.driving.replay import errors, replay
from duhem.material.record.record import Record
from duhem.material.tensors import deviator, log_strain, log_stress, norm, pack, unpack

REACH = 3.0
_FURTHEST = 4.0
"""The shape of a stretch of 26. Much past it, rounding alone breaks the limits."""
PATHS, STEPS = 24, 200
_SAMPLED = 1200
"""How many of the paths' steps are repeated with tangents."""
_NORMALS = 60
_SPAN = 30.0
"""Kelvin about room temperature, for a material that does not say which it knows."""


@dataclass(frozen=True)
class Finding:
    name: str
    value: float | None
    """None if it could not be measured, or was not finite."""
    limit: float | None
    """None for a figure that is only reported."""
    passed: bool | None
    meaning: str


def _judge(name: str, value: Any, limit: float | None, meaning: str) -> Finding:
    finite = value is not None and bool(np.isfinite(value))
    passed = None if limit is None else finite and bool(value <= limit)
    return Finding(name, float(value) + 0.0 if finite else None, limit, passed, meaning)


def _gap(ours: Array, theirs: Array) -> float:
    return float(np.abs(ours - theirs).max() / max(np.abs(theirs).max(), 1e-300))


@np.errstate(all="ignore")
def audit(
    material: Material,
    covered: Range,
    seed: int = 0,
    other_runtime: Material | None = None,
    equilibrium: Material | None = None,
    isotropic: bool = True,
) -> list[Finding]:
    """Findings on paths out to `REACH` times `covered`, and as far in any temperature.

    `equilibrium` is the hyperelastic part that a learned model claims to be polyconvex.
    """
    probed = replace(covered, shape=min(covered.shape, max(_FURTHEST, covered.shape) / REACH))
    far = random_paths(probed, REACH, PATHS, STEPS, seed)
    near = random_paths(covered, 1, PATHS, STEPS, seed)
    if depends_on_temperature(material):
        low, high = Record.of(material).temperatures or ROOM_TEMPERATURE + np.array([-_SPAN, _SPAN])
        beyond = (REACH - 1) / 2 * (high - low)
        far = heated_in_turns(
            with_heating(far, material, max(low - beyond, low / REACH), high + beyond, seed)
        )
        near = with_heating(near, material, low, high, seed)
    probe = _Probe(material, far, seed)
    findings = [
        *probe.laws_of_nature(),
        *probe.invariance(isotropic),
        *probe.numerics(covered.shape),
    ]
    if equilibrium is not None:
        rest = equilibrium.initial_state(len(probe.F))
        softest = probe.softest_wave(equilibrium.update(probe.F, rest, 1.0, **probe.heat))
        meaning = "most negative wave stiffness of the equilibrium energy"
        findings.append(_judge("polyconvexity", max(-softest.min(), 0), 1e-9, meaning))
    if other_runtime is not None:
        F = probe.nearby(covered.shape)
        ours, other = (
            one.update(F, probe.state, probe.dt, **probe.heat) for one in (material, other_runtime)
        )
        gaps = [_gap(getattr(other, k), getattr(ours, k)) for k in ("S", "state", "dP_dF")]
        findings.append(_judge("runtimes", np.max(gaps), 1e-8, "onnxruntime against native"))

    reach = norm(deviator(log_strain(probe.F))) / covered.shape
    lost = reach[(probe.softest_wave(probe.step) < -1e-9) & probe.step.converged]
    meaning = "least share of the shape range at which it was lost" if len(lost) else "never lost"
    return [
        *findings,
        _step_dependence(material, near),
        _judge("ellipticity", lost.min() if len(lost) else None, None, meaning),
    ]


def _step_dependence(material: Material, data: Dataset) -> Finding:
    fine = replay(material, refined(data, 4)).S[3::4]
    moved = errors(replace(data, S=fine), replay(material, data).S).get("deviatoric_error")
    meaning = f"% change of the deviatoric stress from {STEPS} to {4 * STEPS} steps, within range"
    return _judge("step dependence", moved, None, meaning)


class _Probe:
    """A material's response to paths, and a sample of their steps."""

    def __init__(self, material: Material, data: Dataset, seed: int) -> None:
        self.material, self.data, self.rng = material, data, np.random.default_rng(seed)
        self.response = replay(material, data, keep_states=True)
        rows = self.rng.choice(len(data), _SAMPLED, replace=False)
        states: Any = self.response.old_state
        self.F, self.state, self.dt = (
            self._rotations(_SAMPLED) @ data.F[rows],
            states[rows],
            data.dt[rows],
        )
        self.heat = heated(material, data.temperature, rows)
        self.step = material.update(self.F.copy(), self.state.copy(), self.dt, **self.heat)

    def _rotations(self, n: int) -> Array:
        return np.asarray(Rotation.random(n, rng=self.rng).as_matrix())

    def nearby(self, strain: float) -> Array:
        """The sample's F, moved off the yield points that pauses end on: they have no tangent."""
        return self.F + 1e-3 * strain * self.rng.normal(size=self.F.shape)

    def laws_of_nature(self) -> Iterator[Finding]:
        data, response = self.data, self.response
        state = self.material.initial_state(_SAMPLED)
        stress = []
        rest = np.tile(np.eye(3), (_SAMPLED, 1, 1))
        for dt in (0, self.dt.min(), self.dt.max(), 1e3 * self.dt.max()):
            step = self.material.update(rest, state, dt, tangent=False, **self.heat)
            state = step.state
            stress.append(np.abs(step.S).max() / np.abs(response.S).max())
        yield _judge("stress at rest", np.max(stress), 1e-10, "relative to the largest stress")

        # In the Green strain, the trapezoid rule would fail at a rubber's stretches.
        pair = log_strain(data.F), log_stress(data.F, unpack(response.S))
        E, S = (x.reshape(PATHS, -1, 3, 3) for x in pair)
        mean = S - np.diff(S, axis=1, prepend=0.0) / 2
        work = np.sum(mean * np.diff(E, axis=1, prepend=0.0), axis=(2, 3))
        energy, dissipation = (
            x.reshape(PATHS, -1) for x in (response.energy, response.dissipation)
        )
        if self.heat:
            # Every second step only heats. It takes in −η ΔT, which stands beside the work.
            work[:, ::2] = (np.diff(energy, axis=1, prepend=0.0) + dissipation)[:, ::2]
        gross = np.abs(work).sum(axis=1, keepdims=True)
        lowest = max(-response.dissipation.min(), 0) / gross.max()
        yield _judge("dissipation", lowest, 0, "most negative of any step, relative to the work")
        lowest = max(-response.energy.min(), 0) / gross.max()
        yield _judge("free energy", lowest, 1e-9, "most negative, relative to the work")
        # The limit leaves room for the trapezoid rule.
        lowest = max(-(work.cumsum(axis=1) / gross).min(), 0)
        yield _judge("net work", lowest, 1e-3, "most given out, as a share of the path's work")
        if self.heat:
            # Over any stretch of a path, with the most work that a step's two stresses allow.
            doubt = np.abs(np.sum((S - mean) * np.diff(E, axis=1, prepend=0.0), axis=(2, 3)))
            lost = np.pad((work + doubt).cumsum(axis=1) - energy, [(0, 0), (1, 0)]) / gross
            meaning = "most by which ψ outgrows the work less η ΔT, as a share of the path's work"
            excess = (np.maximum.accumulate(lost, 1) - lost).max()
            yield _judge("inequality under heating", excess, 1e-3, meaning)
        missing = np.abs(work.cumsum(axis=1) - energy - dissipation.cumsum(axis=1)) / gross
        meaning = "% of a path's work that is neither stored nor dissipated"
        yield _judge("energy balance", 100 * missing.max(), None, meaning)

    def invariance(self, isotropic: bool) -> Iterator[Finding]:
        data, S = self.data, self.response.S
        spun = replay(self.material, replace(data, F=self._rotations(len(data)) @ data.F)).S
        yield _judge("objectivity", _gap(spun, S), 1e-8, "change of S under rigid rotation")
        Q = self._rotations(PATHS)[data.path]
        turned = pack(Q @ unpack(replay(self.material, replace(data, F=data.F @ Q)).S) @ Q.mT)
        limit = 1e-8 if isotropic else None
        yield _judge("isotropy", _gap(turned, S), limit, "change of S when the material is turned")
        if self.material.rate_independent and data.time is not None:
            slow = replay(self.material, replace(data, time=1e6 * data.time)).S
            yield _judge(
                "rate independence", _gap(slow, S), 1e-12, "change of S at 1e6 times the time"
            )

    def numerics(self, strain: float) -> Iterator[Finding]:
        update: Callable[..., Step] = partial(self.material.update, **self.heat)
        F, state, dt, step = self.F, self.state, self.dt, self.step
        instant = update(F, state, 0.0)
        sound = [
            self.response.converged,
            step.converged,
            instant.converged & np.isfinite(norm(instant.S)),
        ]
        failures = np.count_nonzero(~np.concatenate(sound))
        yield _judge("convergence", failures, 0, "updates that failed, those at dt = 0 included")

        # Differences fail next to a yield point. A wrong tangent shows at all three neighbours.
        misses = []
        for h in strain * np.array([1e-5, 1e-6, 1e-7]):
            near, direction = self.nearby(strain), self.rng.normal(size=F.shape)
            exact = np.einsum("nijkl,nkl->nij", update(near, state, dt).dP_dF, direction)
            ahead, behind = (update(near + s * direction, state, dt, False).P for s in (h, -h))
            misses.append(norm((ahead - behind) / (2 * h) - exact) / norm(exact).max())
        miss = float(np.min(misses, axis=0).max())
        yield _judge("tangent", miss, 1e-5, "dP_dF against central differences")
        if self.material.symmetric_tangent:
            miss = _gap(step.dP_dF.transpose(0, 3, 4, 1, 2), step.dP_dF)
            yield _judge("tangent symmetry", miss, 1e-6, "dP_dF against its transpose")

        spoilt = F.copy()
        spoilt[::3] *= -1
        spoilt[1::6] = np.nan
        bad, arguments = ~(np.linalg.det(spoilt) > 0), (spoilt.copy(), state.copy())
        again = update(*arguments, dt)
        touched = (again.S != step.S).any(axis=(1, 2)) | (again.converged != step.converged)
        wrong = np.where(bad, again.converged | ~np.isfinite(norm(again.P)), touched)
        meaning = "points misreported or changed when others are inverted or NaN"
        yield _judge("isolation", np.count_nonzero(wrong), 0, meaning)
        pairs = zip(arguments, (spoilt, state), strict=True)
        changed = sum(not np.array_equal(*pair, equal_nan=True) for pair in pairs)
        changed += np.shares_memory(again.state, arguments[1])
        yield _judge("purity", changed, 0, "arguments changed or handed back")

    def softest_wave(self, step: Step) -> Array:
        """The acoustic tensor's least eigenvalue over some normals, relative to the stiffness."""
        normals = self._rotations(_NORMALS)[:, 0]
        A = np.nan_to_num(step.dP_dF)
        acoustic = np.einsum(
            "niJkL,mJL->nmik", A, normals[:, :, None] * normals[:, None], optimize=True
        )
        softest = np.linalg.eigvalsh(acoustic + acoustic.mT)[..., 0].min(axis=1)
        return np.asarray(softest / (2 * np.abs(A).max(axis=(1, 2, 3, 4)) + 1e-300))
