"""Small RVE cases, and their exact answers."""

import json
import sys

import numpy as np
from scipy.optimize import fsolve
from specimens import CRYSTAL
from support import mpiexec

import duhem
from duhem.material.tensors import green_strain, pack, unpack

SOFT = {"law": "j2", "young": 70e3, "poisson": 0.32, "yield_stress": 120.0, "hardening": 800.0}
STIFF = {"law": "saint-venant", "young": 140e3, "poisson": 0.2}
VISCOUS = {"law": "prony", "bulk": 50.0, "shear": 1.0, "branches": [[3.0, 0.5]]}
COPPER = {"law": "crystal"} | CRYSTAL


def material(table):
    return duhem.law(table["law"], **{k: v for k, v in table.items() if k != "law"})


def write_case(folder, cell, phases, extra=""):
    """`cell` is voxels or a file, and `phases` a list or a dictionary by name."""
    if isinstance(cell, np.ndarray):
        np.save(folder / "grid.npy", cell)
        cell = "grid.npy"
    text = f'[microstructure]\nfile = "{cell}"\n{extra}\n'
    for name, table in phases.items() if isinstance(phases, dict) else enumerate(phases):
        text += f"[phases.{name}]\n" + "".join(f"{k} = {v!r}\n" for k, v in table.items())
    (folder / "case.toml").write_text(text)
    return folder / "case.toml"


def history(time, strains):
    """The table of a path through F = I + strains, (stages, 3, 3)."""
    entries = (
        f"F{i + 1}{j + 1} = {(np.array(strains)[:, i, j] + (i == j)).tolist()}\n"
        for i, j in np.ndindex(3, 3)
    )
    return f"[[history]]\ntime = {list(time)}\n" + "".join(entries)


def generate(case, folder, name="data.h5", **options):
    duhem.rve(case, folder / name, **options)
    return duhem.read_dataset(folder / name)


def on_ranks(ranks, folder, jobs):
    """Run `duhem.rve(case, output, **options)` for each job. Gives each summary, or message."""
    script = f"""
import duhem, json
from mpi4py import MPI
def attempt(case, output, options):
    try:
        return duhem.rve(case, output, **options)
    except (duhem.InputError, duhem.WorkError) as error:
        return str(error)
results = MPI.COMM_WORLD.gather([attempt(*job) for job in {jobs!r}])
if results:
    print(json.dumps(results))
"""
    result = mpiexec(ranks, sys.executable, "-c", script, cwd=folder)
    assert result.returncode == 0, result.stderr
    first, *others = json.loads(result.stdout)
    assert others == [first] * (ranks - 1)
    return first


def replay(law, data):
    """S, energy and dissipation of one material point along the paths of `data`."""
    result = np.zeros((len(data), 8))
    for rows in data.paths:
        state = law.initial_state(1)
        for row in rows:
            step = law.update(data.F[row][None], state, data.dt[row])
            state, result[row] = step.state, [*pack(step.S[0]), *step.energy, *step.dissipation]
    return result


def assert_close(found, expected, share=1e-6):
    np.testing.assert_allclose(found, expected, rtol=0, atol=share * np.abs(expected).max())


def assert_is_law(data, table):
    expected = replay(material(table), data)
    assert expected[:, 7].sum() > 0
    assert_close(data.S, expected[:, :6])
    assert_close(data.energy, expected[:, 6])
    assert_close(data.dissipation, expected[:, 7])


def assert_is_laminate(data, axis, share):
    """One path of layers of SOFT, and of this `share` of STIFF, across an axis."""
    # Each layer deforms uniformly, by F + a ⊗ n times its weight, and the tractions agree.
    laws, normal = [material(SOFT), material(STIFF)], np.eye(3)[axis]
    states, jump, P = [law.initial_state(1) for law in laws], np.zeros(3), []

    def steps(a, F):
        return [
            law.update((F + weight * np.outer(a, normal))[None], state, 1.0)
            for law, state, weight in zip(laws, states, (share, share - 1), strict=True)
        ]

    def mismatch(a, F):
        soft, stiff = steps(a, F)
        return (soft.P - stiff.P)[0] @ normal

    for F in data.F:
        jump = fsolve(mismatch, jump, args=(F,), xtol=1e-9)
        soft, stiff = steps(jump, F)
        states = [soft.state, stiff.state]
        P.append((1 - share) * soft.P[0] + share * stiff.P[0])
    assert_close(data.F @ unpack(data.S), P)


def assert_hill_mandel(data):
    """Along one path, the mean stress does the work that the phases store and dissipate."""
    S, E = (
        np.concatenate([np.zeros((1, 3, 3)), A]) for A in (unpack(data.S), green_strain(data.F))
    )
    work = np.cumsum(np.einsum("nij,nij->n", (S[1:] + S[:-1]) / 2, np.diff(E, axis=0)))
    assert data.dissipation.sum() > 0.5 * work[-1]
    assert_close(data.energy + data.dissipation.cumsum(), work, 2e-3)
