"""How often `discover` counts right, on materials and loadings that are drawn at random.

./run python benchmarks/counting.py FIRST_SEED LAST_SEED
"""

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

import duhem
from duhem.material.hidden.counting.count import count_variables

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import closed_forms as forms

FAMILIES = ("linear Maxwell", "finite Maxwell", "hyperelastic", "plastic")


def draw(seed: int) -> tuple[str, str, int, bool, duhem.Dataset]:
    """A case: its family, its description, its count, whether time matters, and its data."""
    rng, picked = np.random.default_rng(seed), []

    def pick(*options):
        picked.append(options[rng.integers(len(options))])
        return picked[-1]

    family, noise = FAMILIES[seed % len(FAMILIES)], pick(0, 0, 1e-3)
    count, modes = (
        int(rng.integers(3 if noise else 5)),
        ["multiaxial", "axial", "isochoric", "shear"],
    )
    times = rng.uniform(0.1, 0.3) * rng.uniform(4, 8) ** np.arange(count) * 3 ** max(3 - count, 0)
    branches = list(zip(rng.uniform(0.3, 2, count), times, strict=True))
    rule, rubbers = pick("exact", "midpoint", "implicit", "substeps"), ("mooney", "yeoh", "ogden")
    if family == "linear Maxwell":
        strain = getattr(forms, pick("small", "green", "hencky"))
        material, amplitude = forms.maxwell(branches, rule, strain, pick(0, 1)), pick(1e-3, 0.02)
    elif family == "finite Maxwell":
        kind, amplitude = pick("neo-hooke", *rubbers, "Fe Fv", "Fe Fv"), pick(0.1, 0.3, 0.5)
        material = forms.quasilinear(kind, branches, rule)
        material = forms.multiplicative(branches) if kind == "Fe Fv" else material
    elif family == "hyperelastic":
        count, amplitude = 0, pick(0.3, 0.6, 1.0)
        material = forms.quasilinear(pick("neo-hooke", "gent", "fibres", *rubbers), [])
    else:
        kind = pick("perfect", "linear", "Voce", "power", "kinematic", "finite", "two", "three")
        count, amplitude = {"two": 2, "three": 3}.get(kind, 1), pick(0.01, 0.03)
        isotropic = {
            "linear": lambda p: 0.02 * p,
            "Voce": lambda p: -1e-3 * np.expm1(-60 * p),
            "power": lambda p: 1e-3 * ((1 + p / 2e-3) ** 0.2 - 1),
            "finite": lambda p: 0.01 * p,
        }.get(kind, lambda p: 0)
        radii = amplitude * rng.uniform(0.03, 0.06) * 2.5 ** np.arange(count) * (3 / count)
        material = forms.plastic(
            radii, isotropic, 0.05 * (kind == "kinematic"), 0, kind == "finite"
        )
    if amplitude > 0.05:
        modes.append("rotating")
    mode, rate_dependent = pick(*modes), "Maxwell" in family and count > 0
    shape, clock = pick("sines", "walk", "holds", "cycles"), pick("uniform", "uneven", "rates")
    load = forms.loading(
        shape, mode, pick(1, 3, 8, 16), pick(100, 200), amplitude, clock, seed=seed
    )
    components = pick(range(6), [3 if mode == "shear" else 0])
    timed = rate_dependent or pick(True, False)
    data = forms.dataset(material, load, components, noise, pick(True, False), timed, seed)
    return family, " ".join(map(str, picked)), count, rate_dependent, data


def main(first: str, last: str) -> None:
    tally: dict[str, Counter[str]] = {family: Counter() for family in FAMILIES}
    for seed in range(int(first), int(last) + 1):
        family, text, count, rate_dependent, data = draw(seed)
        began, found = time.process_time(), count_variables(data)
        right = found.count == count and found.rate_dependent in (rate_dependent, None)
        outcome = ("right" if right else "wrong") + ("" if found.conclusive else ", in doubt")
        tally[family][outcome] += 1
        if outcome != "right":
            print(f"{seed} {family}, {text}: {found.count} for {count}, {outcome}", end=" ")
            print(f"({time.process_time() - began:.1f} s)", flush=True)
    for family, outcomes in tally.items():
        print(f"{family}: {dict(sorted(outcomes.items()))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
