"""What a poor fit looks like, in plain words, and what to try."""

from pathlib import Path

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.material.data.dataset import Dataset
from duhem.material.record.record import Record
from duhem.material.record.verdict import worst
from duhem.material.tensors import MANDEL, deviator, log_strain, norm, pack, stretch, trace, unpack
from duhem.material.training.scoring.scores import Scored
from duhem.material.training.selection.symmetry import WEAKEST

_EXPLAINS = 0.15
"""The share of the squared misfit that a cause must account for."""
_OTHER_UNIT, _OTHER_SIZE = 5.0, 1.25
"""Ratios of the stresses of two files, at the same loading."""
_MOST_ROWS = 40_000


def diagnosis(fit: Scored, held_out: Scored | None, model: Record, limit: float) -> list[str]:
    """Sentences, the likeliest cause first, if an error is above `limit`.

    A file that is that far off is named in a good fit too.
    """
    parts = [fit] if held_out is None else [fit, held_out]
    if worst(model.fit.as_json()) <= limit:
        files = [row.as_json() for row in model.fit.files]
        odd = max(files, key=worst)
        if worst(odd) <= limit or len({row["file"] for row in files}) == 1:
            return []
        return _units(parts) or _odd_file(parts) or [f"{odd['file']} is {worst(odd):.3g} % off."]
    if notes := _units(parts):
        return notes
    notes = _odd_file(parts)
    trained, scored = worst(fit.errors()), worst(parts[-1].errors())
    if scored > 2 * trained and held_out:
        outside = 100 * np.mean(~held_out.response.in_range)
        notes.append(
            f"Too few paths: the {len(fit.data.paths)} training paths fit to {trained:.2g} %, "
            f"and do not teach the held-out ones. {outside:.0f} % of their rows lie outside the "
            "range. Add paths like those."
        )
    else:
        notes += _Shapes(fit).notes(model)
    if not model.selection.candidates and not model.selection.sizing:
        notes.append(
            f"Training went on from earlier work, so it kept that {model.form.flow} model's "
            "equations. To change them, drop --from."
        )
    if not model.fit.converged:
        notes.append(
            "The fit was stopped before it converged. Allow more --minutes or --iterations."
        )
    return notes or [
        f"The misfit follows no one cause. Look at the worst path in the report. {_more(model)}"
    ]


def _size(part: Scored, paths: Indices) -> float:
    """The measured stress of these paths, over the model's."""
    rows = np.concatenate([part.data.paths[i] for i in paths])
    seen = np.isfinite(part.data.S[rows])
    ours = np.linalg.norm(part.response.S[rows][seen])
    return float(np.linalg.norm(part.data.S[rows][seen]) / ours) if ours else np.nan


def _file_sizes(parts: list[Scored]) -> list[tuple[float, str]]:
    sizes: dict[str, float] = {}
    for part in parts:
        for file, paths in part.paths_of_files.items():
            sizes.setdefault(part.files[file][0], _size(part, paths))
    return sorted((size, Path(name).name) for name, size in sizes.items() if size > 0)


def _units(parts: list[Scored]) -> list[str]:
    sizes = _file_sizes(parts)
    if not sizes or sizes[-1][0] < _OTHER_UNIT * sizes[0][0]:
        named = (
            (_size(part, np.array([i])), f"path {path['path']} of {path['file']}")
            for part in parts
            for i, path in enumerate(part.by_path)
        )
        sizes = sorted(pair for pair in named if pair[0] > 0)
        if not sizes or sizes[-1][0] < 20 * _OTHER_UNIT * sizes[0][0]:
            return []
    (low, small), (high, large) = sizes[0], sizes[-1]
    return [
        f"Mixed units: for the same loading, the stress of {large} is about {high / low:.2g} times "
        f"that of {small}. State each file's unit in its header, as in S11 [MPa], or convert them."
    ]


