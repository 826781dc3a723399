"""The ways in which a mechanism's strain is measured, and its stress is pulled back to S.

At small strain they all agree. At large strain the wrong one leaves an error that false mechanisms
would be fitted to, so the search picks among the usual ones, and can mix them all. They are not
taken from material/laws, since each must be an array over all rows that is linear in its moduli,
and most belong to no law there.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from duhem.base.arrays import Array
from duhem.material.hidden.counting.records import Records, apply, field
from duhem.material.tensors import deviator, stretch, trace

_EYE = np.eye(3)


@dataclass(frozen=True, eq=False)
class Term:
    """Stresses that are linear in the relaxed, or the elastic, part of some strains."""

    strains: Array
    """(k, 6, rows) the strains."""
    maps: tuple[Array | None, ...] = (None,)
    """Each (6, 6, rows) map makes a stress of each strain. None is the identity."""
    unimodular: bool = False
    """True for F = Fe Fv: the strain is C̄ − I, and the maps take Cv⁻¹."""

    def stresses(self, strains: Array) -> Array:
        return np.concatenate([strains if m is None else apply(m, strains) for m in self.maps])


Form = tuple[Term, ...]


def plain_forms(records: Records) -> dict[str, Form]:
    """The usual forms by name. Each has one or two moduli for every mechanism."""
    C, inverse, J = records.C, records.inverse, records.J
    shrink, volume = J ** (-2 / 3), np.log(J)
    isochoric = (records.maps(lambda A: shrink * _reference_deviator(A, records)),)
    bulk = Term(field((J - 1) * J * inverse)[None])
    neo_hooke = _reference_deviator(_EYE + 0 * C, records)
    small, back = _split((records.F + records.F.mT) / 2 - _EYE), np.linalg.inv(records.F)
    return {
        "small strain": (Term(small),),
        "small strain, true stress": (
            Term(small, (records.maps(lambda A: J * back @ A @ back.mT),)),
        ),
        "Biot strain": (Term(_split(stretch(records.log) - _EYE)),),
        "Green strain": (Term(_split(records.green)),),
        "Hencky strain": (Term(_split(records.log), (records.maps(_LogPullBack(records)),)),),
        "Hencky strain, linear": (Term(_split(records.log)),),
        "neo-Hooke stress": (Term(field(np.stack([_EYE - inverse, volume * inverse]))),),
        "isochoric stress": (Term(field(shrink * neo_hooke)[None]), bulk),
        "isochoric stress, projected": (Term(field(neo_hooke)[None], isochoric), bulk),
        "transient network": (Term(field(_EYE - inverse / shrink)[None], isochoric), bulk),
        "multiplicative": (Term(field(shrink * C - _EYE)[None], isochoric, True), bulk),
    }


def free_forms(records: Records, plain: dict[str, Form]) -> dict[str, Form]:
    """Forms with many moduli for every mechanism, for materials that no plain form fits."""
    e, shrink = deviator(records.log), records.J ** (-2 / 3)
    square, cube = trace(e @ e)[:, None, None], trace(e @ e @ e)[:, None, None]
    polynomials = [
        square**j * cube**k * generator
        for g, generator in enumerate((e, deviator(e @ e)), 1)
        for j, k in product(range(4), range(3))
        if g + 2 * j + 3 * k <= 6
    ]
    rubber = field(records.inverse @ np.stack(polynomials))
    isochoric, bulk = plain["isochoric stress, projected"]
    forms: dict[str, Form] = {
        "quasilinear": (Term(rubber), bulk),
        "quasilinear, projected": (Term(rubber / shrink.ravel(), isochoric.maps), bulk),
    }
    if records.axial:
        return forms | _axial_forms(records, plain)
    return forms | _anisotropic_forms(plain) | {"general": _general_form(records, plain)}


def _axial_forms(records: Records, plain: dict[str, Form]) -> dict[str, Form]:
    """Any function of the stretch relaxes, and is S11, the nominal stress or the true one."""
    ratio = records.F[:, :1, :1]
    measures = [np.log(ratio), *(ratio**power - 1 for power in (1, 2, 3, -1, -2, -3, -4))]
    strains = field(np.stack(measures) * np.diag([1.0, 0, 0]))
    factors = tuple(np.eye(6)[:, :, None] * ratio.ravel() ** -power for power in range(3))
    return {
        **{f"axial {k}": (Term(strains, (factor,)),) for k, factor in enumerate(factors)},
        "general": (Term(strains[:2], factors), plain["multiplicative"][0]),
    }


def _anisotropic_forms(plain: dict[str, Form]) -> dict[str, Form]:
    """Linear, with all 21 moduli."""
    units = np.eye(6)[:, None, :, None] * np.eye(6)[None, :, None, :]
    pairs = tuple((units[i, j] + units[j, i])[:, :, None] for i in range(6) for j in range(i + 1))
    engineering = np.array([1, 1, 1, 2, 2, 2])[:, None]
    return {
        f"anisotropic {name}": (Term(engineering * plain[name][0].strains.sum(0)[None], pairs),)
        for name in ("small strain", "Green strain")
    }


def _general_form(records: Records, plain: dict[str, Form]) -> Form:
    """All the plain forms, with moduli that depend on the past strain or on the present one."""
    e, shrink = deviator(records.log), records.J ** (-2 / 3)
    pull, volume, square = _LogPullBack(records), np.log(records.J), trace(e @ e)[:, None, None]
    first = _reference_deviator(shrink * _EYE, records)
    second = _reference_deviator(records.inverse @ records.inverse / shrink, records)
    products = (
        records.maps(lambda A: pull(e @ A + A @ e)),
        records.maps(lambda A: pull(volume * A)),
        records.maps(lambda A: pull(square * A)),
        records.maps(lambda A: pull(trace(e @ A)[:, None, None] * _EYE)),
    )
    return (
        *dict.fromkeys(term for form in plain.values() for term in form),
        Term(field(np.stack([second, square * first, square**2 * first]))),
        Term(field(e)[None], products),
    )


def _split(strain: Array) -> Array:
    return field(np.stack([deviator(strain), strain - deviator(strain)]))


def _reference_deviator(A: Array, records: Records) -> Array:
    return np.asarray(A - trace(A @ records.C)[:, None, None] / 3 * records.inverse)


class _LogPullBack:
    """From the stress that is conjugate to ln U, to S."""

    def __init__(self, records: Records) -> None:
        values, self._axes = np.linalg.eigh(records.log)
        gap = np.maximum(np.abs(values[:, :, None] - values[:, None, :]), 1e-12)
        self._factors = np.exp(-values[:, :, None] - values[:, None, :]) * gap / np.sinh(gap)

    def __call__(self, A: Array) -> Array:
        axes = self._axes
        return np.asarray(axes @ (self._factors * (axes.mT @ A @ axes)) @ axes.mT)
