"""An unfinished training on disk.

It is a model file with the best weights so far, and the optimiser's state in its metadata. So it
carries its own equations, and can be used as a model too.
"""

import hashlib
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.outputs import remove_if_empty
from duhem.base.resume import unfinished
from duhem.export.file.model import read_model, write_model
from duhem.material.data.dataset import Dataset
from duhem.material.data.scales import Scales
from duhem.material.equations.expr import lift
from duhem.material.equations.monitor import Watch
from duhem.material.training.fitting.optimisers import Search
from duhem.material.training.options import Options
from duhem.material.training.range.limits import unwatched
from duhem.material.training.trainer import Run

VERSION = 1
_INTERVAL = 3.0
"""Seconds between saves."""
_NO_RANGE = Watch(ratio=lift(2))
"""An unfinished model vouches for no answer."""


class Checkpoint:
    """Named after the data and the options, so that a run never resumes onto other inputs."""

    def __init__(self, output: Path, data: Dataset, options: Options, scales: Scales) -> None:
        unnamed = ["minutes", "symmetry"] if options.symmetry == "auto" else ["minutes"]
        digest = hashlib.sha256(options.identity(*unnamed).encode())
        for part in data.defining_bytes():
            digest.update(part)
        if data.uniaxial is not None:
            digest.update(data.uniaxial.tobytes() + repr(scales.poisson).encode())
        self.path = unfinished(output) / f"{digest.hexdigest()[:16]}.onnx"
        self._saved = -np.inf

    def load(self) -> Run | None:
        if not self.path.exists():
            return None
        program = unwatched(read_model(self.path))
        description = dict(program.description)
        try:
            kept = description.pop("checkpoint")
            if kept["version"] != VERSION:
                raise ValueError
            first = {name: np.array(value, dtype=float) for name, value in kept["first"]}
            best = np.concatenate([program.weights[name].ravel() for name in first])
            memory = {name: np.array(value) for name, value in kept["memory"].items()}
            search = Search(best, kept["losses"], memory, kept["converged"])
            program = replace(program, weights=program.weights | first, description=description)
            return Run(program, list(first), search, kept["seconds"])
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"{self.path}: this duhem cannot resume from it. Remove it to start anew."
            ) from None

    def save(self, run: Run, weights: dict[str, Array], now: bool = False) -> None:
        if not now and time.monotonic() - self._saved < _INTERVAL:
            return
        kept = {
            "version": VERSION,
            "first": [(k, run.program.weights[k].tolist()) for k in run.trained if weights[k].size],
            "losses": run.search.losses,
            "memory": {name: value.tolist() for name, value in run.search.memory.items()},
            "converged": run.search.converged,
            "seconds": run.seconds,
        }
        description = run.program.description | {"checkpoint": kept}
        program = replace(run.program, weights=weights, description=description, watch=_NO_RANGE)
        write_model(program, self.path)
        self._saved = time.monotonic()

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
        # The folder stays if it holds the work of a run with other inputs.
        remove_if_empty(self.path.parent)
