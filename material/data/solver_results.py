"""The mean response in the HDF5 result files of DAMASK and of FANS."""

import re
from pathlib import Path

import h5py
import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.tables import refuse_long
from duhem.material.data.control import UPPER, Measure
from duhem.material.data.dataset import Dataset
from duhem.material.data.tensor_table import Tensors, with_tensors
from duhem.material.tensors import MANDEL, unpack


def read_results(file: h5py.File, path: Path) -> Dataset | None:
    """None if neither program wrote the file."""
    if "DADF5_version_major" in file.attrs:
        return _damask(file, path)
    loads: list[str] = []
    file.visit(lambda name: loads.append(name) if re.search(r"_results.*/load\d+$", name) else None)
    return _fans(file, loads, path) if loads else None


def _in_order(names: list[str], pattern: str) -> list[str]:
    numbered = {int(found[1]): name for name in names if (found := re.search(pattern, name))}
    return [numbered[number] for number in sorted(numbered)]


def _damask(file: h5py.File, path: Path) -> Dataset:
    """One path, in Pa. The cells of a grid have equal volumes."""
    if "cells" not in file["geometry"].attrs:
        raise InputError(
            f"{path}: it is of DAMASK's mesh solver, and only a grid's is read. Write the means "
            "of F and P as a table."
        )
    steps = [file[name] for name in _in_order(list(file), r"^increment_(\d+)$")]
    refuse_long(path, len(steps))
    cells = len(file["cell_to/phase"])

    def mean(step: h5py.Group, name: str) -> Array:
        for group in ("homogenization", "phase"):
            parts = [one.get(f"mechanical/{name}") for one in step[group].values()]
            if all(part is not None for part in parts) and sum(map(len, parts)) == cells:
                return np.asarray(sum(part[()].sum(axis=0) for part in parts) / cells)
        raise InputError(
            f"{path}: {step.name[1:]} does not have {name} once for every cell. In material.yaml, "
            "add F and P to the mechanical output of every phase or, with several constituents, of "
            "every homogenization."
        )

    if not steps:
        raise InputError(f"{path}: DAMASK wrote no increment to it. Check its log.")
    F, P = (np.array([mean(step, name) for step in steps]) for name in "FP")
    time = np.array([step.attrs["t/s"] for step in steps], dtype=float)
    data = Dataset(
        np.zeros(len(F), dtype=np.int64), time, F, np.empty((len(F), 6)), stress_unit="Pa"
    )
    given = Tensors(F, P, np.ones((3, 3), dtype=bool), False, Measure.NOMINAL)
    return with_tensors(data, given, None, f"{path},", [step.name[1:] for step in steps])


def _fans(file: h5py.File, loads: list[str], path: Path) -> Dataset:
    """Each load case is a path. FANS records neither time nor units."""
    if len({name.rsplit("/", 1)[0] for name in loads}) > 1:
        raise InputError(f"{path}: it has the results of several runs of FANS. Give each a file.")
    steps = [
        (number, file[load][name])
        for number, load in enumerate(_in_order(loads, r"load(\d+)$"))
        for name in _in_order(list(file[load]), r"^time_step(\d+)$")
    ]
    refuse_long(path, len(steps))
    names = ("strain_average", "stress_average")
    if not steps or not all(name in step for _, step in steps for name in names):
        raise InputError(
            f'{path}: it lacks the means. Add {" and ".join(names)} to FANS\'s "results".'
        )
    strain, stress = (
        np.array([step[name][()] for _, step in steps], dtype=float) for name in names
    )
    if strain.shape[1:] == (6,):
        parts = (np.where(UPPER, unpack(x / MANDEL), np.nan) for x in (strain, stress))
        given = Tensors(next(parts), next(parts), UPPER, True, Measure.CONJUGATE)
    elif strain.shape[1:] == (9,):
        F, P = strain.reshape(-1, 3, 3), stress.reshape(-1, 3, 3)
        given = Tensors(F, P, np.ones((3, 3), dtype=bool), False, Measure.NOMINAL)
    else:
        raise InputError(f"{path}: it is of a thermal problem, and has no stress.")
    labels = np.array([number for number, _ in steps])
    data = Dataset(labels, None, given.strain, np.empty((len(labels), 6)))
    return with_tensors(data, given, None, f"{path},", [step.name for _, step in steps])
