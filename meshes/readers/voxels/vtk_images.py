"""VTK's images, in XML and in the legacy format. Labels are on their cells or their points."""

import math
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duhem.base.errors import InputError
from duhem.meshes.readers.voxels.scan import Scan, Slices, array_name, require_size
from duhem.meshes.readers.vtk.xml_arrays import VtkFile

_USUAL = ("material", "Phases", "FeatureIds")
_TYPES = {
    "char": "i1", "short": "i2", "int": "i4", "long": "i8", "vtkidtype": "i4", "float": "f4",
    "double": "f8", "vtktypeint64": "i8", "vtktypeuint64": "u8", "vtktypeint32": "i4",
    "unsigned_char": "u1", "unsigned_short": "u2", "unsigned_int": "u4", "unsigned_long": "u8",
}  # fmt: skip
_WIDTHS = {"VECTORS": 3, "NORMALS": 3, "TENSORS": 9}


def read_vti(path: Path, dataset: str | None) -> Scan:
    file = VtkFile(path)
    image, pieces = file.root.find("ImageData"), file.root.findall("ImageData/Piece")
    if image is None or len(pieces) != 1:
        raise InputError(f"{path}: not VTK ImageData in one piece. Save it as that.")
    direction = np.array(image.get("Direction", "1 0 0 0 1 0 0 0 1").split(), dtype=float)
    spacing = np.array(image.get("Spacing", "1 1 1").split(), dtype=float).reshape(3)
    _require_upright(path, spacing * np.allclose(direction, np.eye(3).flat))
    extent = np.array(pieces[0].attrib["Extent"].split(), dtype=int).reshape(3, 2)
    whole = np.array(image.get("WholeExtent", "").split() or extent, dtype=int).reshape(3, 2)
    if (whole != extent).any():
        raise InputError(f"{path}: its piece is not its WholeExtent. Save the image in one piece.")
    on_cells, on_points = (
        {array.get("Name", ""): array for array in pieces[0].findall(f"{kind}Data/DataArray")}
        for kind in ("Cell", "Point")
    )
    name = array_name(
        path, [*(on_points | on_cells if dataset else on_cells or on_points)], dataset, *_USUAL
    )
    array = (on_points | on_cells)[name]
    shape = np.maximum(extent[:, 1] - extent[:, 0] + (name not in on_cells), 1).tolist()

    def labels(slices: Slices) -> NDArray[Any]:
        return file.values(array, math.prod(shape)).reshape(shape, order="F")[slices]

    return Scan(shape, labels, spacing)


def read_legacy(path: Path, dataset: str | None) -> Scan:
    """It is read by hand, since meshio would make a cell of each voxel."""
    arrays: dict[str, NDArray[Any]] = {}
    with path.open("rb") as file:
        file.readline(), file.readline()
        text = _words(file)[0].upper() == "ASCII"
        if _words(file)[1].upper() not in ("STRUCTURED_POINTS", "RECTILINEAR_GRID"):
            raise InputError(f"{path}: it is no image. Save a mesh as .vtu instead.")

        def read(count: int, kind: str) -> NDArray[Any]:
            dtype = np.dtype("=>"[not text] + _TYPES[kind.lower()])
            require_size(path, count * dtype.itemsize)
            return np.fromfile(file, dtype, count, " " * text).reshape(count)

        points, shape, spacing = np.zeros(3, int), list[int](), np.ones(3)
        while words := _words(file):
            key, values = words[0].upper(), None
            if key == "DIMENSIONS":
                points = np.array(words[1:4], dtype=int)
            elif key in ("SPACING", "ASPECT_RATIO"):
                spacing = np.array(words[1:4], dtype=float)
            elif key.endswith("_COORDINATES"):
                steps = np.diff(read(int(words[1]), words[2]))
                if len(steps) and np.ptp(steps) > 1e-3 * abs(steps.mean()):
                    raise InputError(f"{path}: its voxels differ in size. Save a regular grid.")
                spacing["XYZ".index(key[0])] = steps.mean() if len(steps) else spacing[0]
            elif key in ("CELL_DATA", "POINT_DATA"):
                shape = np.maximum(points - (key == "CELL_DATA"), 1).tolist()
            elif key == "SCALARS":
                _words(file)  # The name of its lookup table.
                name, values = words[1], read(math.prod(shape) * int([*words, "1"][3]), words[2])
            elif key in _WIDTHS:
                read(math.prod(shape) * _WIDTHS[key], words[2])
            elif len(words) == 4 and words[3].lower() in _TYPES:
                name, values = words[0], read(int(words[1]) * int(words[2]), words[3])
            if values is not None and shape and len(values) == math.prod(shape):
                arrays[name] = values.reshape(shape, order="F")
    _require_upright(path, spacing)
    labels = arrays[array_name(path, [*arrays], dataset, *_USUAL)]
    return Scan(labels.shape, lambda slices: labels[slices], spacing)


def _words(file: BufferedReader) -> list[str]:
    """Those of the next line that has any."""
    return next(filter(None, (line.decode(errors="replace").split() for line in file)), [])


def _require_upright(path: Path, spacing: NDArray[Any]) -> None:
    if not ((spacing > 0) & (spacing < np.inf)).all():
        raise InputError(f"{path}: its axes are turned or mirrored. Save it along x, y and z.")
