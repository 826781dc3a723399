"""Default models of anisotropic cells, beside isotropic ones.

    ./run python benchmarks/anisotropy.py FOLDER [CELL ...]

Data and models stay in FOLDER, so a second run only scores and times them.
"""

import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import duhem
from duhem.material.driving.replay import replay
from duhem.material.tensors import MANDEL, pack, unpack
from duhem.meshes.cases import FOLDER

LAYER = '[phases.{}]\nlaw = "j2"\nyoung = {}\npoisson = {}\nyield_stress = {}\nhardening = {}\n'
CELLS = {
    "laminate": '[microstructure]\nfile = "layers.npy"\n'
    + LAYER.format(0, 70e3, 0.33, 150, 700)
    + LAYER.format(1, 210e3, 0.3, 450, 1500),
    "fibres": (Path(__file__).parents[1] / "examples/fibre_rve.toml").read_text(),
    "grains": (FOLDER / "polycrystal.toml")
    .read_text()
    .replace("voxels = 25", "voxels = 6")
    .replace("grains = 64", "grains = 10"),
}
CELLS["four-grains"] = CELLS["grains"].replace("grains = 10", "grains = 4")
TINY = 1e-7


def stiffness_error(case, material, folder):
    """In percent, against the cell itself under six tiny strains."""
    F = np.eye(3) + TINY * unpack(np.eye(6) / MANDEL)
    probes = duhem.Dataset(np.arange(6), np.full(6, 1e-3), F, np.zeros((6, 6)))
    duhem.write_dataset(probes, folder / "probes.h5")
    duhem.rve(case, folder / "stiffness.h5", follow=folder / "probes.h5")
    theirs = duhem.read_dataset(folder / "stiffness.h5").S * MANDEL
    ours = pack(material.update(F, material.initial_state(6), 1e-3).S) * MANDEL
    return 100 * np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def microseconds(materials, data):
    """An update with its tangent, over the steps of the data. The materials take turns."""
    states = [replay(material, data, keep_states=True).old_state for material in materials]
    calls = [partial(m.update, data.F, s, data.dt) for m, s in zip(materials, states, strict=True)]
    seconds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(100)]
    return 1e6 * np.min(seconds, axis=0) / len(data)


def study(name, folder):
    case, file = folder / f"{name}.toml", folder / f"{name}.h5"
    case.write_text(CELLS[name])
    if not file.exists():
        duhem.rve(case, file, steps=100)
    materials = []
    for symmetry in ("auto", "isotropic"):
        model = folder / f"{name}-{symmetry}.onnx"
        if not model.exists():
            seconds = duhem.train(file, model, symmetry=symmetry, max_error=1000)["seconds"]
            print(f"{name}, {symmetry}: trained in {seconds:.0f} s")
        materials.append(material := duhem.load(model))
        found = material.description
        print(
            f"{name}, {symmetry}: {found['symmetry']}, {found['flow']}, "
            f"{found.get('sliders', 0)} sliders, {found.get('grains', 0)} grains; anisotropy "
            f"{found['anisotropy']['strength']:.1f} %; deviatoric error "
            f"{found['deviatoric_error']:.2f} % held out, "
            f"{found['training_errors']['deviatoric_error']:.2f} % fit; stiffness within "
            f"{stiffness_error(case, material, folder):.2f} %; "
            f"check {'passes' if duhem.check(model)['passed'] else 'FAILS'}",
            flush=True,
        )
    # Where anisotropy hides the rate from an isotropic model, that of ten grains has the same flow.
    if name.startswith("four") and (other := folder / "grains-isotropic.onnx").exists():
        materials.append(duhem.load(other))
    general, *others = microseconds(materials, duhem.read_dataset(file))
    for material, time in zip(materials[1:], others, strict=True):
        flow = material.description["flow"]
        print(f"{name}: {general:.2f} µs, or {general / time:.2f} times isotropic {flow} flow")


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    np.save(folder / "layers.npy", np.array([0, 0, 0, 1, 1]).reshape(1, 1, 5))
    for name in sys.argv[2:] or CELLS:
        study(name, folder)
