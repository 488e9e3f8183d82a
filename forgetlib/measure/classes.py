"""The class test: whether a model still names a class that it was asked to forget."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from forgetlib.arrays import frozen
from forgetlib.errors import InputError, require_fraction
from forgetlib.seeds import stream


@dataclass(frozen=True)
class ClassTest:
    """Accuracy on unseen examples of a forgotten class, against that of the oracles."""

    accuracy: float
    oracle_accuracy: float
    p_value: float
    """Of a two-sided permutation test, for the hypothesis that the models are like the oracles."""
    least_p_value: float
    """The smallest that this many models could give."""
    confidence: float = 0.95

    @property
    def verdict(self) -> str:
        """``caught`` at this confidence, ``not caught``, or ``cannot tell`` from so few models."""
        if 1 - self.p_value >= self.confidence:
            return "caught"
        return "not caught" if 1 - self.least_p_value >= self.confidence else "cannot tell"


def class_test(
    accuracies: ArrayLike, oracle_accuracies: ArrayLike, *, seed: int = 0, confidence: float = 0.95
) -> ClassTest:
    """Test for what all halves of a class share, which :func:`paired_audit` cannot see.

    Give each model's accuracy on unseen examples of the class. It bounds no kappa, and its
    confidence is for one look, at a number of models that was fixed beforehand.

    >>> class_test([0.4, 0.5, 0.3, 0.4], [0, 0, 0, 0]).verdict
    'caught'
    """
    require_fraction(confidence=confidence)
    ours, theirs = (np.atleast_1d(frozen(part)) for part in (accuracies, oracle_accuracies))
    if not all(part.ndim == 1 and part.size and np.isfinite(part).all() for part in (ours, theirs)):
        raise InputError("the class test needs a finite accuracy for each model and each oracle")
    pooled = np.concatenate([ours, theirs])
    pooled = pooled - pooled.mean()
    gap, rng = abs(pooled[: len(ours)].sum()) - 1e-12, stream(seed, "class test")
    draws = int(np.clip(4 / (1 - confidence), 9_999, 999_999))  # enough to reach the error rate
    if (splits := math.comb(len(pooled), len(ours))) <= 2 * draws:
        sums = np.array([sum(chosen) for chosen in combinations(pooled.tolist(), len(ours))])
    else:  # the observed split counts as one more draw
        shuffled = rng.permuted(np.tile(pooled, (draws, 1)), axis=1)
        sums = np.append(shuffled[:, : len(ours)].sum(axis=1), np.inf)
    p_value = float(np.mean(np.abs(sums) >= gap))
    least = max((2 if len(ours) == len(theirs) else 1) / splits, 1 / len(sums))
    return ClassTest(float(ours.mean()), float(theirs.mean()), p_value, least, confidence)
