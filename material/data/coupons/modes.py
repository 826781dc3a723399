"""What kind of test a file holds."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.units import UNITS
from duhem.material.data.coupons.curve_table import Table
from duhem.material.data.coupons.dma_table import is_sweep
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
_CODES = {
    "uniaxial": "ut|uc|uniaxial( tension)?|tension|compression",
    "equibiaxial": "et|eb|ebt|bt",
    "planar": "ps|pt",
    "shear": "ss",
}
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
_MODE_OF = {"torsion": "tension-torsion", "DMA": "dma", "bending": None, "triaxial": None}
"""Where a kind of test is not named as its mode is, or has none."""
_IDLE = 0.02
"""A second stress that stays below this share of the largest is crosstalk."""


def by_marks(table: Table, mode: str | None) -> list[tuple[Table, str | None]]:
    """A table for each mode that a column marks its rows with, or only that of the given `mode`."""
    for position, header in enumerate(table.headers):
        names = "mode|modus|type|protocol|loading|loadcase|test"
        if not header.says(names) or header.named_quantity or header.unit:
            continue
        cells = table.rows.iloc[:, position].fillna("")
        kinds = {cell: _code(cell) or _kind(cell) for cell in cells.unique()}
        if not set(kinds.values()) - {None, "uniaxial"}:
            continue
        marks = cells.map(kinds)
        for line, cell in cells[marks.isna() | marks.isin(_MODE_OF)].head(1).items():
            raise InputError(
                f"{table.source}, line {line}: {header} is {cell!r:.40}, which marks no mode that "
                "one strain and one stress can hold. Save such rows in a file of their own."
            )
        others = table.only([i for i in range(len(table.headers)) if i != position])
        wanted = "uniaxial" if mode == "compression" else mode
        if not (found := [kind for kind in marks.unique() if wanted in (None, kind)]):
            raise InputError(f"{table.source}: {header} marks no row as {mode}. Drop --mode.")
        return [(replace(others, rows=others.rows[marks == one]), mode or one) for one in found]
    return [(table, mode)]


def mode_of(table: Table, path: Path, given: str | None) -> str:
    """The mode that the columns show, or else the `given` one.

    That overrules what a file merely says, and not a shear or a second stress that it measured.
    """
    if shown := _shown(table, given):
        kind, columns = shown
        mode = _MODE_OF.get(kind, kind)
        # Two axes that are loaded alike may be read as one.
        if mode is None or (
            given not in (None, mode) and (mode, given) != ("biaxial", "equibiaxial")
        ):
            mend = f"Give --mode {mode}, or none." if mode else "No such test can be read."
            raise InputError(f"{table.source}: {columns} belongs to {_a(kind)}. {mend}")
        return mode if mode == "biaxial" else given or mode
    if given:
        return given
    doubts = [(f"{table.source}: the column {h} belongs to", k) for h, k in _live_kinds(table)]
    if loads := _two_loads(table):
        doubts.append((f"{table.source}: {loads} load two axes, as in", "biaxial"))
    said = ((place, text, _kind(text, described=True)) for place, text in _statements(table, path))
    doubts += [(f"{place} says {text!r:.80}, as of", kind) for place, text, kind in said if kind]
    for start, kind in doubts:
        mend = f"If it is one, give --mode {mode}." if (mode := _MODE_OF.get(kind, kind)) else ""
        raise InputError(
            f"{start} {_a(kind)}. {mend or 'No such test can be read.'} If its load is along one "
            "axis, give --mode uniaxial or --mode compression."
        )
    return "uniaxial"


def _shown(table: Table, given: str | None) -> tuple[str, str] | None:
    """The kind of test that the columns prove, and those columns."""
    if is_sweep(table):
        return "DMA", "a storage modulus"
    motions = ("strain", "extension", "travel")
    axes = {axis_of(h) for h in table.headers if h.named_quantity in motions}
    if {0, 1} <= axes and (loads := _two_loads(table)) and given not in ("uniaxial", "compression"):
        return "biaxial", f"the pair {loads}"
    for header, kind in _live_kinds(table):
        plain, stress = _has_plain_strain(table), _is_large_stress(header)
        if kind == "shear" and (stress or not plain):
            loaded = any(
                h.named_quantity in ("stress", "force") and not column_kind(h)
                for h in table.headers
            )
            return ("torsion" if plain and loaded else kind), f"the column {header}"
        if kind == "DMA" or not plain or stress:
            return kind, f"the column {header}"
    return None


def _live_kinds(table: Table) -> Iterator[tuple[Header, str]]:
    for position, header in enumerate(table.headers):
        if (kind := column_kind(header)) and _is_live(table, position):
            yield header, kind


def refuse_other_columns(table: Table, used: Iterable[Header], mode: str) -> None:
    own = {mode, "shear" if mode == "tension-torsion" else mode}
    for header in used:
        if (kind := column_kind(header)) and kind not in own:
            raise InputError(
                f"{table.source}: the column {header} belongs to {_a(kind)}, not to {_a(mode)}. "
                "Check --mode and --columns."
            )


def axis_of(header: Header) -> int | None:
    """0 or 1 for a column that is named after the first or the second axis."""
    pattern = r"(?<!\d)([12])\1?(?!\d)|(?<![a-z])([xy])\2?(?![a-z])"
    found = re.findall(pattern, re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header.stem).lower())
    return int("".join(found[-1]) in "2y") if found else None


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


def column_kind(header: Header) -> str | None:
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
        if quantity and header.named_quantity == quantity and not column_kind(header)
    ]
    return moves(signal) and _size(table, position) >= _IDLE * max(sizes, default=0)


def _has_plain_strain(table: Table) -> bool:
    """Whether some column could be the strain of a uniaxial test."""
    motions = ("strain", "extension", "travel", None)
    return any(h.named_quantity in motions and not column_kind(h) for h in table.headers)


def _commensurate(header: Header) -> str | None:
    if header.unit_quantity == "stress" or header.says("stress|tau|τ"):
        return "stress"
    return "strain" if header.says("strain|gamma|γ|e|eps|exy") else None


def _is_large_stress(header: Header) -> bool:
    return _commensurate(header) == "stress" and not header.says(_DERIVED)


def _size(table: Table, position: int) -> float:
    signal, header = table.signal(position), table.headers[position]
    factor = UNITS.get(header.unit_quantity or "", {}).get(header.unit, 1)
    return 0.0 if signal is None else factor * float(np.abs(signal).max())


def _two_loads(table: Table) -> str | None:
    """The names of two stresses, or two forces, whose names tell their axes."""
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
        if len(live) > 1:
            return " and ".join(str(table.headers[i]) for i in list(live.values())[:2])
    return None
