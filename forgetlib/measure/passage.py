"""The least cost at which a mean curve meets a target, and the costs that its runs also allow."""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import grey_closing
from scipy.special import stdtrit

from forgetlib.arrays import Bools, Floats, frozen

# The mean of three runs that each score 0.1 is a last digit above 0.1, yet it meets that target.
_ROUNDING = 1e-12
TAIL = 0.025
_NEIGHBOURS = 5  # a dip in the spread that is narrower than so many costs is taken for luck
_FEW_RUNS, _MANY_RUNS = 10, 50
_STEPS = 16  # from the top of a band to its bottom
_SHIFTS = np.cos(np.linspace(0, np.pi, _STEPS + 1)).round(12)[:, None]


def meeting(targets: ArrayLike) -> Floats:
    """The largest values that count as meeting ``targets``."""
    wanted = np.asarray(targets, dtype=np.float64)
    return wanted + _ROUNDING * np.abs(wanted)


def first_passage(cost: ArrayLike, values: ArrayLike, targets: ArrayLike) -> Floats:
    """The least cost at which ``values`` is at most each target; ``inf`` if it never is.

    The last axis of ``values`` runs along ``cost``; in the result it runs along ``targets``.
    Nothing is interpolated. Average over runs first: a mean of hitting times is another quantity.

    >>> first_passage([0, 10, 100], [1.0, 0.2, 0.3], [2.0, 0.25, 0.1])
    array([ 0., 10., inf])
    """
    times = np.append(np.asarray(cost, dtype=np.float64), np.inf)
    best, keys = np.negative(values, dtype=np.float64), -meeting(targets)
    np.maximum.accumulate(np.fmax(best, -np.inf, out=best), axis=-1, out=best)  # NaN meets none
    found = [row.searchsorted(keys) for row in best.reshape(-1, times.size - 1)]
    return np.asarray(times[np.array(found)]).reshape(best.shape[:-1] + keys.shape)


def cost_before(times: Floats, costs: ArrayLike) -> Floats:
    """The last of the rising ``costs`` below each time, or else 0."""
    return frozen(np.append(0.0, costs)[np.searchsorted(costs, times)])


