"""What a dataset shows of the material's symmetry.

An isotropic material keeps every symmetry of its history: while the strains share a principal
axis, so does the stress. That can be checked with no model, so no poor fit can pass for anisotropy.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.material.data.dataset import Dataset
from duhem.material.equations.strain_measures import deviator_of
from duhem.material.tensors import MANDEL, deviator, log_strain, pack, unpack
from duhem.material.training.fitting.anchors import anchors

WEAKEST = 1.0
"""Anisotropy below this, in percent, is not worth a larger model."""

_WEAKEST_STIFFNESS = 3.0
"""The same for the stiffness of the first steps, which is only an estimate."""
_PATHS, _ROWS = 64, 400
"""How many paths are looked at, and how many rows of each."""
_SAME_STRAIN, _SAME_STRESS = 1e-5, 1e-4
"""A history is symmetric to within these shares. A solver's stresses are the less exact."""
_LEAST_WITNESSED = 0.1
_LEAST_EXPOSED = 3e-4
"""The share of the best-shown anisotropy's effect that every other must have on the paths."""
_BASIS = unpack(np.eye(6) / MANDEL)
_DEVIATORS = pack(deviator_of(np.eye(5))) * MANDEL
_PRODUCTS = [np.outer(a, b) for a, b in combinations_with_replacement(_DEVIATORS, 2)]
_STIFFNESSES = np.array([(P + P.T) / np.linalg.norm(P + P.T) for P in _PRODUCTS])
"""(15, 6, 6) an orthonormal basis of those between deviators. One blend of them is isotropic."""


@dataclass(frozen=True)
class Evidence:
    strength: float | None
    """The share of the deviatoric response that isotropy rules out, in percent, if it shows."""
    reason: str

    @property
    def anisotropic(self) -> bool:
        return self.strength is not None and self.strength >= WEAKEST


def from_symmetric_paths(data: Dataset) -> Evidence | None:
    """None if neither they nor the first steps can tell, or some stress components are missing."""
    if data.only_coupons:
        return Evidence(None, "coupon tests in one direction cannot show anisotropy")
    if not (paths := _whole_paths(data)):
        return None
    pairs = [(deviator(log_strain(data.F[rows])), deviator(unpack(data.S[rows]))) for rows in paths]
    by_strain = _forbidden(pairs, _SAME_STRAIN)
    # Under stress control it is the strain that has to follow.
    by_stress = _forbidden([(stress, strain) for strain, stress in pairs], _SAME_STRESS)
    strength = max(by_strain[0], by_stress[0])
    if strength < WEAKEST and not by_strain[1]:
        return _from_first_steps(data)
    reason = (
        f"on symmetric paths, {strength:.1f} % of the response is of a kind that isotropy forbids"
    )
    return Evidence(strength, reason)


def _from_first_steps(data: Dataset) -> Evidence | None:
    """If they are linear and anisotropic. Isotropic ones would say nothing of the flow."""
    if (modes := (steady := data.isothermal) and anchors(steady)) is None:
        return None
    strain, stress = (deviator(one).ravel() for one in (log_strain(modes.F), unpack(modes.S)))
    stray = stress - strain * (strain @ stress) / (strain @ strain)
    strength = float(100 * np.linalg.norm(stray) / np.linalg.norm(stress))
    reason = f"{strength:.1f} % of the stiffness at rest is of a kind that isotropy forbids"
    return Evidence(strength, reason) if strength >= _WEAKEST_STIFFNESS else None


