"""The numbers of the elements of a gmsh file, and the $ElementData that go by them.

meshio ignores those numbers, and refuses a view that covers only the body.
"""

import re
from collections.abc import Sequence
from io import BytesIO

import numpy as np
from numpy.typing import NDArray

from duhem.meshes.mesh import Block, Numbers


def element_data(
    content: bytes, blocks: Sequence[Block], tags: Numbers, binary: bool
) -> list[dict[str, NDArray[np.float64]]]:
    """For each block, the values of each view, and NaN where it has none."""
    order, views = np.argsort(tags), {}
    for section in sections(content, b"ElementData"):
        file = BytesIO(section)
        names, _, sizes = ([file.readline() for _ in range(int(file.readline()))] for _ in range(3))
        components, count = int(sizes[1]), int(sizes[2])
        if binary:
            rows = np.frombuffer(file.read(), [("", "i4"), ("", "f8", (components,))], count)
            listed, values = rows["f0"], rows["f1"]
        else:
            table = np.array(file.read().split(), dtype=float).reshape(count, 1 + components)
            listed, values = table[:, 0], table[:, 1:]
        places = order[np.searchsorted(tags, listed, sorter=order).clip(max=len(tags) - 1)]
        name, known = names[0].decode(errors="replace").strip('" \r\n'), tags[places] == listed
        views[name] = np.full((len(tags), components), np.nan)
        views[name][places[known]] = values[known]
    ends = np.cumsum([len(cells) for _, cells in blocks])
    spans = [slice(end - len(cells), end) for end, (_, cells) in zip(ends, blocks, strict=True)]
    return [{name: values[span] for name, values in views.items()} for span in spans]


def sections(content: bytes, name: bytes) -> list[bytes]:
    """What stands between each $name and its end."""
    starts = (found.end() for found in re.finditer(rb"\$%s[ \t\r]*\n" % name, content))
    return [content[at:end] for at in starts if (end := content.find(b"$End" + name, at)) >= 0]


def element_tags(content: bytes, blocks: Sequence[Block], modern: bool, binary: bool) -> Numbers:
    """The number of each element, in the file's order. `modern` is version 4.1.

    The blocks must be all that the file has: meshio passes over what its counts leave out.
    """
    widths = np.repeat([c.shape[1] for _, c in blocks], [len(cells) for _, cells in blocks])
    section, *others = sections(content, b"Elements")
    if any(other != section for other in others):
        raise ValueError("it has more than one list of elements")
    if not modern and not binary:
        rows = filter(None, map(bytes.split, section.splitlines()[1:]))
        table = np.array([(int(row[0]), len(row) - 3 - int(row[2])) for row in rows])
        if len(table) != len(widths) or (table[:, 1] != widths).any():
            raise ValueError("it has not the elements and nodes that it counts")
        return table[:, 0]
    # A binary number of version 4.1 is two words, and one of version 2.2 is one.
    if binary:
        body = section if modern else section.partition(b"\n")[2]
        words = np.frombuffer(body, "i4", len(body) // 4)
    else:
        words = np.array(section.split(), dtype=np.int64)
    size = 2 if modern and binary else 1
    at, done, runs = 4 * size * modern, 0, []
    while done < len(widths):
        count, extra = (words[at + 3], 0) if modern else words[at + 1 : at + 3]
        at, stride = at + 3 + size * modern, size * (1 + extra + widths[done])
        runs.append(words[at : at + count * stride : stride])
        at, done = at + count * stride, done + count
    # A block may be empty, and then has only its header.
    if len(rest := words[at:]) % (3 + size) or rest[3 :: 3 + size].any():
        raise ValueError("it has more elements than it counts")
    return np.concatenate(runs).astype(np.int64)
