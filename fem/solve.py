"""A structural solve, from its case file to its results."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from duhem.fem.case import Case
from duhem.fem.conditions import Conditions, Schedule
from duhem.fem.coupling import DescribedMaterial, MaterialReader, Region
from duhem.fem.domain import Domain
from duhem.fem.element import Body
from duhem.fem.measurements import Gauges
from duhem.fem.mesh_checks import assign_materials, check_geometry
from duhem.fem.newton import Effort, Stepper
from duhem.fem.results import Results
from duhem.fem.structure import Structure
from duhem.material.contract import Indices
from duhem.material.errors import InputError, WorkError
from duhem.material.files import read_toml, require_file
from duhem.material.parallel import Comm, Progress, on_root, together
from duhem.meshes.errors import MeshError
from duhem.meshes.msh import CELL_TYPES, MAX_MESH_BYTES, MeshFile, read_msh

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Job:
    """A case with its mesh and materials, all checked. It is the same on every rank."""

    source: str
    case: Case
    mesh: MeshFile
    order: int
    materials: dict[str, DescribedMaterial]
    regions: Indices
    """(cells,) the position in `materials` of each cell's material."""


def read_job(comm: Comm, path: Path, read_material: MaterialReader) -> Job:
    """Collective, and so are its errors."""
    source = str(path)
    with together(comm):
        case = Case.parse(read_toml(path), source)

    def read_mesh() -> tuple[MeshFile, Indices]:
        try:
            mesh = read_msh(require_file(path.parent / case.mesh, MAX_MESH_BYTES))
        except MeshError as error:
            raise InputError(str(error)) from None
        check_geometry(mesh, case.kind)
        return mesh, assign_materials(mesh, list(case.materials), source)

    mesh, regions = on_root(comm, read_mesh)
    shape, own = CELL_TYPES[mesh.cell_type]
    # Linear simplices have too few unknowns for any volume constraint, so they always lock.
    order = case.order or (2 if shape in ("triangle", "tetrahedron") else own)
    if order < own:
        raise InputError(f"{source}: order = 1, but {case.mesh} is quadratic. Remove 'order'.")
    with together(comm):
        materials = {
            key: read_material(table, path.parent, f"{source}, [materials.{key}]")
            for key, table in case.materials.items()
        }
    return Job(source, case, mesh, order, materials, regions)


def run_job(comm: Comm, job: Job, folder: Path, progress: Progress) -> dict[str, Any]:
    """Solve, and write the results to `folder`. Collective, and so are its errors."""
    start, case = time.perf_counter(), job.case
    domain = Domain(comm, job.mesh)
    mine = job.regions[domain.cell_numbers]
    regions = [Region(m, np.flatnonzero(mine == n)) for n, m in enumerate(job.materials.values())]
    body = Body(domain.mesh, job.order, regions, case.kind == "axisymmetric")
    conditions = Conditions(case, domain, body.space, job.source)
    structure = Structure(body, conditions, domain.length)
    gauges = Gauges(case, domain, structure, job.regions, job.source)
    results = Results(folder, job.mesh)
    on_root(comm, results.start)

    schedule = conditions.schedule
    stepper = Stepper(structure, structure.size, len(schedule.tables), TOLERANCE)
    steps: list[dict[str, Any]] = []
    columns: dict[str, float] = {}
    now, failure = 0.0, None
    for number in range(1, case.time.steps + 1):
        target, effort = case.time.end * (number / case.time.steps), Effort()
        try:
            for stop in _stops(schedule, now, target):
                stepper.advance(schedule.drive(stop), stop - now, effort)
                now = stop
        except WorkError as error:
            failure = (
                f"{job.source}: step {number}, to time {target:g}, failed: {error}. The load may "
                f"be more than the body can bear. The steps before it are in {folder}."
            )
            break
        columns = gauges.history(stepper.x, schedule.drive(now))
        fields = gauges.fields(stepper.x)
        with together(comm):
            if fields is not None:
                results.add(now, columns, fields)
        steps.append(
            {
                "time": now,
                "iterations": effort.solves,
                "cutbacks": effort.cutbacks,
                "residuals": effort.residuals,
                **gauges.totals(),
            }
        )
        progress(number / case.time.steps, f"step {number} of {case.time.steps}")

    seconds = max(comm.allgather(time.perf_counter() - start))
    summary = {
        "case": job.source,
        "output": str(folder),
        "history": str(results.history),
        "fields": str(results.fields),
        "converged": failure is None,
        "failure": failure,
        "kind": case.kind,
        "order": job.order,
        "cells": len(job.mesh.cells),
        "unknowns": comm.allreduce(len(structure.unknowns)),
        "materials": {key: material.description for key, material in job.materials.items()},
        "final": columns,
        "iterations": sum(step["iterations"] for step in steps),
        "cutbacks": sum(step["cutbacks"] for step in steps),
        "out_of_range": steps[-1]["out_of_range"] if steps else 0.0,
        "range_ratio": steps[-1]["range_ratio"] if steps else 0.0,
        "ranks": comm.size,
        "seconds": seconds,
        "material_share": max(comm.allgather(body.material.seconds)) / seconds,
        "steps": steps,
    }
    on_root(comm, partial(results.finish, summary))
    if failure is not None:
        raise WorkError(failure)
    return summary


def _stops(schedule: Schedule, start: float, end: float) -> list[float]:
    """`end`, after the times on the way at which a table bends: a peak must not be stepped over."""
    knots, margin = schedule.knots(), 1e-9 * (end - start)
    return [*knots[(knots > start + margin) & (knots < end - margin)].tolist(), end]
