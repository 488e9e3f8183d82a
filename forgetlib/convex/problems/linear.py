"""The losses behind the lower bound that grows with the dimension."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from forgetlib.arrays import Floats, frozen
from forgetlib.convex.problems.problem import Batch, Problem, require_scales
from forgetlib.errors import InputError, require_fraction


class Linear(Problem):
    """One member of the linear family: the loss ``mu/2 |theta|^2 - (L/2) <xi, theta>``.

    A retain example is a vector of independent signs over ``sqrt(dim)``, and the signs have the
    means ``sign_means``. The forget set is the one point ``forget_point`` of the unit ball, by
    default its centre. To minimise the risk is to estimate the mean of a retain example. See
    :doc:`/book/dimension`.

    >>> problem = Linear([1, 0, 0, 0], forget_point=[0, 1, 0, 0], forget_fraction=0.2)
    >>> problem.retain_optimum.tolist(), problem.optimum.tolist()
    ([6.25, 0.0, 0.0, 0.0], [5.0, 2.5, 0.0, 0.0])
    """

    regularised: ClassVar[bool] = True

    def __init__(
        self,
        sign_means: ArrayLike,
        *,
        forget_point: ArrayLike | None = None,
        forget_fraction: float = 0.01,
        lipschitz: float = 25.0,
        mu: float = 1.0,
    ) -> None:
        means = frozen(sign_means)
        if means.ndim != 1 or means.size == 0 or not (np.abs(means) <= 1).all():
            raise InputError("sign_means must be a non-empty list of numbers in [-1, 1]")
        point = frozen(np.zeros_like(means) if forget_point is None else forget_point)
        if point.shape != means.shape or not np.linalg.norm(point) <= 1 + 1e-12:
            raise InputError(f"forget_point must have {means.size} entries and norm at most 1")
        require_fraction(forget_fraction=forget_fraction)
        require_scales(lipschitz=lipschitz, mu=mu)
        self.sign_means, self.forget_point, self.dim = means, point, means.size
        self.forget_fraction, self.lipschitz, self.mu = forget_fraction, lipschitz, mu

    @property
    def optimum(self) -> Floats:
        share = self.forget_fraction
        return (1 - share) * self.retain_optimum + share * self.radius * self.forget_point

    @property
    def retain_optimum(self) -> Floats:
        return self.radius / math.sqrt(self.dim) * self.sign_means

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Batch:
        positive = rng.random((*shape, self.dim)) < (1 + self.sign_means) / 2
        return 2 * positive.view(np.int8) - 1

    def gradient(self, theta: Floats, batch: Batch) -> Floats:
        pull = self.lipschitz / (2 * math.sqrt(self.dim)) * batch.mean(axis=1)
        return np.asarray(self.mu * theta - pull)

    def excess(self, theta: Floats) -> Floats:
        return np.asarray(self.mu / 2 * ((theta - self.retain_optimum) ** 2).sum(axis=-1))

    def shrunk_mean(
        self, theta: Floats, gradient: Floats, memory: Any, rng: np.random.Generator, /
    ) -> tuple[Floats, Any]:
        """The update rule that is exactly optimal on the family. It uses ``mu`` and no data.

        After ``T`` steps of one example, its iterate is ``R`` times their mean, shrunk by
        ``sqrt(T) / (1 + sqrt(T))``. Its expected excess is then
        :func:`~forgetlib.theory.retraining_floor`, whatever the means are.
        """
        t, total = memory or (1, 0.0)
        total = total + theta - gradient / self.mu
        return total / (t + math.sqrt(t)), (t + 1, total)
