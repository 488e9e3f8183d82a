"""Full-batch descent to a verified distance from the optimum, using gradients alone."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import chain, islice
from typing import Protocol

import numpy as np

from forgetlib.arrays import Floats
from forgetlib.convex.problems.softmax_risk import GRADIENT_TOLERANCE
from forgetlib.errors import InputError

Map = Callable[[Floats], Floats]
Visit = tuple[Floats, Floats]
"""A point, and the full gradient at it."""

MOST_PASSES = 5000
_MEMORY = 30
_FAR = 0.5  # a move by this share of the weights' length outdates the curvature


class Risk(Protocol):
    """A ``mu``-strongly convex function whose gradient is ``smoothness``-Lipschitz."""

    @property
    def mu(self) -> float: ...

    @property
    def smoothness(self) -> float: ...

    def gradient(self, theta: Floats) -> Floats: ...

    def preconditioner(self, theta: Floats) -> Map:
        """A guess at the inverse Hessian. A poor one costs time, and nothing else."""


def descend_and_verify(risk: Risk, start: Floats, tolerance: float) -> Floats:
    """A point within ``tolerance`` of the minimiser, whatever ``start`` is."""
    visits = chain(
        islice(lbfgs(risk.gradient, start, risk.preconditioner), MOST_PASSES),
        nesterov(risk.gradient, start.size, risk.mu, risk.smoothness),
    )
    longest = risk.mu * tolerance
    return next(theta for theta, gradient in visits if np.linalg.norm(gradient) <= longest)


def nesterov(gradient: Map, dim: int, mu: float, smoothness: float) -> Iterator[Visit]:
    """Accelerated descent from 0, whose error shrinks by about ``1 - 1/root`` every two steps."""
    root = math.sqrt(smoothness / mu)
    theta = previous = np.zeros(dim)
    # Twice what exact arithmetic needs to reach the finest tolerance.
    for _ in range(math.ceil(4 * root * math.log(10 * root**2 / GRADIENT_TOLERANCE))):
        slope = gradient(theta)
        yield theta, slope
        stepped = theta - slope / smoothness
        theta, previous = stepped + (root - 1) / (root + 1) * (stepped - previous), stepped
    raise InputError(f"rounding error kept every check from passing at mu = {mu}")


def lbfgs(
    gradient: Map, start: Floats, preconditioner: Callable[[Floats], Map] | None = None
) -> Iterator[Visit]:
    """Limited-memory BFGS. It yields every point that it pays a pass for, so checks are free.

    SciPy's version compares values of the risk, whose rounding hides the last steps to a fine
    tolerance, and it takes no preconditioner.
    """
    theta, slope = start, gradient(start)
    yield theta, slope
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    anchor = None
    guess: Map = np.copy
    while True:
        if preconditioner and (anchor is None or _is_far(theta, anchor)):
            anchor, guess = theta, preconditioner(theta)
            history.clear()
        direction = -_inverse_hessian_times(slope, history, guess)
        if not direction @ slope < 0:
            return
        reached, new_slope = yield from _line_search(gradient, theta, slope, direction)
        move, change = reached - theta, new_slope - slope
        if not move @ change > 0:
            return
        history.append((move, change))
        theta, slope = reached, new_slope


def _is_far(theta: Floats, anchor: Floats) -> bool:
    return bool(np.linalg.norm(theta - anchor) > _FAR * np.linalg.norm(theta))


def _inverse_hessian_times(slope: Floats, history: Sequence[Visit], guess: Map) -> Floats:
    """The two-loop recursion, with ``guess`` rescaled to fit the latest step."""
    shares = []
    for move, change in reversed(history):
        shares.append(move @ slope / (move @ change))
        slope = slope - shares[-1] * change
    result = guess(slope)
    if history:
        move, change = history[-1]
        result = result * (move @ change / (change @ guess(change)))
    for (move, change), share in zip(history, reversed(shares), strict=True):
        result = result + (share - change @ result / (move @ change)) * move
    return result


def _line_search(
    gradient: Map, theta: Floats, slope: Floats, direction: Floats
) -> Generator[Visit, None, Visit]:
    """Find a step at which the risk has levelled off. By convexity its rate only rises."""
    initial = float(direction @ slope)
    step, low, high, low_rate, high_rate = 1.0, 0.0, math.inf, initial, math.inf
    while True:
        point = theta + step * direction
        slope = gradient(point)
        yield point, slope
        rate = float(direction @ slope)
        if 0.9 * initial <= rate <= -0.5 * initial:
            return point, slope
        if rate < 0:
            low, low_rate = step, rate
        else:
            high, high_rate = step, rate
        if math.isinf(high):
            step *= 4
        else:
            step = low + (high - low) * min(0.9, max(0.1, low_rate / (low_rate - high_rate)))
