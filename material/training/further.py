"""`train --from`: going on from the weights of an earlier model."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.resume import digest
from duhem.base.units import same_unit
from duhem.material.data.dataset import Dataset
from duhem.material.data.scales import Scales
from duhem.material.data.temperatures import thermal
from duhem.material.equations.program import Program
from duhem.material.record.record import Record, Selection
from duhem.material.training.fitting.optimisers import Search
from duhem.material.training.fitting.weights import as_vector
from duhem.material.training.options import Options
from duhem.material.training.range.limits import MARGINS, unmonitored
from duhem.material.training.selection.evidence import allowed_flow
from duhem.material.training.sources import Sources
from duhem.material.training.split import Split
from duhem.material.training.trainer import Run

_FIXED = ("framework", "state", "states", "symmetry", "flow")


class FurtherOptions(Options):
    earlier: str
    """A digest of the earlier model. It makes a checkpoint's name depend on that."""


def fingerprints(data: Dataset) -> list[str]:
    """What tells each path from others in any file, and in any format."""
    F = data.F.astype("<f4") + np.float32(0)
    return [digest(F[rows])[:12] for rows in data.paths]


def contents(data: Dataset) -> set[str]:
    """As `fingerprints`, but they tell the same loading from itself at another rate or stress."""
    rows = np.column_stack([data.F.reshape(-1, 9), data.S]).astype("<f4") + np.float32(0)
    return {digest(np.nan_to_num(rows[path]))[:12] for path in data.paths}


def trained_on(parts: Split, earlier: "WarmStart | None") -> set[str]:
    """The `contents` of the paths that have shaped the weights, now or earlier."""
    origin = earlier.record.provenance if earlier else None
    return contents(parts.training).union(origin.trained_on if origin else ())


def never_seen(parts: Split, earlier: "WarmStart | None") -> list[str]:
    """The fingerprints of the held-out paths that have shaped no weight, now or earlier."""
    held_out = fingerprints(parts.held_out) if parts.held_out else []
    return sorted(
        set(earlier.never_seen if earlier else held_out) - {*fingerprints(parts.training)}
    )


@dataclass(frozen=True)
class WarmStart:
    """A trained model. Its equations stay, whichever release wrote them."""

    path: Path
    program: Program
    trained: list[str]
    never_seen: frozenset[str]
    """The fingerprints of the paths that it held out."""

    @classmethod
    def of(cls, program: Program, path: PathLike) -> "WarmStart":
        record, origin = program.record, program.record.provenance
        # A file leaves out the weights that have no entries.
        trained = [name for name in origin.trained if name in program.weights] if origin else []
        if not (origin and trained and record.architecture and record.range):
            raise InputError(
                f"{path}: it does not say which of its weights were trained. Give --from a model "
                "that `duhem train` finished."
            )
        return cls(Path(path), unmonitored(program), trained, frozenset(origin.held_out))

    @property
    def record(self) -> Record:
        return self.program.record

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The options of `train`, with those that the model has settled."""
        settled = {name: getattr(self.record.form, name) for name in _FIXED}
        if self.record.fit.poisson is not None:
            settled["poisson"] = self.record.fit.poisson
        for name, value in settled.items():
            if str(given.get(name, value)) not in (str(value), "auto"):
                raise InputError(
                    f"{self.path}: its {name} is {value}, which training further cannot change. "
                    f"Drop --{name}, or --from."
                )
        if Options.parse(
            {"mechanisms": given.get("mechanisms", "auto")}, "train"
        ).mechanisms not in (
            "auto",
            self.record.form.mechanisms,
        ):
            raise InputError(
                f"{self.path}: training further cannot change its mechanisms. Drop --mechanisms, "
                "or --from."
            )
        # These follow from the model, and a stored checkpoint's name does not have them.
        return {**given, **settled, "flow": "auto", "mechanisms": "auto"}

    def marked(self, settings: Options) -> FurtherOptions:
        return FurtherOptions(**settings.model_dump(), earlier=digest(self.path.read_bytes())[:16])

    def split(self, sources: Sources, thin: bool) -> Split:
        """Hold out what the model held out. Other paths may have shaped its weights already."""
        if sources.validation:
            return sources.split(0, thin)
        data, whole = _every_path(sources, thin), _every_path(sources, thin=False)
        marks = fingerprints(whole)
        usable = np.flatnonzero([np.isfinite(whole.S[rows]).any() for rows in whole.paths])
        held = [int(i) for i in usable if marks[i] in self.never_seen]
        if len(held) in (0, len(usable)):
            return Split(data.select(usable), None, [])
        return Split(data.select(np.setdiff1d(usable, held)), data.select(held), held)

    def run(
        self, sources: Sources, data: Dataset, scales: Scales, announce: Callable[[str], None]
    ) -> Run:
        """What `Trainer.start` would give. The range becomes that of `data`.

        Nothing holds the model to paths that are left out now, so it cannot vouch for them.
        """
        self._refuse_unfit(sources, data)
        before, covered = self.record.range, asdict(scales.range)
        reach = {k: v * MARGINS.get(k, 1) for k, v in covered.items() if k in before}
        # A coupon test's range is only known once its lateral stretches are.
        shrunk = [k for k, v in reach.items() if abs(v) < 0.99 * abs(before[k])]
        if shrunk and not data.controlled_paths:
            announce(
                f"This data covers less {', '.join(shrunk)} than that of {self.path}, so the range "
                "shrinks. Name the earlier data too, to keep what was learned from it."
            )
        evidence = self.record.selection.anisotropy
        selection = Selection(anisotropy=evidence) if evidence else Selection()
        record = Record(architecture=self.record.form, range=covered, selection=selection)
        program = replace(
            self.program, record=replace(record, temperatures=self.record.temperatures)
        )
        return Run(program, self.trained, Search(as_vector(program.weights, self.trained), []), 0)

    def _refuse_unfit(self, sources: Sources, data: Dataset) -> None:
        name = sources.training[0][0]
        if data.time is None and not self.program.rate_independent:
            raise InputError(f"{name}: it has no time, and {self.path} depends on rate. Add it.")
        if data.temperature is None and self.program.depends_on_temperature:
            raise InputError(
                f"{name}: it has no temperature, and {self.path} depends on it. Add it."
            )
        if (warmth := thermal(data)) and not self.program.depends_on_temperature:
            raise InputError(
                f"{name}: its temperature goes from {warmth.knots[0]:g} to {warmth.knots[-1]:g} K, "
                f"and {self.path} is isothermal, which training further cannot change. Drop --from."
            )
        if self.record.fit.poisson is not None and data.driven_paths:
            raise InputError(
                f"{self.path}: it was trained on coupon tests alone, so it has no weights for the "
                "change of volume that datasets give. Drop --from."
            )
        allowed = allowed_flow(data)
        if not self.record.form.dissipates and "elastic" not in allowed.kinds:
            raise InputError(
                f"{name}: {allowed.reason}, and {self.path} is elastic, which training further "
                "cannot change. Drop --from."
            )
        if sources.unit and (unit := self.record.unit) and not same_unit(unit, sources.unit):
            raise InputError(
                f"{name}: its stress is in {sources.unit}, and that of {self.path} in {unit}. "
                f"Convert it to {unit}, or name a file in {unit} first."
            )


def _every_path(sources: Sources, thin: bool) -> Dataset:
    """All training files as one dataset. `split` joins validation files and keeps every path."""
    data = replace(sources, validation=sources.training).split(0, thin).held_out
    assert data is not None
    return data
