"""Several named methods against one baseline, on grids that fit their curves."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from forgetlib.arrays import Bools, Floats
from forgetlib.errors import InputError
from forgetlib.measure.curves import CostCurves
from forgetlib.measure.diagram import leakage_diagram
from forgetlib.measure.passage import first_passage, meeting
from forgetlib.measure.ranges import RangedDiagram, with_ranges

_MOST_DECADES = 12
_SINGLE_PRECISION = 2.0**-23


class LoggedCurves(CostCurves):
    """Runs with rows at different costs. Where ``logged`` is false, a run repeats its last row."""

    logged: Bools

    def __init__(
        self, cost: ArrayLike, excess: ArrayLike, leakage: ArrayLike | None, *, logged: ArrayLike
    ) -> None:
        super().__init__(cost, excess, leakage)
        object.__setattr__(self, "logged", np.array(logged, dtype=bool))

    def measured_from(self, reference: float) -> "LoggedCurves":
        """The scores less ``reference``, and less the error of logging them in single precision.

        Otherwise an accuracy of 0.9, which PyTorch logs as 0.899999976, would miss the target 0.9.
        """
        lenient = self.excess * (1 - np.sign(self.excess) * _SINGLE_PRECISION)
        return LoggedCurves(self.cost, lenient - reference, self.leakage, logged=self.logged)


def compare_methods(
    retrain: CostCurves,
    methods: Mapping[str, CostCurves],
    *,
    targets: ArrayLike | None = None,
    tolerances: ArrayLike | None = None,
    seed: int = 0,
) -> dict[str, RangedDiagram]:
    """A diagram for each method, all on one grid. Without leakage it has one infinite tolerance."""
    if targets is None:
        # A run that blows up must not stretch the axis, so it ends where the curves begin.
        means = [curves.mean for curves in (retrain, *methods.values())]
        targets = spanning_grid(map(np.minimum.accumulate, means), points=40)
    else:
        targets = _finite("target", targets)
    leakages = [each.leakage.mean(axis=0) for each in methods.values() if each.leakage is not None]
    if tolerances is None:
        tolerances = spanning_grid(leakages, points=15) if leakages else [np.inf]
    else:
        tolerances = _finite("leakage", tolerances)
    diagrams = {}
    for name, curves in methods.items():
        measured = leakage_diagram(
            retrain, curves, tolerances=tolerances, targets=targets, seed=seed
        )
        ranged = with_ranges(measured, retrain.cost, curves.cost)
        diagrams[name] = replace(
            ranged,
            t_retrain_above=np.minimum(ranged.t_retrain_above, _earliest(retrain, ranged)),
            t_unlearn_above=np.minimum(ranged.t_unlearn_above, _earliest(curves, ranged)),
        )
    return diagrams


def _earliest(curves: CostCurves, diagram: RangedDiagram) -> Floats:
    """For each cell, the first cost just after which the curves could have passed unseen.

    That is earlier than the last row that failed if a run has no row there, or if the excess came
    down in the same gap in which the leakage went up.
    """
    logged = (
        curves.logged if isinstance(curves, LoggedCurves) else np.ones_like(curves.excess, bool)
    )
    excess = _best_in_gap(curves.excess, logged)
    leakage = 0.0 if curves.leakage is None else _best_in_gap(curves.leakage, logged)
    allowed = np.where(leakage <= meeting(diagram.levels)[:, None], excess, np.inf)
    return first_passage(curves.cost, allowed, diagram.targets).T


def _best_in_gap(values: Floats, logged: Bools) -> Floats:
    """The least mean just after each cost, if every run stays between its neighbouring rows."""
    runs, costs = values.shape
    own_rows = np.where(logged, np.arange(costs), costs)[:, 1:]
    later = np.c_[own_rows, np.full(runs, costs)]
    following = np.minimum.accumulate(later[:, ::-1], axis=1)[:, ::-1]
    # Once its log has ended, a run could have reached any score, unless it had diverged.
    beyond = np.where(np.isinf(values[:, -1]), np.inf, -np.inf)
    best = np.minimum(values, np.take_along_axis(np.c_[values, beyond], following, axis=1))
    diverged = np.isposinf(best)
    return np.where(diverged.any(axis=0), np.inf, np.where(diverged, 0.0, best).mean(axis=0))


def spanning_grid(curves: Iterable[Floats], *, points: int) -> Floats:
    """About ``points`` round numbers, even in log, that bracket the positive values.

    >>> spanning_grid([np.array([0.0, 0.02, 0.9])], points=4).tolist()
    [0.01, 0.0316, 0.1, 0.316, 1.0]
    """
    values = np.concatenate(list(curves))
    positive = values[np.isfinite(values) & (values > 0)]
    if not positive.size:
        return np.zeros(1)
    top = math.log10(positive.max())
    bottom = max(math.log10(positive.min()), top - _MOST_DECADES)
    per_decade = points / max(top - bottom, 0.2)
    per_decade = 10 * round(per_decade / 10) or math.ceil(per_decade - 0.5)
    powers = np.arange(math.ceil(bottom * per_decade) - 1, math.ceil(top * per_decade) + 1)
    grid = [float(f"{10 ** (power / per_decade):.3g}") for power in powers.tolist()]
    grid[-1] = max(grid[-1], float(positive.max()))  # rounding must not drop below the top
    return np.unique(grid)


def _finite(name: str, values: ArrayLike) -> Floats:
    points = np.unique(np.asarray(values, dtype=np.float64))
    if not np.isfinite(points).all():
        raise InputError(f"each {name} must be a finite number")
    return points
