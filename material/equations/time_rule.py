"""The time rule for viscous flow."""

from duhem.material.equations.expr import Sym


def explicit_share(h: Sym) -> Sym:
    """The weight of a step's first rate, when the step lasts h relaxation times.

    The last rate has the rest. Linear relaxation then decays by 1/(1 + h + h²/2 + h³/6): it is
    third-order accurate and never overshoots, where backward Euler would build the data's step
    size into a fitted model. A square of the relaxing quantity takes 2h in place of h.
    """
    return (3 + h) / (6 + h * (3 + h))
