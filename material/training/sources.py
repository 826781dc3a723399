"""The files that a model is trained and scored on: datasets and coupon tests."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.units import stress_factor
from duhem.material.data.components import HINT
from duhem.material.data.coupons.coupon import Coupon, describe
from duhem.material.data.coupons.failure import failure_note, intact_rows, sound_rows
from duhem.material.data.coupons.options import SourceOptions
from duhem.material.data.coupons.resampling import thinned
from duhem.material.data.dataset import Dataset
from duhem.material.data.read import Test, at_temperature, read_tests, with_default_unit
from duhem.material.pooling import Files, pooled, stress_unit, unit_of
from duhem.material.training.split import Named, Split, split

Source = PathLike | Dataset | Coupon


@dataclass(frozen=True)
class Sources:
    training: Files
    validation: Files
    options: SourceOptions
    poisson: float | None
    """The one that the options or a list of tests gave."""
    named: list[str]
    """The files as they were named, lists of tests included."""

    @classmethod
    def read(
        cls,
        training: Source | Sequence[Source],
        validation: Source | Sequence[Source],
        options: SourceOptions,
        announce: Callable[[str], None],
    ) -> "Sources":
        """`announce` is told how each coupon test was understood."""
        tests, scored = _read(training, options), _read(validation, options)
        if not tests:
            raise InputError("train: there is no data. Name at least one dataset or coupon test.")
        if len(ratios := {test.options.poisson for test in tests} - {None}) > 1:
            raise InputError(
                f"{tests[0].name}: the tests give several values of poisson. Give one."
            )
        poisson = next(iter(ratios), None)
        files = [(test.name, _prepared(test, poisson)) for test in tests + scored]
        for name, item in files:
            _refuse_without_answers(name, item)
        stated = _with_unit(files, options.stress_unit)
        both = pooled(stated, options.columns)
        lists = [str(one) for one in (*_listed(training), *_listed(validation)) if _is_file(one)]
        self = cls(both[: len(tests)], both[len(tests) :], options, poisson, lists)
        for coupon in self.coupons:
            announce(describe(coupon.summary()))
        items = [item for _, item in self.training]
        if poisson is None and all(
            isinstance(one, Coupon) and one.lateral is None for one in items
        ):
            raise InputError(
                f"{self.training[0][0]}: a coupon test with no lateral strain cannot tell "
                "Poisson's ratio. Give --poisson: about 0.3 for a metal, and 0.5 for a nearly "
                "incompressible rubber."
            )
        if poisson is not None and any(isinstance(x, Dataset) and x.driven_paths for x in items):
            announce("The datasets give Poisson's ratio, so no given one is used.")
        if len({unit_of(item) for _, item in stated} - {""}) > 1:
            announce(f"Stresses are converted to {self.unit}, the model's unit.")
        return self

    @property
    def coupons(self) -> list[Coupon]:
        return [item for _, item in self.training + self.validation if isinstance(item, Coupon)]

    @property
    def files(self) -> list[str]:
        return [*self.named, *(name for name, _ in self.training + self.validation)]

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


def _is_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _listed(sources: Source | Sequence[Source]) -> Sequence[Source]:
    return [sources] if isinstance(sources, str | os.PathLike | Dataset | Coupon) else sources


def _read(sources: Source | Sequence[Source], options: SourceOptions) -> list[Test]:
    tests = []
    for number, source in enumerate(_listed(sources), 1):
        if isinstance(source, Coupon):
            tests.append(Test(source.name, source, options))
        elif isinstance(source, Dataset):
            tests.append(Test(f"dataset {number}", source, options))
        else:
            tests += read_tests(source, options)
    return [replace(x, item=at_temperature(x.item, x.options.temperature, x.name)) for x in tests]


def _prepared(test: Test, poisson: float | None) -> Dataset | Coupon:
    if not isinstance(coupon := test.item, Coupon):
        return test.item
    if poisson is not None and coupon.lateral is not None:
        coupon = replace(coupon, lateral=None).noting("--poisson overrules its lateral strain.")
    return _cut(coupon, test.options.cut)


def _with_unit(files: Files, unit: str | None) -> Files:
    if unit is None:
        return files
    name, first = files[0]
    if all(unit_of(item) for _, item in files) and stress_factor(name, unit_of(first), unit) != 1:
        raise InputError(
            f"{name}: it states its stress in {unit_of(first)}, and --stress-unit {unit} is for "
            "data that states none. Drop the option, or mend the header."
        )
    return [(name, with_default_unit(item, unit)) for name, item in files]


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


def _refuse_without_answers(name: str, item: Dataset | Coupon) -> None:
    if isinstance(item, Dataset):
        control = item.controls
        if not np.isfinite(np.where(control.free, control.strain, control.stress)).any():
            raise InputError(f"{name}: it has no stress that was measured. {HINT}")
        return
    for role, values in (("stress", item.stress), ("strain", item.strain)):
        if np.isnan(values).all() or not np.nan_to_num(item.stress).any():
            raise InputError(
                f"{name}: it has no {role} to train on. {' '.join(item.notes)} "
                "Pick its columns with --columns time=NAME,strain=NAME,stress=NAME."
            )
