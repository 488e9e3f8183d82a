"""The chapter ``dimension``: how the regimes' boundaries move with the parameters and rows."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression
from scipy.special import stdtrit

from forgetlib.arrays import Floats, Ints, frozen
from forgetlib.convex.problems.problem import Problem
from forgetlib.convex.problems.softmax import Softmax
from forgetlib.convex.problems.synthetic import Linear, Synthetic
from forgetlib.convex.solvers.sweeps import Sweep, sweep
from forgetlib.data.random_features import random_features
from forgetlib.errors import InputError, require_choice, require_count, require_positive
from forgetlib.measure import first_passage, phase_diagram
from forgetlib.measure.passage import TAIL
from forgetlib.seeds import stream
from forgetlib.theory import Setting, proved_diagram

_SEARCHED_KAPPAS = np.geomspace(1e-4, 1e6, 2001)  # neighbours are about 1% apart
_RESAMPLES = 1000


@dataclass(frozen=True)
class Exponent:
    """A fitted exponent and its 95% interval over runs; NaN if it cannot be fitted."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "not measured"
        text = f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"
        return text.replace("-", "−").replace("inf", "∞")

    def allows(self, value: float) -> bool:
        """Whether the interval holds ``value``."""
        return self.low <= value <= self.high


@dataclass(frozen=True, eq=False)
class Boundary:
    """The kappa at which a regime ends on each problem, with a 95% interval, and its power law.

    ``kappa`` is NaN where the regime does not end within the values swept, and the fit leaves
    those problems out. ``in_rows`` is NaN unless the number of rows was varied.
    """

    kappa: Floats
    low: Floats
    high: Floats
    in_dim: Exponent
    in_rows: Exponent


@dataclass(frozen=True, eq=False)
class Scaling:
    """One sweep over kappa for each problem, whose size is in ``dims`` and ``rows``.

    ``rows`` is ``None`` for a problem with endless data. Where a method takes ``excess``, it is
    one target, or one for each problem. See :doc:`/book/dimension`.
    """

    dims: Floats
    rows: Floats | None
    sweeps: tuple[Sweep, ...]
    seed: int

    def boundary(self, regime: str, *, excess: ArrayLike, gamma: float = 1.0) -> Boundary:
        """Where a regime ends as kappa grows: ``trivial``, or ``efficient`` (ratio below gamma)."""
        require_choice(("trivial", "efficient"), regime=regime)
        require_positive(gamma=gamma)
        share = 0.0 if regime == "trivial" else gamma
        pairs = zip(self.sweeps, self._targets(excess), strict=True)
        kappas = np.array([_last_kappa(one, share, target, self.seed) for one, target in pairs]).T
        found, runs = np.isfinite(kappas[0]), self.sweeps[0].retrain.runs
        sizes = np.log([self.dims] if self.rows is None else [self.dims, self.rows])
        design = np.column_stack([np.ones(found.sum()), sizes.T[found]])
        exponents = [Exponent(np.nan, np.nan, np.nan)] * 2
        if found.any() and np.linalg.matrix_rank(design) == design.shape[1]:
            slopes = (np.linalg.pinv(design) @ np.log(kappas[:, found]).T)[1:]
            fitted = [Exponent(float(row[0]), *_interval(row, runs)) for row in slopes]
            exponents[: len(slopes)] = fitted
        ends = np.exp([_interval(row, runs) for row in np.log(kappas.T)]).T
        low, high = np.where(found, ends, np.nan)
        return Boundary(frozen(kappas[0]), frozen(low), frozen(high), *exponents)

    def ratios(self, *, kappa: float, excess: ArrayLike) -> "Ratios":
        """Each problem's complexity ratio at the swept value nearest to ``kappa``."""
        require_positive(kappa=kappa)
        if self.rows is None:
            raise InputError("ratios against d/n need problems with a number of rows")
        column = int(np.abs(np.log(self.sweeps[0].kappas / kappa)).argmin())
        level = float(self.sweeps[0].kappas[column])
        cells = [
            phase_diagram(one.retrain, [one.unlearn[column]], kappas=level, targets=e, paired=True)
            for one, e in zip(self.sweeps, self._targets(excess), strict=True)
        ]
        values = np.array([[c.ratio, c.ratio_low, c.ratio_high] for c in cells])[:, :, 0, 0]
        return Ratios(self.dims, self.rows, level, *map(frozen, values.T))

    def _targets(self, excess: ArrayLike) -> Floats:
        targets = np.asarray(excess, dtype=np.float64)
        if targets.shape not in ((), self.dims.shape) or not (targets > 0).all():
            raise InputError(f"excess must be one positive number, or {len(self.dims)} of them")
        return np.broadcast_to(targets, self.dims.shape)


