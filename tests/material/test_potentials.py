"""The networks' shape constraints, and their traced form against torch."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from specimens import untrained

from duhem.material.equations.expr import evaluate, flatten, inputs
from duhem.material.equations.step import STRAIN
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.frameworks import Architecture
from duhem.material.frameworks.networks.isnn import ISNN
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.tensors import green_strain, pack


def random_network(seed, layers):
    torch.manual_seed(seed)
    network = ISNN(convex=2, convex_monotone=2, monotone=2, free=2, width=4, layers=layers, gain=1)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += torch.randn_like(parameter)
    return network, torch.randn(8, dtype=torch.float64, requires_grad=True)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), layers=st.integers(1, 3))
def test_an_isnn_keeps_its_shape_for_any_weights(seed, layers):
    network, x = random_network(seed, layers)
    slope = torch.autograd.functional.jacobian(network, x)
    curvature = torch.autograd.functional.hessian(network, x)[:4, :4]
    assert (slope[2:6] >= 0).all()
    assert torch.linalg.eigvalsh(curvature).min() >= -1e-12 * curvature.abs().max()


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_a_traced_potential_matches_torch(layers):
    network, x = random_network(5, layers)
    registry, symbols = Registry(), inputs("x", 8)
    potential = registry.potential("network", network)
    outputs = flatten(potential(symbols), potential.gradient(symbols))
    value, *slope = evaluate(outputs, registry.weights | {"x": x.detach().numpy()})
    assert value == pytest.approx((network(x) - network(0 * x)).item(), rel=1e-8)
    assert slope == pytest.approx(torch.autograd.grad(network(x), x)[0].numpy(), rel=1e-8)


@pytest.mark.parametrize(
    ("stretch", "tolerance"), [(1.2, 1e-14), (3, 2e-5), (1 / 3, 2e-5), (5, 2e-3)]
)
def test_the_rational_logarithm_has_its_stated_range(stretch, tolerance):
    F = 1.1 * np.diag([stretch, stretch**-0.5, stretch**-0.5])
    shape = evaluate(flatten(Kinematics(STRAIN).shape()), {"strain": pack(green_strain(F))})
    assert np.linalg.norm(shape) == pytest.approx(1.5**0.5 * abs(np.log(stretch)), rel=tolerance)


@pytest.mark.parametrize(("framework", "published"), [("dp", 1606), ("gsm", 1545), ("mp", 1550)])
def test_scalar_networks_have_about_the_published_sizes(framework, published):
    weights = untrained(Architecture(framework, "scalar", 6, "viscous"))[0].weights

    def count(*names):
        return sum(array.size for key, array in weights.items() if key.split(".")[0] in names)

    assert count("free_energy") == pytest.approx(345, rel=0.1)
    assert count("dissipation", "viscosity", "entropy") == pytest.approx(published, rel=0.05)
