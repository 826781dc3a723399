"""What a dataset cannot tell about the material."""

import numpy as np

from duhem.material.data.coupons.creep import coupons_creep
from duhem.material.data.coupons.signals import turning_points
from duhem.material.data.dataset import Dataset
from duhem.material.data.dataset_io import S_NAMES
from duhem.material.tensors import deviator, log_strain, norm, trace

_NO_UNLOADING = "No path unloads: how much of the strain is permanent is undetermined."
_ONE_RATE = "The strain rate hardly varies: the effect of rate is undetermined."


def undetermined(data: Dataset) -> list[str]:
    """A sentence for each part of the response that is the model's form and not the data's."""
    if not data.driven_paths:
        return _coupon_notes(data)
    notes = []
    seen = np.isfinite(data.S).any(axis=0)
    if not seen.all():
        names = ", ".join(np.array(S_NAMES)[seen])
        notes.append(
            f"Only {names} {'was' if seen.sum() == 1 else 'were'} observed: the other stress "
            "components are undetermined."
        )

    strain = log_strain(data.F)
    shape, size = deviator(strain), norm(strain)
    if np.abs(trace(strain)).max() < 1e-6 * size.max():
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
    notes = [
        "Only uniaxial stress was tested: shear, multiaxial and non-proportional loading follow "
        "from isotropy and the model's form.",
        "No lateral strain was measured: Poisson's ratio is the given one, flow keeps the volume, "
        "and pressure has no effect on it.",
    ]
    if not coupons_reverse(data):
        pulled = np.nanmax(data.S[:, 0]) > -np.nanmin(data.S[:, 0])
        seen, unseen = ("tension", "compression") if pulled else ("compression", "tension")
        notes.append(
            f"The load is {seen} only: {unseen}, and yielding in reverse, are undetermined."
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
    falls = (np.diff(size[rows]) < -1e-9 * size.max() for rows in data.driven_paths)
    return any(fall.any() for fall in falls) or coupons_unload(data)


def coupons_reverse(data: Dataset) -> bool:
    """Whether there are both tension and compression."""
    low, high = np.nanmin(data.S[:, 0]), np.nanmax(data.S[:, 0])
    return bool(min(high, -low) >= 0.2 * max(high, -low))


def coupons_unload(data: Dataset) -> bool:
    """Whether the strain of some test turns back from a load that counts."""
    for rows in data.coupon_paths:
        stretch, stress = data.F[rows, 0, 0], np.abs(np.nan_to_num(data.S[rows, 0]))
        if (stress[turning_points(stretch, 0.005)[1:-1]] > 0.2 * stress.max()).any():
            return True
    return False


def coupon_rates_vary(data: Dataset) -> bool:
    """Whether there are holds under load, or tests at different speeds.

    A change of speed during one loading does not count: it cannot be told from the strain's effect.
    """
    speeds = []
    for rows in data.coupon_paths:
        move, dt = np.abs(np.diff(data.F[rows, 0, 0], prepend=1)), data.dt[rows]
        if not move.any():
            continue
        # The speed at which the middle of the travel was made.
        speed = move / np.maximum(dt, 1e-12 * dt.sum() + 1e-100)
        speeds.append(np.quantile(speed, 0.5, weights=move, method="inverted_cdf"))
        stress = np.abs(np.nan_to_num(data.S[rows, 0]))
        held = (speed < 0.01 * speeds[-1]) & (stress > 0.1 * stress.max())
        if dt[held].sum() > 0.1 * dt.sum():
            return True
    return bool(speeds) and bool(max(speeds) > 1.5 * min(speeds))


def _turns(shapes: np.ndarray) -> bool:
    spread = np.linalg.svd(shapes, compute_uv=False)
    return len(spread) > 1 and bool(spread[1] > 0.1 * spread[0])
