"""The native kernel for each kind of processor."""

import platform
import re
import shutil

import numpy as np
import pytest
from specimens import random_program
from support import lacking, succeed

from duhem.export.compiler.cache import kernel_source
from duhem.export.compiler.cc import FLAGS
from duhem.export.runtimes.native import Native
from duhem.export.runtimes.onnx import OnnxRuntime
from duhem.material.equations.expr import evaluate
from duhem.material.frameworks import Architecture

PROGRAM = random_program(Architecture("gsm", "tensor", 6, "plastic"), seed=1)
N = 13
F = np.eye(3) + 0.01 * np.random.default_rng(0).normal(size=(N, 3, 3))
F[5] = 0
MAIN = """
#include <stdio.h>
static frame f;
static double w[WEIGHTS], F[9 * N], state[N * STATES], dt[N], S[9 * N], P[9 * N], A[81 * N];
static double new_state[N * STATES], scalars[3 * N];
static uint8_t converged[N];
int main(void) {
    FILE *given = fopen("given", "rb"), *found = fopen("found", "wb");
    fread(w, sizeof w, 1, given), fread(F, sizeof F, 1, given);
    update(&f, w, N, F, state, dt, S, P, A, new_state, scalars, converged);
    return !fwrite(A, sizeof A, 1, found);
}
"""


@pytest.fixture(scope="module")
def expected():
    material = OnnxRuntime(PROGRAM)
    step = material.update(F, material.initial_state(N), 0)
    assert step.converged.tolist() == [point != 5 for point in range(N)]
    return pytest.approx(step.dP_dF, abs=1e-9 * np.abs(step.dP_dF).max())


@pytest.mark.parametrize("flags", ["-DLANES=1", "", "-march=haswell"], ids=["one", "two", "AVX2"])
def test_any_vector_width_gives_the_same_result(monkeypatch, expected, flags):
    if "haswell" in flags and platform.machine() != "x86_64":
        pytest.skip("AVX2 needs an x86 processor")
    monkeypatch.setenv("DUHEM_CFLAGS", flags)
    material = Native(PROGRAM)
    assert material.update(F, material.initial_state(N), 0).dP_dF == expected


def test_the_arm_build_is_vectorised_and_right_under_emulation(tmp_path, expected):
    compiler, emulator = "aarch64-linux-gnu-gcc", "qemu-aarch64"
    if not (shutil.which(compiler) and shutil.which(emulator)):
        lacking(f"{compiler} or {emulator} is absent")
    source = kernel_source(PROGRAM, "update")
    table = evaluate(source.coefficients, PROGRAM.weights)
    sizes = f"enum {{ N = {N}, WEIGHTS = {len(table)} }};"
    (tmp_path / "kernel.c").write_text(source.text + sizes + MAIN)
    np.append(table, F).tofile(tmp_path / "given")
    succeed(compiler, *FLAGS, "-S", "kernel.c", cwd=tmp_path)
    succeed(compiler, "-static", "kernel.s", "-lm", cwd=tmp_path)
    succeed(emulator, "a.out", cwd=tmp_path)
    assert np.fromfile(tmp_path / "found").reshape(N, 3, 3, 3, 3) == expected

    assembly = (tmp_path / "kernel.s").read_text()
    registers = re.findall(r"\tf(?:add|sub|mul|div|sqrt|n?m[a-z]+)\t([vd])", assembly)
    assert registers.count("v") > 0.99 * len(registers)
