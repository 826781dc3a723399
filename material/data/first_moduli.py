"""The isotropic moduli that the start of the data suggests."""

import numpy as np

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.errors import InputError
from duhem.material.data.dataset import Dataset
from duhem.material.tensors import deviator, log_strain, norm, pack, stretch, trace

NEARLY_INCOMPRESSIBLE = 0.4995
"""The Poisson's ratio that stands for 0.5: the bulk modulus is 1,000 times the shear modulus."""
_USUAL = 0.3
_RATIOS = np.append(np.linspace(0, 0.48, 49), [0.49, 0.495, NEARLY_INCOMPRESSIBLE])
_OPPOSED = "the stress opposes the strain. Tension must be positive in both."


def hencky_basis(strain: Array) -> Array:
    """(rows, 6, 2) the S of Hencky elasticity is this times 2G and K."""
    inverse, parts = stretch(-strain), (deviator(strain), trace(strain)[:, None, None] * np.eye(3))
    return np.stack([pack(inverse @ part @ inverse) for part in parts], axis=-1)


def moduli_of_known_paths(data: Dataset) -> tuple[float, float]:
    """2G and K that fit the first steps. What those leave open follows from ν = 0.3."""
    size = norm(strain := log_strain(data.F))
    loaded = (size > 1e-3 * size.max()) & (np.nan_to_num(data.S) != 0).any(axis=1)
    first = [rows[loaded[rows]][0] for rows in data.driven_paths if loaded[rows].any()]
    if not first:
        raise InputError("no deformed training row has a stress. Fill in S11 to S23.")
    seen = np.isfinite(data.S[first])
    A = (hencky_basis(strain[first]) / size[first, None, None])[seen]
    b = (data.S[first] / size[first, None])[seen]
    usual = np.array([1, 1.3 / 1.2])
    usual *= np.linalg.norm(b) / max(float(np.linalg.norm(A @ usual)), 1e-3)
    moduli = usual + np.linalg.lstsq(A, b - A @ usual, rcond=1e-6)[0]
    if moduli.max() <= 0:
        raise InputError(_OPPOSED)
    shear, bulk = np.where(moduli > 1e-6 * moduli.max(), moduli, usual)
    return float(shear), float(bulk)


def moduli_under_control(data: Dataset, poisson: float | None) -> tuple[float, float]:
    """2G and K from the paths' first secants. Without `poisson`, the secants decide it."""
    secants = [found for rows in data.controlled_paths if (found := _secant(data, rows))]
    if not secants:
        raise InputError(_OPPOSED)
    ratios = _RATIOS if poisson is None else [min(poisson, NEARLY_INCOMPRESSIBLE)]
    fits = [np.array([_young(*one, ratio) for one in secants]).T for ratio in ratios]
    costs = [
        np.median(misses)
        + np.median(np.log(youngs / np.median(youngs)) ** 2)
        + 1e-4 * (nu - _USUAL) ** 2
        for (youngs, misses), nu in zip(fits, ratios, strict=True)
    ]
    best = int(np.argmin(costs))
    young, ratio = float(np.median(fits[best][0])), float(ratios[best])
    return young / (1 + ratio), young / (3 - 6 * ratio)


def _secant(data: Dataset, rows: Indices) -> tuple[Array, Array, Flags] | None:
    """The changes of the six strains and stresses from 5 % to 20 % of the peak load, and which
    strains are free. Slack spoils the slope before that. NaN is unobserved."""
    control = data.by_strain.controls[rows]
    control = control[control.loaded.any(axis=(1, 2))]
    # A shear of F is an engineering one, and may stand on either side of the diagonal.
    strain = control.strain - control.rest
    if not control.logarithmic.any():
        strain = (strain + strain.mT) / 2
    strain, stress = (
        np.pad(pack(x), [(1, 0), (0, 0)])
        for x in (strain, np.fmax(control.stress, control.stress.mT))
    )
    load = np.linalg.norm(np.nan_to_num(stress), axis=1)
    for share in (0.2, 0.5, 1):
        end = int(np.argmax(load >= share * load.max()))
        start = np.flatnonzero(load[: end + 1] <= 0.05 * load.max())[-1]
        run, rise = strain[end] - strain[start], stress[end] - stress[start]
        if np.nansum(run * rise) > 0:
            return run, rise, pack(control.free | control.free.mT)[end - 1]
    return None


def _young(strain: Array, stress: Array, free: Flags, poisson: float) -> tuple[float, float]:
    """Of linear elasticity with this ratio, and the relative square of what that leaves over."""
    normal = np.repeat([1.0, 0], 3)
    stiffness = (np.eye(6) + poisson / (1 - 2 * poisson) * np.outer(normal, normal)) / (1 + poisson)
    ours = np.where(free, 0, strain)
    ours[free] = -np.linalg.solve(stiffness[np.ix_(free, free)], (stiffness @ ours)[free])
    seen = np.isfinite(stress) & ~free
    unit, measured = (stiffness @ ours)[seen], stress[seen]
    young = np.linalg.norm(measured) / (np.linalg.norm(unit) or 1) or 1.0
    left = np.sum((young * unit - measured) ** 2) / (measured @ measured or 1)
    return float(young), float(left + np.nansum((ours - strain) ** 2) / (ours @ ours or 1))
