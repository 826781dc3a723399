"""The arrays of VTK's XML files: text, base64 or appended, and perhaps compressed.

They are decoded by hand, since meshio has no public decoder and no reader for .vti files, and VTK's
own package brings Qt and OpenGL with it.
"""

import base64
import lzma
import re
import zlib
from pathlib import Path
from typing import Any, Literal
from xml.etree.ElementTree import Element, fromstring

import numpy as np
from numpy.typing import NDArray

from duhem.base.errors import InputError
from duhem.meshes.mesh import MAX_MESH_BYTES
from duhem.meshes.readers.corrupt import CorruptError


class VtkFile:
    def __init__(self, path: Path) -> None:
        # Appended data need not be text, so it is cut off before the XML is parsed.
        text, marker, appended = path.read_bytes().partition(b"<AppendedData")
        self.root = fromstring(text + b"</VTKFile>" if marker else text)
        attributes, _, self._appended = appended.partition(b"_")
        self._is_base64 = b"base64" in attributes
        self._offsets = [int(each.get("offset", 0)) for each in self.root.iter("DataArray")]
        self._order: Literal["<", ">"] = ">" if self.root.get("byte_order") == "BigEndian" else "<"
        self._path, self._bytes_left = path, 4 * MAX_MESH_BYTES

    def dtype(self, array: Element) -> np.dtype[Any]:
        return np.dtype(array.attrib["type"].lower()).newbyteorder(self._order)

    def values(self, array: Element, rows: int) -> NDArray[Any]:
        """(rows, components)"""
        dtype, components = self.dtype(array), int(array.get("NumberOfComponents") or 1)
        size = rows * components * dtype.itemsize
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise InputError(f"{self._path}: it unpacks to over {MAX_MESH_BYTES >> 28} GiB.")
        # The values may come before or after the tags that VTK puts inside an array.
        text = " ".join(each or "" for each in [array.text, *(tag.tail for tag in array)])
        if not size:
            return np.empty((rows, components), dtype)
        if (form := array.get("format", "ascii")) == "ascii":
            return np.array(text.split(), dtype.newbyteorder("=")).reshape(rows, components)
        if form == "appended":
            start = int(array.attrib["offset"])
            end = min((offset for offset in self._offsets if offset > start), default=None)
            content = self._appended[start:end]
            if self._is_base64:
                content = _decode_base64(content.partition(b"<")[0])
        else:
            content = _decode_base64(text.encode())
        values = np.frombuffer(self._payload(content, size), dtype)
        return values.astype(dtype.newbyteorder("=")).reshape(rows, components)

    def _payload(self, content: bytes, size: int) -> bytes:
        """The data after an array's header. Decompression stops one byte past `size`."""
        header = np.dtype(self.root.get("header_type", "UInt32").lower()).newbyteorder(self._order)
        first = int(np.frombuffer(content, header, 1)[0])
        if not (compressor := self.root.get("compressor")):
            return content[header.itemsize :][:first]
        if compressor not in ("vtkZLibDataCompressor", "vtkLZMADataCompressor"):
            raise InputError(
                f"{self._path}: it is packed by {compressor!s:.40}. Save it with zlib, or none."
            )
        start, data = (3 + first) * header.itemsize, bytearray()
        for length in np.frombuffer(content[:start], header)[3:].tolist():
            decompressor = zlib.decompressobj() if "ZLib" in compressor else lzma.LZMADecompressor()
            data += decompressor.decompress(content[start : start + length], size + 1 - len(data))
            start += length
            if len(data) > size:
                raise CorruptError("an array has more values than it should")
        return bytes(data)


def _decode_base64(text: bytes) -> bytes:
    """VTK encodes a header and its data apart, so padding can come in the middle."""
    return b"".join(map(base64.b64decode, re.findall(rb"[^=]+=*", b"".join(text.split()))))
