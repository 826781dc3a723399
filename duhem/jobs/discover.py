"""Counting the internal variables that a material's data needs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.outputs import guard, save_picture
from duhem.base.parallel import Progress, silent
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.options import CouponOptions, SourceOptions
from duhem.material.data.dataset import Dataset, concatenate
from duhem.material.data.read import read_tests
from duhem.material.data.temperatures import thermal
from duhem.material.hidden.counting.count import count_variables
from duhem.material.hidden.pictures import embedding_figure, spectrum_figure
from duhem.material.pooling import Files, pooled, stress_unit

Source = PathLike | Dataset

_PICTURES = {"spectrum.png": spectrum_figure, "embedding.png": embedding_figure}


def discover(
    data: Source | Sequence[Source],
    output: PathLike | None = None,
    *,
    progress: Progress = silent,
    **options: Any,
) -> dict[str, Any]:
    """Whether a material has memory, whether time matters, and how many variables it needs.

    `data` is datasets or coupon tests of one material, and the options say how to read a coupon,
    as for `read_data`. Pictures are written to the folder `output`, if one is given.
    docs/reference/hidden-variables.md describes the result.
    """
    sources = [data] if isinstance(data, str | os.PathLike | Dataset) else list(data)
    if not sources:
        raise InputError("discover: there is no data. Name at least one file.")
    named = CouponOptions.parse(options, "options").columns
    files: Files = []
    for number, one in enumerate(sources, 1):
        if isinstance(one, Dataset):
            files.append((f"dataset {number}", one))
        else:
            files += [
                (t.name, t.item) for t in read_tests(one, SourceOptions.parse(options, "options"))
            ]
    files, names = pooled(files, named), [name for name, _ in files]
    coupons, unit = [one for _, one in files if isinstance(one, Coupon)], stress_unit(files)
    parts = [one.dataset(unit) if isinstance(one, Coupon) else one for _, one in files]
    timeless = [name for name, part in zip(names, parts, strict=True) if part.time is None]
    if timeless and any(part.time is not None and not part.rate_independent for part in parts):
        raise InputError(
            f"{timeless[0]} has no time, and other files have. Give all a time column, or none."
        )
    paths = [] if output is None else [Path(output) / name for name in _PICTURES]
    guard(beside=paths, inputs=[*names, *(one for one in sources if not isinstance(one, Dataset))])

    joined = concatenate(parts)
    if warmth := thermal(joined):
        raise InputError(
            f"{names[0]}: the data goes from {warmth.knots[0]:g} to {warmth.knots[-1]:g} K, and "
            "the effect of that would be counted as memory. Give the tests of one temperature."
        )
    try:
        finding = count_variables(joined, progress)
    except InputError as error:
        raise InputError(f"{', '.join(names)}: {error}") from None
    for path in paths:
        save_picture(_PICTURES[path.name](finding), path, 120)
    return {
        "hidden_variables": finding.count,
        "memory": finding.memory,
        "rate_dependent": finding.rate_dependent,
        "conclusive": finding.conclusive,
        "doubts": finding.doubts,
        "notes": finding.notes,
        "mechanisms": finding.mechanisms,
        "spectrum": [{"mechanisms": n, "error": error} for n, error in finding.errors.items()],
        "noise": finding.noise,
        "unexplained": finding.unexplained,
        "resolution": finding.resolution,
        "paths": len(joined.paths),
        "paths_used": len(finding.records.lengths),
        "rows_used": len(finding.records.rows),
        "coupons": [coupon.summary() for coupon in coupons],
        "pictures": [str(path) for path in paths],
    }
