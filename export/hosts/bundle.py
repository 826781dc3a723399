"""The files of an export. Of a model's own text, only its name and plain `Facts` reach them."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from duhem.base.errors import InputError
from duhem.base.outputs import MARK, atomic_write, guard
from duhem.base.units import ZERO_CELSIUS, common_unit
from duhem.export.compiler.templates import render
from duhem.export.hosts import abaqus, ansys, calculix, core, explicit, lsdyna, mgis, radioss
from duhem.export.hosts.example import example
from duhem.export.hosts.exported import TOTALS, Exported
from duhem.material.driving import mixed_control
from duhem.material.equations import softening
from duhem.material.equations.program import Program
from duhem.material.equations.step import SUBSTEPS

HOSTS = tuple(one.HOST for one in (abaqus, explicit, calculix, ansys, lsdyna, radioss, mgis, core))

_MARK = f"{MARK} export, which may write it again."
CUTBACK = 0.25
"""The share of a failed increment that a host is asked to try."""

_LONGEST_NAME = 60


def host_name(text: str) -> str:
    """A name that C and every host take."""
    name = "_".join(re.findall("[A-Z0-9]+", text.upper()))
    # Abaqus keeps the prefix ABQ_ for itself, and hosts give these endings a meaning.
    name = re.sub("_(?=(?:PLANE_STRESS|PLANE_STRAIN|SMALL_STRAIN)$)", "", name[:_LONGEST_NAME])
    return (name if re.match("(?!ABQ_)[A-Z]", name) else f"M_{name}")[:_LONGEST_NAME].rstrip("_")


def write_bundle(
    programs: Mapping[str, Program], folder: Path, inputs: list[Path], temperature_unit: str | None
) -> tuple[list[Exported], list[str]]:
    """Export materials, by their `host_name`. Returns them, and the names of the files."""
    unit = common_unit({name: each.record.unit for name, each in programs.items()}, "export")
    for name, program in programs.items():
        if program.depends_on_temperature and temperature_unit is None:
            raise InputError(
                f"export: {name} depends on temperature. Give the deck's --temperature-unit, "
                "K or C."
            )
    guard(beside=[folder / name for name in file_names()], inputs=inputs)
    materials = [Exported(name, program) for name, program in programs.items()]
    first, zero = materials[0], ZERO_CELSIUS * (temperature_unit == "C")
    values = {
        "materials": materials,
        "most_states": max(len(one.variables) for one in materials),
        "most_inputs": max(len(one.inputs) for one in materials),
        "example": example(first.runtime, first.usual_inputs, zero, first.moduli.wave),
        "answers": _answers,
        "mark": _MARK + f" Stress is in {unit}." * bool(unit),
        "unit": unit,
        "zero": zero,
        "temperature_unit": "degrees Celsius" if zero else "kelvin",
        "totals": TOTALS,
        "cutback": CUTBACK,
        "localises": softening.LIMIT,
        "substeps": SUBSTEPS,
        "mixed": mixed_control,
        "hosts": HOSTS,
    }
    texts = {"README.md": render("README.md", __package__, **values)}
    for host in HOSTS:
        for name in host.files:
            template = f"{host.folder}/{host.templates.get(name, name)}"
            texts[name] = render(template, __package__, **values, **host.values)

    # No file is replaced until all are written.
    with ExitStack() as stack:
        for name, text in texts.items():
            temporary = stack.enter_context(atomic_write(folder / name))
            temporary.write_text(text, encoding="utf-8")
            if name.endswith(".sh"):
                temporary.chmod(0o755)
    return materials, list(texts)


def file_names() -> list[str]:
    return ["README.md", *(name for host in HOSTS for name in host.files)]


def _answers(where: str, stresses: list[float]) -> str:
    return (
        f"{where} is {stresses[0]:.6g} after the first step and {stresses[1]:.6g} after the second."
    )
