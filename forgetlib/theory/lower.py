"""Lower bounds: excess risks that no algorithm beats on its worst loss, and the times they imply.

Any one hard instance proves a bound. So a search that misses the hardest instance, or an estimate
that overstates a total variation, can only weaken a floor.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Self

import numpy as np

from forgetlib.arrays import Floats
from forgetlib.errors import require_count
from forgetlib.privacy import exact_delta, exact_kappa
from forgetlib.theory.dimension import Row, rows
from forgetlib.theory.hard_instances import chain_length, largest_variation, two_point_risk
from forgetlib.theory.setting import Setting

_ROUNDING = 1e-12  # taken off every floor; far above the error of computing it
_HARDEST_SIGNAL = 1.5078  # the limit of T m^2 at the hardest mean m, found numerically
_LONGEST_CHAIN = 1.26  # past m sqrt(T) = sqrt(pi / 2), the links alone use up the whole bound
_MOST_LINKS = 1e15  # below it, floats count exactly


def retraining_floor(setting: Setting, *, steps: int) -> float:
    """Lower bound ``e0 / (1 + sqrt(T))^2`` on any learner's worst expected excess (Lemma 4.2).

    It assumes flexible distributions, holds for the regularised losses and so for the whole class,
    and is tight on the linear family. See :doc:`/book/minimax_times`.

    >>> retraining_floor(Setting(lipschitz=4, mu=2, dim=2, forget_fraction=0.1), steps=1)
    0.25
    """
    require_count(0, steps=steps)
    return setting.e0 / (1 + math.sqrt(steps)) ** 2


def unlearning_floor(
    setting: Setting, *, steps: int, epsilon: float, delta: float, gaussian: bool = False
) -> float:
    """Lower bound on any ``(epsilon, delta)``-unlearner's worst expected excess, by Definition 2.

    It is the best of the two-point bound, a few hundred chains (:doc:`/book/inefficient`) and the
    rows of :func:`dimension_bound`. It assumes flexible distributions with no atoms. With
    ``gaussian``, the unlearner must meet the whole curve of the Gaussian noise for this budget.
    """
    require_count(0, steps=steps)
    kappa = exact_kappa(epsilon=epsilon, delta=delta) if gaussian else None
    return setting.e0 * Obstacles.of(setting, epsilon, delta, kappa).floor(steps)


def retraining_lower(target: Fraction) -> int:
    """``ceil((sqrt(1 / target) - 1)^2)``, in whole numbers: the square is often one itself."""
    top, bottom = target.as_integer_ratio()
    return -((math.isqrt(4 * top * bottom) - top - bottom) // top)


@dataclass(frozen=True)
class Obstacles:
    """All three lower bounds on unlearning under one guarantee. Targets are in units of ``e0``."""

    rho: float
    tau: float
    rows: tuple[Row, ...]

    @classmethod
    def of(cls, setting: Setting, epsilon: float, delta: float, kappa: float | None) -> Self:
        """For one budget, and for the whole Gaussian curve of ``kappa`` if that is given."""
        tau = largest_variation(epsilon, delta)
        if kappa is not None:
            tau = min(tau, exact_delta(kappa=kappa, epsilon=0))
        binding = rows(setting, kappa=kappa, epsilon=epsilon, delta=delta)
        return cls(setting.rho, tau, tuple(binding.values()))

    def floor(self, steps: int) -> float:
        """An excess that no unlearner beats with ``steps`` gradients."""
        return max(self._sign_floor(steps), *(row.floor(steps) for row in self.rows))

    def steps(self, target: float) -> int:
        """The fewest gradients that no bound rules out."""
        return max(least_steps(self._sign_floor, target), self._linear_steps(target))

    def rule_out(self, steps: int, target: float) -> bool:
        """Whether ``steps`` gradients are too few, which takes no search."""
        return self._linear_steps(target) > steps or self._sign_floor(steps) > target

    def _linear_steps(self, target: float) -> int:
        return math.ceil(max(row.steps(target) for row in self.rows))

    def _sign_floor(self, steps: int) -> float:
        return budget_floor(steps, self.rho, self.tau)


@lru_cache(maxsize=2**14)  # enough for the searches behind a fine diagram
def pair_floor(steps: int, largest_mean: float) -> float:
    """The two-point bound at the hardest mean up to ``largest_mean``, in units of ``e0``."""
    # The offset makes this the exact maximiser at T = 1, where m^2 = 1/2.
    hardest = math.sqrt(_HARDEST_SIGNAL / (steps + 2 * _HARDEST_SIGNAL - 1)) if steps else 1.0
    return two_point_risk(steps=steps, mean=min(hardest, largest_mean)) * (1 - _ROUNDING)


def budget_floor(steps: int, rho: float, tau: float) -> float:
    """The better of the two-point and chain bounds on unlearning, in units of ``e0``."""
    squares, resets, unrevealed = _chains(steps, rho)
    return max(pair_floor(steps, rho), float(np.max(squares * (unrevealed - resets * tau))))


def least_steps(floor: Callable[[int], float], target: float) -> int:
    """A time below which ``floor`` rules ``target`` out.

    Each answer rests on one step count whose floor lies above the target. The search visits
    counts in a fixed order, so the answer is monotone in the target and in the floor, even if
    rounding makes the floor ripple.
    """
    ruled_out, possible = -1, 0
    while floor(possible) > target:
        ruled_out, possible = possible, 2 * possible + 1
    while possible - ruled_out > 1:
        middle = (ruled_out + possible) // 2
        if floor(middle) > target:
            ruled_out = middle
        else:
            possible = middle
    return possible


@lru_cache(maxsize=256)
def _chains(steps: int, rho: float) -> tuple[Floats, Floats, Floats]:
    """Candidate chains: squared mean, number of resets, and 1 less the links' total variation.

    They ignore the budget, which keeps the floor monotone in it.
    """
    widest = min(1.0, _LONGEST_CHAIN / math.sqrt(max(steps, 1)), _MOST_LINKS * rho)
    taut = np.ceil(np.geomspace(1, max(1.0, widest / rho), 256))
    slack_means = widest * np.arange(1, 129) / 128
    links = np.concatenate([taut, np.floor(slack_means / rho) + 1])
    means = np.concatenate([np.minimum(taut * rho, widest), slack_means])
    return means**2, links - 1, 1 - _ROUNDING - chain_length(steps, means)
