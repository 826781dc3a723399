"""Learned inelastic material models for finite-element solves. docs/python.md is the guide."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duhem.learning import predict, train
    from duhem.material.contract import Material, Step
    from duhem.material.dataset import Dataset
    from duhem.material.dataset_io import read_dataset, write_dataset
    from duhem.material.errors import InputError, WorkError
    from duhem.materials import law, load
    from duhem.simulation import rve, solve

# Names are imported on first use, so that a solve does not wait for torch.
_HOMES = {
    "duhem.learning": ("predict", "train"),
    "duhem.material.contract": ("Material", "Step"),
    "duhem.material.dataset": ("Dataset",),
    "duhem.material.dataset_io": ("read_dataset", "write_dataset"),
    "duhem.material.errors": ("InputError", "WorkError"),
    "duhem.materials": ("law", "load"),
    "duhem.simulation": ("rve", "solve"),
}

__all__ = [
    "Dataset",
    "InputError",
    "Material",
    "Step",
    "WorkError",
    "law",
    "load",
    "predict",
    "read_dataset",
    "rve",
    "solve",
    "train",
    "write_dataset",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'duhem' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
