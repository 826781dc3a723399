"""Default models of microstructures, on multiaxial paths of another seed.

    ./run python benchmarks/anisotropy.py FOLDER [CELL ...] [--data-only]

Data and models stay in FOLDER, so a second run only scores and times them.
"""

import argparse
import time
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np

import duhem
from duhem.material.driving.replay import replay
from duhem.material.tensors import MANDEL, pack, unpack
from duhem.meshes.cases import FOLDER

J2 = '[phases.{}]\nlaw = "j2"\nyoung = {}\npoisson = {}\nyield_stress = {}\nhardening = {}\n'
ELASTIC = '[phases.1]\nlaw = "saint-venant"\nyoung = {}\npoisson = {}\n'
POLYMER = (
    J2.format(0, 3600, 0.38, 60, 200).replace("j2", "perzyna") + "viscosity = 30\nexponent = 4\n"
)


def grains(count, voxels):
    case = (FOLDER / "polycrystal.toml").read_text().replace("voxels = 25", f"voxels = {voxels}")
    return case.replace("grains = 64", f"grains = {count}")


CELLS = {
    "alloy": (FOLDER / "alloy.toml").read_text().replace("voxels = 25", "voxels = 8"),
    "fibres": (Path(__file__).parents[1] / "examples/fibre_rve.toml").read_text(),
    "porous": '[microstructure]\ngenerator = "gaussian-field"\nvoxels = 8\nfraction = 0.1\n'
    + "correlation = 0.2\n"
    + J2.format(0, 70e3, 0.32, 120, 500)
    + ELASTIC.format(70, 0),
    "laminate": '[microstructure]\nfile = "layers.npy"\n'
    + J2.format(0, 70e3, 0.33, 150, 700)
    + J2.format(1, 210e3, 0.3, 450, 1500),
    "polymer": '[microstructure]\ngenerator = "fibres"\nvoxels = 12\nfibres = 2\nfraction = 0.4\n'
    + POLYMER
    + ELASTIC.format(230e3, 0.2)
    + "[loading]\namplitude = 0.1\n",
    "4-grains": grains(4, 6),
    "10-grains": grains(10, 6),
    "64-grains": grains(64, 8),
    "composite": (FOLDER / "composite.toml").read_text().replace("cells = 25800", "cells = 1600"),
}
MORE = ("alloy-256", "64-grains-256", *(f"{n}-grains-timeless" for n in (4, 10, 64)))
"""With four times the paths, or with no time column. A crystal always depends on rate, so for the
latter it gets an exponent of 100, and the paths of a `j2` cell: one rate, and no holds."""
PACE = J2.format(0, 200e3, 0.3, 350, 3000) + "[loading]\nrates = [0.01, 0.01]\n"
TINY = 1e-7


def datasets(name, folder):
    """The case, and the files to train and to test on."""
    cell, timeless = name.removesuffix("-256"), name.endswith("-timeless")
    text, case = CELLS[cell.removesuffix("-timeless")], folder / f"{cell}.toml"
    case.write_text(text.replace("exponent = 20", "exponent = 100") if timeless else text)
    (pace := folder / "pace.toml").write_text('[microstructure]\nfile = "one.npy"\n' + PACE)
    test = {"paths": 16, "seed": 99, "loading": "multiaxial"}
    more = {"paths": 192, "seed": 1, "loading": "multiaxial"}
    files = []
    for part, options in {"": {"paths": 64}, "-test": test, "-more": more}.items():
        if part != "-more" or name.endswith("-256"):
            files.append(folder / f"{cell}{part}.h5")
            if files[-1].exists():
                continue
            if timeless:
                duhem.rve(pace, folder / "pace.h5", steps=80, **options)
                duhem.rve(case, files[-1], follow=folder / "pace.h5")
            else:
                duhem.rve(case, files[-1], steps=80, **options)
    training = [duhem.read_dataset(file) for file in files[::2]]
    if timeless:
        training = [replace(data, time=None) for data in training]
    return case, training, files[1]


def stiffness_error(case, material, folder):
    """In percent, against the cell itself under six tiny strains."""
    F = np.eye(3) + TINY * unpack(np.eye(6) / MANDEL)
    probes = duhem.Dataset(np.arange(6), np.full(6, 1e-3), F, np.zeros((6, 6)))
    duhem.write_dataset(probes, folder / "probes.h5")
    duhem.rve(case, folder / "stiffness.h5", follow=folder / "probes.h5")
    theirs = duhem.read_dataset(folder / "stiffness.h5").S * MANDEL
    ours = pack(material.update(F, material.initial_state(6), 1e-3).S) * MANDEL
    return 100 * np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def microseconds(material, data):
    """An update with its tangent, over the steps of the data."""
    state = replay(material, data, keep_states=True).old_state
    seconds = timeit.repeat(lambda: material.update(data.F, state, data.dt), number=1, repeat=20)
    return 1e6 * min(seconds) / len(data)


def study(name, folder):
    (case, training, test), model = datasets(name, folder), folder / f"{name}.onnx"
    if not model.exists():
        began = time.monotonic()
        duhem.train(training, model, max_error=1000)
        print(f"{name}: trained in {time.monotonic() - began:.0f} s")
    material, scores = duhem.load(model), duhem.predict(model, test, folder / "predicted.h5")
    found = material.description
    print(
        f"{name}: {found['symmetry']}, {found['flow']}, {found['states']} "
        f"{'lattice ' * found['lattice']}points; deviatoric error "
        f"{scores['deviatoric_error']:.2f} % on the test, "
        f"{found['deviatoric_error']:.2f} % held out, "
        f"{found['training_errors']['deviatoric_error']:.2f} % fit; stiffness within "
        f"{stiffness_error(case, material, folder):.2f} %; "
        f"{microseconds(material, duhem.read_dataset(test)):.1f} µs; "
        f"check {'passes' if duhem.check(model)['passed'] else 'FAILS'}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cells", nargs="*", default=[*CELLS, *MORE])
    parser.add_argument("--data-only", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    np.save(arguments.folder / "layers.npy", np.array([0, 0, 0, 1, 1]).reshape(1, 1, 5))
    np.save(arguments.folder / "one.npy", np.zeros((1, 1, 1), dtype=int))
    for name in arguments.cells:
        (datasets if arguments.data_only else study)(name, arguments.folder)
