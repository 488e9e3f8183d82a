"""The phase diagram: for each target and privacy level, both times, their ratio and its regime."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from forgetlib.arrays import Bools, Floats, frozen
from forgetlib.errors import InputError
from forgetlib.measure.bootstrap import interval, resampled_means
from forgetlib.measure.curves import CostCurves
from forgetlib.measure.passage import first_passage, meeting

REGIMES = ("solved", "trivial", "efficient", "inefficient", "unreached")
"""The measured regimes, from the loosest target to the tightest."""

Axis = Literal["kappa", "leakage"]


def classify(t_retrain: ArrayLike, t_unlearn: ArrayLike) -> NDArray[np.str_]:
    """The regime of each pair of times.

    >>> classify([0, 5, 5, 5, np.inf], [1, 0, 4, 5, np.inf]).tolist()
    ['solved', 'trivial', 'efficient', 'inefficient', 'unreached']
    """
    retrain, unlearn = np.broadcast_arrays(t_retrain, t_unlearn)
    tests = [retrain == 0, unlearn == 0, unlearn < retrain, np.isfinite(retrain)]
    return np.select(tests, REGIMES[:-1], REGIMES[-1])


def time_ratio(t_retrain: ArrayLike, t_unlearn: ArrayLike) -> Floats:
    """``t_unlearn / t_retrain``; NaN where the target is solved or neither arm reaches it."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(t_retrain, 0), np.nan, np.divide(t_unlearn, t_retrain))


@dataclass(frozen=True, eq=False)
class PhaseDiagram:
    """Times and ratios, with a row for each of ``targets`` and a column for each of ``levels``.

    ``axis`` says whether the levels are values of kappa or leakage tolerances. An infinite time
    means "not reached". ``ratio_low`` and ``ratio_high`` are a 95% bootstrap interval over runs,
    and NaN if the ratio is undefined or an arm has a single run.
    """

    targets: Floats
    levels: Floats
    axis: Axis
    t_retrain: Floats
    t_unlearn: Floats
    ratio_low: Floats
    ratio_high: Floats

    @property
    def ratio(self) -> Floats:
        """The complexity ratio; NaN in solved and unreached cells."""
        return time_ratio(self.t_retrain, self.t_unlearn)

    @property
    def regime(self) -> NDArray[np.str_]:
        """The name of each cell's regime."""
        return classify(self.t_retrain, self.t_unlearn)

    @property
    def uncertain(self) -> Bools:
        """Cells whose interval holds both efficient and inefficient ratios."""
        return (self.ratio_low < 1) & (self.ratio_high >= 1)

    def counts(self) -> dict[str, int]:
        """The number of cells in each regime."""
        regime = self.regime
        return {name: int((regime == name).sum()) for name in REGIMES}

    def table(self) -> pd.DataFrame:
        """One row a cell, with the columns of ``phase.csv``."""
        excess, levels = np.meshgrid(self.targets, self.levels, indexing="ij")
        names = ("t_retrain", "t_unlearn", "ratio", "ratio_low", "ratio_high", "regime")
        columns = {"excess": excess, self.axis: levels} | {n: getattr(self, n) for n in names}
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def phase_diagram(
    retrain: CostCurves,
    unlearn: Sequence[CostCurves],
    *,
    kappas: ArrayLike,
    targets: ArrayLike,
    seed: int = 0,
) -> PhaseDiagram:
    """Compare retraining with one unlearning arm for each of ``kappas``.

    >>> retrain = CostCurves([0, 10, 100], [[9.0, 1.0, 0.1]])
    >>> unlearn = CostCurves([0, 10, 100], [[1.0, 0.1, 0.1]])
    >>> phase_diagram(retrain, [unlearn], kappas=[1], targets=[0.1, 1]).regime.ravel().tolist()
    ['efficient', 'trivial']
    """
    levels = grid("kappas", kappas)
    if len(unlearn) != levels.size:
        raise InputError(f"there are {levels.size} kappas but {len(unlearn)} unlearning arms")
    columns = ((arm, run_means(arm.excess, seed)) for arm in unlearn)
    return compare_columns(retrain, columns, grid("targets", targets), levels, "kappa", seed)


def leakage_diagram(
    retrain: CostCurves,
    unlearn: CostCurves,
    *,
    tolerances: ArrayLike,
    targets: ArrayLike,
    seed: int = 0,
) -> PhaseDiagram:
    """Compare retraining with a method that must also keep its mean leakage within a tolerance.

    Both conditions must hold at the same cost. Retraining leaks nothing by construction. An
    infinite tolerance asks nothing of the leakage, and is the only one allowed without it.
    """
    levels = grid("tolerances", tolerances)
    if unlearn.leakage is None and np.isfinite(levels).any():
        raise InputError("a leakage tolerance needs curves with a measured leakage")
    excess = run_means(unlearn.excess, seed)
    leakage = 0.0 if unlearn.leakage is None else run_means(unlearn.leakage, seed)
    columns = ((unlearn, np.where(leakage <= most, excess, np.inf)) for most in meeting(levels))
    return compare_columns(retrain, columns, grid("targets", targets), levels, "leakage", seed)


def grid(name: str, values: ArrayLike) -> Floats:
    """One axis of a diagram, checked."""
    points = frozen(np.atleast_1d(values))
    if points.ndim != 1 or points.size == 0 or np.isnan(points).any():
        raise InputError(f"{name} must be a non-empty list of numbers")
    return points


def run_means(values: Floats, seed: int) -> Floats:
    """The mean over runs in row 0, and the resampled means below it."""
    return np.vstack([values.mean(axis=0), resampled_means(values, seed)])


def compare_columns(
    retrain: CostCurves,
    columns: Iterable[tuple[CostCurves, Floats]],
    targets: Floats,
    levels: Floats,
    axis: Axis,
    seed: int,
) -> PhaseDiagram:
    """One column for each level: a method's curves, and the :func:`run_means` that count there."""
    t_retrain = first_passage(retrain.cost, run_means(retrain.excess, seed), targets)
    cells = []
    for arm, means in columns:
        t_unlearn = first_passage(arm.cost, means, targets)
        ratios = time_ratio(t_retrain, t_unlearn)
        no_interval = np.isnan(ratios[0]) | (min(arm.runs, retrain.runs) < 2)
        low, high = np.where(no_interval, np.nan, interval(ratios[1:]))
        cells.append((t_retrain[0], t_unlearn[0], low, high))
    return PhaseDiagram(targets, levels, axis, *map(frozen, np.stack(cells, axis=-1)))
