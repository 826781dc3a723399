"""One step of a whole material, with any coupled points, and the range that it reaches."""

import numpy as np

from duhem.export.file.update.builder import Value
from duhem.export.file.update.local import Attempt, Changes, Local, changed, divided, newton
from duhem.export.file.update.rows import Scope
from duhem.material.equations import assembly
from duhem.material.equations.monitor import DISSIPATION
from duhem.material.equations.program import Program
from duhem.material.equations.step import DT


class Step:
    """`scope` has the strain, the state, dt and any other inputs."""

    def __init__(self, scope: Scope, program: Program, state: Value) -> None:
        e, builder, self._program = program.equations, scope.builder, program
        self._points = _Points(scope, program, state) if program.assembly else None
        if self._points:
            scope = scope.given(totals=(self._points.totals, len(self._points.measures) + 2))
        self._whole = Local(scope, e)
        ratio, *watched = program.monitor.replaced(DISSIPATION, e.dissipation[0]).outputs
        outputs = [*e.stress, *e.energy, *e.dissipation, ratio, *e.new_state, *watched]
        found, own = self._whole.scope.rows(outputs), 9 + len(e.new_state)
        self.good = self._whole.solved
        if self._points:
            found = builder.joined(
                [found[0:own], self._points.new_state, found[own : len(outputs)]]
            )
            self.good &= self._points.solved
        self.good &= found.finite()
        self.results, self.new_state = found[0:9], found[9 : 9 + program.state.size]
        """The first has the stress, the energy, the dissipation and the range ratio."""

    def along(self, strain: Value, state: Value | None) -> list[Value]:
        """The change of the stress, along six changes of the strain and of the model's own state.
        With the latter, that of its new state follows."""
        e = self._program.equations
        changes: Changes = {"strain": (strain, 6)}
        if state is not None:
            changes["state"] = state[0 : e.state.size], e.state.size
        more = []
        if self._points:
            force, *more = self._points.along(changes, state)
            changes["totals"] = force, len(self._points.measures)
        if state is None:
            return [self._whole.along(e.stress, changes, 6)]
        found = self._whole.along(e.stress + e.new_state, changes, 6)
        return [found[0:6], strain.builder.joined([found[6 : 6 + e.state.size], *more])]


