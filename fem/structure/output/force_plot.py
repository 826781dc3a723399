"""The force–displacement plot of a solve."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duhem.base.arrays import Array
from duhem.base.outputs import save_picture

_MOST_PANELS = 9


@dataclass(frozen=True)
class Panel:
    """The title and the axis labels of one condition's curve."""

    title: str
    xlabel: str
    ylabel: str


def plot_forces(panels: list[Panel], curves: Array, path: Path) -> None:
    """`curves`, (increments, panels, 2), start from the origin."""
    # Only one rank draws, and the others need not wait for the import at their start.
    from matplotlib.figure import Figure

    panels = panels[:_MOST_PANELS]
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    width, height = 5.6 * columns, 4.2 * rows
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(1 / width, 0.6 / height, 1 - 0.3 / width, 1 - 0.45 / height, 0.3, 0.35)
    for number, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, number + 1)
        axes.plot(*np.vstack([(0, 0), curves[:, number]]).T, "o-", markersize=3)
        axes.set_title(panel.title, parse_math=False)
        axes.set(xlabel=panel.xlabel, ylabel=panel.ylabel)
        axes.ticklabel_format(scilimits=(-3, 5))
        axes.locator_params(nbins=6)
        axes.grid(alpha=0.3)
    save_picture(figure, path, 110)
