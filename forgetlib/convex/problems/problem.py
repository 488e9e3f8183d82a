"""The loss class and the retain-only oracle."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from forgetlib.arrays import Floats
from forgetlib.errors import InputError, require_positive

Batch = NDArray[Any]


def require_scales(**constants: float) -> None:
    """Each named constant must be positive, and far enough from overflow to be squared safely."""
    require_positive(**constants)
    for name, value in constants.items():
        if not 1e-30 <= value <= 1e30:
            raise InputError(f"{name} must lie between 1e-30 and 1e30, not {value}")


class Problem(ABC):
    """A strongly convex risk, seen by an algorithm only through retain samples.

    A subclass sets ``dim``, ``mu``, ``lipschitz`` and ``forget_fraction`` and writes
    :attr:`optimum`, :attr:`retain_optimum`, :meth:`sample`, :meth:`gradient` and :meth:`excess`.
    It promises that each loss is ``mu``-strongly convex, with subgradients of norm at most
    ``lipschitz`` on the ball of radius :attr:`radius`. See :doc:`/book/setup`.
    """

    dim: int
    mu: float
    lipschitz: float
    forget_fraction: float

    regularised: ClassVar[bool] = False
    """Whether each loss is ``mu/2 |theta|^2`` plus a convex, ``lipschitz/2``-Lipschitz term."""

    optimum_tolerance: ClassVar[float] = 0.0
    """The gradient norm to which :attr:`optimum` is solved; zero for a closed form."""

    @property
    @abstractmethod
    def optimum(self) -> Floats:
        """The minimiser of the full risk: the trained model."""

    @property
    @abstractmethod
    def retain_optimum(self) -> Floats:
        """The minimiser of the retain risk. It serves for scoring; no algorithm may read it."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Batch:
        """Independent retain examples, in an array whose leading axes are ``shape``."""

    @abstractmethod
    def gradient(self, theta: Floats, batch: Batch) -> Floats:
        """For each row of ``theta[n, dim]``, the mean subgradient over that row of ``batch``."""

    @abstractmethod
    def excess(self, theta: Floats) -> Floats:
        """The excess retain risk of each ``theta[..., dim]``."""

    def at_horizon(self, steps: int) -> "Problem":
        """The problem posed to a run of ``steps`` steps: this one, unless a subclass varies it."""
        return self

    @property
    def varies_with_horizon(self) -> bool:
        """Whether each number of steps poses another problem, and so needs a run of its own."""
        return self.at_horizon(1) is not self

    @property
    def radius(self) -> float:
        """``R = L / (2 mu)``: every minimiser lies within it."""
        return self.lipschitz / (2 * self.mu)

    @property
    def e0(self) -> float:
        """``L^2 / (8 mu)``: the most excess that the untrained model can have."""
        return self.lipschitz**2 / (8 * self.mu)

    @property
    def sensitivity(self) -> float:
        """A bound on the distance between the optima for any two forget sets.

        It is ``Delta = r L / mu`` for a regularised loss and twice that otherwise, plus what an
        inexact optimum can add.
        """
        exact = self.forget_fraction * self.lipschitz * (1 if self.regularised else 2)
        return (exact + 2 * self.optimum_tolerance) / self.mu

    def project(self, theta: Floats) -> Floats:
        """The nearest point of the ball to each ``theta[..., dim]``."""
        norms = np.sqrt(np.einsum("...i,...i->...", theta, theta))[..., None]
        return np.asarray(theta * (self.radius / np.maximum(norms, self.radius)))
