"""An unfinished training on disk.

It is a model file with the best weights so far, and the optimiser's state in its metadata. So it
carries its own equations, and duhem can use it as a model too.
"""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.outputs import remove_if_empty
from duhem.base.resume import digest, unfinished
from duhem.export.file.model import read_model, write_model
from duhem.material.data.dataset import Dataset
from duhem.material.data.scales import Scales
from duhem.material.equations.expr import lift
from duhem.material.equations.monitor import RangeMonitor
from duhem.material.record.record import SavedSearch
from duhem.material.training.fitting.optimisers import Search
from duhem.material.training.fitting.weights import as_vector
from duhem.material.training.options import Options
from duhem.material.training.range.limits import unmonitored
from duhem.material.training.trainer import Run

VERSION = 1
_INTERVAL = 3.0
"""Seconds between saves."""
_NO_RANGE = RangeMonitor(ratio=lift(2))
"""An unfinished model vouches for no answer."""


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path, self._saved = path, -np.inf

    @classmethod
    def of(cls, output: Path, data: Dataset, options: Options, scales: Scales) -> "Checkpoint":
        """Named after the data and the options, so that a run never resumes onto other inputs."""
        unnamed = ["minutes", "iterations", *["symmetry"] * (options.symmetry == "auto")]
        control, coupons = data.controls, list[object]()
        if data.controlled_paths:
            coupons = [control.measure * control.solved, repr(scales.poisson)]
            # F and S tell tests of different modes apart, but not these.
            if data.by_strain is not data or data.has_lateral_strain:
                coupons += [control.free, control.strain]
        named = options.identity(*unnamed)
        # Stored checkpoints may be named after an earlier default, and an option that is gone.
        earlier = named.replace('"framework":"auto"', '"framework":"gsm"')
        names = [
            unfinished(output) / f"{digest(text, *data.defining_bytes(), *coupons)[:16]}.onnx"
            for text in (
                named,
                earlier,
                earlier.replace(',"optimiser"', ',"sliders":false,"optimiser"'),
            )
        ]
        return cls(next(filter(Path.exists, names), names[0]))

    def load(self) -> Run | None:
        if not self.path.exists():
            return None
        program = unmonitored(read_model(self.path))
        try:
            kept = program.record.checkpoint
            if kept is None or kept.version != VERSION or program.record.architecture is None:
                raise ValueError
            first = {name: np.array(value, dtype=float) for name, value in kept.first}
            memory = {name: np.array(value) for name, value in kept.memory.items()}
            search = Search(as_vector(program.weights, first), kept.losses, memory, kept.converged)
            program = replace(program.noting(checkpoint=None), weights=program.weights | first)
            return Run(program, list(first), search, kept.seconds)
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"{self.path}: this duhem cannot resume from it. Remove it to start anew."
            ) from None

    def save(self, run: Run, weights: dict[str, Array], now: bool = False) -> None:
        if not now and time.monotonic() - self._saved < _INTERVAL:
            return
        kept = SavedSearch(
            version=VERSION,
            first=[(k, run.program.weights[k].tolist()) for k in run.trained if weights[k].size],
            losses=run.search.losses,
            memory={name: value.tolist() for name, value in run.search.memory.items()},
            converged=run.search.converged,
            seconds=run.seconds,
        )
        program = replace(run.program.noting(checkpoint=kept), weights=weights, monitor=_NO_RANGE)
        write_model(program, self.path, runnable=False)
        self._saved = time.monotonic()

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
        # The folder stays if it holds the work of a run with other inputs.
        remove_if_empty(self.path.parent)
