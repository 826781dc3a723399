"""Sums and norms of vectors that are spread over the ranks. Every function is collective."""

import math

import numpy as np
from mpi4py import MPI

from duhem.base.arrays import Array
from duhem.base.parallel import Comm


def global_dot(comm: Comm, a: Array, b: Array) -> float:
    return float(sum_in_place(comm, np.array([a @ b], float))[0])


def global_norm(comm: Comm, a: Array) -> float:
    return math.sqrt(global_dot(comm, a, a))


def global_max_norm(comm: Comm, a: Array) -> float:
    """The largest absolute value on any rank, or zero if there is no value."""
    return float(max(comm.allgather(np.abs(a).max(initial=0.0))))


def sum_in_place(comm: Comm, values: Array) -> Array:
    """Replace `values` by their sum over the ranks, and return them."""
    comm.Allreduce(MPI.IN_PLACE, values)
    return values