def _odd_file(parts: list[Scored]) -> list[str]:
    files = sorted((row for part in parts for row in part.by_file()), key=worst)
    odd, sizes = files[-1], _file_sizes(parts)
    others = [worst(row) for row in files if row["file"] != odd["file"]]
    advice = "Check that they are one material, at one temperature and in the same measures."
    if others and worst(odd) > 2 * max(others):
        return [
            f"One file against the others: {odd['file']} is {worst(odd):.3g} % off, and no other "
            f"more than {max(others):.2g} %. {advice} Train without it to see."
        ]
    if len(sizes) > 1 and sizes[-1][0] > _OTHER_SIZE * sizes[0][0]:
        (low, small), (high, large) = sizes[0], sizes[-1]
        return [
            f"One file against the others: beside the model, the stress of {large} is "
            f"{high / low:.2g} times that of {small}. {advice} Train on each alone to see."
        ]
    return []


class _Shapes:
    """The misfit, and what it would look like for each thing that the model may lack.

    Whole rows count by the deviator of their stress, and others by what was observed.
    """

    def __init__(self, part: Scored) -> None:
        count = max(1, len(part.data.paths) * _MOST_ROWS // len(part.data))
        chosen = np.random.default_rng(0).permutation(len(part.data.paths))[:count]
        rows = np.concatenate([part.data.paths[i] for i in chosen])
        self._data = data = part.data.select(chosen)
        self._seen, self._strain = np.isfinite(data.S), log_strain(part.response.F[rows])
        whole, U = self._seen.all(axis=1)[:, None], stretch(self._strain)
        theirs, ours = (U @ unpack(np.nan_to_num(S)) @ U for S in (data.S, part.response.S[rows]))
        self._pressure = trace(np.where(whole[..., None], theirs, ours)) / 3
        self._swelling = np.sum((trace(theirs - ours)[whole[:, 0]]) ** 2) / 3
        theirs, self._stress = (
            np.where(whole, pack(deviator(x)), pack(x)) * MANDEL for x in (theirs, ours)
        )
        self._misfit = (theirs - self._stress) * self._seen
        self._shape = pack(deviator(self._strain)) * MANDEL

    def notes(self, model: Record) -> list[str]:
        data, misfit, notes = self._data, self._misfit, []
        if self._swelling > np.sum(misfit**2):
            notes.append(
                "Pressure: most of the misfit is in the mean stress, so the volume changes in a "
                "way that the model cannot follow, as when pores open or a soil dilates. Check "
                "that F holds all three stretches, and try another --framework."
            )
        later = data.previous >= 0
        if np.sum(misfit[later] * misfit[data.previous[later]]) < 0.5 * np.sum(misfit**2):
            notes.append(
                "Scatter: the misfit changes from each row to the next, as noise does. Check that "
                "the rows are in order and the columns are the right ones. If it is only noise, "
                "the model may be better than its error."
            )
            return notes
        shares = {name: self._explained(shapes) for name, shapes in self._candidates().items()}
        evidence = model.selection.anisotropy
        # The data is known to be isotropic, whatever the misfit looks like.
        if evidence and evidence.strength is not None and evidence.strength < WEAKEST:
            shares.pop("direction", None)
        found = sorted(
            (name for name in shares if shares[name] > _EXPLAINS), key=shares.__getitem__
        )
        advice = _advice(model, data)
        notes += [advice[name].format(f"{100 * shares[name]:.0f} %") for name in found[::-1][:3]]
        if data.time is None and "hysteresis" in found:
            notes.append("There is no time column. If the material depends on rate, add one.")
        return notes

    def _candidates(self) -> dict[str, list[Array]]:
        data, s, e = self._data, self._stress, self._shape
        move = e - np.where(data.previous[:, None] < 0, 0, e[data.previous])
        step, size = (np.linalg.norm(x, axis=1, keepdims=True) for x in (move, e))
        travel, furthest, heading = np.zeros_like(step), np.zeros_like(step), np.zeros_like(move)
        for rows in data.paths:
            travel[rows], furthest[rows] = (
                np.cumsum(step[rows], 0),
                np.maximum.accumulate(size[rows]),
            )
            moving = step[rows, 0] > 1e-9 * size.max()
            last = rows[np.maximum.accumulate(np.where(moving, np.arange(len(rows)), 0))]
            heading[rows] = move[last] / (step[last] + 1e-300)
        shape = deviator(self._strain)
        lode = (np.linalg.det(shape) / (norm(shape) ** 3 + 1e-300))[:, None]
        pressure = self._pressure[:, None]
        found = {
            "hysteresis": [heading, heading * size, heading * np.linalg.norm(s, axis=1)[:, None]],
            "pressure": [s * pressure, heading * pressure],
            "sign": [s * lode, e * lode],
            "direction": [np.outer(s[:, j], unit) for j in range(6) for unit in np.eye(6)],
            "softening": [s * travel, s * furthest, s * (furthest - size)],
        }
        if data.time is not None and not data.rate_independent:
            rate = step / np.maximum(data.dt[:, None], 1e-300)
            # The faces of a held specimen still move a little.
            held = step <= 0.05 * step.mean()
            pace = np.where(
                held, 0, np.log(rate + 1e-300) - np.log(np.median(rate[~held]) + 1e-300)
            )
            found["rate"] = [s * pace, heading * pace, s * held, heading * held]
        return found

    def _explained(self, shapes: list[Array]) -> float:
        """The share of the misfit that they remove, on other paths than they were fitted to."""
        paths, plain = self._data.paths, [self._stress, self._shape]
        halves = [np.concatenate(paths[i::2] if len(paths) > 3 else paths) for i in (0, 1)]
        left = np.zeros(2)
        for k, columns in enumerate((plain, plain + shapes)):
            A = np.stack(columns, axis=-1) * self._seen[..., None]
            A /= np.linalg.norm(A, axis=(0, 1)) + 1e-300
            for fitted, scored in (halves, halves[::-1]):
                sides = A[fitted].reshape(-1, len(columns)), self._misfit[fitted].ravel()
                guess = A[scored] @ np.linalg.lstsq(*sides, rcond=1e-6)[0]
                left[k] += np.sum((guess - self._misfit[scored]) ** 2)
        return float((left[0] - left[1]) / max(left[0], np.sum(self._misfit**2), 1e-300))


def _more(model: Record) -> str:
    """How to get a model with more memory."""
    if model.form.state == "scalar":
        return "Scalar state follows the volume alone, so try --state tensor."
    if not model.form.dissipates and model.selection.evidence:
        return f"The model is elastic, because {model.selection.evidence}."
    if not model.form.dissipates:
        return "The model is elastic. If that is by --states 0 or --flow, drop it."
    return "Try more --states, or another --framework."


def _advice(model: Record, data: Dataset) -> dict[str, str]:
    """For each cause, with a place for the share of the misfit that it explains."""
    direction = "Try more --states and --minutes, and add paths in other directions."
    if model.form.symmetry == "isotropic":
        direction = "The model is isotropic. Try --symmetry general."
    if model.form.state == "scalar":
        direction = "Scalar state is always isotropic. Try --state tensor."
    if data.only_coupons:
        direction = "Check that all coupons were cut in one direction."
    other = "If you gave --framework or --mechanisms, drop it. "
    return {
        "hysteresis": "Hysteresis: {} of the misfit lies between loading and unloading. "
        + _more(model),
        "pressure": "Pressure: {} of the misfit goes with the mean stress, as in a polymer, a soil "
        "or a porous metal. "
        + other
        + "It also helps to train only on the pressures that you need.",
        "sign": "Tension against compression: {} of the misfit goes with the kind of loading. "
        + other
        + "It also helps to train only on the kind that you need.",
        "direction": "Direction: {} of the misfit goes with the direction of the load. "
        + direction,
        "softening": "Softening or hardening: {} of the misfit grows with the strain that went "
        "before, as with damage, a Mullins effect or many cycles. "
        + other
        + "Train on the cycles that you need, and cut off any rows past failure.",
        "rate": "Rate: {} of the misfit goes with the strain rate, or with holds. Check that time "
        "has one unit in all files, and try more --states or a narrower span of rates.",
    }
