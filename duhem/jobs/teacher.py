"""The periodic cell as `duhem learn` uses it: batches of paths, each computed once and kept."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.parallel import Comm, Progress, on_root, together
from duhem.base.resume import digest
from duhem.export.compiler.cc import load_library
from duhem.fem.rve.case import RveCase
from duhem.fem.rve.case_file import read_rve_case
from duhem.fem.rve.microstructure import Microstructure
from duhem.fem.rve.run import generate
from duhem.material.data.dataset import Dataset
from duhem.material.data.dataset_io import read_dataset, write_dataset
from duhem.material.data.loading import Family
from duhem.material.driving.replay import errors
from duhem.materials import from_table

_STEPS = 64
"""The most of a path. More would add little to what it teaches."""
_OTHER_SEEDS, _FINER, _COMPARED = 2, 1.5, 4
"""For the cell's scatter: the other realisations, how much finer a grid, and the paths."""


@dataclass(frozen=True)
class CellSource:
    """The case that is to be learned. Every method is collective."""

    comm: Comm
    case: PathLike
    size: int | None

    def read(self, other: Microstructure | None = None) -> RveCase:
        case = read_rve_case(self.comm, self.case, from_table, self.size, {}, other, True)
        with together(self.comm):
            if case.histories:
                raise InputError(
                    f"{case.name}: `learn` chooses the paths itself. Remove [[history]], and give "
                    "their size as the amplitude of [loading]."
                )
            steps = {"steps": min(case.loading.steps, _STEPS), "paths": 1}
            case = replace(case, loading=case.loading.model_copy(update=steps))
            case.paths()
        return case

    def others(self, own: RveCase) -> dict[str, RveCase]:
        """Other realisations of the cell, and then the cell itself on a finer grid."""
        micro = own.microstructure
        if micro.generator is None:
            raise InputError(
                f"{own.name}: its cell comes from a file, so there is no other realisation for "
                "--scatter. Run `duhem rve` on other files, and compare with `duhem predict`."
            )
        seeds = range(micro.seed + 1, micro.seed + 1 + _OTHER_SEEDS)
        cells = {f"seed-{n}": micro.model_copy(update={"seed": n}) for n in seeds}
        cells["finer"] = micro.finer(_FINER)
        return {name: self.read(cell) for name, cell in cells.items()}


@dataclass(frozen=True)
class Teacher:
    """Every method is collective. A batch's name decides its random paths, and names its file."""

    comm: Comm
    case: RveCase
    folder: Path
    seed: int
    progress: Progress

    def paths(self, name: str, family: Family, numbers: range | list[int]) -> Dataset:
        """The response along the paths that have these numbers in a family."""
        case = replace(self._case(name, family, max(numbers) + 1), only=tuple(numbers))
        return self._response(name, case, None)

    def candidates(self, name: str, family: Family, count: int) -> Dataset:
        """The loading that `paths` would have for the first so many numbers."""
        paths = self._case(name, family, count).paths()
        F = np.vstack([path.F for path in paths])
        heat = [path.temperature for path in paths if path.temperature is not None]
        return Dataset(
            np.repeat(np.arange(count), len(F) // count),
            np.concatenate([path.time for path in paths]),
            F,
            np.full((len(F), 6), np.nan),
            temperature=np.concatenate(heat) if heat else None,
        )

    def following(self, name: str, loading: Dataset) -> Dataset:
        """The response along the histories of a dataset."""
        given = self.folder / f"{name}.loading.h5"
        on_root(self.comm, lambda: None if given.exists() else write_dataset(loading, given))
        return self._response(name, self.case, given)

    def scatter(self, others: dict[str, RveCase]) -> dict[str, Any]:
        """The deviatoric differences of `CellSource.others` from this cell, in percent."""
        own = self.paths("scatter", "multiaxial", range(_COMPARED))
        *realisations, finer = (
            errors(own, replace(self, case=case).following(f"scatter-{name}", own).S)[
                "deviatoric_error"
            ]
            for name, case in others.items()
        )
        return {"realisations": realisations, "finer": finer}

    def read(self, name: str) -> Dataset:
        """A batch that has been computed."""
        with together(self.comm):
            return read_dataset(self.folder / f"{name}.h5")

    def _case(self, name: str, family: Family, count: int) -> RveCase:
        # No seed that a user would type gives the same paths.
        seed = int(digest(self.seed, name)[:15], 16)
        chosen: dict[str, Any] = {"family": family, "paths": count, "seed": seed}
        return replace(self.case, loading=self.case.loading.model_copy(update=chosen))

    def _response(self, name: str, case: RveCase, followed: Path | None) -> Dataset:
        if not on_root(self.comm, (output := self.folder / f"{name}.h5").exists):
            generate(self.comm, case, output, followed, load_library, self.progress)
        return self.read(name)
