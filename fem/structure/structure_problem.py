"""The equilibrium of a supported and loaded body, spread over the ranks."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.core.kernels import Compiler
from duhem.fem.core.reductions import global_max_norm
from duhem.fem.elements.batches import Cells
from duhem.fem.elements.body import Body
from duhem.fem.stepping.newton import TooCoarse
from duhem.fem.stepping.problem import Evaluation
from duhem.fem.structure.conditions import Conditions, Load
from duhem.fem.structure.contact import Touch
from duhem.fem.structure.contact_solver import ContactSolver
from duhem.fem.structure.heating import Heating
from duhem.fem.structure.ordering import Ordering
from duhem.fem.structure.probes import Probes
from duhem.fem.structure.solver_options import Solver
from duhem.fem.structure.spread import Spread
from duhem.fem.structure.surface import FacetGroup
from duhem.fem.structure.system import LinearSystem
from duhem.fem.structure.ties import Ties

_LOOSEST_ACCURACY = 1e-2
"""The largest relative residual at which an iterative solver may stop."""
_PREDICTOR_ACCURACY = 1e-5
"""The relative residual of a predictor's solve. A rough one makes the cells at a grip yield."""
_WILD = 0.1
"""Above this relative residual, an iterate is far from equilibrium."""
_NET_SHARE = 0.005
"""The net force that a solve leaves is about this, times its accuracy and the sum of the sizes of
its loads. It was between 0.001 and 0.02 in blocks, beams and plates."""
_SETTLED, _NEAR = 1e-4, 10
"""A stiffness from below this relative residual also serves the next iteration, if that starts
within this factor of the tolerance. Farther off, points that cease to flow cost an iteration."""


