"""Exports, the Fortran drivers that call them, and what Python gives on the same paths."""

import re
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.spatial.transform import Rotation
from support import run, succeed

import duhem
from duhem.export.file.model import write_model
from duhem.material.tensors import cauchy, pack, unpack

STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
DT, DRIVERS = 0.05, Path(__file__).with_name("drivers")
SOURCES = {
    "abaqus": ["umat.c"],
    "explicit": ["vumat.c"],
    "ansys": ["usermat.c"],
    "lsdyna": ["umat.c", "lsdyna.f90"],
    "radioss": ["duhem.c", DRIVERS / "radioss_sdk.f90", "radioss.f90"],
}
COROTATED = ("explicit", "ansys")
"""These hosts work in axes that turn with R."""


def save(folder, name, material):
    """The file of a program, or of a law's table."""
    if isinstance(material, dict):
        lines = (f"{key} = {value!r}\n" for key, value in material.items())
        (path := folder / f"{name}.toml").write_text("".join(lines))
    else:
        write_model(material, path := folder / f"{name}.onnx")
    return path


def polar(F):
    """R and U. An F that has none stands for both."""
    sound = np.isfinite(F).all(axis=(-1, -2), keepdims=True)
    left, _, right = np.linalg.svd(np.where(sound, F, 1))
    R = left @ right
    R = np.where(sound & (np.linalg.det(R) > 0)[..., None, None], R, np.eye(3))
    return R, R.mT @ F


def increments(F, commit):
    """The stretching and the spin of each step, at its middle, as Hughes and Winget take them."""
    old, found = np.broadcast_to(np.eye(3), F[0].shape), []
    for now, kept in zip(F, commit, strict=True):
        middle = np.nan_to_num(old + now, posinf=0, neginf=0) / 2
        found.append((now - old) @ np.linalg.pinv(middle))
        old = now if kept else old
    L = np.nan_to_num(found, posinf=0, neginf=0).clip(-9, 9)
    W = (L - L.mT) / 4
    return (L + L.mT) / 2, np.linalg.solve(np.eye(3) - W, np.eye(3) + W)


@dataclass
class Driver:
    host: str
    folder: Path
    summary: dict

    @classmethod
    def build(cls, models, folder, *flags, host="abaqus", single=False, **options):
        summary = duhem.export_umat(models, folder, **options)
        c, *fortran = SOURCES[host]
        flags += ("-DDUHEM_SINGLE",) * single
        succeed("cc", *STRICT, *flags, "-c", c, "-o", "material.o", cwd=folder)
        kinds = ("-fdefault-real-8", "-fdefault-double-8") * (not single)
        sources = (*fortran, DRIVERS / "main.f90", DRIVERS / f"{host}.f90", "material.o")
        checks = ("-fopenmp", "-fcheck=bounds", "-Werror=line-truncation")
        succeed("gfortran", *checks, *kinds, *sources, "-o", "driver", cwd=folder)
        return cls(host, folder, summary)

    def card(self, name, plane, axes):
        """What this host's deck would have: a name, the constants, and the size of the state."""
        materials = self.summary["materials"]
        number = next((i for i, one in enumerate(materials) if one["name"] == name.upper()), 0)
        size = materials[number]["state_size"]
        if self.host in ("lsdyna", "radioss"):
            constants = [number + 1, *(np.zeros(6) if axes is None else axes), 1, 1]
            return name, constants, size + (36 if self.host == "lsdyna" else 1)
        if self.host == "explicit" and plane:
            name += "_PLANE_STRESS"
        return number + 1 if self.host == "ansys" else name, [0] if axes is None else axes, size

    def start(self, name, F, dt=DT, commit=True, *, plane=False, axes=None, **options):
        """Run along F, (steps, points, 3, 3). Returns the process, and the size of its state.

        `temperature` has the initial one and then that of each step. `strain` and `spin` replace
        the host's own increments. In `plane` stress, the third stretch that it passes is wrong.
        """
        name, constants, size = self.card(name, plane, axes)
        size, commit = options.get("nstatv", size), np.broadcast_to(commit, len(F))
        ndi, nshr = ((3 if self.host == "explicit" else 2), 1) if plane else (3, 3)
        ndi, nshr = options.get("ndi", ndi), options.get("nshr", nshr)
        heat = np.broadcast_to(options.get("temperature", 0.0), len(F) + 1)
        U = polar(F)[1]
        strain, spin = increments(U if self.host in COROTATED else F, commit)
        strain = np.broadcast_to(options.get("strain", strain), F.shape)
        spin = np.broadcast_to(options.get("spin", spin), F.shape)
        motion = np.stack([F, U, strain, spin], axis=2).mT.reshape(len(F), -1)
        rows = np.column_stack([np.broadcast_to(dt, len(F)), commit, heat[1:], motion])
        header = [*F.shape[:2], ndi, nshr, size, options.get("nlgeom", 1), heat[0], len(constants)]
        np.concatenate([header, constants, rows.ravel()]).tofile(self.folder / "steps.bin")
        threads = {"OMP_NUM_THREADS": str(options.get("threads", 1))}
        return run("./driver", name, cwd=self.folder, env=threads), size

    def __call__(self, name, F, *steps, **options):
        process, size = self.start(name, F, *steps, **options)
        assert process.returncode == 0, process.stderr
        raw = np.fromfile(self.folder / "results.bin").reshape(*F.shape[:2], -1)
        scalars = zip(("cut", "stored", "lost", "thickening", "wave"), np.moveaxis(raw, -1, 0))  # noqa: B905
        own = size - {"lsdyna": 36, "radioss": 1}.get(self.host, 0)
        return SimpleNamespace(
            **dict(scalars),
            raw=raw,
            stress=raw[..., 5:11],
            moduli=raw[..., 11:47].reshape(*F.shape[:2], 6, 6).mT,
            state=raw[..., -size:][..., :own],
        )

    def seen(self, F, stress):
        """A Cauchy stress in this host's axes."""
        R = polar(F)[0]
        return pack(R.mT @ unpack(stress) @ R) if self.host in COROTATED else stress


