"""Reading settings, and writing results so that they appear whole or not at all."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from duhem.material.errors import InputError

PathLike = str | os.PathLike[str]

MAX_TOML_BYTES = 16 << 20


def require_file(path: PathLike, max_bytes: int | None = None) -> Path:
    """The path, if it is a file of at most `max_bytes`."""
    path = Path(path)
    if not path.is_file():
        cause = "this is not a file" if path.exists() else "no such file"
        raise InputError(f"{path}: {cause}. Check the path.")
    if max_bytes is not None and (size := path.stat().st_size) > max_bytes:
        raise InputError(f"{path}: {size >> 20} MiB is past the limit of {max_bytes >> 20} MiB.")
    return path


def require_writable(path: PathLike) -> Path:
    """Make the folder of an output file, so that a bad path fails before the work starts."""
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot make its folder ({error.strerror}).") from None
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name a file to write.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: its folder is not writable. Choose another.")
    return path


@contextmanager
def whole(path: PathLike) -> Iterator[Path]:
    """A temporary name beside `path`, which replaces it only if the block succeeds."""
    path = require_writable(path)
    temporary = path.with_name(f".{path.stem}.{os.getpid()}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def append(path: Path, content: bytes) -> None:
    with path.open("ab") as file:
        file.write(content)


def new_hdf5(path: Path) -> Any:
    import h5py

    return h5py.File(path, "w")


def unfinished(output: Path) -> Path:
    """The folder beside an output that keeps its unfinished work, for resuming."""
    return output.with_name(f"{output.name}.unfinished")


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet does not run as a formula. A signed number is left alone."""
    return re.sub(r"^(?=\s*([=@]|[-+](?![\d.]+$)))", "'", text)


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
