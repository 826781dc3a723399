"""Which columns are the time, the strain and the stress, and in which measures."""

from dataclasses import dataclass
from typing import NoReturn

from duhem.base.units import IMPERIAL, INCH, UNITS
from duhem.material.data.coupons.curve_table import CLOCK, Table
from duhem.material.data.coupons.headers import Header
from duhem.material.data.coupons.options import ROLES, CouponOptions
from duhem.material.data.coupons.signals import moves, proportion

_PICK = "--columns time=NAME,strain=NAME,stress=NAME"
_RAW = {"strain": "extension", "stress": "force"}
"""What a machine measures, in place of each role."""
_GEOMETRY = {"extension": "gauge_length", "force": "area"}
_STAND_INS = {"travel": "extension", "stamp": "time"}
"""These count only if there is nothing better."""


@dataclass(frozen=True)
class Column:
    position: int
    header: Header
    quantity: str
    """A key of `UNITS`."""
    unit: str
    measure: str
    """For a strain `true`, `engineering` or `stretch`, and for a stress `true` or `nominal`."""


def choose_columns(table: Table, options: CouponOptions) -> dict[str, Column]:
    """The column of each role. With no strain, the stress is what is prescribed."""
    chooser = _Chooser(table, options)
    if options.columns:
        if stray := options.columns.keys() - ROLES.keys():
            chooser.refuse(f"{min(stray)} is no column of this kind of test", "Check --mode")
        named = {k: v for k, v in options.columns.items() if (k, v.lower()) != ("time", "none")}
        candidates = {"time": None if "time" in options.columns else chooser.clock()}
        picked = {ROLES[key]: chooser.named(key, name) for key, name in named.items()}
        if (clock := candidates["time"]) and clock[0] in (one[0] for one in picked.values()):
            candidates = {}
        candidates |= picked
    else:
        candidates = {"time": chooser.recognised("time"), "strain": chooser.motion()}
        candidates["stress"] = chooser.recognised("stress")
    found = {role: one for role, one in candidates.items() if one}
    if "strain" in found and not table.rows.iloc[:, found["strain"][0]].fillna("").any():
        del found["strain"]
    # A column of unknown name may be the strain, and must not turn a test into one of creep.
    used = {position for position, _ in found.values()}
    unknown = any(h.named_quantity is None for i, h in enumerate(table.headers) if i not in used)
    sure = options.control == "stress" or not (options.control or (unknown and not options.columns))
    if "strain" not in found and not ("stress" in found and sure):
        chooser.refuse(
            "it has neither F11 to F33 nor a column that is known as a strain",
            f"Pick the columns with {_PICK}"
            + ", or give --control stress if the stress is the loading" * ("stress" in found),
        )
    if len({position for position, _ in found.values()}) < len(found):
        chooser.refuse("one column is named twice", f"Pick different ones with {_PICK}")
    return {role: chooser.column(role, *one) for role, one in found.items()}


def crossheads(table: Table) -> list[int]:
    """The columns that may hold the machine's own travel."""
    return [
        i
        for i, header in enumerate(table.headers)
        if _quantity(header) == "extension" and header.named_quantity and header.source != "sensor"
    ]


