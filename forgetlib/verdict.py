"""One budget and one target: add noise, noise and fine-tune, or retrain?"""

import math
import textwrap
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from forgetlib import theory
from forgetlib.convex import Experiment, Softmax, Sweep
from forgetlib.convex.solvers.arms import RETRAINING, Arms
from forgetlib.errors import InputError, require_fraction, require_positive
from forgetlib.moved import keep_old_names

__all__ = ["Arm", "Standing", "Verdict", "decide"]  # noqa: F822 (Arm is Standing's old name)

_ACTIONS = {
    "solved": "retrain",
    "trivial": "add noise",
    "efficient": "noise and fine-tune",
    "inefficient": "retrain",
    "unreached": "undecided",
}
_PROVED = {
    "solved": "the untrained model meets this target on every loss of the class",
    "trivial": "noise alone meets this target on every loss of the class",
    "efficient": "in the worst case, unlearning is faster than retraining",
    "inefficient": "in the worst case, unlearning saves at most a constant factor",
    "undecided": "the worst-case bounds are too far apart to say which is faster",
}
_WEAK_EPSILON = 10
_WRAP = textwrap.TextWrapper(100, break_on_hyphens=False).fill


@dataclass(frozen=True, kw_only=True)
class Standing:
    """Where one method stands when it first meets the target, or else after its longest run.

    ``Arm`` is an older name for this class.
    """

    cost: float
    """Per-example gradients to the target; infinite if it was not reached."""
    excess: float
    """The mean excess risk."""
    accuracy: float | None
    """The mean accuracy on the retained rows; ``None`` if the problem has no labels."""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What was measured on one problem, beside what is proved for the worst of its class.

    Printing it gives the report of ``forgetlib phase``. The ratio, its 95% interval and the regime
    are those of a cell of :class:`~forgetlib.measure.PhaseDiagram`.
    """

    epsilon: float
    delta: float
    excess: float
    retrain: Standing
    unlearn: Standing
    ratio: float
    ratio_low: float
    ratio_high: float
    regime: str
    optimum_accuracy: float | None
    """The accuracy of the retain optimum on the retained rows."""
    proved: theory.Bounds

    @property
    def action(self) -> str:
        """``add noise``, ``noise and fine-tune``, ``retrain``, or else ``undecided``."""
        return _ACTIONS[self.regime]

    @property
    def reason(self) -> str:
        """The measured grounds for :attr:`action`, and how sure they are."""
        if self.regime == "solved":
            return "The untrained model already meets the target, so retraining costs nothing."
        if self.regime == "unreached":
            return "Neither method met the target: allow more steps, tune them, or loosen it."
        unlearning, retraining = (
            f"takes {arm.cost:,.0f} gradients"
            if arm.cost < math.inf
            else "did not reach the target"
            for arm in (self.unlearn, self.retrain)
        )
        if self.regime == "trivial":
            unlearning = "meets the target by noise alone, with 0 gradients"
        interval = f"95% interval {self.ratio_low:.3g} to {self.ratio_high:.3g}"
        if math.isnan(self.ratio_low):
            interval = "one run gives no interval"
        elif 0 < self.ratio_low == self.ratio_high < math.inf:
            interval += ", finer than the spacing of the scores"
        close = " That is too close to call." if self.ratio_low < 1 <= self.ratio_high else ""
        return (
            f"Unlearning {unlearning}; retraining {retraining}. "
            f"The ratio is {self.ratio:.3g} ({interval}).{close}"
        )

    @property
    def guarantee(self) -> str:
        """What is proved at this point, and a warning if the budget is too weak to mean much."""
        weak = (
            " An epsilon this large promises almost nothing."
            if self.epsilon > _WEAK_EPSILON
            else ""
        )
        return (
            f"Noise with kappa = {self.proved.kappa:.4g} certifies ({self.epsilon:g}, "
            f"{self.delta:g})-unlearning, with or without fine-tuning.{weak} "
            f"On cost, {_PROVED[self.proved.regime]}."
        )

    def table(self) -> pd.DataFrame:
        """A row for each method: its measured cost, excess and accuracy, and its proved costs."""
        proved, arms = self.proved, (self.retrain, self.unlearn)
        columns = {
            "cost": [arm.cost for arm in arms],
            "excess": [arm.excess for arm in arms],
            "accuracy": [math.nan if arm.accuracy is None else arm.accuracy for arm in arms],
            "proved_lower": [float(proved.retrain_lower), float(proved.unlearn_lower)],
            "proved_upper": [float(proved.retrain_upper), float(proved.unlearn_upper)],
        }
        return pd.DataFrame(columns, index=pd.Index(["retraining", "unlearning"], name="method"))

    def __str__(self) -> str:
        proved = self.proved
        rows = [
            ("", "measured cost", "excess", "accuracy", "proved worst-case cost"),
            _row("retraining", self.retrain, proved.retrain_lower, proved.retrain_upper),
            _row("unlearning", self.unlearn, proved.unlearn_lower, proved.unlearn_upper),
        ]
        accuracy = "This problem has no labels, so no accuracy."
        if self.optimum_accuracy is not None:
            accuracy = (
                "Accuracy is on the retained rows, where the exact optimum scores "
                f"{self.optimum_accuracy:.1%}."
            )
        return "\n".join(
            [
                f"Verdict at epsilon {self.epsilon:g}, delta {self.delta:g}, "
                f"excess {self.excess:g}: {self.action}",
                *("{:<10}  {:>13}  {:>9}  {:>8}  {}".format(*row) for row in rows),
                _WRAP(f"Measured ({self.regime}): {self.reason} {accuracy}"),
                _WRAP(f"Proved ({proved.regime}): {self.guarantee}"),
            ]
        )


def decide(
    experiment: Experiment, *, epsilon: float, delta: float, excess: float, jobs: int | None = None
) -> Verdict:
    """Run both methods with the noise that exactly certifies the budget (:doc:`/book/your_data`).

    The point need not lie on the experiment's grid. Its schedule, runs and seed are used.

    >>> from dataclasses import replace
    >>> from forgetlib.convex import synthetic_experiment
    >>> experiment = replace(synthetic_experiment(), max_steps=1000)
    >>> decide(experiment, epsilon=1, delta=1e-5, excess=0.1).action
    'retrain'
    """
    require_point(epsilon=epsilon, delta=delta, excess=excess)
    if experiment.sensitivity is not None:
        raise InputError("a verdict needs certified noise: leave the sensitivity unset")
    problem = experiment.problem
    proved = theory.bounds(theory.Setting.of(problem), epsilon=epsilon, delta=delta, excess=excess)
    result = experiment.run(kappas=[proved.kappa], targets=[excess], jobs=jobs)
    cell = result.diagram
    best = None
    if isinstance(problem, Softmax):
        best = problem.retain_risk.accuracy(problem.retain_optimum)
    return Verdict(
        epsilon=epsilon,
        delta=delta,
        excess=excess,
        retrain=_standing(experiment, result, 0, jobs),
        unlearn=_standing(experiment, result, 1, jobs),
        ratio=cell.ratio.item(),
        ratio_low=cell.ratio_low.item(),
        ratio_high=cell.ratio_high.item(),
        regime=cell.regime.item(),
        optimum_accuracy=best,
        proved=proved,
    )


def require_point(*, epsilon: float, delta: float, excess: float) -> None:
    """Check a verdict's point, which a caller may want to do before reading a large file."""
    require_positive(epsilon=epsilon, excess=excess)
    require_fraction(delta=delta)


