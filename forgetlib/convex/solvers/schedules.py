"""Step sizes and outputs for SGD, and the numbers of steps at which it is scored."""

import math
from dataclasses import dataclass

import numpy as np

from forgetlib.arrays import Floats, Ints
from forgetlib.convex.problems.problem import Problem
from forgetlib.convex.solvers.rules import UpdateRule
from forgetlib.convex.solvers.runner import Averaging
from forgetlib.errors import InputError, require_positive

SCHEDULES = ("decreasing", "horizon", "constant", "tuned")
TUNED_MULTIPLES = (0.3, 1, 3, 10, 30, 100)


@dataclass(frozen=True, eq=False)
class Plan:
    """Steps of size ``scale`` (one for all arms, or one each), over ``t + 1`` if ``decreasing``.

    One run yields every one of ``outputs``, of which at most one is an average. A ``rule``
    takes the place of SGD, and chooses its own steps.
    """

    scale: float | Floats
    decreasing: bool
    outputs: tuple[Averaging, ...]
    rule: UpdateRule | None = None


def decreasing_plan(problem: Problem) -> Plan:
    """Steps ``2 / (mu (t + 1))`` and the weighted average: the strongly convex rate."""
    return Plan(2 / problem.mu, True, ("weighted",))


def horizon_plan(problem: Problem, distances: Floats, steps: int) -> Plan:
    """Steps ``D / (L sqrt(T + 1))`` and the plain average: the convex rate from distance ``D``."""
    within_ball = np.minimum(distances, 2 * problem.radius)
    return Plan(within_ball / (problem.lipschitz * math.sqrt(steps + 1)), False, ("uniform",))


def constant_plan(problem: Problem, step: float) -> Plan:
    """One step size and the last iterate."""
    require_positive(step=step)
    if step > 1 / problem.mu:
        raise InputError(f"step must be at most 1/mu = {1 / problem.mu:.3g}, not {step}")
    return Plan(step, False, ("last",))


def tuned_family(problem: Problem, step: float) -> list[Plan]:
    """Multiples of ``step`` and the decreasing step, each with two outputs."""
    constant_plan(problem, step)
    outputs: tuple[Averaging, ...] = ("last", "weighted")
    sizes = [step * multiple for multiple in TUNED_MULTIPLES if step * multiple <= 1 / problem.mu]
    return [Plan(size, False, outputs) for size in sizes] + [Plan(2 / problem.mu, True, outputs)]


def log_steps(max_steps: int, per_decade: int) -> Ints:
    """Zero, then whole numbers evenly spaced in log up to ``max_steps``.

    >>> log_steps(50, 2).tolist()
    [0, 1, 3, 10, 32, 50]
    """
    powers = np.arange(math.ceil(per_decade * math.log10(max_steps))) / per_decade
    return np.unique(np.r_[0, np.rint(10**powers), max_steps].astype(np.int64))
