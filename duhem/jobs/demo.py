"""The whole chain on a small alloy: `learn`, ONNX, both runtimes, a structural solve."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from duhem.base.errors import InputError, WorkError
from duhem.base.files import PathLike
from duhem.base.outputs import copy, guard
from duhem.base.parallel import Progress, on_root, silent, together, world
from duhem.jobs.requirements import require_dolfinx
from duhem.jobs.solve import solve
from duhem.material.data.dataset_io import read_dataset
from duhem.meshes.cases import FOLDER as CASES

RANKS = 2
_SIZE, _MODEL = 8, "alloy.onnx"
_PLOT = "force_displacement.png"
_OTHERS = ("notched.toml", "notched.msh", "alloy.h5", "predicted.csv", "stress.png", _PLOT)


def demo(output: PathLike = "duhem-demo", *, progress: Progress = silent) -> dict[str, Any]:
    """Run the demo in the folder `output`, and return what each stage reported.

    Under `mpiexec` it uses the ranks that it has. Alone, it starts two, which show their own
    progress on standard error.
    """
    require_dolfinx("gmsh")
    comm, folder = world(), Path(output)
    with together(comm):
        _guard(folder)
    if comm.size == 1:
        return _launch(folder)
    from duhem.jobs.learn import learn

    def stage(name: str, start: float, end: float) -> Progress:
        return lambda part, status: progress(start + part * (end - start), f"{name}: {status}")

    began, case = time.monotonic(), on_root(comm, lambda: _write_case(folder))
    # `learn` replaces only its own data, and an earlier demo may have made this with `rve`.
    on_root(comm, lambda: (folder / "alloy.h5").unlink(missing_ok=True))
    result: dict[str, Any] = {"output": str(folder), "ranks": comm.size}
    result["learn"] = learn(
        "alloy", folder / _MODEL, size=_SIZE, progress=stage("learning", 0, 0.9)
    )
    result["solve"] = solve(case, folder / "solve", progress=stage("notched bar", 0.9, 1))
    on_root(comm, lambda: copy(Path(result["solve"]["plot"]), folder / _PLOT))
    result |= on_root(comm, lambda: _compare(folder, result["learn"]["held_out_paths"]))
    return result | {"seconds": comm.bcast(time.monotonic() - began)}


def _guard(folder: Path) -> None:
    """A user's own data and models may have these names, so only an earlier demo's are replaced."""
    case, names = folder / "notched.toml", [_MODEL, *_OTHERS]
    if not (case.is_file() and case.read_bytes() == (CASES / case.name).read_bytes()):
        for path in filter(Path.exists, (folder / name for name in names)):
            raise InputError(
                f"{path}: the demo would replace this file, which is not as a demo left it. Move "
                "it, or name another output."
            )
    guard([folder / name for name in names])


def _write_case(folder: Path) -> Path:
    from duhem.meshes.specimens import write_notched_case

    with TemporaryDirectory() as scratch:
        case = write_notched_case(scratch)
        for file in (case, case.with_suffix(".msh")):
            copy(file, folder / file.name)
    return folder / case.name


def _compare(folder: Path, held_out: list[int]) -> dict[str, Any]:
    from duhem.jobs.predict import predict
    from duhem.material.driving.replay import replay
    from duhem.materials import load
    from duhem.reports.plots import plot_stress

    model, measured = folder / _MODEL, read_dataset(folder / "alloy.h5")
    summary = predict(model, folder / "alloy.h5", folder / "predicted.csv")
    predicted = read_dataset(folder / "predicted.csv")
    portable = replay(load(model, "onnxruntime"), measured).S
    plot_stress(measured, predicted, held_out, folder / "stress.png")
    gap = np.abs(portable - predicted.S).max() / np.abs(portable).max()
    return {"predict": summary, "runtime_gap": float(gap)}


def _launch(folder: Path) -> dict[str, Any]:
    # The launcher must be the one that belongs to this environment's MPI.
    places = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    if (mpiexec := shutil.which("mpiexec", path=places)) is None:
        raise InputError("The demo runs on two ranks, and mpiexec is not on PATH. Install mpich.")
    command = [sys.executable, "-P", "-m", "duhem", "demo", "--json", f"--output={folder}"]
    finished = subprocess.run(
        [mpiexec, "-n", str(RANKS), *command],
        env=os.environ | {"PATH": places},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=False,
    )
    if finished.returncode:
        failure = InputError if finished.returncode == 2 else WorkError
        raise failure("The demo stopped for the reason above.")
    return dict(json.loads(finished.stdout))