class MeanCurve:
    """The mean of several runs' scores at each cost, with its standard error.

    ``blocks`` gives the scores some rows at a time, twice over. NaN marks an absent run. A diverged
    one makes the mean infinite, and the others still give the band its lower edge.
    """

    def __init__(self, cost: Floats, blocks: Callable[[], Iterable[Floats]]) -> None:
        self.cost, self._blocks = cost, blocks
        self.runs, finite, total, squares = np.zeros((4, cost.size))
        with np.errstate(over="ignore"):
            for block in blocks():
                self.runs += (~np.isnan(block)).sum(axis=0)
                finite += (known := np.isfinite(block)).sum(axis=0)
                total += block.sum(axis=0, where=known)
            self._centre = np.where(finite > 0, total / np.maximum(finite, 1), np.inf)
            for block in blocks():
                squares += np.square(_deviations(block, self._centre)).sum(axis=0)
        self.mean = frozen(np.where(finite == self.runs, self._centre, np.inf))
        self.error = np.sqrt(squares / np.maximum(finite * (finite - 1), 1))
        self.fewest_runs = int(self.runs.min())
        self._freedom = np.maximum(self.runs - 1, 1)

    @classmethod
    def of(cls, costs: ArrayLike, samples: Sequence[Floats]) -> "MeanCurve":
        """From a sample of any size for each of ``costs``, which must not fall."""
        scores = (np.where(np.isfinite(sample), sample, np.inf) for sample in samples)
        block = np.array(list(zip_longest(*scores, fillvalue=np.nan)))
        return cls(frozen(costs), lambda: [block])

    def band(self) -> tuple[Floats, Floats]:
        """Student's 95% interval at each cost."""
        reach = self._student(1, TAIL) * self.error
        return self._centre - reach, self.mean + reach

    def plausible(self) -> Floats:
        """The mean in row 0. Below it, curves from the band's upper edge to its lower one."""
        padded = np.pad(self.error, _NEIGHBOURS)
        error = grey_closing(padded, (_NEIGHBOURS,))[_NEIGHBOURS:-_NEIGHBOURS]
        down = self._student(1, TAIL)
        # The upper edge gets half a tail, as errors are skewed upwards. Each cost is also a chance
        # to pass by luck; where those are independent, so are the neighbouring spreads.
        up = np.maximum(self._student(1, TAIL / 2), self._student(_NEIGHBOURS, TAIL / error.size))
        with np.errstate(over="ignore", invalid="ignore"):
            above = self.mean + _SHIFTS[: _STEPS // 2 + 1] * (up * error)
            below = self._centre + _SHIFTS[_STEPS // 2 + 1 :] * (down * error)
        return np.vstack([self.mean, above, below])

    def times(self, targets: Floats, allowed: ArrayLike = True) -> Floats:
        """When each plausible curve first meets each target, at a cost that is ``allowed``."""
        cost, curves = self.cost, self.plausible()
        curves[~(allowed := np.broadcast_to(allowed, curves.shape))] = np.inf
        times = first_passage(cost, curves, targets)
        if 1 < self.fewest_runs < _MANY_RUNS and cost[-1] > 0:
            moved = times[0] * np.exp(_SHIFTS * self._reach(times[0], targets, allowed[0]))
            later = np.maximum(times[1:], cost[cost.searchsorted(moved, side="right") - 1])
            sooner = np.minimum(times[1:], np.append(cost, np.inf)[cost.searchsorted(moved)])
            times[1:] = np.where(_SHIFTS > 0, later, sooner)
        return times

    def deviations_at(self, times: Floats) -> Floats:
        """Each run's distance from the mean at each of ``times``, or else at the last cost."""
        at = self.cost.searchsorted(times).clip(max=self.cost.size - 1)
        return _deviations(np.vstack([block[:, at] for block in self._blocks()]), self.mean[at])

    def _reach(self, times: Floats, targets: Floats, allowed: Bools) -> Floats:
        """How far the logarithm of the mean's ``times`` may move, for each of the shifts.

        Where a curve drops suddenly, a few runs' scores are far from normal, but their own times
        are not, so those get Student's interval. If the mean passes well after the typical run, or
        well before, its time is a far quantile of theirs, which a sample puts too near the centre.
        """
        cost, runs, own = self.cost, self.fewest_runs, []
        for scores in self._blocks():
            for_good = np.fmax.accumulate(scores[:, ::-1], axis=1)[:, ::-1]  # noise passes early
            own.append(first_passage(cost, np.where(allowed, [scores, for_good], np.inf), targets))
        ends = cost[cost > 0][0], cost[-1]
        first, last = np.log(np.hstack(own)[:, :runs].clip(*ends))
        failed, passed = np.log(np.clip([cost_before(times, cost), times], *ends))
        beyond = np.where(_SHIFTS > 0, failed - last.mean(axis=0), first.mean(axis=0) - passed)
        beyond = beyond.clip(0, spread := first.std(axis=0, ddof=1))
        doubt = 2 * beyond + (spread if runs < _FEW_RUNS else beyond)
        return np.asarray(-stdtrit(runs - 1, TAIL) * doubt / np.sqrt(runs))

    def _student(self, pooled: int, tail: float) -> Floats:
        freedoms, index = np.unique(pooled * self._freedom, return_inverse=True)
        return np.asarray(-stdtrit(freedoms, tail)[index])


def jointly(ours: Floats, theirs: Floats, deviations: Sequence[Floats] = ()) -> Floats:
    """Both sides' :meth:`MeanCurve.times`, in pairs around the ellipse of their joint error.

    Errors with correlation ``cos(a)`` trace it as ``cos(x)`` and ``cos(x + a)``. The correlation is
    0 without the two sides' ``deviations``, and else a standard error below what those show.
    """
    correlation = np.zeros(ours.shape[1])
    if deviations:
        with np.errstate(all="ignore"):
            directions = np.array(deviations) / np.linalg.norm(deviations, axis=1, keepdims=True)
            # Identical runs must give exactly 1, however the processor rounds this sum.
            seen = np.nan_to_num(directions.prod(axis=0).sum(axis=0)).round(12).clip(-1, 1)
            doubted = np.tanh(np.arctanh(seen) - 1 / np.sqrt(np.float64(len(deviations[0]) - 3)))
        correlation = np.minimum(seen, np.fmax(doubted, 0))
    turn = np.ceil(np.arccos(correlation) / np.pi * _STEPS).astype(int)
    angles = np.arange(2 * _STEPS)[:, None] + np.stack([np.zeros_like(turn), turn])[:, None]
    rows = 1 + np.abs((angles + _STEPS) % (2 * _STEPS) - _STEPS)  # where _SHIFTS has that cosine
    times = np.stack([ours, theirs])
    return np.concatenate([times[:, :1], np.take_along_axis(times, rows, axis=1)], axis=1)


def _deviations(scores: Floats, centre: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.where(np.isfinite(scores), scores - centre, 0.0)
