"""A user's TOML files and options, checked, with errors that name the key."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from duhem.base.errors import InputError
from duhem.base.files import PathLike, require_file

MAX_TOML_BYTES = 16 << 20


def read_toml(path: PathLike) -> dict[str, Any]:
    path = require_file(path, MAX_TOML_BYTES)
    try:
        return tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, OSError) as error:
        # Quoting the line shows what an editor hides, such as a no-break space.
        at = re.search(r"\(at line (\d+)", str(error))
        lines = text.split("\n")[int(at[1]) - 1 :][:1] if at else []
        quoted = "".join(f" The line is {line!r:.100}." for line in lines)
        raise InputError(f"{path}: cannot be read as UTF-8 TOML: {error}.{quoted}") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    known = list(dict.fromkeys(known))
    folded = {name.casefold(): name for name in known}
    if near := difflib.get_close_matches(word.casefold(), folded, n=1):
        return f"Did you mean '{folded[near[0]]}'?"
    return f"Choose from: {', '.join(known)}."


class Settings(BaseModel):
    """A table of a user's file: no unknown key and no non-finite number."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    @classmethod
    def parse(cls, table: object, source: object) -> Self:
        """Validate `table`. An error names `source`, the key and the cause."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            problems = error.errors()
        # A misspelt key also shows as a missing one, and the misspelling is the cause.
        problem = min(problems, key=lambda p: p["type"] != "extra_forbidden")
        where = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
        where = where.removeprefix(".")
        if problem["type"] == "extra_forbidden":
            *parents, key = problem["loc"]
            cause = f"unknown key '{where}'. {suggestion(str(key), _keys(cls, parents))}"
        elif problem["type"] == "missing":
            cause = f"'{where}' is missing. Add it."
        else:
            cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
            cause = f"{where} = {problem['input']!r:.80}: {cause}." if where else f"{cause}."
        raise InputError(f"{source}: {cause}")


def _keys(table: type[BaseModel], place: list[int | str]) -> list[str]:
    """The keys that the table at `place` inside `table` may hold."""
    for key in place:
        if isinstance(key, str) and key in table.model_fields:
            table = next(_tables(table.model_fields[key].annotation), table)
    return list(table.model_fields)


def _tables(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _tables(argument)