@dataclass(frozen=True, eq=False)
class Ratios:
    """The complexity ratio of each problem at one kappa, with a 95% interval."""

    dims: Floats
    rows: Floats
    kappa: float
    ratio: Floats
    low: Floats
    high: Floats

    def scatter(self, power: float) -> float:
        """The root-mean-square gap between the ratios and the best rising curve in ``d / n^power``.

        It is 0 for a perfect collapse. Problems whose ratio is not finite are left out.
        """
        known = np.isfinite(self.ratio)
        if not known.any():
            return float("nan")
        position = np.round(np.log(self.dims / self.rows**power), 9)[known]
        _, group, counts = np.unique(position, return_inverse=True, return_counts=True)
        means = np.bincount(group, self.ratio[known]) / counts
        curve = isotonic_regression(means, weights=counts).x
        return float(np.sqrt(np.mean((self.ratio[known] - curve[group]) ** 2)))


def scale_synthetic(
    dims: Sequence[int], *, kappas: ArrayLike, runs: int = 20, max_steps: int = 1000, seed: int = 0
) -> Scaling:
    """Noise and fine-tune on the synthetic problem, in each of ``dims`` dimensions.

    >>> result = scale_synthetic([8, 32, 128], kappas=np.geomspace(1e-3, 1, 10), max_steps=1)
    >>> round(result.boundary("trivial", excess=0.1).in_dim.value, 1)
    -0.5
    """
    return _scale([Synthetic(dim=dim) for dim in dims], kappas, runs, max_steps, seed)


def scale_linear(
    setting: Setting,
    dims: Sequence[int],
    *,
    kappas: ArrayLike,
    runs: int,
    max_steps: int,
    seed: int,
) -> Scaling:
    """Noise and fine-tune on the linear family, with ``setting``'s constants in each of ``dims``.

    Every sign has mean 1/2, and the forget point pulls straight against them.
    """
    problems = [
        Linear(
            np.full(dim, 0.5),
            forget_point=np.full(dim, -(dim**-0.5)),
            forget_fraction=setting.forget_fraction,
            lipschitz=setting.lipschitz,
            mu=setting.mu,
        )
        for dim in dims
    ]
    return _scale(problems, kappas, runs, max_steps, seed)


def proved_boundaries(
    setting: Setting, dims: Sequence[int], *, excess: float
) -> tuple[Floats, Floats]:
    """For each of ``dims``, the last kappa with a proved saving and the first proved inefficient.

    They are for regularised losses under the Gaussian guarantee, and NaN where none is found.
    """

    def first(dim: int, regimes: Collection[str]) -> int:
        def reached(kappa: float) -> bool:
            cell = proved_diagram(
                replace(setting, dim=dim),
                kappas=[kappa],
                targets=[excess],
                delta=1e-5,  # names one budget on the curve, all of which is asked for
                regularised=True,
                gaussian=True,
            )
            return cell.regime.item() in regimes

        return bisect_left(_SEARCHED_KAPPAS, True, key=reached)

    padded = np.r_[np.nan, _SEARCHED_KAPPAS, np.nan]
    saving = [first(dim, ("undecided", "inefficient")) for dim in dims]
    return padded[saving], padded[[first(dim, ("inefficient",)) + 1 for dim in dims]]


