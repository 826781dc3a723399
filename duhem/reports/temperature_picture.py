"""What a model has learned of temperature, between the tested ones too."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from duhem.material.checks import characteristics as tests
from duhem.material.contract import Material, held_at
from duhem.material.driving.mixed_control import expansion_of

_TEMPERATURES, _SHARES = 25, (0.1, 0.3, 1.0)


def temperature_figure(material: Material, summary: dict[str, Any], unit: str) -> Figure:
    """The stress in tension at three strains, and any thermal expansion."""
    low, high = summary["temperatures"]
    temperatures = np.linspace(low, high, _TEMPERATURES)
    reach, rate = summary["range"]["shape"], tests.middle_rate(summary["range"])
    curves = [
        tests.monotonic(held_at(material, one), tests.AXIAL, reach, rate) for one in temperatures
    ]
    expansion = np.array([np.diag(expansion_of(material, one)) for one in temperatures])
    figure = Figure(figsize=(11, 3.6), layout="tight")
    stress, *rest = figure.subplots(1, 1 + bool(expansion.any()), squeeze=False)[0]
    for strain in curves[0][0][-1] * np.array(_SHARES):
        values = [np.interp(strain, *curve) for curve in curves]
        stress.semilogy(temperatures, values, label=f"at a strain of {strain:.2g}")
    stress.set(
        title="Tension" + f" at a rate of {rate:.2g}" * (not material.rate_independent),
        ylabel="von Mises stress" + f" [{unit}]" * bool(unit),
    )
    for axes in rest:
        axes.plot(temperatures, 1e6 * expansion, label=["along x", "along y", "along z"])
        axes.set(title="Thermal expansion", ylabel="10⁻⁶ per kelvin")
    for axes in (stress, *rest):
        axes.set_xlabel("temperature [K]")
        axes.grid(alpha=0.25, which="both")
        axes.legend(frameon=False, fontsize=9)
    return figure