class _Chooser:
    def __init__(self, table: Table, options: CouponOptions) -> None:
        self._table, self._headers, self._options = table, table.headers, options

    def refuse(self, cause: str, mend: str) -> NoReturn:
        raise self._table.refusal(cause, mend)

    def _geometry(self, role: str) -> bool:
        return role in _RAW and getattr(self._options, _GEOMETRY[_RAW[role]]) is not None

    def named(self, key: str, name: str) -> tuple[int, str]:
        """The position of the column that the user named, and its quantity."""
        position = self._table.position_of(name)
        header, role = self._headers[position], ROLES[key]
        quantity = _quantity(header)
        if key in _GEOMETRY:
            quantity = key
        elif quantity not in (role, _RAW.get(role, role)):
            quantity = _RAW[role] if self._geometry(role) else role
        return position, quantity

    def _of(self, quantity: str, stand_ins: bool = False) -> list[int]:
        return [
            i
            for i, header in enumerate(self._headers)
            if _quantity(header) == quantity and _stands_in(header) == stand_ins
        ]

    def _one(self, role: str, found: list[int]) -> tuple[int, str]:
        asked = getattr(self._options, role, None)
        measures = {i: _measure(self._headers[i], role) for i in found}
        stated = [i for i in found if asked and measures[i] == asked]
        if stated and asked == "engineering":
            # A plain strain is mostly an engineering one too, and the nominal one the crosshead's.
            stated += [i for i in found if not measures[i]]
        found = stated or found
        quantity = _quantity(self._headers[found[0]]) or role
        if len(found) > 1:
            names = " or ".join(str(self._headers[i]) for i in found)
            self.refuse(f"the {quantity} could be {names}", f"Pick one with {_PICK}")
        return found[0], quantity

    def recognised(self, role: str) -> tuple[int, str] | None:
        """The one column that can be the time, or the stress. Names count before units alone."""
        quantities = [role, _RAW[role]] if role in _RAW else [role]
        if self._geometry(role):
            quantities.reverse()
        ranks = (self._of(one, stand_ins) for stand_ins in (False, True) for one in quantities)
        if not (found := next(filter(None, ranks), [])):
            return None
        live = [i for i in found if len(found) == 1 or self._moves(i)]
        return self._one(role, live or found)

    def clock(self) -> tuple[int, str] | None:
        """The time, if the user named only other columns."""
        ranks = (list(filter(self._is_clock, self._of("time", weak))) for weak in (False, True))
        if len(found := next(filter(None, ranks), [])) > 1:
            names = " or ".join(str(self._headers[i]) for i in found)
            self.refuse(f"the time could be {names}", "Add time=NAME or time=none to --columns")
        return (found[0], "time") if found else None

    def _is_clock(self, position: int) -> bool:
        header, signal = self._headers[position], self._table.signal(position)
        if signal is None:
            return bool(self._table.rows.iloc[:, position].fillna("").str.fullmatch(CLOCK).all())
        # A bare T is a temperature as often as not.
        return header.unit in ("", *UNITS["time"]) and header.name != "T" and moves(signal)

    def motion(self) -> tuple[int, str] | None:
        """The column that gives the strain. The crosshead's travel has the machine's give in it."""
        strains, lengths = self._of("strain"), self._of("extension")
        sensors = [i for i in lengths if self._headers[i].source == "sensor"]
        machine = [i for i in lengths if self._headers[i].source == "machine"]
        plain = [i for i in lengths if i not in sensors + machine]
        loose = self._of("extension", stand_ins=True)
        machine += [i for i in loose if self._headers[i].named_quantity]
        derived = [i for i in strains if self._is_derived(i, machine + plain, strains + sensors)]
        own = [i for i in strains if i not in derived]
        ranks = [own, sensors, derived, plain, self._of("strain", stand_ins=True), machine, loose]
        if self._geometry("strain"):
            ranks = [sensors, own, plain, machine, derived, loose, ranks[4]]
        # A sensor that was not mounted has a column all the same.
        live = [[i for i in found if self._moves(i)] for found in ranks]
        if not (found := next(filter(None, live + ranks), None)):
            return None
        if self._geometry("strain") and found[0] in own:
            found = self._behind(found, plain + machine) or found
        position, quantity = self._one("strain", found)
        if position in plain + machine + derived:
            self._refuse_rivals(position)
        return position, quantity

    def _moves(self, position: int) -> bool:
        return (signal := self._table.signal(position)) is None or moves(signal)

    def _proportion(self, of: int, to: int) -> float | None:
        """In strain or millimetres."""
        x, y = self._table.signal(to), self._table.signal(of)
        if x is None or y is None or (slope := proportion(x, y)) is None:
            return None
        sizes = UNITS["strain"] | UNITS["extension"]
        return slope * sizes.get(self._unit(of), 1) / sizes.get(self._unit(to), 1)

    def _unit(self, position: int) -> str:
        header = self._headers[position]
        if header.unit or _quantity(header) == "extension" or header.measure == "stretch":
            return header.unit
        return self._options.strain_unit or ""

    def _is_derived(self, strain: int, travels: list[int], rivals: list[int]) -> bool:
        """Whether a strain is only the crosshead's travel over a length."""
        if source := self._headers[strain].source:
            return source == "machine"
        rivals = [i for i in rivals if self._headers[i].measure != "true" and i != strain]
        return any(
            self._proportion(strain, travel)
            and any(self._moves(i) and not self._proportion(i, travel) for i in rivals)
            for travel in travels
        )

    def _behind(self, strains: list[int], lengths: list[int]) -> list[int]:
        """The extension that these strains were computed from. --gauge-length is meant for it."""
        for strain in (i for i in strains if self._headers[i].source != "sensor"):
            for length in lengths:
                if not (slope := self._proportion(strain, length)):
                    continue
                inches = self._headers[length].unit in IMPERIAL
                gauge = 1 / abs(slope) / (INCH if inches else 1)
                # A strain with no unit may be in per cent.
                factors = (1,) if self._unit(strain) else (1, 100)
                given = self._options.gauge_length or 1
                if not any(abs(factor * gauge / given - 1) < 0.01 for factor in factors):
                    self.refuse(
                        f"{self._headers[strain]} is {self._headers[length]} over a length of "
                        f"{gauge:.4g}, but --gauge-length is {given:g}",
                        f"Pick the one that is right with {_PICK}",
                    )
                return [length]
        return []

    def _refuse_rivals(self, travel: int) -> None:
        """A channel with a name of its own may be the extensometer."""
        rivals = [
            str(header)
            for i, header in enumerate(self._headers)
            if not header.named_quantity
            and (header.unit_quantity in ("strain", "extension") or header.source == "sensor")
            and header.source != "machine"
            and self._table.signal(i) is not None
            and self._moves(i)
            and abs(abs(self._proportion(i, travel) or 0) - 1) > 0.01
        ]
        if rivals:
            self.refuse(
                f"{self._headers[travel]} may be the crosshead's travel, which has the machine's "
                f"give in it, and {' or '.join(rivals)} may be a sensor on the specimen",
                f"Pick one with {_PICK}",
            )

    def column(self, role: str, position: int, quantity: str) -> Column:
        header, options = self._headers[position], self._options
        # The unit of a stress is only a label, unless it is known as something else's.
        foreign = header.unit not in (*UNITS[quantity], "", "-", "1")
        if foreign and (quantity != "stress" or header.unit_quantity):
            self.refuse(
                f"{header.unit!r} is not a known unit of {quantity}, in {header}",
                f"Pick another column with {_PICK}, or use one of: {', '.join(UNITS[quantity])}",
            )
        if quantity in _GEOMETRY:
            if not self._geometry(role):
                option = "--" + _GEOMETRY[quantity].replace("_", "-")
                self.refuse(f"{header} is the {quantity}", f"Give {option} to make it a {role}")
            return Column(position, header, quantity, header.unit, _nominal(role))
        stretch = role == "strain" and "stretch" in (options.columns or {})
        measure = _measure(header, role) or getattr(options, role, "s") or "stretch" * stretch
        choices = "true|engineering|stretch" if role == "strain" else "true|nominal"
        if measure == "other":
            self.refuse(
                f"{header} is a measure of {role} that a coupon test cannot have",
                f"Convert its values to one of {choices}, or pick another column with {_PICK}",
            )
        if not measure and role == "strain" and self._geometry(role):
            # It stands in for the extension, which was to become an engineering strain.
            measure = "engineering"
        if not measure:
            self.refuse(
                f"{header} does not say which measure of {role} it is",
                f"Say so with --{role} {choices}",
            )
        unit = self._unit(position) if role == "strain" and measure != "stretch" else header.unit
        return Column(position, header, quantity, unit, measure)


def _quantity(header: Header) -> str | None:
    """The unit decides between the two forms of a role: an elongation in % is a strain."""
    named = _STAND_INS.get(header.named_quantity or "", header.named_quantity)
    unit = header.unit_quantity
    if named is None or (unit and ROLES.get(named) == ROLES[unit]):
        return unit
    # A symbol, such as the s of a German distance, yields to the unit.
    return unit if unit and len(header.stem) == 1 else named


def _stands_in(header: Header) -> bool:
    return header.named_quantity in (*_STAND_INS, None)


def _nominal(role: str) -> str:
    return "engineering" if role == "strain" else "nominal"


def _measure(header: Header, role: str) -> str | None:
    if role == "time" or (role == "stress" and header.measure == "stretch"):
        return None
    return _nominal(role) if header.measure == "nominal" else header.measure
