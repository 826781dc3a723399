"""A structural solve: its steps, its checkpoints and its summary."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from dolfinx.mesh import Mesh

from duhem.base.arrays import Array
from duhem.base.errors import InputError, WorkError
from duhem.base.parallel import Comm, Progress, on_root, together
from duhem.fem.core.basis import Section
from duhem.fem.core.kernels import Compiler
from duhem.fem.elements.batches import Region
from duhem.fem.elements.body import SIMPLICES, Body
from duhem.fem.elements.enhanced import Enhanced
from duhem.fem.elements.mean_dilatation import MeanDilatation
from duhem.fem.elements.plane_stress import PlaneStress
from duhem.fem.stepping.localisation import LocalisedError, require_unique
from duhem.fem.stepping.newton import SolverCounts, TooCoarse
from duhem.fem.stepping.state import LoadSegment
from duhem.fem.stepping.stepper import AcceptedIncrement, Stalled, Stepper, unloaded_state
from duhem.fem.structure.conditions import Conditions
from duhem.fem.structure.domain import Domain
from duhem.fem.structure.heating import Heating
from duhem.fem.structure.job import Job
from duhem.fem.structure.ordering import Ordering
from duhem.fem.structure.output import results as files
from duhem.fem.structure.output.checkpoint import (
    FOLDER,
    MESH,
    Checkpoint,
    RunIdentity,
    read_identity,
)
from duhem.fem.structure.output.earlier_runs import remove_results
from duhem.fem.structure.output.excursions import (
    PATHS,
    Excursion,
    as_dataset,
    described,
    worst_paths,
)
from duhem.fem.structure.output.fields import Fields
from duhem.fem.structure.output.folder import OutputFolder
from duhem.fem.structure.output.force_plot import plot_forces
from duhem.fem.structure.output.measurements import Measurements
from duhem.fem.structure.probes import Probes
from duhem.fem.structure.structure_problem import StructureProblem
from duhem.fem.structure.ties import Ties
from duhem.material.contract import Material, held_at, needs_temperature
from duhem.material.data.dataset import Dataset
from duhem.material.data.dataset_io import write_dataset
from duhem.material.record.verdict import Facts

_SAMPLED = 6
"""How many histories of one kind stand for a material."""


def run_job(
    comm: Comm, job: Job, folder: Path, compiler: Compiler, progress: Progress
) -> dict[str, Any]:
    """Solve, and write the results to `folder`. Collective, and so are its errors."""
    with ExitStack() as resources:
        run = _Run(comm, job, folder, compiler, resources)
        failure = run.follow(progress)
        summary = run.finish(failure)
    if failure is not None:
        raise WorkError(failure)
    return summary


def sample_job(
    comm: Comm, job: Job, folder: Path, compiler: Compiler, progress: Progress, keys: list[str]
) -> tuple[dict[str, Any], dict[str, Dataset]]:
    """`run_job`, which gives some strain histories of the learned materials that have these keys.

    A step that fails raises nothing. It is the summary's `failure`.
    """
    with ExitStack() as resources:
        run = _Run(comm, job, folder, compiler, resources)
        failure, histories = run.follow(progress), run.histories(keys)
        return run.finish(failure), histories


def load_text(event: dict[str, Any]) -> str:
    """The time and the loads of the summary's `limit`, or of one of its `bifurcations`."""
    loads = ", ".join(f"{name} = {value:.4g}" for name, value in event["loads"].items())
    return f"time {event['time']:.6g}" + f", at {loads}" * bool(loads)


def _has_range(material: Material) -> bool:
    """Whether it is a learned model, whose worst paths may have to be written."""
    F = np.diag([1.01, 1, 1])[None]
    return bool(
        held_at(material).update(F, material.initial_state(1), 1.0, False).range_ratio.any()
    )


