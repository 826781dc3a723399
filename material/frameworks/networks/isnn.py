"""Input-specific neural networks (Jadoon, Seidl, Jones and Fuhg), in torch."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus


class Dense(nn.Module):
    """A linear map. A positive one stores logarithms, so its sign holds for any weights."""

    def __init__(self, inputs: int, outputs: int, positive: bool, gain: float = 1) -> None:
        super().__init__()
        self.positive = positive
        noise = torch.randn(inputs, outputs, dtype=torch.float64)
        initial = noise / 2 + math.log(gain / inputs) if positive else noise * gain / inputs**0.5
        self.weight = nn.Parameter(initial)

    def forward(self, x: Tensor) -> Tensor:
        return x @ (torch.exp(self.weight) if self.positive else self.weight)


class Layer(nn.Module):
    """An affine map of several vectors, each given as (size, whether its weights are positive)."""

    def __init__(self, sources: list[tuple[int, bool]], width: int) -> None:
        super().__init__()
        self.maps = nn.ModuleList(Dense(size, width, positive) for size, positive in sources)
        self.bias = nn.Parameter(torch.randn(width, dtype=torch.float64) / 2 - 0.5)

    def forward(self, *vectors: Tensor) -> Tensor:
        total: Tensor = self.bias
        for dense, vector in zip(self.maps, vectors, strict=True):
            total = total + dense(vector)
        return total


class ISNN(nn.Module):
    """A scalar potential of four groups of inputs, concatenated in this order:

    - `convex`, and `convex_monotone`: it is jointly convex in these two groups, and rises
      with the second;
    - `monotone`: it rises with these;
    - `free`: no constraint.

    Each group but the first has its own branch of layers, and every branch feeds the convex one.
    `gain` is the size of the first slopes.
    """

    def __init__(
        self,
        *,
        convex: int = 0,
        convex_monotone: int = 0,
        monotone: int = 0,
        free: int = 0,
        width: int,
        layers: int,
        gain: float,
    ) -> None:
        super().__init__()
        sizes = {"convex_monotone": convex_monotone, "monotone": monotone, "free": free}
        self.convex = convex
        self.sizes = {group: size for group, size in sizes.items() if size}
        self.inputs = convex + sum(sizes.values())
        self.trunk = nn.ModuleList()
        self.branches = nn.ModuleList()
        for depth in range(layers):
            sides = [(width if depth else n, group != "free") for group, n in self.sizes.items()]
            own = [(convex, False)] * bool(convex) + [(width, True)] * bool(depth)
            self.trunk.append(Layer(own + sides, width))
            if depth < layers - 1:
                self.branches.extend(Layer([side], width) for side in sides)
        self.output = Dense(width, 1, positive=True, gain=gain)

    def spread(self, onsets: Sequence[float], slopes: Sequence[float]) -> None:
        """Shift the units of a network of one layer by `onsets`, and steepen them by `slopes`."""
        factors = torch.tensor(slopes, dtype=torch.float64).log()
        with torch.no_grad():
            self.get_parameter("trunk.0.bias").copy_(-torch.tensor(onsets))
            self.get_parameter("trunk.0.maps.0.weight").add_(factors)
            self.output.weight.sub_(factors[:, None])

    def forward(self, inputs: Tensor) -> Tensor:
        """(..., inputs) to (...)."""
        start, sides = self.convex, []
        for size in self.sizes.values():
            sides.append(inputs[..., start : start + size])
            start += size
        convex = [inputs[..., : self.convex]] if self.convex else []
        hidden: list[Tensor] = []
        branches = iter(self.branches)
        for depth, layer in enumerate(self.trunk):
            if depth:
                sides = [
                    (softplus if group == "convex_monotone" else torch.tanh)(next(branches)(side))
                    for group, side in zip(self.sizes, sides, strict=True)
                ]
            hidden = [softplus(layer(*convex, *hidden, *sides))]
        value: Tensor = self.output(hidden[0])[..., 0]
        return value


def isnn_of_size(parameters: int, *, layers: int, gain: float, **groups: int) -> ISNN:
    """The network whose width brings it nearest to this number of parameters."""

    def miss(width: int) -> int:
        network = ISNN(width=width, layers=layers, gain=gain, **groups)
        return abs(sum(p.numel() for p in network.parameters()) - parameters)

    return ISNN(width=min(range(1, 33), key=miss), layers=layers, gain=gain, **groups)
