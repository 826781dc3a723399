"""Making a dataset from an RVE: ranks share out the paths, and finished paths are kept on disk."""

import hashlib
import json
import shutil
import time
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dolfinx
import numpy as np
from numpy.typing import NDArray
from petsc4py import PETSc

from duhem.fem.newton import Effort
from duhem.fem.periodic import PeriodicCell
from duhem.fem.rve_case import RveCase
from duhem.material.dataset import Dataset, concatenate
from duhem.material.dataset_io import read_dataset, require_output, write_dataset
from duhem.material.errors import InputError, WorkError
from duhem.material.files import require_writable
from duhem.material.loading import LoadPath, load_paths
from duhem.material.parallel import Comm, Progress, on_root, together
from duhem.material.tensors import log_strain, stretch


def generate(
    comm: Comm, case: RveCase, output: Path, follow: Path | None, progress: Progress
) -> dict[str, Any]:
    """Write the response of `case` to its own loading, or to the histories in `follow`."""
    start = time.perf_counter()
    with together(comm):
        followed = None if follow is None else read_dataset(follow)
        if followed is None:
            paths = load_paths(case.loading, case.phases.values())
        else:
            paths = _histories(followed, case, f"{follow}")
        provenance = _provenance(case, followed)
    store = _Store(output.with_name(output.name + ".unfinished"), provenance)
    waiting = on_root(comm, lambda: store.open(output, len(paths)))

    # Dealing back and forth evens out families of paths that alternate.
    turn = np.arange(len(waiting)) % (2 * comm.size)
    mine = np.array(waiting)[np.minimum(turn, 2 * comm.size - 1 - turn) == comm.rank].tolist()
    with together(comm):
        tally = _run(case, paths, mine, store, progress)
    tallies = comm.allgather(tally)
    if failures := sorted(failure for each in tallies for failure in each.failures):
        kept = f" The others are in {store.folder}, each a dataset of its own."
        raise WorkError(
            f"{case.name}: {len(failures)} of {len(paths)} paths failed, so {output} was not "
            f"written. Path {failures[0][0]} failed {failures[0][1]}. Try a smaller amplitude or "
            f"phases that harden more.{kept if len(failures) < len(paths) else ''}"
        )

    def finish() -> dict[str, Any]:
        data = concatenate([read_dataset(store.file(n)) for n in range(len(paths))])
        if followed is not None:
            data = _in_order_of(followed, data)
        write_dataset(replace(data, provenance=provenance), output)
        shutil.rmtree(store.folder)
        return {
            "output": str(output),
            "case": case.name,
            "voxels": list(case.voxels.shape),
            "fractions": provenance["fractions"],
            "paths": len(paths),
            "rows": len(data),
            "resumed_paths": len(paths) - len(waiting),
            "iterations": sum(each.solves for each in tallies),
            "cutbacks": sum(each.cutbacks for each in tallies),
            "out_of_range_paths": sum(each.out_of_range for each in tallies),
            "ranks": comm.size,
            "seconds": time.perf_counter() - start,
        }

    summary = on_root(comm, finish)
    progress(1.0, f"{len(paths)} of {len(paths)} paths")
    return summary


@dataclass(frozen=True)
class _Store:
    """A folder of finished paths, each a dataset that records the inputs that made it."""

    folder: Path
    provenance: dict[str, Any]

    def file(self, number: int) -> Path:
        return self.folder / f"path-{number:05}.h5"

    def finished(self) -> list[Path]:
        return sorted(self.folder.glob("path-*.h5"))

    def open(self, output: Path, paths: int) -> list[int]:
        """The numbers of the paths that are still to do."""
        require_output(output)
        require_writable(self.file(0))
        for file in self.finished():
            if read_dataset(file).provenance.get("inputs") != self.provenance["inputs"]:
                raise InputError(
                    f"{self.folder}: this holds paths from a run with other inputs. Repeat that "
                    "run to finish it, delete the folder, or choose another output."
                )
        return [number for number in range(paths) if not self.file(number).exists()]


@dataclass
class _Tally:
    failures: list[tuple[int, str]]
    solves: int = 0
    cutbacks: int = 0
    out_of_range: int = 0


def _run(
    case: RveCase, paths: list[LoadPath], numbers: list[int], store: _Store, progress: Progress
) -> _Tally:
    """Run this rank's paths, without communication."""
    tally = _Tally([])
    if not numbers:
        return tally
    cell = PeriodicCell(case.voxels, case.phases, case.sides)
    total, steps = sum(len(paths[number].F) for number in numbers), 0
    status = ""

    def on_step() -> None:
        nonlocal steps
        steps += 1
        progress(steps / total, status)

    for number in numbers:
        status = f"{len(store.finished())} of {len(paths)} paths"
        effort = Effort()
        try:
            data = cell.follow(paths[number], effort, on_step)
        except WorkError as error:
            tally.failures.append((number, str(error)))
            continue
        write_dataset(replace(data, provenance=store.provenance), store.file(number))
        tally.solves += effort.solves
        tally.cutbacks += effort.cutbacks
        tally.out_of_range += bool(cell.body.material.left_range.any())
    return tally


def _histories(data: Dataset, case: RveCase, source: str) -> list[LoadPath]:
    if data.time is None and not all(phase.rate_independent for phase in case.phases.values()):
        raise InputError(f"{source}: a phase of {case.name} depends on rate. Add a time column.")
    # S ignores rotation, and a large one would spoil the predictor and any cutback.
    U = stretch(log_strain(data.F))
    held = np.zeros((3, 3), dtype=bool)
    return [LoadPath(np.cumsum(data.dt[rows]), U[rows], held) for rows in data.paths]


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
    )


def _provenance(case: RveCase, followed: Dataset | None) -> dict[str, Any]:
    """The record of a run. Its `inputs` is a digest of all that decides the result."""
    loading = case.loading.model_dump(mode="json")
    if followed is not None:
        loading = {"follow": _digest(followed.F, followed.dt, followed.previous)}
    inputs = {
        "microstructure": case.microstructure.model_dump(mode="json", exclude_unset=True)
        | {"shape": list(case.voxels.shape), "sha256": _digest(case.voxels)},
        "fractions": {str(n): float(np.mean(case.voxels == n)) for n in case.phases},
        "phases": {str(n): phase.description for n, phase in case.phases.items()},
        "models": [hashlib.sha256(file.read_bytes()).hexdigest() for file in case.models],
        "loading": loading,
        "versions": {
            "duhem": version("duhem"),
            "dolfinx": dolfinx.__version__,
            "petsc": ".".join(map(str, PETSc.Sys.getVersion())),
        },
    }
    digest = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    return {"source": "duhem rve", "case": case.name, **inputs, "inputs": digest}


def _digest(*arrays: NDArray[Any]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
