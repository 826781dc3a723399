"""Helpers that several test files use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
UNHURRIED = ("--minutes", "1000")
"""For a training in another process, so that the clock cannot stop it."""


def run(*argv, cwd=None, timeout=600, env=None):
    """Run a command, with its output captured as text."""
    return subprocess.run(
        [str(argument) for argument in argv],
        cwd=cwd,
        env=os.environ | (env or {}),
        timeout=timeout,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )


def mpiexec(ranks, *argv, **options):
    return run("mpiexec", "-n", ranks, *argv, **options)


def duhem_cli(*args, ranks=1, **options):
    argv = (sys.executable, "-m", "duhem", *args)
    return run(*argv, **options) if ranks == 1 else mpiexec(ranks, *argv, **options)


def shared_data(name):
    """A file of the public data that may lie beside the checkout."""
    shared = ROOT.parent / "shared"
    if not (path := shared / "data" / name).exists():
        (lacking if shared.exists() else pytest.skip)(f"../shared/data/{name} is absent")
    return path


def lacking(what):
    """Skip a test for want of something, except in CI, which has to have it all."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(what)


def succeed(*argv, **options):
    result = run(*argv, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result
