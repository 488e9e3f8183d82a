"""What an estimator promises, and the noise that pays for it."""

import os
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from forgetlib.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """The guarantee of a fitted estimator. Print it for the statement with its hypotheses.

    It follows from the estimator's parameters alone, so it is the same after ``fit`` and after
    ``forget``. ``deviation`` is that of the noise on each weight, in the units of ``tolerance``.
    ``seeded`` says that the noise came from ``random_state``, and is therefore no secret.
    """

    epsilon: float
    delta: float
    mu: float
    tolerance: float
    deviation: float
    seeded: bool

    @property
    def statement(self) -> str:
        """The guarantee in words."""
        caveat = (
            "Not certified: the noise came from random_state, and whoever guesses the seed can "
            "subtract it. With random_state=None the following would hold. "
        )
        return caveat * self.seeded + (
            f"This model is ({self.epsilon:g}, {self.delta:g})-indistinguishable from a new fit, "
            "with the same parameters, on the rows that it was last given. Its weights were "
            f"verified to lie within {self.tolerance:g} of the minimiser of a {self.mu:g}-strongly "
            f"convex risk on those rows, and then given Gaussian noise of deviation "
            f"{self.deviation:.3g}, both in the units of the estimator's own scaling. The "
            "guarantee assumes exact arithmetic, secret noise, and parameters and features that "
            "were chosen without the forgotten rows. It does not cover earlier releases or copies "
            "of the model, a scaler or any other step fitted before it in a pipeline, or the "
            "running time. It gives the retained rows no privacy."
        )

    def __str__(self) -> str:
        return self.statement


def secret_normals(count: int) -> Floats:
    """Standard normal draws from the system's cryptographic source.

    NumPy's generators are not built to stay unpredictable once some of their output is known.
    """
    bits = np.frombuffer(os.urandom(8 * count), dtype=np.uint64) >> np.uint64(12)
    return np.asarray(ndtri((bits + 0.5) / 2**52))
