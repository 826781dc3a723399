"""What the name and the unit of a test machine's column say about it."""

import re
import unicodedata
from dataclasses import dataclass

from duhem.base.units import UNITS, degrees, degrees_in, known_unit

# A word counts if it ends in one of these, since German joins its words. The first match holds.
_ENDINGS = {
    "other": "rate|speed|velocity|geschwindigkeit|modul|modulus|energy|temperature|temperatur"
    "|sollwert|setpoint|command|lateral|transverse|querdehnung|plastic|elastic|date|datum"
    r"|shear|(?:schub|scher)\w+|volumetric|radial|hoop|consigne|commande|demand|width"
    "|thickness|diameter|breite|dicke|durchmesser|humidity",
    "time": "time|zeit|temps|tiempo|tempo",
    "stamp": "timestamp|zeitstempel",
    "strain": "strain|dehnung|stauchung|stretch|streckung|deformation|deformacion",
    "stress": "stress|spannung|contrainte|esfuerzo",
    "force": "force|load|kraft|fuerza|carga",
    "travel": "position|crosshead|traverse|traversenweg|stroke|kolbenweg|maschinenweg",
    "extension": "extension|displacement|elongation|weg|verlangerung|deplacement|allongement"
    "|extensometer|extensometre|extensometro",
}
_SYMBOLS = {
    "time": "t",
    "strain": "e|eps|epsilon|ε|lambda|λ|deform",
    "stress": "s|sig|sigma|σ",
    "force": "f",
    "extension": "disp|dl|δl|ext|extenso",
}
_SENSOR = r"extenso\w*|ext|clip|gauge|gage|dic|video|ave|laser|dms|feindehnung|\w*aufnehmer"
_MACHINE = r"crosshead|traverse\w*|stroke|actuator|piston|ram|kolben\w*|machine|maschinen\w*"
_REMARKS = (
    "axial|total|elapsed|measured|corrected|raw|mean|avg|average|abs|absolute|relative|tension"
    "|tensile|compression|compressive|local|utc"
)
_MEASURES = {
    "other": r"green|lagrang\w+|almansi|kirchh?off|pk2",
    "stretch": "stretch|streckung|lambda|λ",
    "true": "true|log|logarithmic|hencky|cauchy|wahre?|vraie",
    "nominal": "nominal|nominale|nominelle|nom|engineering|engineer|eng|engg|technische?|tech"
    "|pk1|nennspannung|nenndehnung",
}


@dataclass(frozen=True)
class Header:
    name: str
    """As the file has it."""
    stem: str
    """The name without its unit."""
    unit: str
    """In the spelling of `UNITS` if it is known, and empty if there is none."""
    words: tuple[str, ...]

    @classmethod
    def of(cls, name: str, unit: str = "") -> "Header":
        """From a column's name, and its cell in a row of units."""
        name = " ".join(name.lstrip("#").split())
        stem, own = _split(name)
        unit = known_unit(unit) or unit.strip("[]() ")
        if own and unit in ("", "-"):
            unit = own
        elif known_unit(own) and own not in (unit, "-"):
            # The name and the row disagree, and this is refused as no known unit.
            unit = f"{own} or {unit}"
        return cls(name, stem, unit, cls.words_of(stem))

    @staticmethod
    def words_of(text: str) -> tuple[str, ...]:
        """In lower case and without accents."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
        bare = "".join(
            c for c in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(c)
        )
        return tuple(re.findall(r"pk[12]|[^\W\d_]+", bare))

    def __str__(self) -> str:
        shown = self.unit and self.stem == self.name
        return repr(self.name) + (f" [{self.unit}]" if shown else "")

    @property
    def named_quantity(self) -> str | None:
        """What the name alone says. A T in degrees is no time."""
        if self.says(_SYMBOLS["time"]) and (degrees(self.unit) or degrees_in(self.name)):
            return None
        for patterns, prefix in ((_ENDINGS, r"\w*"), (_SYMBOLS, "")):
            for quantity, pattern in patterns.items():
                if self.says(f"{prefix}(?:{pattern})"):
                    return quantity
        return None

    @property
    def unit_quantity(self) -> str | None:
        """What the unit alone says. A dash says nothing."""
        if self.unit in ("-", "1"):
            return None
        return next((quantity for quantity, table in UNITS.items() if self.unit in table), None)

    @property
    def measure(self) -> str | None:
        """`stretch`, `true`, `nominal`, which for a strain is the engineering one, or `other`."""
        if self.says("piola") and re.search(r"(?i)first|1st|\b1\b", self.stem):
            return "nominal"
        # Cauchy's stress is the true one, but his strain is the engineering one.
        if self.says("cauchy") and self.named_quantity == "strain" and not self.says("green"):
            return "nominal"
        return next((name for name, pattern in _MEASURES.items() if self.says(pattern)), None)

    @property
    def source(self) -> str | None:
        """Whether a motion was measured by a `sensor` on the specimen, or on the `machine`."""
        if self.says(_SENSOR) or re.search(r"(?i)\(strain ?\d\)", self.stem):
            return "sensor"
        if self.says(_MACHINE) or self.named_quantity == "travel":
            return "machine"
        if self.named_quantity != "strain":
            return None
        # As in `Strain 1 [mm]`, and `Tensile strain (Extension)`.
        if self.unit_quantity == "extension":
            return "sensor"
        return "machine" if self.says("extension|displacement|position") else None

    def says(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in self.words)


def _is_strange_unit(stem: str, inner: str, square: bool) -> bool:
    """Whether brackets hold a unit that is not known, rather than a remark.

    Round ones do if they hold a factor, or one word after a quantity that needs a unit.
    """
    remark = Header.of(inner)
    if square or remark.measure:
        return not remark.measure
    if re.search(r"10\^?[-−⁻]|\d[eE]-?\d|^[x×*/] ?10", inner):
        return True
    needed = Header.of(stem).named_quantity in ("time", "force", "extension", "travel")
    return needed and inner.isalpha() and not (remark.named_quantity or remark.says(_REMARKS))


def _split(name: str) -> tuple[str, str]:
    """The stem and the unit of `Force [kN]`, `Force (kN)`, `Force / kN`, `force_kN` and so on."""
    if len(name) > 1 and (unit := known_unit(name)):
        return name, unit
    for found in reversed(list(re.finditer(r"\[([^]]*)]|\(([^)]*)\)", name))):
        stem = (name[: found.start()] + name[found.end() :]).strip(" ,_")
        inner = found[0][1:-1].strip()
        if unit := known_unit(inner.removeprefix("in ")):
            return stem, unit
        if _is_strange_unit(stem, inner, square=found[1] is not None):
            return stem, inner
    for found in re.finditer(r"[ _]in[ _]|[ _,/:]+|(?=[%‰])", name):
        tail = name[found.end() :]
        unit = known_unit(tail) or known_unit(tail.replace("_", "/"))
        # In `strain_1` and `load_min` the end is no unit.
        if found.start() and unit and unit != "1":
            stem = name[: found.start()]
            if unit not in UNITS["time"] or Header.of(stem).named_quantity in ("time", None):
                return stem, unit
    return name, ""
