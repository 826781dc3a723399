"""Progress on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from duhem.base.parallel import Progress

_LINE_INTERVAL = 5.0
_WIDTH = 20


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A live bar on a terminal. In a log, or behind mpiexec, a line every few seconds."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Lines()
        return
    status = bars.TextColumn("{task.description}", markup=False)
    columns = (bars.BarColumn(_WIDTH), bars.TaskProgressColumn(), bars.TimeElapsedColumn(), status)
    with bars.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda fraction, text: bar.update(task, completed=fraction, description=text)


class _Lines:
    def __init__(self) -> None:
        self._shown = -_LINE_INTERVAL

    def __call__(self, fraction: float, status: str) -> None:
        if time.monotonic() - self._shown >= _LINE_INTERVAL:
            self._shown, bar = time.monotonic(), "#" * round(_WIDTH * fraction)
            print(f"[{bar:.<{_WIDTH}}] {fraction:4.0%} {status}", file=sys.stderr, flush=True)
