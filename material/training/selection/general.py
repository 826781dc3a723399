"""The kind of point and the size of an anisotropic model."""

from dataclasses import replace

from duhem.base.errors import InputError
from duhem.material.data.scales import Scales
from duhem.material.frameworks import Architecture
from duhem.material.frameworks.points.elastic import POINTS
from duhem.material.record.architecture import FlowKind
from duhem.material.record.mechanisms import OF_POINTS
from duhem.material.training.options import Options
from duhem.material.training.selection.evidence import Allowed, observable
from duhem.material.training.selection.mechanisms import ordered, pruned
from duhem.material.training.selection.rule import RESOLUTION, as_good, simplest
from duhem.material.training.selection.samples import Samples
from duhem.material.training.selection.trials import Bench, Trial

_SIZES = {False: (6, 12, 24, 48), True: (8, 32, 128)}
"""The numbers of points that are tried, by whether they are lattices. Those of lattices are
doubled for more data than a trial sees, since their error is then limited by their number."""
_MOST_SHARED = 32
"""Their cost grows with the square of their number, and more gained nothing."""
_KIND_SIZE, _KIND_ROWS, _KIND_ITERATIONS = 12, 3500, 200
_SIZE_ROWS, _SIZE_ITERATIONS = 7000, {False: 300, True: 80}
_ELASTIC_ITERATIONS = 30
_WITHOUT_LATTICES = 1.0
"""Below this error in percent, more von Mises points gain as much as lattices would, for less."""
_WELL_FITTED = {False: 3.0, True: 12.0}
"""Learned yield surfaces are tried above this error in percent, by whether lattices fit best."""
_GAIN, _OF_GAIN = 0.6, 0.05
"""They are dear, and their weights alone would gain a little, so they must cut the error to the
first share. Each mechanism must then be worth the second."""


def choose_general(bench: Bench, options: Options, scales: Scales, allowed: Allowed) -> Trial:
    if options.mechanisms != "auto" and (lone := set(options.mechanisms) - OF_POINTS):
        raise InputError(
            f"An anisotropic model cannot have {min(lone)}. Drop it from --mechanisms, or give "
            "--symmetry isotropic."
        )
    samples = Samples.of(bench.data, options.seed)
    kind = _choose_kind(bench, options, scales, allowed, samples)
    if kind.form.flow == "elastic":
        return kind
    kind = _with_surface(bench, options, scales, kind, samples)
    trials, sample, lattice = list[Trial](), samples.coarse(_SIZE_ROWS), kind.form.lattice
    factor = 2 if lattice and len(samples.fitted) > _SIZE_ROWS else 1
    sizes = [factor * size for size in _SIZES[lattice]]
    for size in [options.given_states] if options.given_states else sizes:
        form = with_points(kind.form, size)
        trials.append(bench.fit(form, scales, _SIZE_ITERATIONS[lattice], sample, samples.judges))
        if as_good(trials[-1], 0):
            break
    if lattice and not options.given_states:
        # These trials are short, and may not reach what the longer one of the kind has.
        trials = sorted([kind, *trials], key=lambda trial: trial.form.states)
    return simplest(trials)


def with_points(form: Architecture, count: int) -> Architecture:
    return replace(form, states=count, shared=min(count // 2, _MOST_SHARED))


def _choose_kind(
    bench: Bench, options: Options, scales: Scales, allowed: Allowed, samples: Samples
) -> Trial:
    trials, sample = list[Trial](), samples.coarse(_KIND_ROWS)
    for flow in options.flows(allowed.without_time(bench.data.rate_independent)):
        work = _ELASTIC_ITERATIONS if flow == "elastic" else _KIND_ITERATIONS
        for form in _forms(options, flow):
            close = _WITHOUT_LATTICES if form.lattice else RESOLUTION
            if not any(as_good(trial, 0, close) for trial in trials):
                trial = bench.fit(form, scales, work, sample, samples.judges)
                trials = [*bench.with_limit(trials, trial, samples.judges or sample), trial]
    return simplest(trials)


def _with_surface(
    bench: Bench, options: Options, scales: Scales, plain: Trial, samples: Samples
) -> Trial:
    """Points with learned yield surfaces, if they were asked for or fit far better."""
    possible = options.possible_mechanisms(observable(bench.data, [plain.form.flow])) & OF_POINTS
    asked = options.mechanisms != "auto"
    in_doubt = plain.form.has_thresholds and plain.error > _WELL_FITTED[plain.form.lattice]
    if not (possible and (asked or in_doubt)):
        return plain
    flow = plain.form.flow if plain.form.has_thresholds else "viscoplastic"
    form = replace(plain.form, flow=flow, lattice=False, surface=True, mechanisms=ordered(possible))
    paths = samples.coarse(_KIND_ROWS), samples.judges
    trial = bench.fit(form, scales, _KIND_ITERATIONS, *paths)
    if asked:
        return trial
    if trial.error > _GAIN * plain.error:
        return plain
    return pruned(bench, trial, _KIND_ITERATIONS // 2, *paths, _OF_GAIN * plain.error, False)


def _forms(options: Options, flow: FlowKind) -> list[Architecture]:
    form = Architecture(options.plainest_framework, "tensor", 0, flow, "general")
    if flow == "elastic":
        return [form, replace(form, states=POINTS)][: 1 + bool(options.states)]
    form = with_points(form, min(options.given_states or _KIND_SIZE, _KIND_SIZE))
    return [form, replace(form, lattice=True)][: 1 + form.has_thresholds]
