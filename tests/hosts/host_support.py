"""Exports, and the Fortran driver that calls them."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from support import run, succeed

import duhem
from duhem.export.file.model import write_model
from duhem.material.tensors import pack

STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")


def save(folder, name, material):
    """The file of a program, or of a law's table."""
    if isinstance(material, dict):
        lines = (f"{key} = {value!r}\n" for key, value in material.items())
        (path := folder / f"{name}.toml").write_text("".join(lines))
    else:
        write_model(material, path := folder / f"{name}.onnx")
    return path


@dataclass
class Driver:
    folder: Path
    summary: dict

    @classmethod
    def build(cls, models, folder, *flags):
        summary = duhem.export_umat(models, folder)
        succeed("cc", *STRICT, *flags, "-c", "umat.c", cwd=folder)
        source = Path(__file__).with_name("driver.f90")
        succeed("gfortran", "-fopenmp", source, "umat.o", "-o", "driver", cwd=folder)
        return cls(folder, summary)

    def start(self, name, F, dt, commit=True, *, ndi=3, nshr=3, nstatv=None, **options):
        """Run along F, (steps, points, 3, 3). Returns the process, and its NSTATV."""
        sizes = {one["name"]: one["state_size"] for one in self.summary["materials"]}
        nstatv = nstatv or sizes.get(name.upper(), self.summary["state_size"])
        change = np.diff(F, axis=0, prepend=np.broadcast_to(np.eye(3), F[:1].shape))
        dstran = options.get("dstran", 0) + pack(change + change.mT) / 2
        times = np.broadcast_to(np.transpose(np.broadcast_arrays(dt, commit)), (len(F), 2))
        rows = np.hstack([times, F.mT.reshape(len(F), -1), dstran.reshape(len(F), -1)])
        np.append(F.shape[:2], rows).tofile(self.folder / "steps.bin")
        command = ("./driver", name, ndi, nshr, nstatv, options.get("constant", 0))
        threads = {"OMP_NUM_THREADS": str(options.get("threads", 1))}
        return run(*command, cwd=self.folder, env=threads), nstatv

    def __call__(self, name, F, dt, commit=True, *, nshr=3, **options):
        process, nstatv = self.start(name, F, dt, commit, nshr=nshr, **options)
        assert process.returncode == 0, process.stderr
        n, raw = 3 + nshr, np.fromfile(self.folder / "results.bin").reshape(*F.shape[:2], -1)
        return SimpleNamespace(
            raw=raw,
            pnewdt=raw[..., 0],
            sse=raw[..., 1],
            spd=raw[..., 2],
            stress=raw[..., 3 : 3 + n],
            ddsdde=raw[..., 3 + n : -nstatv].reshape(*F.shape[:2], n, n).mT,
            statev=raw[..., -nstatv:],
        )
