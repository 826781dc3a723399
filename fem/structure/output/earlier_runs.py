"""Removing and replacing the results of earlier solves, and never a file of the user's."""

from pathlib import Path

from duhem.base.outputs import guard, is_own, remove_if_empty, require_writable
from duhem.fem.structure.output import checkpoint
from duhem.fem.structure.output.results import FIELDS, HISTORY, PATHS, PLOT, SUMMARY, step_file

_FILES = (FIELDS, HISTORY, PLOT, PATHS, SUMMARY)


def require_replaceable(place: Path, sources: list[Path]) -> None:
    """Refuse a folder in which a solve would replace one of its `sources`, or a foreign file."""
    files = [*(place / name for name in _FILES), *_step_files(place)]
    files += [place / step_file(1)] * (place / "fields").exists()
    guard(_own_plot(place), set(files) - set(_own_plot(place)), sources)


def remove_results(place: Path, keep: int) -> None:
    """Remove a solve's files, except the fields of the first `keep` steps and their lists."""
    later = [file for file in _step_files(place) if int(file.stem.removeprefix("step-")) > keep]
    lists = (FIELDS, HISTORY) if keep else ()
    # These are the temporary files of a run that was killed while it wrote them.
    scraps = list(place.glob("fields/.step-*.vtu"))
    for name in ("state", Path(checkpoint.MESH).stem):
        scraps += place.glob(f"{checkpoint.FOLDER}/.{name}.*.h5")
    named = [place / name for name in _FILES if name not in lists]
    for file in [*_own_plot(place), *filter(is_own, [*named, *later]), *scraps]:
        file.unlink(missing_ok=True)


def replace_results(folder: Path, place: Path, steps: int) -> None:
    """Move the results of a finished run from `place` to `folder`, in place of those there.

    If this is interrupted, the next run solves again and comes here again.
    """
    checkpoint.discard(place)
    checkpoint.discard(folder)
    remove_results(folder, keep=0)
    for name in (*map(step_file, range(1, steps + 1)), *_FILES):
        if (place / name).exists():
            (place / name).replace(require_writable(folder / name))


def remove_run(place: Path) -> None:
    """Remove an unfinished run's checkpoint and results, and the folders that this empties."""
    checkpoint.discard(place)
    remove_results(place, keep=0)
    remove_if_empty(place / "fields", place, place.parent)


def _step_files(place: Path) -> list[Path]:
    return list(place.glob("fields/step-" + "[0-9]" * 6 + ".vtu"))


def _own_plot(place: Path) -> list[Path]:
    """The plot, if the folder's summary says that a solve drew it."""
    has_plot = is_own(place / SUMMARY) and b'"plot": "' in (place / SUMMARY).read_bytes()
    return [place / PLOT] * has_plot
