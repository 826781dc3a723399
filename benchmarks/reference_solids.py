"""Solids whose equations are known, in NumPy and torch. They share no code with duhem's models.

Each takes the (paths, steps, 3, 3) F of some histories, and gives S.
"""

import numpy as np
import torch
from scipy.optimize import least_squares
from scipy.special import erf, exprel

from duhem.material.tensors import MANDEL, deviator, log_strain, norm, pack, trace, unpack

EYE, BASIS = np.eye(3), unpack(np.eye(6) / MANDEL)


def von_mises(s):
    return np.sqrt(1.5) * norm(deviator(s))


def mean(s):
    return trace(s) / 3


def second_piola(F, stress):
    """From the stress that does work on ln U."""
    squares, axes = np.linalg.eigh(F.mT @ F)
    a, b = squares[..., :, None], squares[..., None, :]
    return axes @ (axes.mT @ stress @ axes / (b * exprel(np.log(a / b)))) @ axes.mT


def gradient(function, s, h=1e-3):
    """Of a function of (…, 3, 3) stresses."""
    moves = h * BASIS.reshape(6, *[1] * (s.ndim - 2), 3, 3)
    return np.tensordot((function(s + moves) - function(s - moves)) / (2 * h), BASIS, (0, 0))


def back_stress(old, change, slip, C, gamma, m):
    trial = old + 2 / 3 * C * deviator(change)
    size = reach = gamma / C * von_mises(trial) + 1e-12
    for _ in range(30 if m else 1):
        recall = gamma * np.abs(slip) * size**m
        size = size - (size * (1 + recall) - reach) / (1 + (m + 1) * recall)
    return trial * (size / reach)[..., None, None]


def plastic(young, poisson, gauge, limit, flow=None, backs=(), damage=None):
    """gauge(σ − X) ≤ limit(p) in ln U, by backward Euler, as an RVE would take its steps.

    `backs` are (C, γ, m): Ẋ = ⅔ C ε̇ᵖ − γ (γ X_eq/C)^m X ṗ.
    `damage` is the factor on the stress as a function of q, and q̇/ṗ as one of the effective stress.
    """
    shear, bulk = young / (2 + 2 * poisson), young / (3 - 6 * poisson)

    def hooke(e):
        return 2 * shear * deviator(e) + bulk * trace(e)[..., None, None] * EYE

    def step(trial, X, p):
        def end(z):
            xi, slip = np.tensordot(z[..., :6], BASIS, 1), z[..., 6] / (3 * shear)
            change = slip[..., None, None] * gradient(flow or gauge, xi)
            new = [back_stress(x, change, slip, *own) for x, own in zip(X, backs, strict=True)]
            return trial - hooke(change), new, p + slip, xi

        def residual(z):
            s, new, slip, xi = end(z)
            excess = gauge(xi) - limit(slip)
            return np.concatenate([pack(s - sum(new) - xi) * MANDEL, excess[..., None]], axis=-1)

        def jacobian(z, h=1e-2):
            return (residual(z + h * np.eye(7)) - residual(z - h * np.eye(7))).T / (2 * h)

        xi = trial - sum(X)
        if (size := gauge(xi)) <= limit(p):
            return trial, X, p
        start = np.append(pack(xi) * MANDEL * limit(p) / size, size - limit(p))
        found = least_squares(residual, start, jacobian, method="lm")
        assert np.abs(found.fun).max() < 1e-4 * limit(p)
        return end(found.x)[:3]

    def response(F):
        stress = np.zeros_like(F)
        for strain, path in zip(log_strain(F), stress, strict=True):
            s, X, p, q = 0 * EYE, [0 * EYE] * len(backs), 0.0, 0.0
            for t, move in enumerate(np.diff(strain, axis=0, prepend=0.0)):
                (s, X, p), before = step(s + hooke(move), X, p), p
                q += (p - before) * (damage[1](s) if damage else 1)
                path[t] = s * (damage[0](q) if damage else 1)
        return second_piola(F, stress)

    return response


def rubber(energy, bulk, factor=lambda W, peak: 1.0):
    """`energy` reads the isochoric stretches. `factor` scales its stress."""

    def response(F):
        squares, axes = np.linalg.eigh(F.mT @ F)
        stretches = torch.tensor(np.sqrt(squares), requires_grad=True)
        J = stretches.prod(dim=-1, keepdim=True)
        W = energy(stretches * J ** (-1 / 3))
        work = W.detach().numpy()[..., None]
        weights = torch.as_tensor(factor(work, np.maximum.accumulate(work, axis=1)))
        (weights * W[..., None] + bulk / 2 * (J - 1) ** 2).sum().backward()
        principal = (stretches.grad / stretches).detach().numpy()
        return axes * principal[..., None, :] @ axes.mT

    return response


def first(stretches):
    return (stretches**2).sum(dim=-1) - 3


def ogden(*terms):
    return lambda x: sum(2 * mu / a**2 * ((x**a).sum(dim=-1) - 3) for mu, a in terms)


def gent(shear, limit):
    return lambda x: -shear * limit / 2 * torch.log(1 - first(x) / limit)


def yeoh(x):
    return first(x) * (0.6 + first(x) * (-0.02 + 0.01 * first(x)))


def ogden_roxburgh(W, peak):
    return 1 - erf((peak - W) / (0.4 + 0.1 * peak)) / 2


def hill(r0, r45, r90):
    G, F = 1 / (1 + r0), r0 / (r90 * (1 + r0))
    N = (r45 + 0.5) * (F + G)

    def gauge(s):
        a, b, c = (s[..., i, i] for i in range(3))
        normal = F * (b - c) ** 2 + G * (c - a) ** 2 + (1 - G) * (a - b) ** 2
        return np.sqrt(normal + 2 * N * s[..., 0, 1] ** 2 + 3 * (s[..., 2, :2] ** 2).sum(axis=-1))

    return gauge


def hosford(power):
    def gauge(s):
        values = np.linalg.eigvalsh(s)
        return (np.sum((values - np.roll(values, 1, -1)) ** power, axis=-1) / 2) ** (1 / power)

    return gauge


def cazacu(k):
    """Weaker in compression, as magnesium is."""

    def gauge(s):
        values = np.linalg.eigvalsh(deviator(s))
        return np.sqrt(1.5) * np.linalg.norm(np.abs(values) - k * values, axis=-1)

    return gauge


def paraboloid(ratio):
    """Raghava's. `ratio` is that of the strengths in compression and in tension."""
    lean = 3 * (ratio - 1)
    return lambda s: (
        (lean * mean(s) + np.sqrt((lean * mean(s)) ** 2 + 4 * ratio * von_mises(s) ** 2))
        / (2 * ratio)
    )


def cone(friction):
    return lambda s: von_mises(s) + friction * mean(s)


def ellipse(alpha):
    """Deshpande and Fleck's foam."""
    return lambda s: np.hypot(von_mises(s), alpha * mean(s))


def voce(initial, saturation, rate, linear=0.0):
    return lambda p: initial + saturation * (1 - np.exp(-rate * p)) + linear * p
