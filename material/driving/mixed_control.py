"""A step in which some entries of F are not prescribed, and their stress vanishes."""

from dataclasses import replace

import numpy as np

from duhem.base.arrays import Array, Flags
from duhem.material.contract import Material, Step
from duhem.material.tensors import norm

ITERATIONS = 50
TOLERANCE = 1e-12
LONGEST_MOVE = 0.2
"""As a share of the smallest stretch on the diagonal."""
PATIENCE = 8
"""After this many iterations every other move is halved, which ends a cycle about a kink."""


def balance(
    material: Material, F: Array, free: Flags, state: Array, dt: Array
) -> tuple[Array, Step]:
    """Newton on the `free` entries of F, until the same entries of P vanish.

    The step has not converged where they were not found.
    """
    free = np.broadcast_to(free, F.shape)
    both = free.reshape(-1, 9, 1) & free.reshape(-1, 1, 9)
    for iteration in range(ITERATIONS):
        step = material.update(F, state, dt)
        solvable = both & step.converged[:, None, None]
        matrix = np.where(solvable, step.dP_dF.reshape(-1, 9, 9), np.eye(9))
        if not np.linalg.slogdet(matrix).sign.all():
            return F, replace(step, converged=np.zeros_like(step.converged))
        move = np.linalg.solve(matrix, (step.P * free).reshape(-1, 9, 1)).reshape(-1, 3, 3)
        size = norm(move)
        if size.max() < TOLERANCE:
            break
        room = LONGEST_MOVE * np.abs(np.diagonal(F, axis1=1, axis2=2)).min(axis=1)
        share = room / np.maximum(size, room) / (2 if iteration > PATIENCE and iteration % 2 else 1)
        F = F - share[:, None, None] * move
    return F, replace(step, converged=step.converged & (size < TOLERANCE))
