"""Retraining and noise and fine-tune, run side by side under one of the four schedules."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from forgetlib.arrays import Floats, Ints
from forgetlib.convex.problems.problem import Problem
from forgetlib.convex.solvers import schedules
from forgetlib.convex.solvers.noise import unit_noise
from forgetlib.convex.solvers.rules import UpdateRule
from forgetlib.convex.solvers.runner import Averaging
from forgetlib.convex.solvers.schedules import Plan
from forgetlib.convex.solvers.simulate import Leg, Score, simulate
from forgetlib.errors import (
    MOST_JOBS,
    require_at_most,
    require_choice,
    require_count,
    require_positive,
)
from forgetlib.seeds import stream

RETRAINING = np.nan
"""In place of a kappa: the arm that starts from 0."""
# Beyond any memory already, and low enough that no array's size or cost overflows.
_MOST_RUNS = _LARGEST_BATCH = 10**8


@dataclass(frozen=True, eq=False, kw_only=True)
class Arms:
    """Arms that differ only in their start. ``kappas`` begins with :data:`RETRAINING`.

    Each is scored after each of ``steps``, by its excess unless ``score`` is given.
    """

    problem: Problem
    kappas: Floats
    sensitivity: float
    steps: Ints
    runs: int
    batch_size: int
    seed: int
    jobs: int | None = None
    progress: bool = False
    score: Score | None = None

    def __post_init__(self) -> None:
        require_positive(sensitivity=self.sensitivity)
        require_count(1, runs=self.runs, batch_size=self.batch_size, jobs=self._threads)
        require_at_most(MOST_JOBS, jobs=self.jobs or 1)
        require_at_most(_MOST_RUNS, runs=self.runs)
        require_at_most(_LARGEST_BATCH, batch_size=self.batch_size)

    def following(self, rule: UpdateRule, averaging: Averaging) -> Floats:
        """The scores ``(runs, arms, checkpoints)`` when every arm applies ``rule``."""
        with threadpool_limits(1):
            return self._scores(Plan(np.nan, False, (averaging,), rule))[:, 0]

    def under(self, schedule: str, step: float | None) -> Floats:
        """The scores ``(runs, arms, checkpoints)``."""
        require_choice(schedules.SCHEDULES, schedule=schedule)
        step = 1e-3 / self.problem.mu if step is None else step
        require_positive(step=step)
        # Threads divide the runs. BLAS must not divide a product too, or results would vary.
        with threadpool_limits(1):
            if schedule == "horizon":
                return self._horizon()
            if schedule == "tuned":
                return self._tuned(schedules.tuned_family(self.problem, step))
            if schedule == "constant":
                return self._scores(schedules.constant_plan(self.problem, step))[:, 0]
            return self._scores(schedules.decreasing_plan(self.problem))[:, 0]

    @property
    def _threads(self) -> int:
        return cpu_count() if self.jobs is None else self.jobs

    def _horizon(self) -> Floats:
        problem = self.problem
        retrain, unlearn = (replace(self, kappas=part) for part in np.split(self.kappas, [1]))
        with np.errstate(over="ignore"):  # the plan caps a distance at the ball's diameter
            distances = self.sensitivity * np.sqrt(1 + problem.dim * unlearn.kappas**2)
        parts = (
            retrain._scores(schedules.decreasing_plan(problem)),
            unlearn._scores(lambda horizon: schedules.horizon_plan(problem, distances, horizon)),
        )
        return np.concatenate(parts, axis=2)[:, 0]

    def _tuned(self, family: list[Plan]) -> Floats:
        """At each cost, each arm's best plan and output on tuning runs, scored on fresh runs.

        The first passage of that envelope is the best member's, so this also tunes for each target.
        """
        tuning_seed = int(stream(self.seed, "tuning").integers(2**62))
        tuning = replace(self, runs=max(2, self.runs // 4), seed=tuning_seed, score=None)
        excess = np.concatenate([tuning._scores(plan).mean(axis=0) for plan in family])
        best_plan, best_output = np.divmod(excess.argmin(axis=0), len(family[0].outputs))
        scores = np.empty((self.runs, *best_plan.shape))
        for index in np.unique(best_plan):
            # Only the arms and costs at which this plan won need to be run again.
            arm, checkpoint = np.nonzero(best_plan == index)
            used_arms, row = np.unique(arm, return_inverse=True)
            used_steps, column = np.unique(checkpoint, return_inverse=True)
            winners = replace(self, kappas=self.kappas[used_arms], steps=self.steps[used_steps])
            fresh = winners._scores(family[index])
            scores[:, arm, checkpoint] = fresh[:, best_output[arm, checkpoint], row, column]
        return scores

    def _scores(self, plan: Plan | Callable[[int], Plan]) -> Floats:
        """``(runs, outputs, arms, checkpoints)`` under a plan, or under one for each horizon."""
        noise = unit_noise(self.problem.dim, self.runs, self.seed)
        separate = callable(plan) or self.problem.varies_with_horizon
        groups = list(self.steps[:, None]) if separate else [self.steps]
        legs = [self._leg(plan, steps, noise) for steps in groups]
        results = simulate(
            legs, runs=self.runs, batch_size=self.batch_size, seed=self.seed, jobs=self._threads
        )
        hidden = None if self.progress else True  # None: hidden unless on a terminal
        bar = tqdm(results, total=self.runs, unit="run", leave=False, disable=hidden)
        return np.stack(list(bar))

    def _leg(self, plan: Plan | Callable[[int], Plan], steps: Ints, noise: Floats) -> Leg:
        horizon = int(steps[-1])
        problem = self.problem.at_horizon(horizon)
        optimum, deviations = problem.optimum, self.kappas[:, None] * self.sensitivity
        problem.excess(optimum)  # solves for the retain optimum once, before the threads start

        def starts(runs: range) -> Floats:
            noisy = optimum + deviations * noise[runs.start : runs.stop, None]
            return np.where(np.isnan(deviations), 0.0, noisy)

        chosen = plan(horizon) if callable(plan) else plan
        return Leg(problem, chosen, starts, steps, self.score or problem.excess)
