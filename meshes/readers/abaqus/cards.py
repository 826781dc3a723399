"""The syntax of an Abaqus input deck: keyword lines, their data, and included files."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from duhem.base.errors import InputError
from duhem.meshes.mesh import MAX_MESH_BYTES
from duhem.meshes.readers.abaqus.keywords import (
    KEYWORDS,
    PARAMETERS,
    SWITCHES,
    VALUES,
    expansions,
    normalised,
)

_MAX_FILES = 10_000
_FIELD = re.compile(r'(?:"[^"]*"|[^,])+')
_OPTION = re.compile(r"[A-Z][A-Z ]*=", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Line:
    path: Path
    number: int
    text: str

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {cause}")

    def fields(self) -> list[str]:
        """The entries that are not empty, without quotes or padding."""
        entries = (each.replace('"', "").strip() for each in _FIELD.findall(self.text))
        return [entry for entry in entries if entry]

    def reals(self, count: int) -> list[float]:
        """The first `count` entries. One that is empty or absent is zero."""
        entries = self.text.upper().replace("D", "E").split(",")[:count]
        try:
            values = [float(entry) if entry.strip() else 0.0 for entry in entries]
        except ValueError:
            raise self.error(f"'{self.text:.80}' must be numbers, separated by commas.") from None
        return values + [0.0] * (count - len(values))

    def integers(self) -> list[int]:
        entries = self.text.replace(",", " ").split()
        if not all(map(is_label, entries)):
            raise self.error(f"'{self.text:.80}' must be whole numbers, separated by commas.")
        return [int(entry) for entry in entries]


@dataclass(frozen=True)
class Card:
    line: Line
    keyword: str
    """In full, in capitals and without spaces, as are the keys of `options`."""
    options: dict[str, str]
    data: list[Line] = field(default_factory=list)

    def option(self, key: str) -> str:
        if not self.options.get(key):
            raise self.line.error(f"*{self.keyword} has no {key}=. Add it.")
        return self.options[key]


def is_label(entry: str) -> bool:
    return entry.isdecimal() and len(entry) < 19


def read_cards(path: Path) -> tuple[list[Card], list[Path]]:
    """The cards of a deck, with included files in their places, and all those files."""
    cards: list[Card] = []
    included: list[tuple[Path, int]] = []
    _read(path, cards, [], included)
    return cards, list(dict.fromkeys([path, *(file for file, _ in included)]))


def _read(
    path: Path, cards: list[Card], open_files: list[Path], included: list[tuple[Path, int]]
) -> None:
    """Append to `cards`, and to `included` each included file with the running total of bytes."""
    for line in _join_continuations(_lines(path)):
        if not line.text.startswith("*"):
            if cards:
                cards[-1].data.append(line)
            continue
        card = _card(line)
        if card.keyword != "INCLUDE":
            cards.append(card)
        if card.keyword == "INCLUDE" or (card.keyword in PARAMETERS and "INPUT" in card.options):
            name = card.option("INPUT").replace("\\", "/")
            # Abaqus looks in the folder of the job, and other programs beside the including file.
            folders = [each.parent for each in (*open_files[:1], path)]
            found = next((f / name for f in folders if (f / name).is_file()), None)
            if found is None:
                raise line.error(f"there is no file {name}. Copy it here, or remove the line.")
            if any(found.samefile(each) for each in (*open_files, path)):
                raise line.error(f"{name} includes itself. Remove the line.")
            size = found.stat().st_size + (included[-1][1] if included else 0)
            included.append((found, size))
            if size > MAX_MESH_BYTES or len(included) > _MAX_FILES:
                raise line.error(
                    f"the included files are past the limit of {MAX_MESH_BYTES >> 20} MiB or "
                    f"{_MAX_FILES:,} files."
                )
            _read(found, cards, [*open_files, path], included)


def _lines(path: Path) -> Iterator[Line]:
    """All but comments and empty lines."""
    # Headings and comments come in any encoding, and are not needed.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, raw in enumerate(file, 1):
            if "\0" in raw:
                raise InputError(f"{path}: this is not UTF-8 text. Save it as that.")
            if (text := raw.strip()) and not text.startswith("**"):
                yield Line(path, number, text)


def _join_continuations(lines: Iterator[Line]) -> Iterator[Line]:
    """Keyword lines with their continuations. Some writers end with a comma and add nothing."""
    pending = None
    for line in lines:
        if pending is not None:
            if _continues(pending, line):
                line = Line(pending.path, pending.number, pending.text + line.text)
            else:
                yield pending
        pending = line if line.text.startswith("*") and line.text.endswith(",") else None
        if pending is None:
            yield line
    if pending is not None:
        yield pending


def _continues(keyword: Line, line: Line) -> bool:
    if _OPTION.match(line.text):
        return True
    start, known = normalised(line.text.partition(",")[0]), PARAMETERS.get(_keyword(keyword), [])
    return len(start) > 2 and any(word in SWITCHES for word in expansions(start, known))


def _keyword(line: Line) -> str:
    word = normalised(line.fields()[0])[1:]
    # CalculiX reads *NODES as *NODE.
    if word.removesuffix("S") in PARAMETERS:
        return word.removesuffix("S")
    return _expand(word, KEYWORDS, line)


def _expand(start: str, words: Collection[str], line: Line) -> str:
    """The word that `start` abbreviates, or `start` itself if there is none."""
    first, *others = expansions(start, words) or [start]
    if others:
        raise line.error(f"{start} could be {' or '.join([first, *others])}. Write it in full.")
    return first


def _card(line: Line) -> Card:
    keyword, options = _keyword(line), dict[str, str]()
    # On a card that is skipped, only ELSET matters.
    known = PARAMETERS.get(keyword, ["ELSET"] * (keyword in KEYWORDS))
    for entry in line.fields()[1:]:
        name, _, value = (part.strip() for part in entry.partition("="))
        key = _expand(normalised(name), known, line)
        if keyword in PARAMETERS and key not in known:
            raise line.error(
                f"*{keyword} has the parameter '{name:.80}', which is not read and may change the "
                "mesh. Check its spelling, or remove it."
            )
        if (keyword, key) in VALUES:
            value = _expand(normalised(value), VALUES[keyword, key], line)
        if options.setdefault(key, value).upper() != value.upper() and keyword in PARAMETERS:
            raise line.error(f"{key} is given twice. Remove one.")
    return Card(line, keyword, options)
