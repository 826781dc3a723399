"""The files that a model is trained and scored on: datasets and coupon tests."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field, field_validator

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.units import named_stress_unit, stress_factor
from duhem.material.data.coupons.coupon import Coupon, describe
from duhem.material.data.coupons.failure import failure_note, intact_rows, sound_rows
from duhem.material.data.coupons.options import CouponOptions
from duhem.material.data.coupons.resampling import thinned
from duhem.material.data.dataset import Dataset
from duhem.material.data.dataset_table import STRESS_HINT
from duhem.material.data.read import read_data
from duhem.material.pooling import Files, pooled, stress_unit, unit_of
from duhem.material.training.split import Named, Split, split

Source = PathLike | Dataset | Coupon


class SourceOptions(CouponOptions):
    poisson: float | None = Field(None, gt=-1, le=0.5)
    cut: bool | None = None
    stress_unit: str | None = None
    """That of the files that state none."""

    @field_validator("stress_unit")
    @classmethod
    def _known_unit(cls, unit: str | None) -> str | None:
        return None if unit is None else named_stress_unit(unit)


@dataclass(frozen=True)
class Sources:
    training: Files
    validation: Files
    options: SourceOptions

    @classmethod
    def read(
        cls,
        training: Source | Sequence[Source],
        validation: Source | Sequence[Source],
        options: SourceOptions,
        announce: Callable[[str], None],
    ) -> "Sources":
        """`announce` is told how each coupon test was understood."""
        files, others = _read(training, options), _read(validation, options)
        if not files:
            raise InputError("train: there is no data. Name at least one dataset or coupon test.")
        for name, item in files + others:
            _refuse_without_stress(name, item)
        stated = _with_unit(files + others, options.stress_unit)
        both = pooled(stated, options.columns)
        self = cls(both[: len(files)], both[len(files) :], options)
        for coupon in self.coupons:
            announce(describe(coupon.summary()))
        if all(isinstance(item, Coupon) for _, item in self.training):
            if options.poisson is None:
                raise InputError(
                    f"{self.training[0][0]}: a coupon test cannot tell Poisson's ratio. Give "
                    "--poisson: about 0.3 for a metal, and 0.5 for a nearly incompressible rubber."
                )
        elif options.poisson is not None:
            announce("The datasets give Poisson's ratio, so no given one is used.")
        if len({unit_of(item) for _, item in stated} - {""}) > 1:
            announce(f"Stresses are converted to {self.unit}, the model's unit.")
        return self

    @property
    def coupons(self) -> list[Coupon]:
        return [item for _, item in self.training + self.validation if isinstance(item, Coupon)]

    @property
    def files(self) -> list[str]:
        return [name for name, _ in self.training + self.validation]

    @property
    def unit(self) -> str:
        """Of the model's stress: the first that a file gives."""
        return stress_unit(self.training + self.validation)

    def split(self, seed: int, thin: bool) -> Split:
        """The same paths are held out, whether or not the coupon tests are thinned."""

        def dataset(item: Dataset | Coupon) -> Dataset:
            if isinstance(item, Dataset):
                return item
            return (thinned(item) if thin else item).dataset(self.unit)

        def named(files: Files) -> Named:
            return [(name, dataset(item)) for name, item in files]

        return split(named(self.training), named(self.validation), seed)

    def path_counts(self) -> list[int]:
        """Of each training file."""
        return [1 if isinstance(item, Coupon) else len(item.paths) for _, item in self.training]

    def held_out(self, paths: list[int]) -> list[bool]:
        """For each of `coupons`, whether it is only scored if these paths are held out."""
        ends = np.cumsum(self.path_counts())
        flags = [end - 1 in paths for end in ends] + [True] * len(self.validation)
        pairs = zip(self.training + self.validation, flags, strict=True)
        return [flag for (_, item), flag in pairs if isinstance(item, Coupon)]


def _read(sources: Source | Sequence[Source], options: SourceOptions) -> Files:
    if isinstance(sources, str | os.PathLike | Dataset | Coupon):
        sources = [sources]
    reading = options.model_dump(include=set(CouponOptions.model_fields))
    files: Files = []
    for number, source in enumerate(sources, 1):
        item = source if isinstance(source, Dataset | Coupon) else read_data(source, **reading)
        if isinstance(item, Coupon):
            files.append((item.name, _cut(item, options.cut)))
        else:
            files.append((f"dataset {number}" if item is source else str(source), item))
    return files


def _with_unit(files: Files, unit: str | None) -> Files:
    if unit is None:
        return files
    name, first = files[0]
    if all(unit_of(item) for _, item in files) and stress_factor(name, unit_of(first), unit) != 1:
        raise InputError(
            f"{name}: it states its stress in {unit_of(first)}, and --stress-unit {unit} is for "
            "data that states none. Drop the option, or mend the header."
        )

    def stated(item: Dataset | Coupon) -> Dataset | Coupon:
        if isinstance(item, Coupon):
            return replace(item, unit=item.unit or unit)
        return replace(item, stress_unit=item.stress_unit or unit)

    return [(name, stated(item)) for name, item in files]


def _cut(coupon: Coupon, cut: bool | None) -> Coupon:
    """By default, only what is surely a failure."""
    rows = intact_rows(coupon) if cut else sound_rows(coupon)
    if cut is False or rows == len(coupon):
        return coupon
    notes = [note for note in coupon.notes if note not in failure_note(coupon)]
    notes.append(
        f"The {len(coupon) - rows:,} rows past necking or fracture were cut, after line "
        f"{coupon.lines[rows - 1]}." + " --no-cut keeps them." * (cut is None)
    )
    kept = coupon.take(np.arange(rows))
    return replace(kept, notes=(*notes, *([] if cut else failure_note(kept))))


def _refuse_without_stress(name: str, item: Dataset | Coupon) -> None:
    if isinstance(item, Dataset):
        if not np.isfinite(item.S).any():
            raise InputError(f"{name}: it has no stress. {STRESS_HINT}")
    elif not np.nan_to_num(item.stress).any():
        raise InputError(
            f"{name}: it has no stress to train on. {' '.join(item.notes)} "
            "Pick its columns with --columns time=NAME,strain=NAME,stress=NAME."
        )
