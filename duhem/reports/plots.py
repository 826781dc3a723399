"""Pictures of results."""

from pathlib import Path

from matplotlib.figure import Figure

from duhem.base.outputs import save_picture
from duhem.material.data.dataset import Dataset
from duhem.material.tensors import PAIRS, cauchy, deviator, pack, unpack


def plot_stress(measured: Dataset, predicted: Dataset, paths: list[int], path: Path) -> None:
    """The deviatoric Cauchy stress along some paths, in MPa: the RVE's and the model's."""
    theirs, ours = (pack(deviator(cauchy(d.F, unpack(d.S)))) for d in (measured, predicted))
    columns = min(len(paths), 3)
    rows = -(-len(paths) // columns)
    figure = Figure(figsize=(4.2 * columns, 3.2 * rows + 0.8), layout="constrained")
    for number, chosen in enumerate(paths):
        axes, steps = figure.add_subplot(rows, columns, number + 1), measured.paths[chosen]
        for c, (i, j) in enumerate(PAIRS):
            label = None if number else f"{i + 1}{j + 1}"
            axes.plot(theirs[steps, c], ".", color=f"C{c}", markersize=4)
            axes.plot(ours[steps, c], color=f"C{c}", linewidth=1.2, label=label)
        axes.set(title=f"held-out path {chosen}", xlabel="step", ylabel="deviatoric stress [MPa]")
    figure.suptitle("The RVE (dots) and the learned model (lines)")
    figure.legend(loc="outside lower center", ncols=6, title="component", frameon=False)
    save_picture(figure, path, 120)
