"""Optimisers that need more than the paper's oracle. Each proposes weights for ever."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from forgetlib.arrays import Floats, Ints
from forgetlib.convex.certified.oracle import Oracle
from forgetlib.convex.problems.softmax_risk import GRADIENT_TOLERANCE
from forgetlib.errors import require_positive

Optimiser = Callable[[Oracle, Floats, np.random.Generator], Iterable[Floats]]
"""``optimiser(oracle, start, rng)`` yields the weights that it wants checked, one at a time."""

BATCH_SIZE = 32


@dataclass(frozen=True)
class _Stepped:
    step: float

    def __post_init__(self) -> None:
        require_positive(step=self.step)


@dataclass(frozen=True)
class GradientDescent(_Stepped):
    """Full-batch descent, the optimiser of Neel et al.'s Descent-to-Delete (2021).

    A step reuses the gradient of the check before it. Any step below ``2 / (1/2 + mu)`` converges,
    and much larger ones often do.
    """

    def __call__(self, oracle: Oracle, start: Floats, rng: np.random.Generator) -> Iterator[Floats]:
        return _descend(start, self.step, oracle.gradient)


@dataclass(frozen=True)
class Newton(_Stepped):
    """Newton's method, which Guo et al. (2020) and Sekhari et al. (2021) unlearn with.

    Each forms a ``dim`` by ``dim`` Hessian, so it suits a few thousand parameters at most.
    """

    step: float = 1.0

    def __call__(self, oracle: Oracle, start: Floats, rng: np.random.Generator) -> Iterator[Floats]:
        return _descend(start, self.step, oracle.newton_direction)


@dataclass(frozen=True)
class VarianceReduced(_Stepped):
    """Variance-reduced unlearning, after Van Waerebeke et al. (2026). It reads the forget set once.

    The start must be the trained optimum. The full gradient vanishes there, so the forget rows give
    the retain gradient without a pass. Steps correct it on a retain batch and stay in the ball
    that holds the retain optimum. After each epoch it proposes the average of its iterates,
    weighted by their number. The averaging and the constant step are ours. That step leaves a
    small bias, so a fine tolerance needs a small step.
    """

    def __call__(self, oracle: Oracle, start: Floats, rng: np.random.Generator) -> Iterator[Floats]:
        at_start = -oracle.forget_gradient(start)
        inexactness = GRADIENT_TOLERANCE * (1 + oracle.forget_rows / oracle.rows)
        radius = (float(np.linalg.norm(at_start)) + inexactness) / oracle.mu
        theta, average, steps = start, start, 0
        while True:
            for batch in _epoch(oracle, rng):
                direction = at_start + oracle.gradient_change(theta, start, batch)
                shift = theta - self.step * direction - start
                theta = start + shift * (radius / max(radius, math.sqrt(shift @ shift)))
                steps += 1
                average = average + 2 / (steps + 1) * (theta - average)
            yield average


@dataclass(frozen=True)
class SVRG(_Stepped):
    """The same correction for a learner, who pays a pass for each new anchor.

    A learner needs no check and may stop at any time, so this proposes up to 8 times an epoch.
    """

    def __call__(self, oracle: Oracle, start: Floats, rng: np.random.Generator) -> Iterator[Floats]:
        theta = start
        yield theta
        while True:
            anchor, at_anchor = theta, oracle.gradient(theta)
            batches = _epoch(oracle, rng)
            for done, batch in enumerate(batches, start=1):
                direction = at_anchor + oracle.gradient_change(theta, anchor, batch)
                theta = theta - self.step * direction
                if (len(batches) - done) % math.ceil(len(batches) / 8) == 0:
                    yield theta


def _epoch(oracle: Oracle, rng: np.random.Generator) -> list[Ints]:
    """Every retained row once, in random batches."""
    return np.array_split(rng.permutation(oracle.rows), math.ceil(oracle.rows / BATCH_SIZE))


def _descend(theta: Floats, step: float, direction: Callable[[Floats], Floats]) -> Iterator[Floats]:
    while True:
        yield theta
        theta = theta - step * direction(theta)
