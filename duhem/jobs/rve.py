"""`duhem rve`: a dataset from a periodic cell."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.garbage import rare_collections
from duhem.base.outputs import guard, save_picture
from duhem.base.parallel import Progress, on_root, silent, world
from duhem.export.compiler.cc import load_library
from duhem.jobs.requirements import require_dolfinx
from duhem.materials import from_table
from duhem.meshes.voxels import Grid


@rare_collections()
def rve(
    case: PathLike,
    output: PathLike,
    *,
    size: int | None = None,
    paths: int | None = None,
    steps: int | None = None,
    loading: str | None = None,
    seed: int | None = None,
    temperatures: Sequence[float] | None = None,
    follow: PathLike | None = None,
    fields: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Load a periodic cell along many paths, and write its response as a dataset.

    `case` is "alloy", "composite", "polycrystal" or a TOML file, and `output` a `.h5` or `.csv`
    file. `size` is the number of voxels along each side of a generated microstructure; for a mesh,
    25 means 25,800 cells. `paths`, `steps`, `loading` (the family), `seed` and `temperatures`
    override the case's `[loading]`. `follow` names a dataset whose histories are used instead, with
    one output row per row. `fields` is the number of a path whose local fields are written.
    The same call resumes an interrupted one.

    Collective under MPI: ranks take paths from a pool, or split a large cell, and all return the
    same summary, which docs/reference/rve.md describes. Raises InputError for bad input, and
    WorkError if a path fails.
    """
    require_dolfinx()
    from duhem.fem.rve.case_file import read_rve_case
    from duhem.fem.rve.run import generate

    options = {
        "paths": paths,
        "steps": steps,
        "family": loading,
        "seed": seed,
        "temperatures": temperatures,
    }
    options = {key: value for key, value in options.items() if value is not None}
    if follow is not None and options:
        names = ", ".join(options).replace("family", "loading")
        raise InputError(f"{follow}: follow sets the loading. Drop {names}.")
    comm = world()
    followed = None if follow is None else Path(follow)
    # The cores belong to the ranks, and one thread gives the same sums on any number of them.
    with threadpool_limits(1):
        chosen = read_rve_case(comm, case, from_table, size, options)
        picture = Path(output).with_suffix(".cell.png")
        on_root(comm, lambda: guard(beside=[picture], inputs=chosen.sources))
        result = generate(comm, chosen, Path(output), followed, load_library, progress, fields)

    def draw() -> None:
        from duhem.reports.cell_picture import cell_figure

        cell, fractions = chosen.geometry, {key: chosen.fractions[key] for key in chosen.phases}
        assert cell is not None
        turns = None if isinstance(cell, Grid) and cell.grains is None else cell.rotations
        shape = cell if isinstance(cell, Grid) else cell.file
        save_picture(cell_figure(shape, cell.phases, fractions, turns), picture, 120)

    on_root(comm, draw)
    return result | {"picture": str(picture)}