class _Points:
    """material/equations/assembly.py has their equations."""

    def __init__(self, scope: Scope, program: Program, state: Value) -> None:
        assert program.assembly
        self._assembly = points = program.assembly
        self._scope, builder, law = scope, scope.builder, points.law
        self.measures, self._maps = points.measures, program.weights[assembly.MAPS]
        self._first, self._end = program.equations.state.size, program.own_state.size
        self._length, shared = state.size(3), points.shared
        zeros = scope.zeros + np.zeros((1, 1, points.points, 1))
        parameters = np.fromiter(points.parameter_values(program.weights).T, object)
        given = {
            "state": (self._each(state, 1), law.state.size),
            "dt": (scope.rows([DT]) + zeros, 1),
        }
        if points.conditions:
            given["external"] = scope.rows(list(points.conditions)) + zeros, len(points.conditions)
        inner = Scope(builder, {"parameters": parameters}, zeros).given(False, **given)
        strains = self._strains(scope.rows(self.measures), slice(shared, None), 1)

        def solve(w: Value | None) -> tuple[Local, Value]:
            strain = strains if w is None else strains + self._strains(w, slice(shared), 1)
            local = Local(inner.given(strain=(strain, len(law.stress))), law)
            return local, (~local.solved).number().sum(2) < 0.5

        def attempt(w: Value) -> Attempt:
            local, good = solve(w)
            force = (
                self._forces(local.scope.rows(law.stress), slice(shared), 1) + w * assembly.SPRING
            )
            return force, good, lambda: -divided(self._matrix(local.stiffness()), force, shared, 1)

        w, balanced = None, scope.zeros < 1.0
        if shared:
            limits = assembly.TOLERANCE, assembly.MAX_EVALUATIONS
            w, balanced = newton(state[self._end - shared : self._end], attempt, *limits, True)
        self._law, good = solve(w)
        found = self._law.scope.rows(law.energy + law.dissipation + law.stress + law.new_state)
        size = len(law.stress)
        energy, lost = found[0:1].sum(2), found[1:2].sum(2)
        energy += 0.0 if w is None else (w * w).sum() * (assembly.SPRING / 2)
        force = self._forces(found[2 : 2 + size], slice(shared, None), 1)
        self.solved, self.totals = good & balanced, builder.joined([force, energy, lost])
        self.new_state = self._state(found[2 + size : 2 + size + law.state.size], w, 1)

    def along(self, changes: Changes, state: Value | None) -> list[Value]:
        """The change of their force on the measures and, given that of the state, of their own."""
        law, shared = self._assembly.law, self._assembly.shared
        size = len(law.stress)
        strain = self._strains(
            changed(self._scope.given(), self.measures, changes), slice(shared, None), 6
        )
        moduli, w = self._law.stiffness(), None
        others = {} if state is None else {"state": (self._each(state, 6), law.state.size)}

        def stress(of: Value) -> Value:
            if others:
                return self._law.along(law.stress, {"strain": (of, size)} | others, 6)
            return (moduli("Unsqueeze", [2]) * of)("ReduceSum", [1], keepdims=0)

        if shared:
            w = -divided(
                self._matrix(moduli), self._forces(stress(strain), slice(shared), 6), shared, 6
            )
            strain += self._strains(w, slice(shared), 6)
        if not others:
            return [self._forces(stress(strain), slice(shared, None), 6)]
        found = self._law.along(law.stress + law.new_state, {"strain": (strain, size)} | others, 6)
        force = self._forces(found[0:size], slice(shared, None), 6)
        return [force, self._state(found[size : size + law.state.size], w, 6)]

    def _each(self, state: Value, directions: int) -> Value:
        """The points' part of a whole state, with the points on their own axis."""
        own = state[self._first : self._end - self._assembly.shared]
        return own.reshape(self._assembly.points, -1, directions, self._length)(
            "Transpose", perm=[1, 2, 0, 3]
        )

    def _state(self, each: Value, w: Value | None, directions: int) -> Value:
        """The reverse, with w."""
        own = each("Transpose", perm=[2, 0, 1, 3]).reshape(-1, directions, 1, self._length)
        return own if w is None else own.builder.joined([own, w])

    def _strains(self, x: Value, columns: slice, directions: int) -> Value:
        maps = self._maps[:, columns].transpose(2, 0, 1)
        flat = x.builder.node(
            "MatMul", maps.reshape(-1, maps.shape[2]), x.reshape(maps.shape[2], -1)
        )
        return flat.reshape(*maps.shape[:2], directions, self._length)(
            "Transpose", perm=[0, 2, 1, 3]
        )

    def _forces(self, stress: Value, columns: slice, directions: int) -> Value:
        maps = self._maps[:, columns].transpose(1, 2, 0)
        flat = stress("Transpose", perm=[0, 2, 1, 3]).reshape(maps[0].size, -1)
        return stress.builder.node("MatMul", maps.reshape(len(maps), -1), flat).reshape(
            -1, directions, 1, self._length
        )

    def _matrix(self, moduli: Value) -> Value:
        """The stiffness of the shared unknowns."""
        shared, node = self._assembly.shared, moduli.builder.node
        maps = self._maps[:, :shared]
        each = moduli("Transpose", perm=[2, 0, 1, 3]).reshape(len(maps), *[maps.shape[2]] * 2, -1)
        half = node("MatMul", maps[:, None], each).reshape(maps[:, 0].size, -1)
        whole = node("MatMul", maps.swapaxes(0, 1).reshape(shared, -1), half)
        return (
            whole.reshape(shared, shared, 1, -1) + assembly.SPRING * np.eye(shared)[..., None, None]
        )
