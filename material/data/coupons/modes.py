"""What kind of test a file holds. Only a load along one axis can be read."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.units import UNITS
from duhem.material.data.coupons.curve_table import Table
from duhem.material.data.coupons.headers import Header
from duhem.material.data.coupons.signals import moves

_KINDS = {
    "equibiaxial": r"equi ?bi(?:ax\w*)?|aquibiax\w*|bulge",
    "biaxial": r"bi ?ax(?:ial\w?|ialversuch)?|cruciform",
    "planar": r"planar|pure shear|plane strain",
    "torsion": r"torsion\w*|torque|twist|drehmoment",
    "shear": r"shear|schub\w*|scher\w+|cisaillement",
    "bending": r"flex(?:ure|ural|ion)|bend(?:ing)?|biege\w+",
    "triaxial": r"triax(?:ial)?|oedometer|confin(?:ed|ing)",
    "DMA": r"(?:storage|loss) modulus|(?:speicher|verlust)modul|tan delta|[eg] (?:stor|loss)",
}
_CODES = {"equibiaxial": "et|eb|ebt|bt", "planar": "ps|pt", "shear": "ss"}
"""As they stand in a column of modes."""
_COMPRESSION = r"compress(?:ion|ive)?|stauch\w+|druck(?:versuch|prufung|kraft|spannung|weg)"
_EQUIPMENT = (
    r"(?:modulus|modul|extensometer|fabric|oriented|cell|frame|machine|lip|band|pin|edge|cut"
    r"|mou?ld\w*)\b"
)
"""A kind of test before one of these words describes something else."""
_ABOUT_OTHER_THINGS = r"machine|maschine|frame|material|operator|fail\w*|fracture|extensometer"
_SHEAR_SYMBOL = r"(?i)(?:gamma|tau|[γτ])[ _]?(?:[1-3xyz]{2})?"
_AXIS = re.compile(
    r"(?i)(?:(?<![a-z\d])|(?<=^[sfp])|(?<=\([sfp])|(?<=sig)|(?<=sigma)|(?<=stress)|(?<=force)"
    r"|(?<=load))(?P<axis>[1-3]{1,2}|[xyz]{1,2}|lateral|transverse|radial|hoop)(?![a-z\d])"
)
_LOADS = r"stress|\w*spannung|force|load|\w*kraft|sigma|sig|σ|[sfp](?:[xyz]{1,2})?"
_DERIVED = r"max\w*|octahedral|resolved|mises|equivalent|rate|modulus|set\w*|sollwert|command"
_ONLY = "Only uniaxial tension and compression can be read so far."
_OVERRULE = "If this test is one, give --mode uniaxial or --mode compression."
_IDLE = 0.02
"""A second stress that stays below this share of the largest is crosstalk."""


def refuse_other_modes(table: Table, path: Path, mode: str | None) -> None:
    """Refuse a file that shows or says another kind of test.

    `mode` overrules what it merely says, and not a shear or a second stress that it measured.
    """
    _refuse_second_load(table, mode)
    _refuse_marked_rows(table)
    found = [
        (position, kind)
        for position, header in enumerate(table.headers)
        if (kind := _column_kind(header)) and _is_live(table, position)
    ]
    for position, kind in found:
        if kind == "DMA" or not _has_plain_strain(table) or _is_large_stress(table, position):
            raise InputError(_foreign(table, table.headers[position], kind))
    for position, kind in () if mode else found:
        raise InputError(f"{_foreign(table, table.headers[position], kind)} {_OVERRULE}")
    for place, text in () if mode else _statements(table, path):
        if kind := _kind(text, described=True):
            raise InputError(f"{place} says {text!r:.80}, as of {_a(kind)}. {_ONLY} {_OVERRULE}")


def refuse_other_columns(table: Table, used: Iterable[Header]) -> None:
    for header in used:
        if kind := _column_kind(header):
            raise InputError(_foreign(table, header, kind))


def _foreign(table: Table, header: Header, kind: str) -> str:
    return f"{table.source}: the column {header} belongs to {_a(kind)}. {_ONLY}"


def _refuse_marked_rows(table: Table) -> None:
    for position, header in enumerate(table.headers):
        if header.says("mode|modus|type|protocol|loading|loadcase|test") and not (
            header.named_quantity or header.unit
        ):
            for line, cell in table.rows.iloc[:, position].dropna().drop_duplicates().items():
                if kind := _kind(cell) or _code(cell):
                    raise InputError(
                        f"{table.source}, line {line}: {header} is {cell!r:.40}, which marks "
                        f"{_a(kind)}. {_ONLY} Save any such rows in a file of their own."
                    )


def signs(
    table: Table, path: Path, mode: str | None, used: Iterable[Header], x: Array, y: Array
) -> tuple[float, float]:
    """The factors on a strain and a stress that make compression negative."""
    strain, stress = directions(x, y)
    if mode == "compression" or any(header.says(_COMPRESSION) for header in used):
        if mode != "compression" and _is_reversed(y):
            # Cycles may start either way, and the header says which way is positive.
            return -1.0, -strain * stress
        return -strain, -stress
    if not mode and strain > 0 and not _is_reversed(y):
        named = [(f"{table.source}: a column", header.name) for header in table.headers]
        for place, text in [*_statements(table, path), *named]:
            words = _words(text)
            if re.search(rf"\b(?:{_COMPRESSION})\b(?! mou?ld)", words) and not re.search(
                r"\b(?:tensi|zug)", words
            ):
                raise InputError(
                    f"{place} says {text!r:.80}, but the strain is positive, as in tension. Give "
                    "--mode compression, or --mode uniaxial if it is tension."
                )
    return 1.0, 1.0


def directions(x: Array, y: Array) -> tuple[float, float]:
    """The signs of the strain and the stress on the way to half the largest stress."""
    size = np.abs(np.nan_to_num(y))
    if not size.any():
        return (sign := float(np.sign(x[np.argmax(np.abs(x))]) or 1)), sign
    half = int(np.argmax(size >= 0.5 * size.max()))
    # Counted from the least load before, so that no sensor's offset decides.
    moved = x[half] - x[np.argmin(size[:half])] if half else x[0]
    return float(np.sign(moved or x[np.argmax(np.abs(x))]) or 1), float(np.sign(y[half]))


def _is_reversed(y: Array) -> bool:
    y = np.nan_to_num(y)
    return bool(min(y.max(), -y.min()) > 0.2 * np.abs(y).max())


def _a(kind: str) -> str:
    return f"{'an' if kind[0] == 'e' else 'a'} {kind} test"


def _words(text: str) -> str:
    return " ".join(Header.words_of(text))


def _kind(text: str, described: bool = False) -> str | None:
    words, tail = _words(text), rf"(?! {_EQUIPMENT})" * described
    return next((k for k, p in _KINDS.items() if re.search(rf"\b(?:{p})\b{tail}", words)), None)


def _code(cell: str) -> str | None:
    return next((kind for kind, p in _CODES.items() if re.fullmatch(p, cell.lower())), None)


def _column_kind(header: Header) -> str | None:
    component = re.fullmatch(r"(?i)(?:s|sig|sigma|l?e|eps|epsilon|[σε])_?(\w)(\w)", header.stem)
    off_axis = component and component[1] != component[2] and _AXIS.fullmatch(header.stem[-2:])
    if off_axis or (re.fullmatch(_SHEAR_SYMBOL, header.stem) and header.unit_quantity != "time"):
        return "shear"
    return None if header.says("extensometer") else _kind(header.name)


def _statements(table: Table, path: Path) -> Iterator[tuple[str, str]]:
    """Where the file may say what it holds, and the words."""
    for line, cells in table.preamble.items():
        text = " ".join(cells)
        key = re.split("[:=]", cells[0])[0] if len(cells) > 1 or re.search("[:=]", text) else ""
        if not re.search(rf"\b(?:{_ABOUT_OTHER_THINGS})\b", _words(key)):
            yield f"{table.source}, line {line}: it", text
    yield f"{path}: the name of the sheet", table.sheet
    yield f"{path}: its name", path.stem


def _is_live(table: Table, position: int) -> bool:
    """Whether a column holds more than an idle channel does."""
    signal = table.signal(position)
    if signal is None or not _has_plain_strain(table):
        return True
    quantity = _commensurate(table.headers[position])
    sizes = [
        _size(table, i)
        for i, header in enumerate(table.headers)
        if quantity and header.named_quantity == quantity and not _column_kind(header)
    ]
    return moves(signal) and _size(table, position) >= _IDLE * max(sizes, default=0)


def _has_plain_strain(table: Table) -> bool:
    """Whether some column could be the strain of a uniaxial test."""
    motions = ("strain", "extension", "travel", None)
    return any(h.named_quantity in motions and not _column_kind(h) for h in table.headers)


def _commensurate(header: Header) -> str | None:
    if header.unit_quantity == "stress" or header.says("stress|tau|τ"):
        return "stress"
    return "strain" if header.says("strain|gamma|γ|e|eps|exy") else None


def _is_large_stress(table: Table, position: int) -> bool:
    header = table.headers[position]
    return _commensurate(header) == "stress" and not header.says(_DERIVED)


def _size(table: Table, position: int) -> float:
    signal, header = table.signal(position), table.headers[position]
    factor = UNITS.get(header.unit_quantity or "", {}).get(header.unit, 1)
    return 0.0 if signal is None else factor * float(np.abs(signal).max())


def _refuse_second_load(table: Table, mode: str | None) -> None:
    """Two stresses, or two forces, whose names tell their axes."""
    for forces in (False, True):
        loads = {}
        for i, header in enumerate(table.headers):
            is_force = header.unit_quantity == "force" or header.says(r"force|load|\w*kraft|f\w?")
            if header.says(_LOADS) and not header.says(_DERIVED) and is_force == forces:
                axes = [found["axis"].lower() for found in _AXIS.finditer(header.stem)]
                loads[axes[-1] if axes else ""] = i
        largest = max((_size(table, i) for i in loads.values()), default=0)
        live = {axis: i for axis, i in loads.items() if _size(table, i) > _IDLE * largest}
        if not any(re.fullmatch("[yz]+|22|33|[a-z]{4,}", axis) for axis in live):
            # Beside `Load`, `Load 1` is a second cell on the same axis.
            live.pop("", None)
        if len(live) < 2:
            continue
        names = " and ".join(str(table.headers[i]) for i in list(live.values())[:2])
        if all(len(axis) == 2 for axis in live):
            raise InputError(
                f"{table.source}: {names} are components of a tensor, so this is no uniaxial test, "
                "and it has none of F11 to F33. A table of tensors can so far be read only as the "
                "deformation gradient and the second Piola-Kirchhoff stress. Convert its values "
                "to those: other names alone would make them wrong."
            )
        if not mode:
            raise InputError(
                f"{table.source}: {names} load two axes, as in a biaxial test. {_ONLY} {_OVERRULE}"
            )
