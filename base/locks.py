"""Keeping a second job out of a folder, also on a file system that has no locks."""

import json
import os
import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from duhem.base.errors import InputError
from duhem.base.outputs import writing

_OF_ONE_NODE = re.compile(r"\b(localflock|nolock|local_lock=(all|flock))\b")
"""Mount options of Lustre and NFS with which a lock succeeds, and other nodes do not see it."""


def flock(descriptor: int, wait: bool) -> bool | None:
    """Whether an open file has been locked, or None if its file system has no locks."""
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


class Claim:
    """A file that only one job can make, and that names the job.

    If the file is there already, its lock tells whether that job has ended. Without locks, that
    can only be told on the job's own machine, or of a job that Slurm has started again.
    """

    def __init__(self, path: Path, folder: Path, what: str) -> None:
        """`folder` and `what`, such as "solve", are for messages."""
        self._path, self._folder, self._what = path, folder, what
        self._descriptor: int | None = None

    @property
    def is_held(self) -> bool:
        return self._descriptor is not None

    def acquire(self) -> None:
        """Raises InputError if another job may be at work. `release` must follow."""
        with writing(self._path):
            while not self.is_held:
                try:
                    descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
                except FileExistsError:
                    with suppress(FileNotFoundError):
                        self._take(os.open(self._path, os.O_RDWR), new=False)
                else:
                    self._take(descriptor, new=True)

    def release(self) -> None:
        if self._descriptor is not None:
            self._path.unlink(missing_ok=True)
            os.close(self._descriptor)
        self._descriptor = None

    def _take(self, descriptor: int, new: bool) -> None:
        """Hold the open file, unless its last holder has removed it meanwhile."""
        try:
            if (locked := flock(descriptor, wait=False)) is False:
                raise InputError(
                    f"{self._folder}: another {self._what} is writing here. Wait for it, or choose "
                    "another output."
                )
            if not os.fstat(descriptor).st_nlink:
                return
            me = _this_job() | {"locked": bool(locked) and _locks_are_shared(self._path)}
            if not new and not _has_ended(holder := _holder(descriptor), me):
                raise InputError(
                    f"{self._folder}: another {self._what} may be writing here, as process "
                    f"{holder.get('pid', '?')} on {holder.get('host', 'some node')}, and this file "
                    f"system has no locks that would tell. If it has ended, delete {self._path}. "
                    "Otherwise wait for it, or choose another output."
                )
            self._descriptor = descriptor
            os.ftruncate(descriptor, 0)
            os.pwrite(descriptor, json.dumps(me).encode(), 0)
            os.fsync(descriptor)
        finally:
            if not self.is_held:
                os.close(descriptor)


def _this_job() -> dict[str, Any]:
    slurm = os.environ.get("SLURM_JOB_ID"), os.environ.get("SLURM_RESTART_COUNT")
    return {"host": socket.gethostname(), "pid": os.getpid(), "job": slurm[0], "start": slurm[1]}


def _holder(descriptor: int) -> dict[str, Any]:
    try:
        return dict(json.loads(os.pread(descriptor, 4096, 0)))
    except (ValueError, TypeError):
        return {}


def _has_ended(holder: dict[str, Any], me: dict[str, Any]) -> bool:
    if me["locked"] and holder.get("locked", True):
        return True
    if holder.get("host") == me["host"]:
        return not psutil.pid_exists(holder["pid"])
    return bool(me["job"]) and holder.get("job") == me["job"] and holder["start"] != me["start"]


def _locks_are_shared(path: Path) -> bool:
    place = path.resolve()
    mounts = [
        each for each in psutil.disk_partitions(all=True) if place.is_relative_to(each.mountpoint)
    ]
    return not (mounts and _OF_ONE_NODE.search(max(mounts, key=lambda m: len(m.mountpoint)).opts))
