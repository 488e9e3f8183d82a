"""Compiled SGD on the synthetic problem.

Coordinates do not interact. Each pair of a sloped and a kinked coordinate, in each arm, is one
lane, and the loop over lanes compiles to vector instructions. A lane counts in units of its arm's
step scale, so that the push of each step is the same number in every lane.
"""

import numpy as np

from forgetlib.arrays import Floats
from forgetlib.convex.problems.jit import kernel
from forgetlib.convex.problems.problem import Batch

_LANES_AT_ONCE = 512  # their state stays in the first-level cache
_STEPS_AT_ONCE = 4  # a lane's state stays in registers meanwhile
_STEPS_A_SCHEDULE = 1000


@kernel
def _schedule(batches: Batch, decays: Floats, weights: Floats, slope: float, mu: float) -> Floats:
    """For each step: the shrinkage, the sloped push, the kinked kick and the iterate's weight."""
    steps, size = batches.shape
    # Padding steps have size 0 and weight 0, so they change nothing.
    schedule = np.zeros((4, steps + -steps % _STEPS_AT_ONCE))
    shrinks, pushes, kicks, padded_weights = schedule[0], schedule[1], schedule[2], schedule[3]
    for example in range(size):
        for t in range(steps):
            pushes[t] += batches[t, example]
    for t in range(steps):
        shrinks[t], kicks[t], padded_weights[t] = mu * decays[t], slope * decays[t], weights[t]
        pushes[t] *= slope / size * decays[t]
    return schedule


@kernel
def _four(schedule: Floats, row: int, first: int) -> tuple[float, float, float, float]:
    values = schedule[row]
    return values[first], values[first + 1], values[first + 2], values[first + 3]


@kernel
def _advance_lanes(
    sloped: Floats,
    kinked: Floats,
    sloped_total: Floats,
    kinked_total: Floats,
    scales: Floats,
    schedule: Floats,
) -> None:
    for first in range(0, schedule.shape[1], _STEPS_AT_ONCE):
        shrinks, pushes = _four(schedule, 0, first), _four(schedule, 1, first)
        kicks, weights = _four(schedule, 2, first), _four(schedule, 3, first)
        for lane in range(scales.size):
            x, y = sloped[lane], kinked[lane]
            x_total, y_total = sloped_total[lane], kinked_total[lane]
            for t in range(_STEPS_AT_ONCE):
                kept = 1 - scales[lane] * shrinks[t]
                x = kept * x + pushes[t]
                y = kept * y - (np.copysign(kicks[t], y) if y != 0 else 0.0)
                x_total += weights[t] * x
                y_total += weights[t] * y
            sloped[lane], kinked[lane] = x, y
            sloped_total[lane], kinked_total[lane] = x_total, y_total


@kernel
def _to_lanes(theta: Floats, scales: Floats) -> Floats:
    """The sloped and the kinked lanes of ``theta[arms, dim]``."""
    arms, half = len(theta), theta.shape[1] // 2
    lanes = np.empty((2, arms * half))
    for side, arm, i in np.ndindex(2, arms, half):
        lanes[side, arm * half + i] = theta[arm, side * half + i] / scales[arm]
    return lanes


@kernel
def _from_lanes(lanes: Floats, scales: Floats, theta: Floats) -> None:
    arms, half = len(theta), theta.shape[1] // 2
    for side, arm, i in np.ndindex(2, arms, half):
        theta[arm, side * half + i] = lanes[side, arm * half + i] * scales[arm]


@kernel
def advance_synthetic(
    theta: Floats,
    total: Floats,
    batches: Batch,
    scales: Floats,
    decays: Floats,
    weights: Floats,
    slope: float,
    mu: float,
) -> None:
    """Take one SGD step a batch on ``theta[runs, arms, dim]``, adding each iterate to ``total``.

    Step ``t`` of an arm has size ``scales[arm] * decays[t]``, and its iterate ``weights[t]``.
    """
    lane_scales = scales.repeat(theta.shape[2] // 2)
    for run in range(len(theta)):
        now, summed = _to_lanes(theta[run], scales), _to_lanes(total[run], scales)
        for t in range(0, len(decays), _STEPS_A_SCHEDULE):
            end = t + _STEPS_A_SCHEDULE
            schedule = _schedule(batches[run, t:end], decays[t:end], weights[t:end], slope, mu)
            for first in range(0, len(lane_scales), _LANES_AT_ONCE):
                part = slice(first, first + _LANES_AT_ONCE)
                lanes = now[0][part], now[1][part], summed[0][part], summed[1][part]
                _advance_lanes(*lanes, lane_scales[part], schedule)
        _from_lanes(now, scales, theta[run])
        _from_lanes(summed, scales, total[run])
