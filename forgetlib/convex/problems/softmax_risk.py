"""The full-batch risk of penalised softmax regression, and its minimiser."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from forgetlib.arrays import Floats, Ints
from forgetlib.convex.problems.softmax_kernel import summed_log_normaliser
from forgetlib.errors import InputError

GRADIENT_TOLERANCE = 1e-10
_MOST_ITERATIONS = 100_000


@dataclass(frozen=True, eq=False)
class SoftmaxRisk:
    """Mean cross-entropy on rows of norm at most 1, plus ``mu/2 |theta|^2``.

    ``theta`` is the ``(classes, columns)`` weight matrix, flattened.
    """

    features: Floats
    labels: Ints
    classes: int
    mu: float

    @property
    def dim(self) -> int:
        """The number of parameters."""
        return self.classes * int(self.features.shape[1])

    @property
    def smoothness(self) -> float:
        """A bound on the Hessian's eigenvalues."""
        return 0.5 + self.mu

    def value(self, theta: Floats) -> Floats:
        """The risk of each ``theta[..., dim]``."""
        weights = np.array(theta, dtype=np.float64, order="C")
        stacked = weights.reshape(-1, self.classes, self.features.shape[1])
        normaliser = summed_log_normaliser(stacked, self.features) / len(self.labels)
        rest = np.einsum("...i,...i", weights, self.mu / 2 * weights - self._label_term)
        return np.asarray(normaliser.reshape(weights.shape[:-1]) + rest)

    def gradient(self, theta: Floats) -> Floats:
        """The gradient at one ``theta``."""
        residuals = softmax(self._logits(theta), axis=0)
        residuals[self.labels, np.arange(len(self.labels))] -= 1
        return np.asarray((residuals @ self.features).ravel() / len(self.labels) + self.mu * theta)

    def accuracy(self, theta: Floats) -> float:
        """The share of these rows that one ``theta`` classifies correctly."""
        return float((self._logits(theta).argmax(axis=0) == self.labels).mean())

    def minimise(self) -> Floats:
        """A point whose gradient has norm at most 1e-10, found from 0."""
        # One thread, so that the sums and hence the result do not depend on the machine's cores.
        with threadpool_limits(1):
            rough = minimize(
                self._value_and_gradient,
                np.zeros(self.dim),
                jac=True,
                method="L-BFGS-B",
                options={"ftol": 0.0, "gtol": 1e-9},
            )
            return self._polish(rough.x)

    @cached_property
    def _label_term(self) -> Floats:
        """Times ``theta``, this is the mean logit of the true class less that of class 0."""
        sums = np.zeros((self.classes, self.features.shape[1]))
        np.add.at(sums, self.labels, self.features)
        sums[0] = -sums[1:].sum(axis=0)
        return sums.ravel() / len(self.labels)

    def _value_and_gradient(self, theta: Floats, /) -> tuple[float, Floats]:
        return float(self.value(theta)), self.gradient(theta)

    def _polish(self, theta: Floats) -> Floats:
        """Nesterov's method. Line searches stall near 1e-8, where rounding hides the descent."""
        root = math.sqrt(self.smoothness / self.mu)
        previous = theta
        for _ in range(_MOST_ITERATIONS):
            gradient = self.gradient(theta)
            if np.linalg.norm(gradient) <= GRADIENT_TOLERANCE:
                return theta
            stepped = theta - gradient / self.smoothness
            theta, previous = stepped + (root - 1) / (root + 1) * (stepped - previous), stepped
        raise InputError(f"mu = {self.mu} is too small: the optimum could not be solved for")

    def _logits(self, theta: Floats) -> Floats:
        return theta.reshape(self.classes, -1) @ self.features.T
