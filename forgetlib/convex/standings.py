"""Where a method stands at its target: its cost, and its quality on seen and unseen rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from forgetlib.arrays import Bools, Floats
from forgetlib.convex.certified.certificate import noise_deviation
from forgetlib.convex.experiments import Experiment
from forgetlib.convex.problems.huber import Huber, HuberRisk
from forgetlib.convex.problems.problem import Problem
from forgetlib.convex.problems.softmax import Softmax
from forgetlib.convex.problems.softmax_risk import GRADIENT_TOLERANCE, SoftmaxRisk
from forgetlib.convex.solvers.arms import RETRAINING, Arms
from forgetlib.convex.solvers.noise import unit_noise
from forgetlib.convex.solvers.sweeps import Sweep
from forgetlib.seeds import stream

_FOLDS = 5
_ENOUGH_HELD_OUT = 2_000  # rows; an accuracy's standard error is then about a point at most
_LOOSEST_TARGET = 1e100  # meeting it meets any looser one, whose noise would overflow


@dataclass(frozen=True, kw_only=True)
class Standing:
    """Where one method stands when it first meets the target, or else after its longest run.

    ``Arm`` is an older name for this class. In a regression, R² takes the place of accuracy.
    """

    cost: float
    """Per-example gradients to the target; infinite if it was not reached."""
    excess: float
    """The mean excess risk."""
    accuracy: float | None
    """The mean accuracy on the retained rows; ``None`` if the problem has no labels."""
    held_out: float | None = None
    """The cross-validated accuracy; ``None`` too if the target was not reached."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A problem, and the quality of one weight vector on some rows."""

    problem: Softmax | Huber
    quality: Callable[[Floats], float]

    def qualities(self, theta: Floats) -> Floats:
        """The quality of each ``theta[..., dim]``."""
        return np.apply_along_axis(self.quality, -1, theta)


def trials(problem: Problem, seed: int) -> list[Trial]:
    """The problem on its retained rows, then each fold on the rows that it leaves out.

    A problem without a table has none. Nor has one with too few rows any folds.
    """
    if not isinstance(problem, Softmax | Huber):
        return []
    risk = problem.retain_risk
    whole = Trial(problem, risk.accuracy if isinstance(risk, SoftmaxRisk) else risk.r_squared)
    answers = _answers(risk)
    # Dealt in order of the answer, so that every fold has a like share of each class.
    order = np.lexsort((stream(seed, "folds").random(len(answers)), answers))
    folds = order.argsort() % _FOLDS
    count = min(_FOLDS, math.ceil(_FOLDS * _ENOUGH_HELD_OUT / len(answers)))
    held = [folds == fold for fold in stream(seed, "folds used").permutation(_FOLDS)[:count]]
    # A subclass may change the loss, which a fold would not inherit.
    if type(problem) not in (Softmax, Huber) or not all(
        rows.any() and np.ptp(answers[~rows]) for rows in held
    ):
        return [whole]
    return [whole, *(_fold(problem, rows) for rows in held)]


def sgd_standings(
    experiment: Experiment, result: Sweep, tried: list[Trial], jobs: int | None
) -> list[Standing]:
    """The standing of retraining, and that of noise and fine-tune."""
    costs = np.array([result.diagram.t_retrain.item(), result.diagram.t_unlearn.item()])
    grid = result.retrain.cost
    checkpoints = np.minimum(grid.searchsorted(costs), grid.size - 1)
    qualities: list[list[float]] = [[], []]
    for number, trial in enumerate(tried):
        methods = np.flatnonzero(np.isfinite(costs) | (number == 0))
        if not methods.size:
            break
        # A sweep keeps no weights, so repeat its runs as far as these checkpoints.
        used, columns = np.unique(checkpoints[methods], return_inverse=True)
        scores = Arms(
            problem=trial.problem,
            kappas=np.r_[RETRAINING, result.kappas],
            sensitivity=experiment.problem.sensitivity,  # a fold gets the whole table's noise
            steps=np.rint(grid[used] / experiment.batch_size).astype(np.int64),
            runs=math.ceil(experiment.runs / (len(tried) - 1)) if number else experiment.runs,
            batch_size=experiment.batch_size,
            seed=experiment.seed + number,
            jobs=1 if number else jobs,  # a fold has too few runs to repay starting threads
            score=trial.qualities,
        ).under(experiment.schedule, experiment.step)
        for method, column in zip(methods, columns, strict=True):
            qualities[method].append(scores[:, method, column].mean())
    return [
        _standing(float(costs[method]), float(curves.mean[checkpoints[method]]), qualities[method])
        for method, curves in enumerate((result.retrain, *result.unlearn))
    ]


