"""Unfinished work: where it is kept, and how a job tells that it is its own."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np


def unfinished(output: Path) -> Path:
    """The folder beside an output that keeps its unfinished work."""
    return output.with_name(f"{output.name}.unfinished")


def digest(*parts: Any) -> str:
    """Of bytes, arrays, text and JSON values, in hexadecimal.

    Stored checkpoints hold digests, so the same parts must always give the same one.
    """
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            part = np.ascontiguousarray(part)
        elif not isinstance(part, bytes):
            part = (part if isinstance(part, str) else json.dumps(part, sort_keys=True)).encode()
        total.update(part)
    return total.hexdigest()
