"""Neper's rasters. A voxel's label is its cell's group or else number, and 0 in a void."""

import math
import re
from pathlib import Path

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.files import require_file
from duhem.meshes.mesh import MAX_MESH_BYTES
from duhem.meshes.readers.corrupt import CorruptError
from duhem.meshes.readers.voxels.scan import Scan, Slices, Turns, require_no_dataset
from duhem.meshes.rotations import DESCRIPTORS, NEPER_NAMES, grain_axes, invalid_rows

_SWAPPED_SINCE = 2.2
"""The format of Neper 4.10, which renamed the usual convention from active to passive."""


def read_tesr(path: Path, dataset: str | None) -> Scan:
    require_no_dataset(path, dataset)
    head, body = re.split(rb"\*\*data[ \t\r]*\n", path.read_bytes(), maxsplit=1)
    parts = re.split(r"\*+(\w+)", head.decode(errors="replace"))
    fields = {name: text.split() for name, text in zip(parts[1::2], parts[2::2], strict=True)}
    dim, version = int(fields["general"][0]), float(fields["format"][0])
    sizes, sides = np.array(fields["general"][1:], dtype=float).reshape(2, dim)
    shape, sources = [*map(int, sizes), *[1] * (3 - dim)], []
    # Before version 2.1, the encoding followed the version.
    encoding = "".join(fields["format"][1:])
    if not encoding:
        line, _, body = body.partition(b"\n")
        encoding = line.decode().strip()
    data = body
    if named := re.match(rb"\s*\*file\s+(\S+)", body):
        sources = [require_file(path.parent / named[1].decode(), MAX_MESH_BYTES)]
        data = sources[0].read_bytes()
    if encoding == "ascii":
        cells = np.array(data.partition(b"*")[0].split(), dtype=np.int64)
    else:
        kind = "><"[not encoding.endswith("_big")] + f"u{int(encoding[6:8]) // 8}"
        cells = np.frombuffer(data, kind, math.prod(shape))
        body = body[0 if sources else cells.nbytes :]
    cells = cells.reshape(shape, order="F")
    names = np.array(["0", *fields.get("group", fields.get("id", []))], dtype=np.int64)
    own = re.search(rb"\*\*oridata\s+(\S+)\s+(\S+)([^*]*)", body)
    if own and own[2] != b"ascii":
        raise InputError(f"{path}: its **oridata is binary. Write it with -tesrformat ascii.")

    def turns(slices: Slices) -> Turns:
        if own:
            R = _rotations(path, [own[1].decode(), *own[3].decode().split()], version)
            rows = np.arange(len(R)).reshape(shape, order="F")
        else:
            R, rows = np.vstack([np.eye(3)[None], _rotations(path, fields["ori"], version)]), cells
        used, numbers = np.unique(rows[slices], return_inverse=True)
        return np.ascontiguousarray(numbers), R[used]

    return Scan(
        shape,
        lambda slices: names[cells[slices]] if len(names) > 1 else cells[slices],
        np.append(sides, sides[: 3 - dim]),
        turns if own or "ori" in fields else None,
        sources,
        zero_is_empty=True,
    )


def _rotations(path: Path, words: list[str], version: float) -> Array:
    descriptor, _, convention = words[0].partition(":")
    if (descriptor := NEPER_NAMES.get(descriptor, descriptor)) not in DESCRIPTORS:
        raise InputError(f"{path}: '{descriptor:.40}' is not one of {', '.join(DESCRIPTORS)}.")
    values = np.array(words[1:], dtype=float).reshape(-1, DESCRIPTORS[descriptor][0])
    if invalid_rows(descriptor, values).any() or convention not in ("", "active", "passive"):
        raise CorruptError(f"its orientations are not all {words[0]:.40}")
    R = grain_axes(descriptor, values)
    return R.mT if convention and (convention == "active") == (version >= _SWAPPED_SINCE) else R
