"""Files that ranks write together hold every bit of their tables."""

import errno
import sys

import h5py
import numpy as np
import pytest
from mpi4py import MPI
from support import ROOT, mpiexec

from duhem import WorkError
from duhem.fem.core import shared_files
from duhem.fem.core.exchange import GlobalRows
from duhem.fem.core.shared_files import Table, write_hdf5


def tables():
    """Long runs of zeros, with lone numbers at their ends and within them."""
    lone = np.zeros((3000, 130))
    lone.flat[[0, 8191, 8192, 40_000, 200_000, -1]] = 1, 2, 3, -0.0, np.nan, 5e-324
    full = np.random.default_rng(0).normal(size=(3000, 7))
    wide = full.reshape(2, -1)
    return {
        "lone": lone,
        "none": np.zeros((3000, 20)),
        "full": full,
        "wide": wide,
        "tiny": wide[:, :1],
    }


def write(path, comm=MPI.COMM_WORLD):
    contents = {"record": "text" * 1000}
    for name, values in tables().items():
        own = np.random.default_rng(1).permutation(len(values))[comm.rank :: comm.size]
        contents[name] = Table.of(GlobalRows(comm, own), values[own])
    write_hdf5(comm, path, {"version": 2}, contents)


def write_in_slabs(path):
    """The tables have 16 slabs, some, one, and more than they have rows."""
    shared_files._SLAB_BYTES = 30_000
    write(path)


def write_with_no_room_on_one_rank(path):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    shared_files._SLAB_BYTES = 30_000
    if MPI.COMM_WORLD.rank == 1:
        shared_files._put = full
    with pytest.raises(WorkError, match=r"state.h5: cannot be written \(No space"):
        write(path)


def on_ranks(ranks, job, path):
    script = f"import sys; sys.path[:0] = ['..', '.']; from test_shared_files import {job}; "
    script += f"from pathlib import Path; {job}(Path(sys.argv[1]))"
    done = mpiexec(ranks, sys.executable, "-c", script, str(path), cwd=ROOT / "tests/fem")
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_a_write_that_fails_on_one_rank_fails_on_all_and_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "state.h5").write_bytes(b"earlier")
    on_ranks(3, "write_with_no_room_on_one_rank", path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


@pytest.mark.parametrize("job", ["write", "write_in_slabs"])
@pytest.mark.parametrize("ranks", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_tables_come_back_whole_over_a_file_of_other_numbers(tmp_path, ranks, job):
    (path := tmp_path / "state.h5").write_bytes(b"\xff" * 5_000_000)
    on_ranks(ranks, job, path)
    with h5py.File(path) as file:
        for name, values in tables().items():
            assert file[name][()].tobytes() == values.tobytes()
