"""The phase diagram: for each target and privacy level, both times, their ratio and its regime."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from forgetlib.arrays import Bools, Floats, frozen
from forgetlib.errors import InputError
from forgetlib.measure.curves import CostCurves
from forgetlib.measure.paired import PairedAudit
from forgetlib.measure.passage import MeanCurve, cost_before, jointly, meeting

REGIMES = ("solved", "trivial", "efficient", "inefficient", "unreached")
"""The measured regimes, from the loosest target to the tightest."""

UNDECIDED = "undecided"
Axis = Literal["kappa", "leakage"]
_LUCK = 2.0  # the factor that one or two runs cannot tell from chance


@dataclass(frozen=True, eq=False)
class PhaseDiagram:
    """Times and ratios, with a row for each of ``targets`` and a column for each of ``levels``.

    ``axis`` says whether the levels are values of kappa or leakage tolerances. An infinite time
    means "not reached".

    ``ratio_low`` and ``ratio_high`` are a 95% interval over runs, for one cell at a time. They are
    NaN if the ratio is undefined or a side has a single run. Each side's mean curve gets Student's
    band, and the interval holds the ratio of every pair of curves within the two bands' joint
    ellipse, as in Fieller's method. It is widened in five ways:

    - Runs can tie by luck, so a spread counts as no less than the spreads on both sides of it.
    - The upper edge allows for skew, and for a noisy curve's chance to pass at each cost.
    - Below ten runs, a time may also move by Student's interval for the runs' own log times.
    - Below fifty, it may move later still if the mean passes long after most runs, as it does
      after a sudden drop, and likewise sooner.
    - Two runs can agree everywhere by luck, so their interval spans at least a factor of two each
      way, and lets either side pass one measurement sooner.

    The interval takes the targets, the tuning and the measured costs as given. It assumes that the
    runs' scores, or else the logarithms of their times, are roughly normal. No interval from a few
    runs covers without such an assumption: if one run in five is of a slower kind, six runs show
    none in a quarter of all trials. So with runs of two kinds or strongly skewed ones, it can miss
    in 10 to 20% of trials below twenty runs, above all when the other side's runs hardly vary.
    """

    targets: Floats
    levels: Floats
    axis: Axis
    t_retrain: Floats
    t_unlearn: Floats
    ratio_low: Floats
    ratio_high: Floats
    _leeway: Floats | float = field(default=0.0, kw_only=True, repr=False)

    @property
    def ratio(self) -> Floats:
        """The complexity ratio; NaN in solved and unreached cells."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.t_retrain == 0, np.nan, self.t_unlearn / self.t_retrain)

    @property
    def regime(self) -> NDArray[np.str_]:
        """The name of each cell's regime."""
        retrain, unlearn = self.t_retrain, self.t_unlearn
        tests = [retrain == 0, unlearn == 0, unlearn < retrain, np.isfinite(retrain)]
        return np.select(tests, REGIMES[:-1], REGIMES[-1])

    @property
    def uncertain(self) -> Bools:
        """Cells whose interval spans 1 or, with one run, whose ratio is within a factor of two."""
        close = np.isnan(self.ratio_low) & (self.ratio > 1 / _LUCK) & (self.ratio < _LUCK)
        return close | (self.ratio_low < 1) & (self.ratio_high >= 1)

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


