"""Retraining against noise and fine-tune, for a range of kappa, under one of four schedules."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from forgetlib.arrays import Floats
from forgetlib.convex.problems.problem import Problem
from forgetlib.convex.solvers.arms import RETRAINING, Arms
from forgetlib.convex.solvers.noise import checked_kappas
from forgetlib.convex.solvers.rules import UpdateRule
from forgetlib.convex.solvers.runner import Averaging
from forgetlib.convex.solvers.schedules import log_steps
from forgetlib.errors import InputError, require_at_most, require_count
from forgetlib.measure import CostCurves, PhaseDiagram, phase_diagram
from forgetlib.measure.diagram import grid

_MOST_STEPS = 10**10  # times the largest batch, it still fits a 64-bit count


@dataclass(frozen=True, eq=False)
class Sweep:
    """The cost curves of retraining and of unlearning at each kappa, and their diagram."""

    retrain: CostCurves
    unlearn: tuple[CostCurves, ...]
    diagram: PhaseDiagram

    @property
    def kappas(self) -> Floats:
        """The noise multiplier of each unlearning arm."""
        return self.diagram.levels


def sweep(
    problem: Problem,
    *,
    kappas: ArrayLike,
    targets: ArrayLike,
    schedule: str = "horizon",
    runs: int = 20,
    max_steps: int = 10_000,
    step: float | None = None,
    batch_size: int = 1,
    sensitivity: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = False,
    rule: UpdateRule | None = None,
    averaging: Averaging = "last",
) -> Sweep:
    """Measure the phase diagram of Algorithm 2 against SGD from 0. All arms share their samples.

    :param schedule: ``decreasing``, ``horizon``, ``constant`` or ``tuned``; see
        :doc:`/book/reference/phase`.
    :param step: the ``constant`` step, and the unit of the ``tuned`` family; ``0.001 / mu`` if
        left out.
    :param sensitivity: scales the noise in place of the problem's proved bound. The result is then
        not certified.
    :param jobs: threads; one a core if left out. The result does not depend on it.
    :param progress: show a bar if the error stream is a terminal.
    :param rule: an :class:`UpdateRule` that both methods apply in place of SGD. It chooses its own
        steps, so give no ``schedule`` or ``step`` with it.
    :param averaging: what a run of ``rule`` returns, as in :func:`run`.

    >>> from forgetlib.convex import Synthetic
    >>> result = sweep(Synthetic(), kappas=[0.01], targets=[1e-2, 1], max_steps=10_000)
    >>> result.diagram.regime.ravel().tolist()
    ['efficient', 'trivial']
    """
    require_count(1, max_steps=max_steps)
    require_at_most(_MOST_STEPS, max_steps=max_steps)
    if rule is None and averaging != "last":
        raise InputError("averaging applies only to a rule: a schedule has its own output")
    if rule is not None and (schedule != "horizon" or step is not None):
        raise InputError("a rule chooses its own steps: give no schedule or step with it")
    levels, wanted = checked_kappas(kappas), grid("targets", targets)
    # Where each horizon needs a run of its own, a finer grid would cost proportionally more.
    separate = problem.varies_with_horizon or (rule is None and schedule == "horizon")
    steps = log_steps(max_steps, 10 if separate else 20)
    arms = Arms(
        problem=problem,
        kappas=np.r_[RETRAINING, levels],
        sensitivity=problem.sensitivity if sensitivity is None else sensitivity,
        steps=steps,
        runs=runs,
        batch_size=batch_size,
        seed=seed,
        jobs=jobs,
        progress=progress,
    )
    excess = arms.under(schedule, step) if rule is None else arms.following(rule, averaging)
    retrain, *unlearn = (CostCurves(steps * batch_size, arm) for arm in excess.swapaxes(0, 1))
    diagram = phase_diagram(retrain, unlearn, kappas=levels, targets=wanted, seed=seed)
    return Sweep(retrain, tuple(unlearn), diagram)