class StructureProblem:
    """A `Problem` whose x is the displacements of this rank's nodes and ghosts, then its modes.

    In a nearly incompressible solid, a Newton step changes volumes at second order, which gives
    huge false pressures. There, the geometric stiffness and the line search use the pressure that
    the last linear solve predicted, as they would in a mixed method. The equilibrium is the same.
    """

    def __init__(
        self,
        body: Body,
        conditions: Conditions,
        heating: Heating,
        ties: Ties | None,
        length: float,
        ordering: Ordering,
        probes: Probes,
        settings: Solver,
        source: str,
        compiler: Compiler,
    ) -> None:
        """Collective, as is `close`, which must follow."""
        self.body, self.conditions, self.length = body, conditions, length
        self.heating, self._ties = heating, ties
        self.comm, self.rate_independent = body.space.mesh.comm, body.material.rate_independent
        self._tolerance, self._nodes, dim = settings.tolerance, ordering.shared, body.basis.dim
        self.nodal = dim * self._nodes.size
        """The number of entries at the start of x that belong to nodes, ghosts included."""
        self.owned = dim * self._nodes.owned
        """The number of entries at the start of x that belong to this rank's own nodes."""
        self.size = self.nodal + len(body.volumes) * body.modes
        fixed = np.flatnonzero(conditions.curve_of[: self.owned] >= 0)
        fixed = np.union1d(fixed, ties.followers) if ties else fixed
        self.free = np.setdiff1d(np.arange(self.owned), fixed, assume_unique=True)
        self.unknowns = np.concatenate([self.free, np.arange(self.nodal, self.size)])
        self._mass = 1 / self._nodes.total
        self.forces = np.zeros(self.nodal)
        """The residual at the nodes in the last trial. At a support it is the reaction."""
        self.curve_values = np.zeros(len(conditions.schedule.tables))
        """The value of each of the schedule's curves in the last trial."""
        self.stresses = np.zeros((0, 3, 3)), np.zeros(0)
        """The body's `mean_stresses` at the last `commit`."""
        self._x = np.zeros(self.size)
        self._cell_values: Array | None = None
        self._force_squares = self._peak_force_squares = 0.0
        self._incompressible = body.incompressible
        self._mixed = body.any_incompressible
        self._expected_pressure = self._committed_pressure = np.zeros(body.volumes.shape)
        """(cells, points) each. They are used only in nearly incompressible cells."""
        self._attempt: Array | None = None
        """The load factors of the increment that is being tried."""
        self._linearised_at = math.inf
        """The relative residual of its last iteration, if that assembled the stiffness."""
        self._node_rows, self.probes = ordering.nodes, probes
        self._checks = 0

        self._pressures = [load for load in conditions.loads if load.axis is None]
        unsymmetric = None
        if self._pressures or not body.material.symmetric:
            unsymmetric = np.full(len(body.volumes), not body.material.symmetric)
            for group in chain(*(load.surface for load in self._pressures)):
                unsymmetric[group.cells] = True
        self.system = LinearSystem(
            body.space,
            self._nodes,
            fixed,
            unsymmetric,
            self._mixed,
            settings,
            source,
            compiler,
            ties,
        )
        self._contact = ContactSolver(self.system)
        self._committed_pushes = [np.zeros_like(touch.gaps) for touch in self._touches()]

    @cached_property
    def masses(self) -> Array:
        return np.where(self.unknowns < self.nodal, self._mass, 0.0)

    def constrain(self, x: Array, load_factors: Array) -> Array:
        self.conditions.prescribe(x := x.copy(), self.conditions.schedule.values(load_factors))
        if self._ties:
            x[: self.nodal] = self._everywhere(x[: self.owned])
        return x

    def evaluate(self, x: Array, load_factors: Array, dt: float) -> Evaluation | None:
        if (residual := self._try(x, load_factors, dt, lasting=True)) is None:
            return None
        if self._attempt is not load_factors:
            self._attempt, self._expected_pressure = load_factors, self._committed_pressure
            self._contact.expected, self._linearised_at = self._committed_pushes, math.inf
        predicts = self._mixed or self.conditions.tools
        relaxed = partial(self._relaxed_residual, residual) if predicts else None
        return Evaluation(residual, self._force_squares, relaxed)

    def trial_residual(self, x: Array, load_factors: Array, dt: float) -> Array | None:
        return self._try(x, load_factors, dt, lasting=False)

    def applied(self, load: Load, group: FacetGroup | Spread) -> Array:
        """(cells, nodes × dim) the forces of a load on a group of its facets, in the last trial."""
        if load.axis is None:
            assert isinstance(group, FacetGroup)
            unit = group.pressure(self._at_nodes(group))
        else:
            unit = group.traction(load.axis)
        return np.asarray(self.curve_values[load.curve] * unit)

    def reactions(self) -> Array:
        """In the last trial: the force that each support applies, the moment of each rotation over
        `length`, and the components of each tool's force."""
        conditions, dim = self.conditions, self.body.basis.dim
        local_sums: list[Any] = [
            self.forces[x.dofs[x.dofs < self.owned]].sum() for x in conditions.supports
        ]
        for turn in conditions.turns:
            levers = np.cross(turn.axis, turn.turned(self.curve_values[turn.curve]))[:, :dim]
            local_sums.append(np.vdot(levers, self.forces[turn.dofs]) / self.length)
        for tool in conditions.tools:
            touches = tool.touches(self._u, self.curve_values)
            forces = (np.tensordot(touch.pushes, touch.normals) for touch in touches)
            local_sums.extend(sum(forces, np.zeros(dim)))
        return np.asarray(self.comm.allreduce(np.array(local_sums)))

    def displacement_sizes(self, x: Array) -> Array:
        """The largest component at any node, and then each component at each probe."""
        largest = global_max_norm(self.comm, x[: self.owned])
        return np.concatenate([[largest], np.abs(self.probes.read(x)).ravel()])

    def correction(
        self, residual: Array, prescribed_change: Array | None, shift: float
    ) -> Array | None:
        relative, newton = self._relative(residual), prescribed_change is None
        kept = newton and self._linearised_at < _SETTLED and relative < _NEAR * self._tolerance
        self._linearised_at = relative if newton and not kept else math.inf
        if not (kept or self._assemble(predicted=True)):
            return None
        self.system.stiffness.is_wild = newton and relative > _WILD
        accuracy = self._accuracy(relative) if newton else _PREDICTOR_ACCURACY
        prescribed_forces: Array | float = 0.0
        if prescribed_change is not None:
            prescribed_forces = self.system.stiffness.unsupported(prescribed_change[: self.owned])
        self.system.stiffness.set_springs(shift * self._mass)
        solve = partial(self._contact.solve, self._touches(), prescribed_change)
        solve = partial(solve if self.conditions.tools else self.system.solve, accuracy=accuracy)
        step = self._solve(residual, solve, prescribed_forces, prescribed_change)
        if step is not None and self._mixed:
            change = step if prescribed_change is None else step + prescribed_change
            self._expected_pressure = self.body.pressure(self._of_cells(change))
        return step

    def linearise(self, reassemble: bool) -> bool:
        self._linearised_at = math.inf
        return not reassemble or self._assemble(predicted=False)

    def is_positive_definite(self, shift: float) -> bool:
        self.system.stiffness.set_springs(shift * self._mass)
        self._checks += 1
        load = np.zeros(self.owned)
        load[self.free] = np.random.default_rng([self.comm.rank, self._checks]).normal(
            size=len(self.free)
        )
        return self.system.is_positive_definite(load)

    def solve_again(self, residual: Array, accuracy: float) -> Array | None:
        return self._solve(residual, partial(self.system.solve, accuracy=accuracy), 0.0, None)

    def accuracy_for(self, residual: Array, error: float) -> float:
        """The supports take up the net force that is left. In a slender or a nearly free part,
        that can be far more than their true change."""
        net = _NET_SHARE * self.comm.allreduce(np.abs(residual).sum())
        return float(max(error / net, _PREDICTOR_ACCURACY)) if net else 1.0

    def overstep(self, start: Array, load_factors: Array) -> float:
        if not (tools := self.conditions.tools):
            return 0.0
        ends = [
            (start[: self.nodal], self.conditions.schedule.values(load_factors)),
            (self._x[: self.nodal], self.curve_values),
        ]
        passes = self.comm.allgather([tool.passage(*ends) for tool in tools])
        ratios, faults = zip(*chain(*passes), strict=True)
        if max(ratios) <= 1 and any(faults):
            raise TooCoarse(max(faults))
        return float(max(ratios))

    def may_buckle(self, dt: float) -> bool:
        return True

    def random_vector(self, seed: int) -> Array:
        """The same on any number of ranks, so that a perfect body always buckles the same way."""
        values = self._node_rows.random(seed, self.body.basis.dim)
        return np.pad(values.ravel()[self.free], (0, self.size - self.nodal))

    def commit(self) -> None:
        self.body.material.commit()
        self.stresses = self.body.mean_stresses()
        if self._mixed:
            self._committed_pressure = self.body.pressure()
        self._committed_pushes = [touch.pushes for touch in self._touches()]
        self._peak_force_squares = max(
            self._peak_force_squares, self.comm.allreduce(self._force_squares)
        )

    def energies(self) -> tuple[float, float]:
        material, volumes = self.body.material, self.body.volumes.ravel()
        mine = np.array([volumes @ material.energy, volumes @ material.dissipated])
        energy, dissipated = self.comm.allreduce(mine).tolist()
        return energy, dissipated

    def save(self) -> Any:
        last_trial = self._x, self.curve_values, self.forces, self.stresses
        history = self._committed_pressure, self._committed_pushes, self._peak_force_squares
        return self.body.material.committed, last_trial, history

    def restore(self, saved: Any) -> None:
        committed, last_trial, history = saved
        self.body.material.return_to(committed)
        self.body.trial = self._cell_values = None
        self._x, self.curve_values, self.forces, self.stresses = last_trial
        self._committed_pressure, self._committed_pushes, self._peak_force_squares = history

    def resume(self, x: Array, load_factors: Array, peak_force: float) -> None:
        """Go on from x, to which the materials have been restored."""
        self._peak_force_squares = peak_force**2
        if self.trial_residual(x, load_factors, 0.0) is not None and self._mixed:
            self._committed_pressure = self.body.pressure()
        self._committed_pushes = [touch.pushes for touch in self._touches()]

    def close(self) -> None:
        self.system.close()
        if self._ties:
            self._ties.close()

    @property
    def _u(self) -> Array:
        """(cells, values) in the last trial."""
        if self._cell_values is None:
            self._cell_values = self._of_cells(self._x)
        return self._cell_values

    def _of_cells(self, x: Array) -> Array:
        basis, modes = self.body.basis, self.body.modes
        u = self.system.stiffness.matrix.taken(basis.numbers, x[: self.nodal], modes)
        u[:, basis.size :] = x[self.nodal :].reshape(len(u), modes)
        return u

    def _try(self, x: Array, load_factors: Array, dt: float, lasting: bool) -> Array | None:
        """A trial is `lasting` if it is likely to be linearised or committed."""
        self._x, self.curve_values = x, self.conditions.schedule.values(load_factors)
        self.body.material.return_to(self.body.material.committed)
        self.body.trial = self._cell_values = None
        self.body.material.temperature = self.heating.at(self.curve_values)
        forces = self.body.forces(self._u, dt, lasting, lasting)
        if forces is None:
            return None
        self._force_squares = float(np.vdot(forces, forces))
        loads = (
            (x.cells, self.applied(load, x)) for load in self.conditions.loads for x in load.surface
        )
        for cells, applied in chain(loads, map(Touch.nodal, self._touches())):
            forces[cells, : applied.shape[1]] -= applied
            self._force_squares += float(np.vdot(applied, applied))
        own, residual = self._collect(forces)
        self.forces = np.concatenate([own, np.zeros(self.nodal - self.owned)])
        return residual

    def _solve(
        self,
        residual: Array,
        solve: Callable[[Array], Array | None],
        prescribed_forces: Array | float,
        prescribed_change: Array | None,
    ) -> Array | None:
        """The modes are solved for cell by cell, and only the nodes by the linear solver."""
        body, nodes = self.body, self.body.basis.numbers
        mode_forces = residual[len(self.free) :].reshape(len(nodes), body.modes)
        load = np.zeros(self.owned)
        load[self.free] = residual[: len(self.free)]
        if body.modes:
            load += self._at_own_nodes(body.condense_forces(mode_forces))
        if (solution := solve(-load - prescribed_forces)) is None:
            return None
        step = self._everywhere(solution)
        moved = step if prescribed_change is None else step + prescribed_change[: self.nodal]
        moved = self.system.stiffness.matrix.taken(nodes, moved)
        return np.concatenate([step, body.recover_modes(moved, mode_forces).ravel()])

    def _everywhere(self, own: Array) -> Array:
        """From this rank's own entries, those of its ghosts and of any tied nodes too."""
        own = self._ties.spread(own) if self._ties else own
        return self._nodes.everywhere(own.reshape(-1, self.body.basis.dim)).ravel()

    def _assemble(self, predicted: bool) -> bool:
        return self.system.assemble(self._cell_matrices(predicted), self._x[: self.owned])

    def _cell_matrices(self, predicted: bool) -> Iterator[tuple[Cells, Array]]:
        mixed = predicted and self._mixed
        yield from self.body.matrices(True, self._extra_pressure() if mixed else None)
        for load in self._pressures:
            for group in load.surface:
                assert isinstance(group, FacetGroup)
                for cells, derivative in group.pressure_derivatives(self._at_nodes(group)):
                    yield cells, -self.curve_values[load.curve] * derivative
        yield from self._contact.matrices(self._touches(), predicted)

    def _touches(self) -> list[Touch]:
        """Those of all tools, in the last trial."""
        tools = self.conditions.tools
        return [touch for tool in tools for touch in tool.touches(self._u, self.curve_values)]

    def _at_nodes(self, group: FacetGroup) -> Array:
        return np.asarray(self._u[group.cells, : self.body.basis.size])

    def _extra_pressure(self) -> Array:
        """(cells, points) the pressure that the last solve predicted, less the last trial's."""
        return np.where(
            self._incompressible[:, None], self._expected_pressure - self.body.pressure(), 0.0
        )

    def _relaxed_residual(self, residual: Array) -> Array:
        """That with the pressures and the tools' forces that the last solve predicted."""
        forces = np.zeros(self._u.shape)
        if self._mixed:
            forces = self.body.pressure_forces(self._extra_pressure())
        for touch, expected in zip(self._touches(), self._contact.expected, strict=True):
            cells, excess = touch.nodal(touch.pushes - expected)
            forces[cells, : excess.shape[1]] += excess
        return residual + self._collect(forces)[1]

    def _collect(self, forces: Array) -> tuple[Array, Array]:
        """From the cells' forces, those on this rank's own nodes and those on its `unknowns`."""
        own, modes = self._at_own_nodes(forces), forces[:, self.body.basis.size :]
        residual = np.empty(len(self.unknowns))
        residual[: len(self.free)] = own[self.free]
        residual[len(self.free) :].reshape(modes.shape)[:] = modes
        return own, residual

    def _at_own_nodes(self, forces: Array) -> Array:
        """The sums of the forces on the cells' nodes, from all ranks."""
        sums = self.system.stiffness.matrix.summed(self.body.basis.numbers, forces)
        own = self._nodes.collect(sums).ravel()
        return self._ties.collect(own) if self._ties else own

    def _relative(self, residual: Array) -> float:
        squares, forces = self.comm.allreduce(np.array([residual @ residual, self._force_squares]))
        return math.sqrt(squares / (max(forces, self._peak_force_squares, squares) or 1))

    def _accuracy(self, relative: float) -> float:
        """The relative residual to ask of a linear solve.

        It is small enough to keep Newton's convergence quadratic, and no smaller than Newton's
        tolerance needs.
        """
        if not relative:
            return _LOOSEST_ACCURACY
        return min(_LOOSEST_ACCURACY, max(10 * relative, 0.3 * self._tolerance / relative))
