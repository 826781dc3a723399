"""A weak form for fedoo, whose arrays have the points last."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.export.adapters.points import Points
from duhem.material.contract import Material
from duhem.material.tensors import PAIRS, cauchy, pack


def for_fedoo(
    material: Material,
    temperature: ArrayLike | None = None,
    localisation: Literal["stop", "continue"] = "stop",
    **options: Any,
) -> Any:
    """A `fedoo.weakform.StressEquilibrium` at finite strain, with any of its `options`.

    `temperature` is the one to start from, in kelvin. It holds unless the assembly has a `Temp`.
    """
    import fedoo

    points, rows, columns = Points(material, temperature, localisation), *np.transpose(PAIRS)
    options = {"nlgeom": "UL"} | options
    if not options["nlgeom"]:
        raise InputError("for_fedoo: a material needs the deformation gradient. Leave nlgeom on.")

    def umat(*given: Any, ndi: int, **_: Any) -> tuple[Array, Array, Array, Array]:
        F, (variables, _time, dt, work, heat) = np.moveaxis(given[3], -1, 0), given[7:]
        if ndi != 3:
            raise InputError("for_fedoo: use three dimensions, plane strain or axisymmetry.")
        heat = temperature if heat is None else heat
        step, new = points.update(F, variables.T, dt, heat, True)
        # fedoo adds the stiffness of the stress itself.
        moduli = step.dP_dF - np.einsum("ik,njl->nijkl", np.eye(3), step.S)
        if options["nlgeom"] == "TL":
            back = np.linalg.inv(F)
            moduli = np.einsum("niJkL,nIi,nKk->nIJKL", moduli, back, back, optimize=True)
        else:
            lighter = F / np.linalg.det(F)[:, None, None]
            moduli = np.einsum("niJkL,njJ,nlL->nijkl", moduli, F, lighter, optimize=True)
        moduli = np.moveaxis(moduli[:, rows, columns][..., rows, columns], 0, -1)
        return pack(cauchy(F, step.S)).T, new.T, work, np.asfortranarray(moduli)

    law = fedoo.core.mechanical3d.MechanicalUMAT(
        umat, n_statev=points.size, statev_label={"RangeRatio": points.size - 1}
    )
    form = fedoo.weakform.StressEquilibrium(law, convert_tangent=False, **options)
    form.geometric_stiffness = True
    form.assembly_options["assume_sym"] = False
    return form
