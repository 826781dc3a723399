"""Default training on solids of every common kind, scored on polygons through random strains.

    ./run python benchmarks/solids.py FOLDER [SOLID ...]

Models stay in FOLDER, so a second run only scores them.
"""

import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import reference_solids as ref

import duhem
from duhem.material.driving.replay import errors, replay
from duhem.material.tensors import deviator, pack, stretch

PATHS, STEPS, POLYGONS, CORNERS = 24, 80, 12, 5

STEEL = {"young": 200e3, "poisson": 0.3, "yield_stress": 250}
CHABOCHE = STEEL | {"saturation": 100, "saturation_rate": 10}
CHABOCHE |= {"backstresses": [[60e3, 600], [5e3, 30]]}
POLYMER = {"young": 3000, "poisson": 0.35, "cohesion": 50, "friction": 0.45, "hardening": 100}
MULLINS = {"c1": 0.6, "c2": -0.02, "c3": 0.01, "bulk": 300, "r": 2, "m": 0.4, "beta": 0.1}
ALUMINIUM = {"young": 70e3, "poisson": 0.33, "yield_stress": 200}
ALUMINIUM |= {"saturation": 80, "saturation_rate": 60}


@dataclass(frozen=True)
class Solid:
    law: tuple
    """It makes the paths, and the stress too unless there is a `response`."""
    amplitude: float
    volume: float
    response: object = None

    def with_stress(self, data):
        if self.response is None:
            return replace(data, S=replay(self.material(), data).S)
        F = data.F.reshape(len(data.paths), -1, 3, 3)
        S = pack(self.response(F)).reshape(-1, 6)
        return replace(data, S=S, energy=None, dissipation=None)

    def material(self):
        return duhem.law(self.law[0], **self.law[1])

    def training(self):
        loading = duhem.Loading(
            paths=PATHS, steps=STEPS, amplitude=self.amplitude, volume=self.volume
        )
        return self.with_stress(duhem.sample(self.material(), loading))

    def polygons(self):
        rng = np.random.default_rng(7)
        corners = rng.normal(size=(POLYGONS, CORNERS, 3, 3))
        corners = deviator(corners + corners.mT)
        largest = np.abs(np.linalg.eigvalsh(corners)).max(axis=(1, 2))
        corners *= self.amplitude / largest[:, None, None, None]
        corners += self.volume * rng.uniform(-0.9, 0.9, (POLYGONS, CORNERS, 1, 1)) * np.eye(3) / 3
        moves = np.diff(corners, axis=1, prepend=0.0).repeat(STEPS // CORNERS, axis=1)
        F = stretch(moves.cumsum(axis=1) * CORNERS / STEPS).reshape(-1, 3, 3)
        path = np.repeat(np.arange(POLYGONS), STEPS)
        return self.with_stress(duhem.Dataset(path, None, F, np.zeros((len(F), 6))))


def metal(amplitude, *equations, volume=0.003, **more):
    young, poisson, _, limit = equations
    law = {"young": young, "poisson": poisson, "yield_stress": float(limit(0.01))}
    return Solid(("j2", law), amplitude, volume, ref.plastic(*equations, **more))


def rubber(amplitude, volume, *equations):
    return Solid(
        ("neo-hooke", {"young": 3, "poisson": 0.4995}), amplitude, volume, ref.rubber(*equations)
    )


def weibull(p):
    return 1 - 0.6 * (1 - np.exp(-((np.maximum(p - 0.01, 0) / 0.08) ** 1.5)))


def lemaitre(s):
    return (0.87 * ref.von_mises(s) ** 2 + 1.2 * ref.mean(s) ** 2) / 400**2


REFERENCE = {
    "chaboche": Solid(("chaboche", CHABOCHE), 0.02, 0.004),
    "polymer": Solid(("drucker-prager", POLYMER | {"dilatancy": 0.1}), 0.06, 0.015),
    "associated": Solid(("drucker-prager", POLYMER | {"dilatancy": 0.45}), 0.06, 0.015),
    "mullins": Solid(("mullins", MULLINS), np.log(2), 0.01),
    "damaged": metal(
        0.04, 70e3, 0.33, ref.von_mises, ref.voce(200, 80, 60), damage=(weibull, lambda s: 1)
    ),
    "hill": metal(0.05, 200e3, 0.3, ref.hill(1.8, 1.3, 2.2), lambda p: 550 * (0.008 + p) ** 0.24),
}
OTHERS = {
    "hosford": metal(0.02, 70e3, 0.33, ref.hosford(8), ref.voce(150, 90, 20)),
    "cazacu": metal(0.02, 45e3, 0.35, ref.cazacu(0.25), ref.voce(120, 60, 30)),
    "paraboloid": metal(0.06, 3500, 0.36, ref.paraboloid(1.4), ref.voce(45, 25, 40), volume=0.015),
    "isochoric": metal(
        0.05, 2400, 0.38, ref.cone(0.3), ref.voce(40, 20, 25), flow=ref.von_mises, volume=0.012
    ),
    "foam": metal(0.05, 1000, 0.2, ref.ellipse(1.8), ref.voce(6, 2, 20, 10), volume=0.04),
    "softening": metal(
        0.015, 210e3, 0.3, ref.von_mises, ref.voce(500, -150, 15), backs=[(80e3, 400, 0)]
    ),
    "ohno-wang": metal(
        0.015,
        *(195e3, 0.3, ref.von_mises, ref.voce(180, 40, 8)),
        backs=[(100e3, 1500, 4), (20e3, 300, 4), (3e3, 40, 4)],
    ),
    "lemaitre": metal(
        0.03,
        *(200e3, 0.3, ref.von_mises, ref.voce(300, 150, 15)),
        damage=(lambda q: np.maximum(1 - 1.2 * q, 0.1), lemaitre),
    ),
    "simo": rubber(0.6, 0.01, ref.gent(1, 12), 200, lambda W, M: 0.55 + 0.45 * np.exp(-M / 0.6)),
    "locking": rubber(1.44, 0.01, ref.gent(0.3, 56), 600),
    "tissue": rubber(0.105, 0.002, ref.ogden((1e-3, -16)), 0.1),
}
SOLIDS = REFERENCE | OTHERS


def study(name, folder):
    solid, model = SOLIDS[name], folder / f"{name}.onnx"
    if not model.exists():
        data, began = solid.training(), time.monotonic()
        duhem.train(data, model, max_error=1000)
        print(f"{name}: trained in {time.monotonic() - began:.0f} s")
    material, test = duhem.load(model), solid.polygons()
    found, scores = material.description, errors(test, replay(material, test).S)
    print(
        f"{name}: {found['framework']}, {found['flow']}, {found['states']} states, "
        f"{', '.join(found['mechanisms']) or 'no mechanism'}; {scores['error']:.2f} / "
        f"{scores['deviatoric_error']:.2f} %; "
        f"check {'passes' if duhem.check(model)['passed'] else 'FAILS'}",
        flush=True,
    )


if __name__ == "__main__":
    (place := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for each in sys.argv[2:] or SOLIDS:
        study(each, place)
