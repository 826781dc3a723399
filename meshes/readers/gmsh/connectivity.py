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

from duhem.base.errors import InputError
from duhem.meshes.mesh import Block, Numbers
from duhem.meshes.readers.gmsh.syntax import MshFile

_NOT_FOR_MESHIO = ("Entities", "NodeData", "ElementData", "ElementNodeData")
"""It refuses an entity that is in no physical group, and data on only a part of the mesh."""


def read_with_meshio(file: MshFile) -> meshio.Mesh:
    if not file.bodies("Elements"):
        raise ValueError("it ends before its elements do")
    # meshio reads only from a path, and prints warnings about partitions, which do not matter.
    with TemporaryDirectory() as folder, redirect_stderr(StringIO()):
        copy = Path(folder) / "mesh.msh"
        copy.write_bytes(file.without(_NOT_FOR_MESHIO))
        return meshio.gmsh.read(copy)


def check_node_numbers(path: Path, file: MshFile, count: int) -> None:
    """In 2.2 text, meshio takes a node 0 for the last, and the later of two with one number."""
    if file.is_version_4 or file.is_binary:
        return
    numbers = node_numbers(file)
    if len(np.unique(numbers[numbers > 0])) != count:
        raise InputError(f"{path}: each node needs a number of its own, from 1 on. Renumber them.")


def node_numbers(file: MshFile) -> Numbers:
    """(nodes,) the file's number for each."""
    body = file.bodies("Nodes")[-1]
    if file.is_version_4:
        stream, numbers = file.numbers(body), []
        for _ in range(stream.sizes(4)[0]):
            stream.ints(3)  # The entity's dimension and number, and whether it is parametric.
            numbers.append(stream.sizes(count := int(stream.sizes(1)[0])))
            stream.doubles(3 * count)
        return np.concatenate(numbers)
    if file.is_binary:
        line, _, rows = body.partition(b"\n")
        return np.frombuffer(rows, "i4, (3,)f8", int(line))["f0"].astype(np.int64)
    return np.array(body.split()[1::4], dtype=float).astype(np.int64)


def element_numbers(file: MshFile, blocks: Sequence[Block]) -> Numbers:
    """(elements,) the file's number for each element of the blocks, which must be all it has."""
    body, *repeats = file.bodies("Elements")
    if any(other != body for other in repeats):
        raise ValueError("it has more than one list of elements")
    node_counts = np.concatenate([np.full(len(cells), cells.shape[1]) for _, cells in blocks])
    if file.is_version_4 or file.is_binary:
        return _numbers_in_blocks(file, body, node_counts)
    return _numbers_on_lines(body, node_counts)


def _numbers_on_lines(body: bytes, node_counts: Numbers) -> Numbers:
    """After the count, each line has an element's number, type, count of tags, tags and nodes."""
    rows = filter(None, map(bytes.split, body.splitlines()[1:]))
    table = np.array([(int(row[0]), len(row) - 3 - int(row[2])) for row in rows])
    if len(table) != len(node_counts) or (table[:, 1] != node_counts).any():
        raise ValueError("it has not the elements and nodes that it counts")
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
            raise ValueError("it has more elements than it counts")
        if count:
            width = 1 + tags + int(node_counts[done])
            numbers.append(stream.sizes(count * width)[::width])
            done += count
    if done < len(node_counts):
        raise ValueError("it has fewer elements than it counts")
    return np.concatenate(numbers)