def _scale(
    problems: Sequence[Problem], kappas: ArrayLike, runs: int, max_steps: int, seed: int
) -> Scaling:
    levels = _rising(kappas, len(problems))
    sweeps = (
        sweep(problem, kappas=levels, targets=problem.e0, runs=runs, max_steps=max_steps, seed=seed)
        for problem in problems
    )
    return Scaling(frozen([problem.dim for problem in problems]), None, tuple(sweeps), seed)


def scale_table(
    features: Floats,
    labels: Ints,
    *,
    widths: Sequence[int],
    rows: Sequence[int],
    kappas: ArrayLike,
    runs: int = 8,
    max_steps: int = 500,
    seed: int = 0,
) -> Scaling:
    """Forget one row of a table, for each number of ``rows`` and each width of random features.

    The smaller tables are parts of the larger ones, and all forget the same row. Both methods are
    ``tuned``, with batches of 32.
    """
    levels = _rising(kappas, len(widths) * len(rows))
    for count in rows:
        require_count(2, rows=count)
        if count > len(labels):
            raise InputError(f"rows must be at most the table's {len(labels)}, not {count}")
    order = stream(seed, "subsets").permutation(len(labels))
    sizes, sweeps = [], []
    for width in widths:
        mapped = random_features(features[order], width, seed=seed)
        for count in rows:
            problem = Softmax(mapped[:count], labels[order[:count]], forget=[0])
            sizes.append((problem.dim, count))
            result = sweep(
                problem,
                kappas=levels,
                targets=problem.e0,
                schedule="tuned",
                runs=runs,
                max_steps=max_steps,
                batch_size=32,
                seed=seed,
            )
            sweeps.append(result)
    dims, counts = np.transpose(sizes)
    return Scaling(frozen(dims), frozen(counts), tuple(sweeps), seed)


def _rising(kappas: ArrayLike, problems: int) -> Floats:
    levels = np.unique(np.asarray(kappas, dtype=np.float64))
    if levels.size < 2 or not (levels > 0).all() or problems == 0:
        raise InputError("a boundary needs at least one size and two positive values of kappa")
    return levels


def _last_kappa(result: Sweep, share: float, target: float, seed: int) -> Floats:
    """Where the least excess within a share of retraining's time first exceeds the target.

    Entry 0 is for the mean over runs and the others for resamples. Between two values of kappa the
    excess is taken to follow a power law.
    """
    runs = result.retrain.runs
    drawn = stream(seed, "bootstrap").multinomial(runs, np.full(runs, 1 / runs), size=_RESAMPLES)
    shares = np.vstack([np.ones(runs), drawn]) / runs

    def means(excess: Floats) -> Floats:
        diverged = np.isinf(excess)
        return np.where(shares @ diverged > 0, np.inf, shares @ np.where(diverged, 0.0, excess))

    cost = result.retrain.cost
    t_retrain = first_passage(cost, means(result.retrain.excess), [target])
    allowed = np.tile(t_retrain > 0, len(cost))
    if share == 0:
        allowed &= cost == 0
    else:
        allowed &= np.isfinite(t_retrain) & (cost < share * t_retrain)
    least = [np.where(allowed, means(one.excess), np.inf).min(axis=1) for one in result.unlearn]
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps, logs = np.log(np.transpose(least) / target), np.log(result.kappas)
        after = (gaps > 0).argmax(axis=1)
        below, above = (gaps[np.arange(len(gaps)), index] for index in (after - 1, after))
        crossing = logs[after - 1] + (logs[after] - logs[after - 1]) * below / (below - above)
    return np.asarray(np.exp(np.where(after > 0, crossing, np.nan)))


def _interval(estimates: Floats, runs: int) -> tuple[float, float]:
    """Student's interval around entry 0, with the standard error that the resamples give it.

    Their percentiles would be too narrow for a few runs. It has no ends if there is only one run,
    or if more than a tail of the resamples lost the boundary.
    """
    kept = estimates[1:][np.isfinite(estimates[1:])]
    if runs < 2 or kept.size < (1 - TAIL) * _RESAMPLES:
        return -np.inf, np.inf
    reach = stdtrit(runs - 1, 1 - TAIL) * kept.std() * np.sqrt(runs / (runs - 1))
    return float(estimates[0] - reach), float(estimates[0] + reach)
