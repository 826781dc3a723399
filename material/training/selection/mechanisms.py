"""Which mechanisms a model needs: fit one with them all, and take out those that do not show."""

from dataclasses import replace

from duhem.material.data.dataset import Dataset
from duhem.material.frameworks import Architecture
from duhem.material.record.mechanisms import MECHANISMS, NEEDS, Mechanism, back_stresses
from duhem.material.training.selection.rule import AMPLE, as_good
from duhem.material.training.selection.trials import Bench, Trial


def ordered(mechanisms: frozenset[Mechanism]) -> tuple[Mechanism, ...]:
    """Without those that lack one which they need."""
    return tuple(one for one in MECHANISMS if {one, NEEDS.get(one, one)} <= mechanisms)


def pruned(
    bench: Bench,
    whole: Trial,
    iterations: int,
    sample: Dataset,
    judges: Dataset | None,
    resolution: float,
    fixed_size: bool,
) -> Trial:
    """The dearest mechanism goes first, so that a cheaper one can take its place.

    Its gate is only closed. `Bench.rebuilt` makes the equations that are left.
    """
    kept, best = whole, whole.error
    for mechanism in reversed(whole.form.mechanisms):
        form = _without(kept.form, mechanism, fixed_size)
        # One that another needs is only tried once that one is gone.
        if len(form.mechanisms) + 1 != len(kept.form.mechanisms):
            continue
        if mechanism == "kinematic" and fixed_size:
            continue
        enough = whole.fit_error + AMPLE * resolution
        trial = bench.refit(kept, form, iterations, sample, judges, enough)
        if as_good(trial, best, resolution):
            kept, best = trial, min(best, trial.error)
    return kept


def _without(form: Architecture, mechanism: Mechanism, fixed_size: bool) -> Architecture:
    form = replace(form, mechanisms=ordered(frozenset(form.mechanisms) - {mechanism}))
    return form if fixed_size else sized(form)


def sized(form: Architecture) -> Architecture:
    """With as many tensors as a lone point needs for its mechanisms."""
    if not form.surface or form.symmetry == "general":
        return form
    return replace(form, states=1 + back_stresses(form.mechanisms))
