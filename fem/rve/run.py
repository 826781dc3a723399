"""Making a dataset from an RVE: teams of ranks take paths from a pool, and keep them on disk."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dolfinx
import numpy as np
from petsc4py import PETSc

from duhem.base.errors import InputError, WorkError
from duhem.base.outputs import guard
from duhem.base.parallel import Comm, Progress, on_root, silent, together
from duhem.base.resume import digest, unfinished
from duhem.base.units import common_unit
from duhem.fem.core.kernels import Compiler
from duhem.fem.rve.case import RveCase
from duhem.fem.rve.expansion import cell_expansion
from duhem.fem.rve.homogenisation import Response, follow
from duhem.fem.rve.local_fields import LocalFields, field_files
from duhem.fem.rve.progress import PathProgress
from duhem.fem.rve.stiffness import cell_stiffness
from duhem.fem.rve.store import Store
from duhem.fem.rve.teams import team_of
from duhem.fem.stepping.newton import SolverCounts
from duhem.material.contract import ROOM_TEMPERATURE
from duhem.material.data.dataset import Dataset
from duhem.material.data.dataset_io import read_dataset, require_output, write_dataset
from duhem.material.data.grain_map import GRAINS
from duhem.material.data.loading import LoadPath
from duhem.material.tensors import log_strain, pack, stretch

_IDLE_SECONDS = 0.02
"""The seconds for which a rank with no work sleeps, so that it leaves its core to the others."""


def generate(
    comm: Comm,
    case: RveCase,
    output: Path,
    followed_file: Path | None,
    compiler: Compiler,
    progress: Progress,
    fields: int | None = None,
) -> dict[str, Any]:
    """Write the response of `case` to its own loading, or to the histories in a dataset, and the
    local `fields` of the path of that number."""
    start = time.perf_counter()
    with together(comm):
        followed = None if followed_file is None else read_dataset(followed_file)
        paths = case.paths() if followed is None else _histories(followed, case, f"{followed_file}")
        provenance = provenance_of(case, followed)
        inputs = case.sources + ([] if followed_file is None else [followed_file])
        require_output(output, inputs)
        if fields is not None:
            if not 0 <= fields < len(paths):
                raise InputError(
                    f"fields = {fields}: the paths are numbered 0 to {len(paths) - 1}."
                )
            guard(beside=field_files(output), inputs=inputs)
    store = Store(unfinished(output), {k: v for k, v in provenance.items() if k != GRAINS})

    def write() -> int:
        data = store.read(len(paths))
        if followed is not None:
            data = _in_order_of(followed, data)
        unit = common_unit(
            {key: each.program.record.unit for key, each in case.phases.items()}, case.name
        )
        write_dataset(replace(data, provenance=provenance, stress_unit=unit), output)
        return len(data)

    rows = 0
    try:
        waiting = on_root(comm, lambda: store.open(len(paths), inputs))
        teams = case.teams(comm.size, len(waiting))
        tracker = PathProgress(
            store, len(paths), len(waiting), teams, silent if comm.rank else progress
        )
        with (
            team_of(comm, teams, case.usable) as team,
            _wait_for_all_teams(comm, tracker),
        ):
            case = case.for_teams(comm, team is not None and team.rank == 0)
            result = (
                _TeamResult()
                if team is None
                else _run_team(
                    team,
                    case,
                    compiler,
                    paths,
                    waiting,
                    tracker,
                    followed is None,
                    (output, fields) if team.bcast(comm.rank) == 0 else None,
                )
            )
        results = comm.allgather(result)
        if failures := sorted(failure for each in results for failure in each.failures):
            kept = f" The others are in {store.folder}, each a dataset of its own."
            raise WorkError(
                f"{case.name}: {len(failures)} of {len(paths)} paths failed, so {output} was not "
                f"written. Path {failures[0][0]} failed {failures[0][1]}. Try a smaller load or "
                f"phases that harden more.{kept if len(failures) < len(paths) else ''}"
            )
        rows = on_root(comm, write)
    finally:
        store.close(discard=rows > 0)

    progress(1.0, f"{len(paths)} of {len(paths)} paths")
    return {
        "output": str(output),
        "case": case.name,
        "voxels": None if case.microstructure.is_mesh else list(case.outline.shape),
        "cells": case.outline.cells,
        "skipped_cards": case.outline.skipped,
        "fractions": provenance["fractions"],
        "stiffness": results[0].stiffness,
        "expansion": results[0].expansion,
        "fields": None if fields is None else str(field_files(output)[0]),
        "paths": len(paths),
        "rows": rows,
        "resumed_paths": len(paths) - len(waiting),
        "iterations": sum(each.counts.solves for each in results),
        "cutbacks": sum(each.counts.cutbacks for each in results),
        "refinements": sum(each.counts.refinements for each in results),
        "buckled_paths": sum(each.buckled for each in results),
        "out_of_range_paths": sum(each.out_of_range for each in results),
        "ranks": comm.size,
        "teams": teams,
        "seconds": comm.bcast(time.perf_counter() - start),
    }


@dataclass
class _TeamResult:
    failures: list[tuple[int, str]] = field(default_factory=list)
    counts: SolverCounts = field(default_factory=SolverCounts)
    out_of_range: int = 0
    buckled: int = 0
    expansion: list[float] | None = None
    stiffness: list[list[float]] | None = None


def _run_team(
    team: Comm,
    case: RveCase,
    compiler: Compiler,
    paths: list[LoadPath],
    waiting: list[int],
    tracker: PathProgress,
    own_loading: bool,
    shown: tuple[Path, int | None] | None,
) -> _TeamResult:
    """Run paths until the pool is empty. Only the team's first rank counts them.

    One team also shows the cell. It is given the output, and the path whose fields are wanted.
    """
    result = _TeamResult()
    store = tracker.store
    cell = case.cell(team, compiler)
    solver = case.solver
    known = [path.temperature for path in paths if path.temperature is not None]
    middle = (
        float(np.min(every := np.hstack(known or [np.array(ROOM_TEMPERATURE)])) + np.max(every)) / 2
    )
    if case.expands and known:
        expansion = cache(partial(cell_expansion, cell))
        result.expansion = pack(expansion(middle)).tolist()
        paths = case.paths(expansion) if own_loading else paths
    if shown and (stiffness := cell_stiffness(cell, middle)) is not None:
        result.stiffness = stiffness.tolist()

    def along(number: int, *shows: Any) -> Response:
        assert solver.tolerance is not None
        limits = solver.tolerance, case.accuracy(paths[number])
        return follow(cell, paths[number], *limits, tracker.show, solver.localisation, *shows)

    if shown and shown[1] is not None:
        # The path is run again for the dataset, which then does not depend on this option.
        try:
            along(shown[1], LocalFields(cell, case.geometry, shown[0]).add)
        except WorkError as error:
            result.failures.append((shown[1], str(error)))
            waiting = [number for number in waiting if number != shown[1]]
    pool = store.take(waiting)
    while (number := on_root(team, lambda: next(pool, None))) is not None:
        try:
            response = along(number)
        except WorkError as error:
            result.failures.append((number, str(error)))
            continue
        on_root(team, partial(store.keep, number, response.data))
        tracker.show(1.0)
        result.counts.add(replace(response.counts, residuals=[]))
        result.out_of_range += response.left_range
        result.buckled += response.buckled
    return result if team.rank == 0 else _TeamResult()


@contextmanager
def _wait_for_all_teams(comm: Comm, tracker: PathProgress) -> Iterator[None]:
    """Like `together`, but a rank that is early sleeps, and shows the paths that others finish."""

    def wait() -> None:
        barrier, start = comm.Ibarrier(), time.monotonic()
        while not barrier.Test():
            tracker.show(0.0)
            time.sleep(min(_IDLE_SECONDS, (time.monotonic() - start) / 4))

    with together(comm):
        try:
            yield
        except (InputError, WorkError, OSError):
            wait()
            raise
        wait()


def _histories(data: Dataset, case: RveCase, source: str) -> list[LoadPath]:
    if data.time is None and not all(phase.rate_independent for phase in case.phases.values()):
        raise InputError(f"{source}: a phase of {case.name} depends on rate. Add a time column.")
    if data.controls.free.any():
        raise InputError(
            f"{source}: some strains are left to be solved for, and --follow needs all of F. "
            "Run `duhem predict` on it first, or prescribe its stresses in a [[history]]."
        )
    if (heat := data.temperature) is None:
        case.require_no_temperature(source, "a column of it")
    # S ignores rotation, and a large one would spoil the predictor and any cutback.
    U = stretch(log_strain(data.F))
    held = np.zeros((3, 3), dtype=bool)
    return [
        LoadPath(
            np.cumsum(data.dt[rows]),
            U[rows],
            held,
            temperature=None if heat is None else heat[rows],
        )
        for rows in data.paths
    ]


def _in_order_of(followed: Dataset, data: Dataset) -> Dataset:
    """The response `data`, which is path by path, on the rows of the `followed` loading."""
    assert data.energy is not None
    assert data.dissipation is not None
    rows = np.argsort(np.concatenate(followed.paths))
    return replace(
        followed,
        S=data.S[rows],
        energy=data.energy[rows],
        dissipation=data.dissipation[rows],
        rate_independent=data.rate_independent,
        control=None,
        free=None,
    )


def provenance_of(case: RveCase, followed: Dataset | None) -> dict[str, Any]:
    """The record of a run. Its `inputs` is a digest of all that decides the result."""
    loading = case.loading.model_dump(mode="json")
    if followed is not None:
        heat = [] if followed.temperature is None else [followed.temperature]
        loading = {"follow": digest(followed.F, followed.dt, followed.previous, *heat)}
    elif case.histories:
        histories = [history.model_dump(exclude_none=True) for history in case.histories]
        loading = {"steps": case.loading.steps, "history": histories}
    elif case.only:
        loading["only"] = list(case.only)
    inputs = {
        "microstructure": case.microstructure.model_dump(mode="json", exclude_unset=True)
        | {"shape": list(case.outline.shape), "sha256": case.outline.content},
        "fractions": case.fractions,
        "phases": {key: phase.description for key, phase in case.phases.items()},
        "solver": case.solver.model_dump(exclude={"ranks_per_path"}),
        "models": [digest(file.read_bytes()) for file in case.models],
        "loading": loading,
        "versions": {
            "duhem": version("duhem"),
            "dolfinx": dolfinx.__version__,
            "petsc": ".".join(map(str, PETSc.Sys.getVersion())),
        },
    }
    # The last digits of a mesh's fractions may differ between processors.
    decisive = {key: value for key, value in inputs.items() if key != "fractions"}
    grains = {GRAINS: case.grains.model_dump(mode="json")} if case.grains else {}
    return {"source": "duhem rve", "case": case.name, **inputs, "inputs": digest(decisive)} | grains