def from_misfit(data: Dataset, predicted: Array) -> Evidence:
    """From the misfit of an isotropic model, whose stress is `predicted`.

    Where the paths take all directions, only anisotropy lets a fixed linear map of the stress,
    fitted on half of them, lower the misfit of the other half.
    """
    paths = _whole_paths(data)
    ours, theirs = (pack(deviator(unpack(S))) * MANDEL for S in (predicted, data.S))
    peaks = np.array(
        [theirs[rows[np.linalg.norm(theirs[rows], axis=1).argmax()]] for rows in paths]
    )
    peaks /= np.linalg.norm(peaks, axis=1, keepdims=True) + 1e-300
    unknown = Evidence(None, "the paths take too few directions to show anisotropy")
    if len(paths) < 8 or not _span_deviators(peaks):
        return unknown
    halves, left = [np.concatenate(paths[i::2]) for i in (0, 1)], np.zeros(2)
    for fitted, scored in (halves, halves[::-1]):
        scale = np.vdot(ours[fitted], theirs[fitted]) / np.vdot(ours[fitted], ours[fitted])
        mapping = np.linalg.lstsq(ours[fitted], theirs[fitted], rcond=1e-6)[0]
        for k, candidate in enumerate((scale * np.eye(6), mapping)):
            left[k] += np.sum((ours[scored] @ candidate - theirs[scored]) ** 2)
    gain = left[0] - left[1] if left[1] < 0.95 * left[0] else 0
    if not gain and not (_span_deviators(peaks[::2]) and _span_deviators(peaks[1::2])):
        return unknown
    strength = float(100 * np.sqrt(gain) / np.linalg.norm(theirs[np.concatenate(paths)]))
    return Evidence(strength, f"direction explains {strength:.1f} % of the deviatoric stress")


def has_whole_paths(data: Dataset) -> bool:
    """Whether some path has all six components of the stress."""
    return bool(_whole_paths(data))


def _span_deviators(directions: Array) -> bool:
    return bool(np.linalg.matrix_rank(directions, rtol=0.1) >= 5)


def _whole_paths(data: Dataset) -> list[Indices]:
    paths = [rows for rows in data.driven_paths if np.isfinite(data.S[rows]).all()]
    return [paths[i] for i in np.random.default_rng(0).permutation(len(paths))[:_PATHS]]


def _forbidden(histories: list[tuple[Array, Array]], tolerance: float) -> tuple[float, bool]:
    """The share of the responses that breaks a symmetry of what drove them, in percent, and whether
    any anisotropy would have broken one. A cubic solid keeps those of loads along its axes."""
    products, witnessed, total, exposure = [], 0.0, 1e-300, np.zeros((15, 15))
    for driver, response in histories:
        # X is a symmetry for as long as it commutes with all that came before.
        brackets = _brackets(driver, np.eye(9).reshape(9, 3, 3))
        stride = -(-len(driver) // _ROWS)
        sizes, X = np.linalg.eigh(np.cumsum(brackets @ brackets.mT, axis=0)[::stride])
        X = X.mT * (sizes <= tolerance**2 * sizes[:, -1:])[..., None]
        broken = _brackets(X.reshape(-1, 3, 3), _BASIS).reshape(len(X), 9, 6, 9)
        sizes, kinds = np.linalg.eigh((broken @ broken.mT).sum(axis=1))
        kinds = kinds * (sizes > 0.1)[:, None]
        values = pack(response[::stride]) * MANDEL
        stray = (kinds @ (kinds.mT @ values[..., None]))[..., 0]
        # Noise does not carry over from one row to the next.
        products.append(np.sum(stray[1:] * stray[:-1], axis=1))
        squares = np.abs(np.sum(values[1:] * values[:-1], axis=1))
        witnessed += squares[sizes[1:, -1] > 0.1].sum()
        total += np.sum(values**2)
        given = pack(driver[::stride]) * MANDEL
        shown = kinds.mT @ (_STIFFNESSES @ given.T).T / (np.linalg.norm(given) + 1e-300)
        exposure += (shown.mT @ shown).sum(axis=0)
    lagged, exposed = np.concatenate(products), np.linalg.eigvalsh(exposure)
    telling = witnessed >= _LEAST_WITNESSED * total and exposed[1] > _LEAST_EXPOSED * exposed[-1]
    if lagged.sum() <= 4 * np.linalg.norm(lagged):
        return 0.0, bool(telling)
    return float(100 * np.sqrt(lagged.sum() / witnessed)), bool(telling)


def _brackets(A: Array, B: Array) -> Array:
    """(len(A), len(B), 9) the commutator of each pair."""
    return (A[:, None] @ B - B @ A[:, None]).reshape(len(A), len(B), 9)
