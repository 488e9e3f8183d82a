"""The paper's synthetic worst case."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from forgetlib.arrays import Floats
from forgetlib.convex.problems.problem import Batch, Problem, require_scales
from forgetlib.errors import InputError, require_at_most, require_count, require_fraction

_MOST_DIMENSIONS = 10**9


@dataclass(frozen=True, kw_only=True)
class Synthetic(Problem):
    """A noisy slope on half of the coordinates, and a kink on the other half.

    The loss is ``mu/2 |theta|^2 - c g sum(first half) + c sum(|second half|)`` with
    ``c = (L/4) sqrt(2/dim)``. The sign ``g`` is -1 on the forget set, and has mean
    ``1 / (2 sqrt(horizon))`` on the retain set, so that ``horizon`` samples barely reveal it.
    See :doc:`/book/synthetic`.

    >>> problem = Synthetic(horizon=100)
    >>> float(problem.excess(np.zeros(2))) == problem.e0 / (16 * 100)
    True
    """

    dim: int = 2
    forget_fraction: float = 0.01
    lipschitz: float = 25.0
    mu: float = 1.0
    horizon: int = 1

    regularised: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_count(2, dim=self.dim)
        require_at_most(_MOST_DIMENSIONS, dim=self.dim)
        if self.dim % 2:
            raise InputError(f"dim must be even, not {self.dim}")
        require_fraction(forget_fraction=self.forget_fraction)
        require_scales(lipschitz=self.lipschitz, mu=self.mu)
        require_count(0, horizon=self.horizon)

    @property
    def slope(self) -> float:
        """The coefficient ``c``."""
        return self.lipschitz / 4 * math.sqrt(2 / self.dim)

    @property
    def retain_mean(self) -> float:
        """The mean of the sign on the retain set."""
        return 1 / (2 * math.sqrt(max(self.horizon, 1)))

    @property
    def optimum(self) -> Floats:
        return self._minimiser((1 - self.forget_fraction) * self.retain_mean - self.forget_fraction)

    @property
    def retain_optimum(self) -> Floats:
        return self._minimiser(self.retain_mean)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Batch:
        return self._examples(rng.random(shape))

    def gradient(self, theta: Floats, batch: Batch) -> Floats:
        direction = np.sign(theta)
        direction[:, : self.dim // 2] = -batch.mean(axis=1, keepdims=True)
        return self.mu * theta + self.slope * direction

    def excess(self, theta: Floats) -> Floats:
        quadratic = self.mu / 2 * ((theta - self.retain_optimum) ** 2).sum(axis=-1)
        return np.asarray(quadratic + self.slope * np.abs(theta[..., self.dim // 2 :]).sum(axis=-1))

    def at_horizon(self, steps: int) -> "Synthetic":
        return replace(self, horizon=steps)

    def _examples(self, uniforms: Floats) -> Batch:
        positive = uniforms < (1 + self.retain_mean) / 2
        return 2 * positive.view(np.int8) - 1

    def _minimiser(self, mean_sign: float) -> Floats:
        return np.repeat([self.slope * mean_sign / self.mu, 0.0], self.dim // 2)