@dataclass(frozen=True, eq=False)
class RangedDiagram(PhaseDiagram):
    """A diagram from a few budgets, or from the rows of a log.

    Each time lies above the last cost that failed, ``t_retrain_above`` or ``t_unlearn_above``, and
    is at most the first that passed. A cell is ``trivial``, ``efficient`` or ``inefficient`` only
    if the two ranges stay apart for every pair of curves within the interval. If a side has fewer
    than three runs, they must be a factor of two apart. Otherwise the cell is ``undecided``.
    """

    t_retrain_above: Floats
    t_unlearn_above: Floats
    blind_from: float = field(default=np.inf, kw_only=True)
    """Above this kappa an audit would probably miss a leak, so a saving is ``undecided``."""

    @property
    def regime(self) -> NDArray[np.str_]:
        """The name of each cell's regime, or ``undecided``."""
        at_face_value = super().regime
        faster = self.t_unlearn + self._leeway <= meeting(self.t_retrain_above)
        slower = self.t_retrain + self._leeway <= meeting(self.t_unlearn_above)
        saving = np.isin(at_face_value, ("trivial", "efficient"))
        doubtful = saving & (~faster | (self.ratio_high >= 1) | (self.levels > self.blind_from))
        doubtful |= (at_face_value == "inefficient") & (~slower | (self.ratio_low < 1))
        return np.where(doubtful, UNDECIDED, at_face_value)

    @property
    def ratio_range(self) -> tuple[Floats, Floats]:
        """The least and the greatest ratio that the gaps between the costs allow."""
        with np.errstate(divide="ignore", invalid="ignore"):
            least = self.t_unlearn_above / self.t_retrain
            most = np.where(self.t_unlearn == 0, 0.0, self.t_unlearn / self.t_retrain_above)
        undefined = np.isnan(self.ratio)
        return np.where(undefined, np.nan, least), np.where(undefined, np.nan, most)

    def counts(self) -> dict[str, int]:
        """The number of cells in each regime, and of those that are undecided."""
        return super().counts() | {UNDECIDED: int((self.regime == UNDECIDED).sum())}

    def table(self) -> pd.DataFrame:
        """The columns of ``phase.csv``, the two ranges and, over kappa, which cells are blind."""
        names = ("t_retrain_above", "t_unlearn_above", "ratio_least", "ratio_most")
        ranges = (self.t_retrain_above, self.t_unlearn_above, *self.ratio_range)
        table = super().table().assign(**{n: r.ravel() for n, r in zip(names, ranges, strict=True)})
        undecided = table["regime"] == UNDECIDED
        # Where the gaps allow either verdict, a ratio would only show where the rows happen to be.
        either = undecided & (table["ratio_least"] < 1) & (table["ratio_most"] > 1)
        table.loc[either, ["ratio", "ratio_low", "ratio_high"]] = np.nan
        table.loc[undecided & np.isinf(table["ratio"]), "ratio"] = np.nan
        if self.axis == "kappa":
            table["too_few_seeds"] = table["kappa"] > self.blind_from
        return table


def phase_diagram(
    retrain: CostCurves,
    unlearn: Sequence[CostCurves],
    *,
    kappas: ArrayLike,
    targets: ArrayLike,
    seed: int = 0,
    paired: bool = False,
) -> PhaseDiagram:
    """Compare retraining with the curves of unlearning at each of ``kappas``.

    Set ``paired`` only if runs in the same row share their random numbers, as those of a
    :func:`~forgetlib.convex.sweep` do. No interval is random, so ``seed`` has no effect.

    >>> retrain = CostCurves([0, 10, 100], [[9.0, 1.0, 0.1]])
    >>> unlearn = CostCurves([0, 10, 100], [[1.0, 0.1, 0.1]])
    >>> phase_diagram(retrain, [unlearn], kappas=[1], targets=[0.1, 1]).regime.ravel().tolist()
    ['efficient', 'trivial']
    """
    levels = grid("kappas", kappas)
    if len(unlearn) != levels.size:
        raise InputError(f"there are {levels.size} kappas but {len(unlearn)} sets of curves")
    if paired and any(each.runs != retrain.runs for each in unlearn):
        raise InputError("paired curves must all have the same number of runs")
    columns = ((each.mean_excess, True) for each in unlearn)
    return _compare_columns(retrain.mean_excess, columns, targets, levels, "kappa", paired=paired)


def leakage_diagram(
    retrain: CostCurves,
    unlearn: CostCurves,
    *,
    tolerances: ArrayLike,
    targets: ArrayLike,
    seed: int = 0,
) -> PhaseDiagram:
    """Compare retraining with a method that must also keep its mean leakage within a tolerance.

    Both conditions must hold at the same cost, and a signed leakage counts by its size. Retraining
    leaks nothing by construction. An infinite tolerance asks nothing of the leakage, and is the
    only one allowed without it. The runs are not paired, and ``seed`` has no effect.
    """
    levels = grid("tolerances", tolerances)
    if not unlearn.mean_leakage and np.isfinite(levels).any():
        raise InputError("a leakage tolerance needs curves with a measured leakage")
    leakage = unlearn.mean_leakage.plausible() if unlearn.mean_leakage else 0.0
    columns = ((unlearn.mean_excess, leakage <= most) for most in meeting(levels))
    return _compare_columns(retrain.mean_excess, columns, targets, levels, "leakage")


@dataclass(frozen=True, eq=False)
class Audited:
    """One setting of a method: its cost, each seed's excess (``inf`` if diverged), its audit."""

    cost: float
    excess: Floats
    audit: PairedAudit


