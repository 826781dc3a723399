"""A step in which some coordinates are not prescribed, and their stress is.

export/compiler/c/driver.c takes the same iterations along whole paths, for the native runtime.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.material.contract import Material, Step, heated, held_at, state_at_rest
from duhem.material.data.control import Control
from duhem.material.tensors import pack, unpack

ITERATIONS = 100
TOLERANCE = 1e-12
LONGEST_MOVE = 0.2
PATIENCE = 4
"""After this many iterations, a move back is at most half the last one. That ends a cycle about a
kink."""
DIFFERENCE = 1e-7
"""It differentiates the measures of strain and stress. The material's tangent is exact."""

_WARMER = 2.0**-8
"""Kelvin: too little for anything to flow."""
_UNITS = np.eye(9).reshape(9, 1, 3, 3)
_DIAGONAL = np.eye(3, dtype=bool)


def first_guess(control: Control, before: Array) -> Array:
    """The new coordinates. Free ones stay as they were `before`, but keep the volume."""
    guess, logarithmic = np.where(control.free, before, control.strain), control.logarithmic
    swelling = np.trace(guess - before, axis1=1, axis2=2)
    swelling[~logarithmic] = np.log(
        np.abs(np.divide(*np.linalg.det([guess, before])[:, ~logarithmic]))
    )
    faces = control.free & _DIAGONAL
    each = swelling / np.maximum(faces.sum(axis=(1, 2)), 1)
    return _moved(control, guess, -faces.astype(float) * each[:, None, None])


def balance(
    material: Material, control: Control, guess: Array, state: Array, dt: Array, **inputs: Any
) -> tuple[Array, Step]:
    """Newton on the free coordinates. The step has not converged where they were not found."""
    u, free, last = guess, control.free.reshape(-1, 9), np.zeros((len(guess), 9))
    for iteration in range(ITERATIONS):
        F = control.deformation(u)
        step = material.update(F, state, dt, tangent=bool(free.any()), **inputs)
        if not free.any() or not step.converged.all():
            return u, step
        stress = control.stated(F, step.P)
        near = control.deformation(_moved(control, u, DIFFERENCE * _UNITS))
        P = step.P + np.einsum("nijkl,dnkl->dnij", step.dP_dF, near - F)
        slopes = ((control.stated(near, P) - stress) / DIFFERENCE).reshape(9, -1, 9)
        matrix = np.where(free[:, None] & free[..., None], slopes.transpose(1, 2, 0), np.eye(9))
        if not (regular := np.linalg.slogdet(matrix).sign != 0).all():
            return u, replace(step, converged=regular)
        gap = np.where(free, (control.stress - stress).reshape(-1, 9), 0)
        move = np.linalg.solve(matrix, gap[..., None])[..., 0]
        size = np.linalg.norm(move, axis=1)
        if size.max() < TOLERANCE:
            break
        back = (np.sum(move * last, axis=1) < 0) & (iteration > PATIENCE)
        room = np.where(back, np.linalg.norm(last, axis=1) / 2, LONGEST_MOVE)
        last = move * (room / np.maximum(size, room))[:, None]
        u = _moved(control, u, last.reshape(-1, 3, 3))
    return u, replace(step, converged=size < TOLERANCE)


def _moved(control: Control, u: Array, move: Array) -> Array:
    """A stretch moves by its logarithm, in which a rubber's volume is linear."""
    stretches = _DIAGONAL & ~control.logarithmic[:, None, None]
    return np.where(stretches, u * np.exp(move), u + move)


def elastic_constants(material: Material) -> tuple[float, float]:
    """Young's modulus and Poisson's ratio along the first axis, at rest and in no time."""
    step = held_at(material).update(np.eye(3)[None], material.initial_state(1), 0)
    strain = _compliance(step)[:, 0]
    return float(1 / strain[0]), float(-strain[1] / strain[0])


def expansion_of(material: Material, temperature: float) -> Array:
    """(3, 3) the strain per kelvin of fresh material that is free, at this temperature."""
    state, warmer = state_at_rest(material, 1, temperature), heated(material, temperature + _WARMER)
    step = material.update(np.eye(3)[None], state, 0, **warmer)
    strain = -_compliance(step) @ pack(step.S[0]) / _WARMER
    return np.asarray(unpack(strain * [1, 1, 1, 0.5, 0.5, 0.5]))


def _compliance(step: Step) -> Array:
    """(6, 6) of one point at rest, with engineering shears."""
    moving = [0, 4, 8, 1, 2, 5]
    return np.asarray(np.linalg.inv(step.dP_dF.reshape(9, 9)[np.ix_(moving, moving)]))
