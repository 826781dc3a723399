"""A stack of labelled images in one TIFF file. Its columns are x, its rows y, and its pages z."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from duhem.base.errors import InputError
from duhem.meshes.readers.corrupt import CorruptError
from duhem.meshes.readers.voxels.scan import Scan, Slices, require_no_dataset

_DESCRIPTION, _RESOLUTIONS = 270, (282, 283)


def read_tiff(path: Path, dataset: str | None) -> Scan:
    require_no_dataset(path, dataset)
    with Image.open(path, formats=["TIFF"]) as image:
        tags, shape = dict(image.getexif()), (*image.size, getattr(image, "n_frames", 1))
        bands = len(image.getbands())
    # ImageJ writes lines of this kind, and OME writes attributes.
    stated = dict(re.findall(r'(\w+)="?([\d.eE+-]+)', str(tags.get(_DESCRIPTION, ""))))
    layers = (stated.get(key, "1") for key in ("channels", "frames", "SizeC", "SizeT"))
    if bands > 1 or (any(count != "1" for count in layers) and "slices" in stated):
        raise InputError(f"{path}: it has colours, channels or times. Save one stack of labels.")
    if int(stated.get("images", shape[2])) != shape[2]:
        raise CorruptError(f"it has {shape[2]} of its {stated['images']} images")
    sides = 1 / np.array([float(tags.get(tag) or 1) for tag in _RESOLUTIONS])
    sides = np.append(sides, float(stated.get("spacing", sides[0])))
    if all(f"PhysicalSize{axis}" in stated for axis in "XYZ"):
        sides = np.array([float(stated[f"PhysicalSize{axis}"]) for axis in "XYZ"])
    if not ((sides > 0) & (sides < np.inf)).all():
        raise CorruptError(f"its voxels have the sides {sides.tolist()}")

    def labels(slices: Slices) -> NDArray[Any]:
        pages = []
        with Image.open(path, formats=["TIFF"]) as image:
            for page in range(shape[2])[slices[2]]:
                image.seek(page)
                if image.size != shape[:2]:
                    raise InputError(f"{path}: its pages differ in size. Save one stack.")
                pages.append(np.asarray(image).T[slices[:2]].copy())
        return np.stack(pages, axis=2)

    return Scan(shape, labels, sides)
