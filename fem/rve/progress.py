"""The progress of `duhem rve`, with an estimate of the time that is left."""

import time
from dataclasses import dataclass, field
from datetime import timedelta

from duhem.base.parallel import Progress, silent
from duhem.fem.rve.store import Store

_WARM_UP = 3.0
"""The seconds before which an estimate of the time left would mean little."""


@dataclass
class PathProgress:
    """Reports the fraction of this run's work that is done, as far as one rank can tell.

    Of all the `paths`, `waiting` were still to do when the run began.
    """

    store: Store
    paths: int
    waiting: int
    teams: int
    progress: Progress
    _start: float = field(default_factory=time.monotonic)
    _shown: float = 0.0
    _done: int = 0
    _due: float = 0.0

    def show(self, path_fraction: float) -> None:
        """Report, on the assumption that other teams are as far through their paths as this one."""
        if self.progress is silent:
            return
        self._done += path_fraction == 1
        # Listing a folder is slow where it has many files, and on a cluster's file system.
        if (now := time.monotonic()) > self._due:
            self._done = len(self.store.finished())
            self._due = now + max(1, 50 * (time.monotonic() - now))
        done = min(self._done, self.paths)
        left = self.paths - done
        fraction = 1 - (left - min(left, self.teams) * (path_fraction % 1)) / max(self.waiting, 1)
        self._shown = max(self._shown, min(fraction, 0.999))
        status = f"{done} of {self.paths} paths"
        if self._shown and (spent := time.monotonic() - self._start) > _WARM_UP:
            status += f", {timedelta(seconds=round(spent / self._shown - spent))} left"
        self.progress(self._shown, status)
