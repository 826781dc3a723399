"""What a dataset cannot tell about the material."""

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.material.data.components import S_NAMES
from duhem.material.data.coupons.creep import coupons_creep
from duhem.material.data.coupons.signals import turning_points
from duhem.material.data.dataset import Dataset
from duhem.material.tensors import deviator, log_strain, norm, trace, unpack

_NO_UNLOADING = "No path unloads: how much of the strain is permanent is undetermined."
_ONE_RATE = "The strain rate hardly varies: the effect of rate is undetermined."


def undetermined(data: Dataset) -> list[str]:
    """A sentence for each part of the response that is the model's form and not the data's."""
    if data.only_coupons:
        return _coupon_notes(data)
    notes = []
    seen = np.isfinite(data.S).any(axis=0)
    if not data.driven_paths and not data.has_lateral_strain:
        notes.append("The strain of the free faces was not observed, so it follows from the model.")
    if not seen.all():
        names = ", ".join(np.array(S_NAMES)[seen])
        notes.append(
            f"Only {names} {'was' if seen.sum() == 1 else 'were'} observed: the other stress "
            "components are undetermined."
        )

    strain = log_strain(data.F)
    shape, size = deviator(strain), norm(strain)
    if data.driven_paths and np.abs(trace(strain)).max() < 1e-6 * size.max():
        notes.append("The volume never changes: the bulk modulus is undetermined.")
    if norm(shape).max() < 1e-6 * size.max():
        notes.append("The shape never changes: the response in shear is undetermined.")
    elif not any(_turns(shape[rows].reshape(-1, 9)) for rows in data.paths):
        notes.append("No path changes its direction: non-proportional loading is undetermined.")
    if not unloads(data):
        notes.append(_NO_UNLOADING)

    if data.time is not None and not data.rate_independent:
        timed = (data.previous >= 0) & (data.dt > 0)
        rates = norm(strain - strain[data.previous])[timed] / data.dt[timed]
        if not len(rates) or np.quantile(rates, 0.95) < 2 * np.quantile(rates, 0.05):
            notes.append(_ONE_RATE)
    return notes


def _coupon_notes(data: Dataset) -> list[str]:
    modes = sorted({_mode(data, rows) for rows in data.paths})
    names = " and ".join(filter(None, [", ".join(modes[:-1]), modes[-1]]))
    notes = [
        f"Only {names} stress was tested: no data backs other loading, which follows from isotropy "
        "and the model's form."
    ]
    if not data.has_lateral_strain:
        notes.append(
            "No lateral strain was measured: Poisson's ratio is the given one, and any change of "
            "volume in flow is undetermined."
        )
    if not coupons_reverse(data):
        pulled = data.curves(data.paths[0])[1][:, 0]
        seen, unseen = ("tension", "compression")[
            :: 1 if np.nanmax(pulled) > -np.nanmin(pulled) else -1
        ]
        notes.append(
            f"The load is {seen} only: {unseen}, and yielding in reverse, are undetermined."
            if modes == ["uniaxial"]
            else "No load changes its sign: yielding in reverse is undetermined."
        )
    if not coupons_unload(data):
        notes.append(_NO_UNLOADING)
    if data.time is None:
        notes.append("No time was recorded: the material is taken to ignore rate.")
    elif not coupon_rates_vary(data) and not coupons_creep(data):
        notes.append(_ONE_RATE)
    return notes


def unloads(data: Dataset) -> bool:
    """Whether the strain of some path turns back."""
    size = norm(log_strain(data.F))
    others = [rows for rows in data.paths if not data.coupon_rows[rows[0]]]
    falls = (np.diff(size[rows]) < -1e-9 * size.max() for rows in others)
    return any(fall.any() for fall in falls) or coupons_unload(data)


def _mode(data: Dataset, rows: Indices) -> str:
    """The name of a coupon test's kind, from its control."""
    axes, free = data.loaded_axes(rows), data.by_strain.controls.free[rows[-1]]
    shears = np.count_nonzero(axes[:, 0] != axes[:, 1])
    if shears:
        return "shear" if shears == len(axes) else "tension-torsion"
    if len(axes) == 2:
        return "biaxial" if np.diff(data.curves(rows)[0]).any() else "equibiaxial"
    return "uniaxial" if np.trace(free) > 1 else "planar"


def stress_states(data: Dataset) -> int:
    """How many kinds of stress the coupon tests reach, by the ratio of its mean to its deviator."""
    ratios = set()
    for rows in data.coupon_paths:
        stress = data.F[rows] @ unpack(np.nan_to_num(data.S[rows])) @ data.F[rows].mT
        size, loaded = norm(deviator(stress)), norm(stress) > 0.5 * norm(stress).max()
        # A planar test's second stress is not observed, and is about half the first.
        ratio = trace(stress[loaded]) / size[loaded] * (1.7 if _mode(data, rows) == "planar" else 1)
        ratios |= set(np.round(ratio / 1.5**0.5 * 1.4).tolist())
    return len(ratios)


def coupons_reverse(data: Dataset) -> bool:
    """Whether the load on some axis has both signs, within one test or among several."""
    stress = np.nan_to_num(data.controls.stress[data.coupon_rows])
    low, high = stress.min(axis=0, initial=0), stress.max(axis=0, initial=0)
    return bool(np.minimum(high, -low).max() >= 0.2 * np.abs(stress).max(initial=1e-300))


def coupons_unload(data: Dataset) -> bool:
    """Whether the strain of some test turns back from a load that counts."""
    return any(turns_back(*data.curves(rows)) for rows in data.coupon_paths)


def turns_back(strain: Array, stress: Array) -> bool:
    """Likewise for one test's `curves`."""
    size = np.linalg.norm(np.nan_to_num(stress), axis=1)
    turns = (turning_points(axis, 0.005)[1:-1] for axis in (strain.T if size.any() else ()))
    return any((size[rows] > 0.2 * size.max()).any() for rows in turns)


def coupon_rates_vary(data: Dataset) -> bool:
    """Whether there are holds under load, or tests at different speeds.

    A change of speed during one loading does not count: it cannot be told from the strain's effect.
    """
    speeds = []
    for rows in data.coupon_paths:
        (strain, load), dt = data.curves(rows), data.dt[rows]
        move = np.linalg.norm(np.diff(strain, axis=0, prepend=0), axis=1)
        if not move.any():
            continue
        # The speed at which the middle of the travel was made.
        speed = move / np.maximum(dt, 1e-12 * dt.sum() + 1e-100)
        speeds.append(np.quantile(speed, 0.5, weights=move, method="inverted_cdf"))
        stress = np.linalg.norm(np.nan_to_num(load), axis=1)
        held = (speed < 0.01 * speeds[-1]) & (stress > 0.1 * stress.max())
        if dt[held].sum() > 0.1 * dt.sum():
            return True
    return bool(speeds) and bool(max(speeds) > 1.5 * min(speeds))


def _turns(shapes: np.ndarray) -> bool:
    spread = np.linalg.svd(shapes, compute_uv=False)
    return len(spread) > 1 and bool(spread[1] > 0.1 * spread[0])
