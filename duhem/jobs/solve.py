"""`duhem solve`: a structure under its loads."""

from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from duhem.base.files import PathLike
from duhem.base.garbage import rare_collections
from duhem.base.parallel import Progress, silent, world
from duhem.export.compiler.cc import load_library
from duhem.jobs.requirements import require_dolfinx
from duhem.materials import from_table


@rare_collections()
def solve(case: PathLike, output: PathLike, *, progress: Progress = silent) -> dict[str, Any]:
    """Solve the structural case in a TOML file, and write the results to the folder `output`.

    The folder gets history.csv, fields.pvd for ParaView, a plot, and summary.json, which is also
    what is returned. docs/reference/solve.md describes them and the case. The same call resumes an
    interrupted one, on any number of ranks.

    Collective under MPI: ranks share out the cells, and all return the same summary. Raises
    InputError for bad input, and WorkError if a step fails even when cut back, with the steps
    before it written. Neither touches the results of an earlier run.
    """
    require_dolfinx()
    from duhem.fem.structure.job import read_job
    from duhem.fem.structure.output.folder import OutputFolder
    from duhem.fem.structure.run import run_job

    comm = world()
    with threadpool_limits(1):
        converted = OutputFolder(Path(output), []).converted_meshes()
        job = read_job(comm, Path(case), from_table, converted=converted)
        return run_job(comm, job, Path(output), load_library, progress)