def verified_standing(
    experiment: Experiment, tried: list[Trial], *, kappa: float, excess: float
) -> Standing | None:
    """Descend-and-verify, at the tolerance that proves ``excess``; ``None`` if it cannot run."""
    if not tried or type(tried[0].problem) not in (Softmax, Huber):
        return None
    whole = tried[0].problem
    spread = whole.retain_risk.smoothness * (1 + 4 * whole.dim * kappa * kappa)
    tolerance = math.sqrt(2 * min(excess, _LOOSEST_TARGET) / spread)
    releases, costs = [], []
    for number, trial in enumerate(tried):
        problem = trial.problem
        theta, cost = descend(problem.retain_risk, problem.optimum, problem.mu * tolerance)
        noise = unit_noise(problem.dim, experiment.runs, experiment.seed + number)
        releases.append(theta + noise_deviation(kappa, tolerance) * noise)
        costs.append(cost)
    if math.inf in costs:
        return None
    qualities = [trial.qualities(each).mean() for trial, each in zip(tried, releases, strict=True)]
    return _standing(costs[0], float(whole.excess(releases[0]).mean()), qualities)


def descend(risk: SoftmaxRisk | HuberRisk, start: Floats, slope: float) -> tuple[Floats, float]:
    """L-BFGS until a gradient is no longer than ``slope``: that point, and the gradients spent.

    Each point tried costs a pass. The cost is infinite if rounding ends the descent too early.
    """
    path: list[Floats] = []

    def evaluate(theta: Floats, /) -> tuple[float, Floats]:
        path.append(theta.copy())
        gradient = risk.gradient(theta)
        if np.linalg.norm(gradient) <= slope:
            raise _PassedError
        return float(risk.value(theta)), gradient

    try:
        if slope >= GRADIENT_TOLERANCE:
            with threadpool_limits(1):  # so that the path does not depend on the machine's cores
                minimize(
                    evaluate, start, jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 0}
                )
    except _PassedError:
        return path[-1], float(len(path) * len(risk.features))
    return start, math.inf


class _PassedError(Exception):
    """Stops the optimiser at the first point that passes the check."""


def _standing(cost: float, excess: float, qualities: list[float]) -> Standing:
    return Standing(
        cost=cost,
        excess=excess,
        accuracy=float(qualities[0]) if qualities else None,
        held_out=float(np.mean(qualities[1:])) if qualities[1:] else None,
    )


def _answers(risk: SoftmaxRisk | HuberRisk) -> Floats:
    return np.asarray(risk.labels if isinstance(risk, SoftmaxRisk) else risk.targets)


def _fold(problem: Softmax | Huber, held: Bools) -> Trial:
    """The problem without the retained rows in ``held``, scored on them."""
    retain, forget, mu = problem.retain_risk, problem.forget_risk, problem.mu
    features = np.concatenate([retain.features[~held], forget.features])
    answers = np.concatenate([_answers(retain)[~held], _answers(forget)])
    forgotten, unseen = np.arange(np.sum(~held), len(answers)), retain.features[held]
    if isinstance(retain, SoftmaxRisk):
        softmax = Softmax(features, answers, forget=forgotten, mu=mu)
        return Trial(
            softmax, SoftmaxRisk(unseen, retain.labels[held], softmax.classes, mu).accuracy
        )
    targets, variance = retain.targets[held], retain.targets.var()
    return Trial(
        Huber(features, answers, forget=forgotten, mu=mu, threshold=retain.threshold),
        lambda theta: float(1 - np.mean((unseen @ theta - targets) ** 2) / variance),
    )
