"""The names that codes give to the components of strain and stress, and what they mean."""

import re
from pathlib import Path

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.material.data.control import Measure
from duhem.material.data.tensor_table import Tensors
from duhem.material.tensors import PAIRS

F_NAMES = [f"F{i}{j}" for i in "123" for j in "123"]
S_NAMES = [f"S{i + 1}{j + 1}" for i, j in PAIRS]
HINT = (
    "A table has F11 to F33, a small strain eps11 to eps23, or Abaqus's LE11 to LE23. Its stress "
    "is S11, P11 or sigma11 and so on: the second Piola-Kirchhoff, the first, or Cauchy's."
)
STRAINS, STRESSES = ("F", "eps", "gamma", "LE"), ("S", "P", "sigma")

_FAMILIES = {
    "F": "f",
    "eps": "e|eps|epsilon|ε",
    "gamma": "gamma|γ",
    "LE": r"(?:le\.)?le",
    "S": r"(?:s\.)?s",
    "P": "p",
    "sigma": "sig|sigma|σ",
}
_AXES = str.maketrans("xyz", "123")
_MTEST_AXES = str.maketrans("XYZRT", "12312")


def component(name: str) -> str | None:
    """The usual spelling of a component's name, such as `sigma12` for `SIG_yx`."""
    for family, pattern in _FAMILIES.items():
        if found := re.fullmatch(rf"(?:{pattern})_?([1-3]{{2}}|[xyz]{{2}})", name.casefold()):
            axes = found[1].translate(_AXES)
            if family == "gamma" and axes[0] == axes[1]:
                return None
            return family + (axes if family in "FP" else "".join(sorted(axes)))
    return None


def family(name: str) -> str | None:
    return name[:-2] if name == component(name) else None


def tensors_of(values: dict[str, Array], path: Path) -> Tensors:
    """From columns that have their usual spellings."""
    rows, found = len(next(iter(values.values()))), set(map(family, values))
    kinds = {"eps" if one == "gamma" else one for one in found}
    strains, stresses = ([one for one in group if one in kinds] for group in (STRAINS, STRESSES))
    if len(strains) > 1 or len(stresses) > 1:
        first, second = (strains if len(strains) > 1 else stresses)[:2]
        raise InputError(f"{path}: it has components of both {first} and {second}. Remove one set.")
    (kind,), (stress_kind,) = strains or [""], stresses or ["S" if strains == ["F"] else "sigma"]
    if stress_kind == "P" and kind != "F":
        raise InputError(f"{path}: P11 to P33 need the deformation gradient F11 to F33. {HINT}")
    if stress_kind == "S" and not kind:
        raise InputError(
            f"{path}: with no strain beside it, S11 could be any stress. Name a Cauchy stress "
            "sigma11, or else add F11 to F33 with empty cells."
        )
    measure = {"S": Measure.SECOND, "P": Measure.NOMINAL, "sigma": Measure.TRUE}[stress_kind]
    measure = {"eps": Measure.CONJUGATE, "LE": Measure.TRUE}.get(kind, measure)
    (strain, stress), has_strain = np.full((2, rows, 3, 3), np.nan), np.zeros((3, 3), dtype=bool)
    for name, column in values.items():
        if (own := family(name)) is None:
            continue
        i, j = int(name[-2]) - 1, int(name[-1]) - 1
        if own in STRESSES:
            stress[:, i, j] = column
            continue
        if has_strain[i, j]:
            raise InputError(
                f"{path}: it has both eps{name[-2:]} and gamma{name[-2:]}. Remove one."
            )
        engineering = own == "gamma" or (own == "LE" and i != j)
        strain[:, i, j], has_strain[i, j] = column / (1 + engineering), True
    return Tensors(strain, stress, has_strain, kind != "F", measure)


def from_mtest(description: str) -> tuple[str, float]:
    """A column that MTest describes above its table, and the factor that takes out its √2."""
    found = re.fullmatch(r"\d+th component of the (.*?) ?\(([EFS])([XYZRT]{2})\)", description)
    if not found:
        return ("time" if description == "time" else f"remark {description}"), 1.0
    prefix = {"E": "eps", "F": "F", "S": "sigma"}[found[2]]
    plain = prefix == "F" or found[3][0] == found[3][1]
    return prefix + found[3].translate(_MTEST_AXES), 1.0 if plain else 0.5**0.5