def _row(name: str, arm: Standing, lower: int, upper: int) -> tuple[str, ...]:
    cost = f"{arm.cost:,.0f}" if arm.cost < math.inf else "not reached"
    accuracy = "-" if arm.accuracy is None else f"{arm.accuracy:.1%}"
    return name, cost, f"{arm.excess:.3g}", accuracy, f"{lower:,} to {upper:,}"


def _standing(experiment: Experiment, result: Sweep, index: int, jobs: int | None) -> Standing:
    """Retraining at ``index`` 0, unlearning at 1."""
    curves = (result.retrain, *result.unlearn)[index]
    cost = (result.diagram.t_retrain, result.diagram.t_unlearn)[index].item()
    checkpoint = min(int(curves.cost.searchsorted(cost)), curves.cost.size - 1)
    problem, accuracy = experiment.problem, None
    if isinstance(problem, Softmax):
        # A sweep keeps no weights, so repeat its runs as far as this one checkpoint.
        again = Arms(
            problem=problem,
            kappas=np.r_[RETRAINING, result.kappas],
            sensitivity=problem.sensitivity,
            steps=np.array([round(curves.cost[checkpoint] / experiment.batch_size)]),
            runs=experiment.runs,
            batch_size=experiment.batch_size,
            seed=experiment.seed,
            jobs=jobs,
            score=partial(np.apply_along_axis, problem.retain_risk.accuracy, -1),
        )
        accuracy = float(again.under(experiment.schedule, experiment.step)[:, index].mean())
    return Standing(cost=cost, excess=float(curves.mean[checkpoint]), accuracy=accuracy)


keep_old_names(__name__)
