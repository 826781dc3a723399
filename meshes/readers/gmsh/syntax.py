"""The syntax of a .msh file: its sections, and the text or binary numbers in them.

gmsh's own API is not used to read, since it runs a NAME.msh.opt beside the mesh as a script,
reorders the elements, and shares its global state with the caller's gmsh session.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from duhem.meshes.mesh import Numbers
from duhem.meshes.readers.corrupt import CorruptError

_SECTION_START = re.compile(rb"\$(?!End)(\w+)[ \t\r]*(?:\n|\Z)")
_FORMAT = re.compile(rb"\s*(2\S*|4\.1) +([01]) +(\d)")


@dataclass(frozen=True)
class _Section:
    name: str
    start: int
    """The position of its $Name line."""
    body: slice | None
    """What lies between that line and its $End line. None if it has no $End line."""


class MshFile:
    """A file of version 2.2 or 4.1, split into sections."""

    def __init__(self, content: bytes) -> None:
        self._content, self._sections = content, _split(content)
        formats = (each for each in self._sections if each.name == "MeshFormat")
        start = next((each.start + len("$MeshFormat") for each in formats), len(content))
        if (header := _FORMAT.match(content, start)) is None:
            raise CorruptError("it has no such header")
        self.is_version_4, self.is_binary = header[1] == b"4.1", header[2] == b"1"
        self.size_bytes = int(header[3]) if self.is_version_4 else 4

    def has(self, name: str) -> bool:
        """Whether such a section starts, complete or not."""
        return any(each.name == name for each in self._sections)

    def bodies(self, name: str) -> list[bytes]:
        """The content of each complete section of this name."""
        named = (each for each in self._sections if each.name == name)
        return [self._content[each.body] for each in named if each.body is not None]

    def replaced(self, sections: Mapping[str, bytes]) -> bytes:
        """The content of the file, with these in place of the sections of their names."""
        ends = [*(each.start for each in self._sections[1:]), len(self._content)]
        kept = [
            sections.get(each.name, self._content[each.start : end])
            for each, end in zip(self._sections, ends, strict=True)
        ]
        return b"".join([self._content[: self._sections[0].start], *kept])

    def numbers(self, body: bytes) -> "NumberStream":
        return NumberStream(body, self.is_binary, self.size_bytes)


def _split(content: bytes) -> list[_Section]:
    """Each search starts after the section before, so that no binary data is taken for a name."""
    sections, position = [], 0
    while found := _SECTION_START.search(content, position):
        name = found[1]
        # The end line of Neper's orientations need not repeat the name.
        end = content.find(
            b"$End" if name.endswith(b"Orientations") else b"$End" + name, found.end()
        )
        body = slice(found.end(), end) if end >= 0 else None
        sections.append(_Section(name.decode(), found.start(), body))
        position = max(end, found.end())
    return sections


class NumberStream:
    """Reads the numbers of a section in turn, by the C types that gmsh's manual gives them."""

    def __init__(self, body: bytes, is_binary: bool, size_bytes: int) -> None:
        self._data = body if is_binary else body.split()
        self._size_bytes, self._position = size_bytes, 0

    @property
    def at_end(self) -> bool:
        # A line break, which is shorter than any number, follows binary data.
        return len(self._data) - self._position < (4 if isinstance(self._data, bytes) else 1)

    def ints(self, count: int) -> Numbers:
        return self._take(count, "i4", np.int64)

    def sizes(self, count: int) -> Numbers:
        """Numbers of the type size_t. Version 2.2 has ints in their place."""
        return self._take(count, f"i{self._size_bytes}", np.int64)

    def doubles(self, count: int) -> NDArray[np.float64]:
        return self._take(count, "f8", np.float64)

    def counted_ints(self) -> Numbers:
        """A list of ints that its length precedes."""
        return self.ints(int(self.sizes(1)[0]))

    def _take(self, count: int, stored: str, dtype: DTypeLike) -> NDArray[Any]:
        length = count * (np.dtype(stored).itemsize if isinstance(self._data, bytes) else 1)
        part = self._data[self._position : self._position + length]
        if len(part) != length:
            raise CorruptError("a section has fewer numbers than it counts")
        self._position += length
        if isinstance(part, bytes):
            return np.frombuffer(part, stored).astype(dtype)
        return np.array(part, dtype)
