"""Reading the orientation and the phase of each grain."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from duhem.meshes.errors import MeshError

_QUATERNION = ["qw", "qx", "qy", "qz"]
_BUNGE = ["phi1", "Phi", "phi2"]

Grains = tuple[NDArray[np.float64], list[str]]


def read_orientations(path: Path) -> Grains:
    """Each grain's axes, as the columns of (grains, 3, 3), and the name of its phase.

    The file is DAMASK's material.yaml, or a CSV table with a row for each grain from 0 on.
    """
    readers = {".yaml": _damask, ".yml": _damask, ".csv": _table}
    if (reader := readers.get(path.suffix.lower())) is None:
        raise MeshError(f"{path}: orientations are a .csv table or a DAMASK .yaml. Convert it.")
    try:
        values, phases = reader(path)
    except MeshError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RecursionError, yaml.YAMLError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else f"{error!s:.150}"
        raise MeshError(
            f"{path}: cannot be read as a list of grains ({' '.join(cause.split())}). Give each "
            "grain its orientation, as numbers."
        ) from None
    if not phases:
        raise MeshError(f"{path}: it lists no grain. Add them.")
    is_quaternion = values.shape[1] == 4
    good = np.isfinite(values).all(axis=1)
    if is_quaternion:
        good &= np.abs(np.linalg.norm(values, axis=1) - 1) < 1e-2
    if not good.all():
        raise MeshError(
            f"{path}: grain {good.argmin()} has the orientation {values[good.argmin()].tolist()}. "
            f"Give {'a quaternion of length 1' if is_quaternion else 'three angles in degrees'}."
        )
    if is_quaternion:
        return Rotation.from_quat(values, scalar_first=True).as_matrix(), phases
    return Rotation.from_euler("ZXZ", values, degrees=True).as_matrix(), phases


def _damask(path: Path) -> Grains:
    """DAMASK's passive quaternions, with its P = −1, have the numbers of the usual active ones."""
    materials = yaml.load(path.read_bytes(), yaml.CSafeLoader)["material"]
    for number, material in enumerate(materials):
        if len(material["constituents"]) != 1:
            raise MeshError(f"{path}: material {number} is a mixture. Give it one constituent.")
    grains = [material["constituents"][0] for material in materials]
    quaternions = np.array([[float(q) for q in grain["O"]] for grain in grains])
    return quaternions.reshape(len(grains), 4), [str(grain["phase"]) for grain in grains]


def _table(path: Path) -> Grains:
    table = pd.read_csv(path, dtype={"phase": str}, skipinitialspace=True, encoding="utf-8-sig")
    for columns in (_QUATERNION, _BUNGE):
        if set(table.columns) - {"phase"} == set(columns):
            phases = table["phase"].map(str).tolist() if "phase" in table else ["0"] * len(table)
            return table[columns].to_numpy(dtype=float), phases
    raise MeshError(
        f"{path}: its columns are {','.join(table.columns)!s:.100}. Name them "
        f"{','.join(_QUATERNION)} or {','.join(_BUNGE)}, and perhaps phase."
    )
