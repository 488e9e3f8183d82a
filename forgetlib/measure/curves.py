"""Quality against cost: what every experiment yields."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from forgetlib.arrays import Floats, frozen
from forgetlib.errors import InputError
from forgetlib.measure.bootstrap import interval, resampled_means


@dataclass(frozen=True, eq=False, init=False)
class CostCurves:
    """Several runs of one method, scored at the same costs.

    ``cost`` increases and counts per-example gradients. ``excess`` and, if it was measured,
    ``leakage`` have a row per run and a column per cost. NaN or infinity marks a run that
    diverged: it meets no target.

    >>> CostCurves([0, 10], [[1.0, 0.25], [1.0, 0.75]]).mean
    array([1. , 0.5])
    """

    cost: Floats
    excess: Floats
    leakage: Floats | None

    def __init__(
        self, cost: ArrayLike, excess: ArrayLike, leakage: ArrayLike | None = None
    ) -> None:
        costs = frozen(cost)
        if costs.ndim != 1 or costs.size == 0 or not np.isfinite(costs).all():
            raise InputError("cost must be a non-empty list of finite numbers")
        if costs[0] < 0 or (np.diff(costs) <= 0).any():
            raise InputError("cost must start at zero or above, and increase")
        excesses = _scores("excess", excess, costs.size)
        leakages = None if leakage is None else _scores("leakage", leakage, costs.size)
        if leakages is not None and len(leakages) != len(excesses):
            raise InputError(f"leakage has {len(leakages)} runs but excess has {len(excesses)}")
        object.__setattr__(self, "cost", costs)
        object.__setattr__(self, "excess", excesses)
        object.__setattr__(self, "leakage", leakages)

    @property
    def runs(self) -> int:
        """The number of runs."""
        return len(self.excess)

    @property
    def mean(self) -> Floats:
        """The mean excess at each cost."""
        return np.asarray(self.excess.mean(axis=0))

    def band(self, *, seed: int = 0) -> tuple[Floats, Floats]:
        """A 95% bootstrap interval for the mean excess at each cost."""
        return interval(resampled_means(self.excess, seed))


def _scores(name: str, values: ArrayLike, costs: int) -> Floats:
    scores = np.atleast_2d(np.asarray(values, dtype=np.float64))
    if scores.ndim != 2 or scores.shape[1] != costs or len(scores) == 0:
        raise InputError(f"{name} must have shape (runs, {costs}), not {scores.shape}")
    return frozen(np.where(np.isfinite(scores), scores, np.inf))


def worst_case(worlds: Sequence[CostCurves]) -> CostCurves:
    """At each cost, the runs from whichever of several worlds has the largest mean excess."""
    excess = np.stack([curves.excess for curves in worlds])
    hardest = excess.mean(axis=1).argmax(axis=0)
    return CostCurves(worlds[0].cost, np.take_along_axis(excess, hardest[None, None], axis=0)[0])
