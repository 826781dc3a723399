"""Pictures of an embedding, and of a count."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from duhem.base.arrays import Array
from duhem.material.hidden.counting.count import Finding
from duhem.material.hidden.trajectories.embedding import Embedding

_WINDOWS, _WINDOW = 600, 8


def draw_embedding(
    left: Axes, right: Axes, embedding: Embedding, colours: ArrayLike, label: str
) -> None:
    """The eigenvalues, and the experiments by their first two coordinates."""
    values = embedding.eigenvalues / max(embedding.eigenvalues[0], 1e-300)
    shown = np.flatnonzero(values > 1e-13)[:20]
    left.plot(shown + 1, values[shown], "o-", color="0.6", markersize=4)
    left.set(xlabel="component", ylabel="eigenvalue over the first", yscale="log")
    left.xaxis.set_major_locator(MaxNLocator(integer=True))
    x, y = embedding.coordinates[:, :2].T
    points = right.scatter(x, y, c=np.asarray(colours), s=14)
    right.set(xlabel="coordinate 1", ylabel="coordinate 2")
    right.locator_params(nbins=4)
    right.figure.colorbar(points, ax=right, label=label)


def draw_variables(axes: Axes, embedding: Embedding) -> None:
    """Marks the hidden variables among the eigenvalues of `draw_embedding`."""
    found = np.array(embedding.independent, dtype=int)
    values = embedding.eigenvalues[found] / embedding.eigenvalues[0]
    axes.plot(found + 1, values, "o", color="C3", label=f"hidden variables: {len(found)}")
    axes.legend(frameon=False)


def spectrum_figure(finding: Finding) -> Figure:
    """The error against the number of mechanisms, and the mechanisms that were counted."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    errors = {count: max(error, 1e-10) for count, error in finding.errors.items()}
    left.plot(list(errors), list(errors.values()), "o-", color="0.4")
    left.plot(finding.count, errors[finding.count], "o", color="C3", markersize=11, label="counted")
    if finding.noise > errors[finding.count] / 2 > 1e-4:
        left.axhline(finding.noise, linestyle=":", label="noise")
    left.set(xlabel="mechanisms", ylabel="stress left unexplained [%]", yscale="log")
    left.set(xticks=range(max(errors) + 2), xlim=(-0.3, max(errors) + 1.3))
    left.legend(frameon=False)

    shares = [mechanism["share"] for mechanism in finding.mechanisms]
    clock = "time" if finding.records.timed else "rows"
    names = [
        f"{one['kind']}\n"
        + (f"{clock} {one['time']:.2g}" if "time" in one else f"at {one['strain']:.2g}")
        for one in finding.mechanisms
    ]
    right.bar(range(len(shares)), shares, 0.6, color="C3")
    right.set_xticks(range(len(names)), names, fontsize=9 if len(names) < 6 else 7)
    right.set(ylabel="share of the stress [%]", xlim=(-1, max(len(names), 1)), ylim=(0, None))
    if not shares:
        right.text(0.5, 0.5, "no mechanism found", ha="center", transform=right.transAxes)
    doubt = "" if finding.conclusive else " (the data cannot tell for sure)"
    figure.suptitle(f"Internal variables: {finding.count}{doubt}")
    return figure


def embedding_figure(finding: Finding) -> Figure:
    """Kernel PCA of short windows of the stress that the present strain does not explain."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    records, stress = finding.records, finding.remembered
    component = int(np.argmax(np.abs(stress).sum(axis=1)))
    length = min(_WINDOW, records.lengths.max())
    ends = np.flatnonzero(records.step >= length - 1)
    ends = np.random.default_rng(0).permutation(ends)[:_WINDOWS]
    if len(ends) < 3:
        figure.suptitle("There are too few rows to embed")
        return figure
    windows = stress[component, ends[:, None] - np.arange(length)]
    colours: Array = records.step[ends]
    label = "step"
    if finding.count:
        strongest = int(np.argmax([mechanism["share"] for mechanism in finding.mechanisms]))
        colours = finding.stresses[strongest][component, ends]
        colours, label = colours / (np.abs(colours).max() or 1), "stress of the strongest mechanism"
    left, right = figure.subplots(1, 2)
    draw_embedding(left, right, Embedding(windows), colours, label)
    figure.suptitle(
        f"Windows of {length} steps of the {finding.errors[0]:.2g} % of the stress that the "
        "present strain does not explain"
    )
    return figure