def audit_diagram(
    retrain: CostCurves | MeanCurve,
    settings: Sequence[Audited],
    *,
    kappas: ArrayLike,
    targets: ArrayLike,
    seed: int = 0,
) -> RangedDiagram:
    """Compare retraining with the cheapest of a method's settings that each kappa allows.

    A setting is allowed where its audit does not refute that kappa. So ``efficient`` here means
    "cheaper, and not refuted", and never "certified". Where one of the audits is blind, a saving
    is ``undecided``. Include doing nothing, at cost 0, to see the trivial regime. The runs are not
    paired, and ``seed`` has no effect.
    """
    ranked = sorted(settings, key=lambda one: one.cost)
    if not ranked or not all(np.size(one.excess) and 0 <= one.cost < np.inf for one in ranked):
        raise InputError("a diagram needs at least one setting, each with a cost and an excess")
    levels = grid("kappas", kappas)
    baseline = retrain.mean_excess if isinstance(retrain, CostCurves) else retrain
    method = MeanCurve.of([one.cost for one in ranked], [np.ravel(one.excess) for one in ranked])
    bounds = np.array([one.audit.kappa_max for one in ranked])
    columns = ((method, kappa <= bounds) for kappa in levels)
    diagram = _compare_columns(baseline, columns, targets, levels, "kappa")
    ranged = with_ranges(diagram, baseline.cost, method.cost)
    return replace(ranged, blind_from=first_blind([one.audit for one in ranked]))


def first_blind(audits: Collection[PairedAudit]) -> float:
    """The least ``blind_from``, if possible without the diverged settings, which win nowhere."""
    finished = [audit for audit in audits if not audit.diverged]
    return min(audit.blind_from for audit in finished or audits)


def with_ranges(
    diagram: PhaseDiagram, retrain_costs: ArrayLike, unlearn_costs: ArrayLike
) -> RangedDiagram:
    """Allow for the gaps between the rising costs at which each method was measured.

    >>> retrain, mine = CostCurves([0, 100], [[1, 0]]), CostCurves([0, 20], [[1, 0]])
    >>> diagram = phase_diagram(retrain, [mine], kappas=[1], targets=[0.5])
    >>> diagram.regime.item(), with_ranges(diagram, retrain.cost, mine.cost).regime.item()
    ('efficient', 'undecided')
    """
    return RangedDiagram(
        **vars(diagram),
        t_retrain_above=cost_before(diagram.t_retrain, retrain_costs),
        t_unlearn_above=cost_before(diagram.t_unlearn, unlearn_costs),
    )


def grid(name: str, values: ArrayLike) -> Floats:
    """One axis of a diagram, checked."""
    points = frozen(np.atleast_1d(values))
    if points.ndim != 1 or points.size == 0 or np.isnan(points).any():
        raise InputError(f"{name} must be a non-empty list of numbers")
    return points


def _compare_columns(
    retrain: MeanCurve,
    columns: Iterable[tuple[MeanCurve, Bools | bool]],
    targets: ArrayLike,
    levels: Floats,
    axis: Axis,
    *,
    paired: bool = False,
) -> PhaseDiagram:
    """One column for each level: a method's excess, and where it is allowed to count."""
    wanted, cells = grid("targets", targets), []
    ours = retrain.times(wanted)
    for method, allowed in columns:
        theirs = method.times(wanted, allowed)
        sides = (retrain, ours), (method, theirs)
        times = jointly(ours, theirs, [side.deviations_at(t[0]) for side, t in sides if paired])
        before = np.stack([cost_before(times[0], retrain.cost), cost_before(times[1], method.cost)])
        runs = min(retrain.fewest_runs, method.fewest_runs)
        cells.append((*times[:, 0], *_interval(times, before, runs), _leeway(times, before, runs)))
    *fields, leeway = map(frozen, np.stack(cells, axis=-1))
    return PhaseDiagram(wanted, levels, axis, *fields, _leeway=leeway)


@np.errstate(divide="ignore", invalid="ignore")
def _interval(times: Floats, before: Floats, runs: int) -> Floats:
    """The range of the plausible ratios. One that is undefined counts against both ends."""
    ratios, (ours, theirs) = times[1] / times[0], times[:, 0]
    if runs == 2:
        sooner = np.where((before > 0) & (times < np.inf), before, times)[:, 0]
        luck = ratios[0] / _LUCK, ratios[0] * _LUCK, theirs / sooner[0], sooner[1] / ours
        ratios = np.vstack([ratios, *luck])
    ends = np.fmax(ratios.min(axis=0), 0), np.fmin(ratios.max(axis=0), np.inf)
    return np.where((ours == 0) | np.isnan(ratios[0]) | (runs < 2), np.nan, ends)


@np.errstate(invalid="ignore")
def _leeway(times: Floats, before: Floats, runs: int) -> Floats:
    """How much of the gap between the two times' ranges the runs leave in doubt."""
    gaps = np.where(times[1, 0] < times[0, 0], before[0] - times[1], before[1] - times[0])
    luck = (_LUCK - 1) * times[:, 0].min(axis=0) if runs < 3 else 0.0
    return np.asarray(np.maximum(gaps[0] - gaps.min(axis=0), luck))