def _body(
    mesh: Mesh,
    order: int,
    identity: RunIdentity,
    regions: list[Region],
    compiler: Compiler,
    section: Section,
    kind: str,
) -> Body:
    if kind == "plane-stress":
        return PlaneStress(mesh, order, regions, section)
    if order == 1 and identity.enhanced and mesh.basix_cell() not in SIMPLICES:
        return Enhanced(mesh, regions, compiler, section)
    return MeanDilatation(mesh, order, regions, compiler, section)


@contextmanager
def _closing_collectively(structure: StructureProblem) -> Iterator[StructureProblem]:
    """Close the structure at the end, unless one rank alone failed and would wait for ever."""
    try:
        yield structure
    except (InputError, WorkError):
        structure.close()
        raise
    structure.close()


class _Run:
    """One run of a solve, from its start or from a checkpoint. Every method is collective."""

    def __init__(
        self, comm: Comm, job: Job, folder: Path, compiler: Compiler, resources: ExitStack
    ) -> None:
        """Every mistake in the case is found before the output folder is touched."""
        self._start, self._comm, self._job, self._folder = time.perf_counter(), comm, job, folder
        case, domain = job.case, Domain(comm, job.part)
        self._domain, regions = domain, job.regions_of(domain.order)
        section = Section(case.kind == "axisymmetric", thickness=case.thickness or 1.0)
        self._output = resources.enter_context(closing(OutputFolder(folder, job.sources)))
        # A resumed run keeps the kind of element that it began with.
        found = on_root(comm, lambda: read_identity(self._output.place_for(job.inputs)))
        identity = (
            found if found and found.inputs == job.inputs else RunIdentity(job.inputs, job.tapered)
        )
        self._order = 2 if identity.raised else job.order
        self._body = body = _body(
            domain.mesh, self._order, identity, regions, compiler, section, case.kind
        )
        conditions = Conditions(job, domain, body, section)
        probes = Probes(case.probe, domain, body, job.source)
        self._schedule, ordering = conditions.schedule, Ordering(domain, body.space)
        structure = StructureProblem(
            body,
            conditions,
            Heating(case.temperature, job.temperatures, domain, body, conditions.schedule),
            Ties(domain, body.space, conditions.curve_of >= 0, job.source)
            if domain.file.ties
            else None,
            domain.length,
            ordering,
            probes,
            case.solver,
            job.source,
            compiler,
        )
        self._structure = resources.enter_context(_closing_collectively(structure))
        self._measurements = Measurements(job, domain, structure)
        self._fields = Fields(job, domain, structure, ordering)

        self.place = on_root(comm, lambda: self._output.open(job.inputs))
        with together(comm):
            if job.unsaved:
                job.unsaved.pop().save(self.place / FOLDER / MESH)
        self._results = files.ResultWriter(self.place)
        learned = any(comm.allgather(any(map(_has_range, job.materials.values()))))
        self._checkpoint = Checkpoint(self.place, identity, ordering, structure, learned)
        times, self._ends = self._schedule.segment_ends(case.time.steps)
        self._starts = [0.0, *times]
        self._segments = [
            LoadSegment(self._schedule.load_factors(b), b - a) for a, b in pairwise(self._starts)
        ]
        start = unloaded_state(structure, structure.size, self._segments)
        self.record, here, before = self._checkpoint.resume(start)
        self._resumed_states = [(here, before)]
        self._resumed = len(self.record.steps)
        self._limit: dict[str, Any] | None = None
        on_root(comm, lambda: remove_results(self.place, keep=len(self.record.rows)))
        on_root(comm, lambda: self._results.start(self.record.rows))

    def follow(self, progress: Progress) -> str | None:
        """Solve and write the steps that remain. Gives the cause, if one fails."""
        case, record, steps = self._job.case, self.record, self._job.case.time.steps
        starts, segments, ends = self._starts, self._segments, self._ends
        here, before = self._resumed_states.pop()
        here = replace(here, segment=ends[self._resumed - 1] if self._resumed else 0)
        stepper = Stepper(self._structure, segments, case.solver.tolerance, case.time.accuracy)
        counts, points = SolverCounts(), self._body.material
        # Strain cannot gather in a part of one cell.
        watched = case.solver.localisation == "stop" and self._job.part.all_cells > 1
        # Each state holds a copy of the materials' own, so none may stay here.
        increments, x = stepper.follow(here, before), here.x
        del here, before
        try:
            for accepted in increments:
                if watched:
                    require_unique(points.largest_strength_loss())
                x, place = accepted.state.x, accepted.state.segment
                done, now = accepted.state.fraction_done, starts[place]
                now += done and done * segments[place].duration
                counts.add(accepted.counts)
                self._record_increment(now, accepted)
                if not done and place == ends[len(record.steps)]:
                    self._write_step(now, accepted, counts)
                    counts = SolverCounts()
                    progress(len(record.steps) / steps, f"step {len(record.steps)} of {steps}")
                del accepted
        except (Stalled, LocalisedError, TooCoarse) as error:
            number, loads = len(record.steps) + 1, self._measurements.loads(x)
            self._limit = {"time": record.times[-1] if record.times else 0.0, "loads": loads}
            limit = load_text(self._limit)
            advice = "Refine the mesh there."
            if isinstance(error, Stalled):
                softens = bool(points.largest_strength_loss())
                advice = (
                    f"No stable static path was found beyond {limit}. "
                    + "The material has begun to soften there. " * softens
                    + "Past a limit load, prescribe displacements."
                )
            elif isinstance(error, LocalisedError):
                advice = (
                    f"The results hold up to {limit}. To go on all the same, set localisation = "
                    '"continue" under [solver].'
                )
            return (
                f"{self._job.source}: step {number}, to time {starts[ends[number - 1]]:g}, "
                f"failed: {error}. {advice} The steps before it are in {self.place}."
            )
        return None

    def _record_increment(self, now: float, accepted: AcceptedIncrement) -> None:
        record, x = self.record, accepted.state.x
        record.times.append(now)
        record.curves.append(self._measurements.curves(x))
        self._checkpoint.log(x)
        if accepted.mode is not None:
            place = self._measurements.most_displaced_node(accepted.mode)
            record.bifurcations.append(
                {"time": now, "loads": self._measurements.loads(x), "at": place}
            )

    def _write_step(self, now: float, accepted: AcceptedIncrement, counts: SolverCounts) -> None:
        """Write a step's fields, checkpoint and row, in an order that survives a kill."""
        x, record = accepted.state.x, self.record
        record.rows.append({"time": now, **self._measurements.history(x)})
        record.steps.append(
            {
                "time": now,
                "iterations": counts.solves,
                "cutbacks": counts.cutbacks,
                "refinements": counts.refinements,
                "residuals": counts.residuals,
                **self._measurements.totals(),
            }
        )
        self._fields.write(x, self.place / files.step_file(len(record.steps)))
        if len(record.steps) < self._job.case.time.steps:
            self._checkpoint.save(record, accepted.state, accepted.before)
        on_root(self._comm, lambda: self._results.add_row(record.rows[-1]))

    def finish(self, failure: str | None) -> dict[str, Any]:
        """Write the plot, the paths that left the range, and the summary, which is returned."""
        comm, job, record, steps = self._comm, self._job, self.record, self.record.steps
        folder, totals = self.place if failure else self._folder, self._measurements.totals()
        paths = self._save_excursions() if totals["out_of_range"] else []
        if has_plot := bool(record.curves and self._measurements.panels):
            curves = np.array(record.curves)
            on_root(
                comm,
                lambda: plot_forces(self._measurements.panels, curves, self.place / files.PLOT),
            )
        seconds = max(comm.allgather(time.perf_counter() - self._start))
        summary = {
            "case": job.source,
            "output": str(folder),
            "history": str(folder / files.HISTORY),
            "fields": str(folder / files.FIELDS),
            "plot": str(folder / files.PLOT) if has_plot else None,
            "converged": failure is None,
            "failure": failure,
            "limit": self._limit,
            "bifurcations": record.bifurcations,
            "end": job.case.end,
            "tables_end": job.case.tables_end,
            "accuracy": job.case.time.accuracy,
            "kind": job.case.kind,
            "order": self._order,
            "tapered": self._order > job.order,
            "cells": job.part.all_cells,
            "skipped_cards": job.part.file.skipped,
            "unknowns": comm.allreduce(len(self._structure.free)),
            "materials": {key: material.description for key, material in job.materials.items()},
            "stress_unit": job.stress_unit or None,
            "undetermined": {
                key: notes
                for key, material in job.materials.items()
                if (notes := Facts.of(material.program.record).undetermined)
            },
            "final": {k: v for row in record.rows[-1:] for k, v in row.items() if k != "time"},
            "heat": totals["dissipation"],
            "heated": job.case.temperature is not None,
            "isothermal_materials": [
                key
                for key, material in job.materials.items()
                if job.case.temperature and not needs_temperature(material)
            ],
            "solver": self._structure.system.description,
            "iterations": sum(step["iterations"] for step in steps),
            "cutbacks": sum(step["cutbacks"] for step in steps),
            "increments": len(record.times),
            "refinements": sum(step["refinements"] for step in steps),
            "out_of_range": totals["out_of_range"],
            "range_ratio": totals["range_ratio"],
            "out_of_range_causes": self._measurements.causes(),
            "out_of_range_paths": str(folder / files.PATHS) if paths else None,
            "worst_points": paths,
            "ranks": comm.size,
            "resumed_steps": self._resumed,
            "unchecked_steps": record.unchecked_steps,
            "seconds": seconds,
            "material_share": max(comm.allgather(self._body.material.seconds)) / seconds,
            "steps": steps,
        }
        on_root(comm, lambda: self._results.write_summary(summary))
        if failure is None:
            on_root(comm, lambda: self._output.publish(len(steps)))
        return summary

    def histories(self, keys: list[str]) -> dict[str, Dataset]:
        """In these materials: those `outside` the range, the most `loaded`, and `typical` ones."""
        job, material, shape = self._job, self._body.material, self._body.volumes.shape
        own = np.isin(list(job.materials), keys)[job.regions[self._domain.order], None]
        # The fractions of multiples of an irrational number pick points evenly, on any ranks.
        places = self._domain.cell_numbers[:, None] * shape[1] + np.arange(1, shape[1] + 1)
        kinds = {
            "outside": (self._excesses(), PATHS),
            "loaded": ((material.energy + material.dissipated).reshape(shape), _SAMPLED),
            "typical": (places * 2**0.5 % 1, _SAMPLED),
        }
        times = self.record.times
        found = {k: self._worst(own * x, most) for k, (x, most) in kinds.items() if times}
        return on_root(self._comm, lambda: {k: as_dataset(x, times) for k, x in found.items() if x})

    def _excesses(self) -> Array:
        """(cells, points) the range ratio where it is above 1, and else zero."""
        ratios = self._body.material.range_ratio.reshape(self._body.volumes.shape)
        return np.where(ratios > 1, ratios, 0)

    def _worst(self, scores: Array, most: int) -> list[Excursion]:
        materials, numbers = self._job.regions[self._domain.order], self._domain.cell_numbers
        times, heating = self.record.times, self._structure.heating
        return worst_paths(
            self._body, scores, materials, numbers, self._checkpoint, times, heating, most
        )

    def _save_excursions(self) -> list[dict[str, Any]]:
        paths = self._worst(self._excesses(), PATHS)

        def write() -> list[dict[str, Any]]:
            write_dataset(as_dataset(paths, self.record.times), self.place / files.PATHS)
            return [described(path, list(self._job.materials)) for path in paths]

        return on_root(self._comm, write)
