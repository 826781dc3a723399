"""The four closed-form laws that the benchmarks learn."""

from typing import Any

import duhem

_METAL = {
    "young": 70e3,
    "poisson": 0.32,
    "yield_stress": 120,
    "hardening": 500,
    "saturation": 50,
    "saturation_rate": 20,
}
LAWS: dict[str, dict[str, Any]] = {
    "neo-hooke": {"young": 3, "poisson": 0.45},
    "j2": _METAL,
    "perzyna": _METAL | {"viscosity": 100, "exponent": 3},
    "prony": {"bulk": 20, "shear": 1, "branches": [[1, 0.1], [2, 1], [1, 30]]},
}
AMPLITUDES = {"neo-hooke": 0.2, "j2": 0.015, "perzyna": 0.015, "prony": 0.2}


def law_data(name: str, paths: int, steps: int, **loading: Any) -> duhem.Dataset:
    """The law's stress histories, by default under mixed loading."""
    settings = duhem.Loading(paths=paths, steps=steps, amplitude=AMPLITUDES[name], **loading)
    return duhem.sample(duhem.law(name, **LAWS[name]), settings)
