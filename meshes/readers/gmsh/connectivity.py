"""The nodes and elements of a .msh file.

meshio reads them. The elements' numbers are read by hand, since meshio drops those, and passes over
any element that the file's counts leave out.
"""

from collections.abc import Sequence
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import meshio
import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.meshes.mesh import Block, Numbers
from duhem.meshes.readers.corrupt import CorruptError
from duhem.meshes.readers.gmsh.syntax import MshFile

_NOT_FOR_MESHIO = (
    "Entities", "PartitionedEntities", "GhostElements", "Parametrizations", "NodeData",
    "ElementData", "ElementNodeData",
)  # fmt: skip
"""It refuses an entity that is in no physical group, and data on only a part of the mesh."""
_ROW = "i4, (3,)f8"
_VTK_ORDER = {
    "wedge18": ("wedge15", [*range(7), 9, 7, 12, 14, 13, 8, 10, 11]),
    "pyramid14": ("pyramid13", [*range(6), 8, 10, 6, 7, 9, 11, 12]),
}
"""meshio leaves these in gmsh's order. They are read without the centres of their faces."""


def read_with_meshio(file: MshFile) -> meshio.Mesh:
    if not file.bodies("Elements"):
        raise CorruptError("it ends before its elements do")
    sections, (numbers, points, parametric) = dict.fromkeys(_NOT_FOR_MESHIO, b""), _nodes(file)
    if parametric:
        sections |= dict.fromkeys(("Nodes", "ParametricNodes"), _plain_nodes(file, numbers, points))
    # meshio reads only from a path, and prints warnings about partitions, which do not matter.
    with TemporaryDirectory() as folder, redirect_stderr(StringIO()):
        copy = Path(folder) / "mesh.msh"
        copy.write_bytes(file.replaced(sections))
        return meshio.gmsh.read(copy)


def in_vtk_order(block: Block) -> Block:
    name, order = _VTK_ORDER.get(block[0], (block[0], slice(None)))
    return name, block[1][:, order]


def check_node_numbers(path: Path, file: MshFile, count: int) -> None:
    """In 2.2 text, meshio takes a node 0 for the last, and the later of two with one number."""
    if file.is_version_4 or file.is_binary:
        return
    numbers = node_numbers(file)
    if len(np.unique(numbers[numbers > 0])) != count:
        raise InputError(f"{path}: each node needs a number of its own, from 1 on. Renumber them.")


def node_numbers(file: MshFile) -> Numbers:
    """(nodes,) the file's number for each."""
    return _nodes(file)[0]


def _nodes(file: MshFile) -> tuple[Numbers, Array, bool]:
    """Their numbers, their positions, and whether any has parameters on its curve or surface."""
    parametric = file.has("ParametricNodes")
    body = file.bodies("ParametricNodes" if parametric else "Nodes")[-1]
    numbers, points = [], []
    if file.is_version_4:
        stream = file.numbers(body)
        for _ in range(stream.sizes(4)[0]):
            dim, _, has_more = stream.ints(3).tolist()
            numbers.append(stream.sizes(count := int(stream.sizes(1)[0])))
            width, parametric = 3 + dim * has_more, parametric or bool(has_more)
            points.append(stream.doubles(width * count).reshape(count, width)[:, :3])
        return np.concatenate(numbers), np.concatenate(points), parametric
    line, _, rows = body.lstrip().partition(b"\n")
    if parametric:
        stream = file.numbers(rows)
        for _ in range(int(line)):
            numbers.append(stream.ints(1))
            points.append(stream.doubles(3))
            stream.doubles(int(stream.ints(2)[0]) % 3)
        return np.concatenate(numbers), np.array(points), True
    if file.is_binary:
        records = np.frombuffer(rows, _ROW, int(line))
        return records["f0"].astype(np.int64), records["f1"], False
    table = np.array(rows.split(), dtype=float).reshape(-1, 4)
    return table[:, 0].astype(np.int64), table[:, 1:], False


def _plain_nodes(file: MshFile, numbers: Numbers, points: Array) -> bytes:
    """A section of these nodes, in the file's own form."""
    count, size = len(numbers), f"i{file.size_bytes}"
    if file.is_version_4:
        counts = np.array([1, count, numbers.min(), numbers.max()], size)
        parts = [counts, np.array([0, 1, 0], "i4"), np.append(count, numbers).astype(size), points]
        text = " ".join(str(x) for part in parts if not file.is_binary for x in part.flat)
        body = b"".join(part.tobytes() for part in parts) if file.is_binary else text.encode()
    elif file.is_binary:
        body = b"%d\n" % count + np.rec.fromarrays([numbers, points], np.dtype(_ROW)).tobytes()
    else:
        rows = (f"\n{n} {x} {y} {z}" for n, (x, y, z) in zip(numbers, points, strict=True))
        body = f"{count}{''.join(rows)}".encode()
    return b"$Nodes\n" + body + b"\n$EndNodes\n"


def element_numbers(file: MshFile, blocks: Sequence[Block]) -> Numbers:
    """(elements,) the file's number for each element of the blocks, which must be all it has."""
    body, *repeats = file.bodies("Elements")
    if any(other != body for other in repeats):
        raise CorruptError("it has more than one list of elements")
    node_counts = np.concatenate([np.full(len(cells), cells.shape[1]) for _, cells in blocks])
    if file.is_version_4 or file.is_binary:
        return _numbers_in_blocks(file, body, node_counts)
    return _numbers_on_lines(body, node_counts)


def _numbers_on_lines(body: bytes, node_counts: Numbers) -> Numbers:
    """After the count, each line has an element's number, type, count of tags, tags and nodes."""
    rows = filter(None, map(bytes.split, body.splitlines()[1:]))
    table = np.array([(int(row[0]), len(row) - 3 - int(row[2])) for row in rows])
    if len(table) != len(node_counts) or (table[:, 1] != node_counts).any():
        raise CorruptError("it has not the elements and nodes that it counts")
    return table[:, 0]


def _numbers_in_blocks(file: MshFile, body: bytes, node_counts: Numbers) -> Numbers:
    """After its header, a block has the number, the tags (in 2.2) and the nodes of each element."""
    if file.is_version_4:
        stream = file.numbers(body)
        stream.sizes(4)  # The counts of blocks and elements, and the range of their numbers.
    else:
        stream = file.numbers(body.partition(b"\n")[2])  # The count of elements is text.
    numbers, done = [], 0
    while not stream.at_end:
        if file.is_version_4:
            stream.ints(3)  # The entity's dimension and number, and the type of element.
            count, tags = int(stream.sizes(1)[0]), 0
        else:
            _, count, tags = stream.ints(3).tolist()
        if done + count > len(node_counts):
            raise CorruptError("it has more elements than it counts")
        if count:
            width = 1 + tags + int(node_counts[done])
            numbers.append(stream.sizes(count * width)[::width])
            done += count
    if done < len(node_counts):
        raise CorruptError("it has fewer elements than it counts")
    return np.concatenate(numbers)