def paths(steps=12, points=5, plane=False):
    """Stretch and shear that reverse, while the body turns by up to 170°."""
    rng, share = np.random.default_rng(0), np.arange(1, steps + 1) / steps
    first, second = 4e-3 * rng.normal(size=(2, points, 3, 3))
    axes = rng.normal(size=(points, 3))
    if plane:
        first, second = np.array([first, second]) * [[1, 1, 0], [1, 1, 0], [0, 0, 1]]
        axes = axes * [0, 0, 1]
    spin = 3 * axes / np.linalg.norm(axes, axis=1, keepdims=True)
    return np.array(
        [
            Rotation.from_rotvec(t * spin).as_matrix()
            @ (np.eye(3) + np.sin(5 * t) * first + t * t * second)
            for t in share
        ]
    )


def in_python(material, F, dt=DT, temperature=None):
    """The steps, and their Cauchy stresses. `temperature` is as for a driver, in kelvin."""
    steps, state = [], material.initial_state(F.shape[1])
    heat = [{}] * len(F)
    if temperature is not None:
        start, *heat = ({"temperature": one} for one in np.broadcast_to(temperature, len(F) + 1))
        state = material.update(np.broadcast_to(np.eye(3), F[0].shape), state, 0, **start).state
    for now, time, inputs in zip(F, np.broadcast_to(dt, len(F)), heat, strict=True):
        steps.append(material.update(now, state, time, **inputs))
        state = steps[-1].state
    return steps, np.array([pack(cauchy(now, s.S)) for now, s in zip(F, steps, strict=True)])


def in_plane_stress(material, F, dt=DT):
    """F with the third column that leaves the x-y plane free of traction."""
    F, state, column = F.copy(), material.initial_state(F.shape[1]), [0, 0, 1]
    for now in F:
        now[..., 2] = column
        for _ in range(60):
            step = material.update(now, state, dt)
            move = np.linalg.solve(step.dP_dF[:, :, 2, :, 2], -step.P[..., 2:])[..., 0]
            if np.abs(move).max() < 1e-14:
                break
            now[..., 2] += move.clip(-1e-3, 1e-3)
        state, column = step.state, now[..., 2]
    return F


def answers(folder, lead):
    """The two stresses that an export's README gives after these words."""
    text = (folder / "README.md").read_text()
    return np.double(re.search(rf"{lead} is (\S+) after the first step and (\S+) ", text).groups())


def close(ours, theirs, tolerance):
    return np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()
