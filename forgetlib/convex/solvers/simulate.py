"""SGD under a plan, scored at checkpoints: compiled for the built-in problems, else in NumPy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from forgetlib.arrays import Floats, Ints
from forgetlib.convex.problems.problem import Problem
from forgetlib.convex.problems.softmax import Softmax
from forgetlib.convex.problems.softmax_kernel import advance_softmax
from forgetlib.convex.problems.synthetic import Synthetic
from forgetlib.convex.problems.synthetic_kernel import advance_synthetic
from forgetlib.convex.solvers.rules import SGD
from forgetlib.convex.solvers.runner import output, run, sample_stream
from forgetlib.convex.solvers.schedules import Plan

Score = Callable[[Floats], Floats]
"""A number for each ``theta[..., dim]``."""

_EXAMPLES_HELD = 2**14
_SYNTHETIC_RUNS_A_TASK = 13  # a short synthetic run costs less than the Python around it


@dataclass(frozen=True, eq=False)
class Leg:
    """One trajectory of each run: from ``starts(runs)[runs, arms, dim]``, scored at ``steps``."""

    problem: Problem
    plan: Plan
    starts: Callable[[range], Floats]
    steps: Ints
    score: Score


def simulate(
    legs: Sequence[Leg], *, runs: int, batch_size: int, seed: int, jobs: int
) -> Iterator[Floats]:
    """Yield each run's scores, of shape ``(outputs, arms, checkpoints of all legs)``."""
    # A subclass may change the loss, so only the exact types take the fast path.
    kind = type(legs[0].problem)
    if kind not in (Synthetic, Softmax) or legs[0].plan.rule is not None:
        yield from np.concatenate([general(leg, runs, batch_size, seed) for leg in legs], axis=-1)
        return

    size = _SYNTHETIC_RUNS_A_TASK if kind is Synthetic else 1
    blocks = (range(first, min(first + size, runs)) for first in range(0, runs, size))
    threads = Parallel(jobs, backend="threading", return_as="generator")
    for scores in threads(delayed(compiled)(legs, block, batch_size, seed) for block in blocks):
        yield from scores


def general(leg: Leg, runs: int, batch_size: int, seed: int) -> Floats:
    """Every run through the general runner: ``(runs, outputs, arms, checkpoints)``."""
    starts = leg.starts(range(runs))
    scales = np.broadcast_to(leg.plan.scale, starts.shape[:2]).reshape(-1, 1)
    sgd = SGD(lambda t: scales / (t + 1) if leg.plan.decreasing else scales)
    rule = sgd if leg.plan.rule is None else leg.plan.rule
    scores = []
    for kind in leg.plan.outputs:
        iterates = run(
            leg.problem,
            rule,
            starts,
            steps=leg.steps,
            averaging=kind,
            batch_size=batch_size,
            seed=seed,
        )
        scores.append(leg.score(iterates))
    return np.stack(scores, axis=1)


def compiled(legs: Sequence[Leg], block: range, batch_size: int, seed: int) -> Floats:
    """A block of runs through a kernel: ``(runs, outputs, arms, checkpoints of all legs)``.

    Every leg uses the same random numbers, so the legs go in step and each chunk is drawn once.
    """
    generators = [sample_stream(seed, index) for index in block]
    last = max(int(leg.steps[-1]) for leg in legs)
    chunk = max(1, _EXAMPLES_HELD // batch_size)
    scores: list[list[Floats]] = [[] for _ in legs]
    # Lazily, so that only the legs longer than a chunk are ever in memory together.
    walks: Iterable[_Walk] = map(partial(_Walk, block), legs, scores)
    for done in range(0, max(last, 1), chunk):
        uniforms = np.empty((len(block), min(chunk, last - done), batch_size))
        for rng, row in zip(generators, uniforms, strict=True):
            rng.random(out=row)
        walks = [walk for walk in walks if walk.advance(uniforms)]
    return np.stack([score for leg_scores in scores for score in leg_scores], axis=-1)


class _Walk:
    """A leg under way, which appends to ``scores`` at each of its checkpoints.

    Only the start is projected: on a regularised loss, steps of at most ``1/mu`` stay in the ball.
    """

    def __init__(self, block: range, leg: Leg, scores: list[Floats]) -> None:
        self.leg, self.scores, self.done = leg, scores, 0
        self.theta = np.ascontiguousarray(leg.problem.project(leg.starts(block)))
        self.total = self.theta.copy()
        self.scales = np.full(self.theta.shape[1], leg.plan.scale, dtype=np.float64)

    def advance(self, uniforms: Floats) -> bool:
        """Use up ``uniforms[runs, steps, batch]``, or finish. Say whether more are needed."""
        for checkpoint in self.leg.steps[len(self.scores) :].tolist():
            wanted = checkpoint - self.done
            self._descend(uniforms[:, :wanted])
            uniforms = uniforms[:, wanted:]
            if self.done < checkpoint:
                return True
            kinds = self.leg.plan.outputs
            outputs = [output(kind, self.theta, self.total, self.done) for kind in kinds]
            self.scores.append(self.leg.score(np.stack(outputs, axis=1)))
        return False

    def _descend(self, uniforms: Floats) -> None:
        problem, plan, count = self.leg.problem, self.leg.plan, uniforms.shape[1]
        assert isinstance(problem, Softmax | Synthetic)
        t_plus_one, ones = np.arange(self.done + 2.0, self.done + count + 2), np.ones(count)
        decays = 1 / t_plus_one if plan.decreasing else ones
        weights = t_plus_one if "weighted" in plan.outputs else ones
        runs = self.theta, self.total, problem._examples(uniforms)
        schedule, mu = (self.scales, decays, weights), float(problem.mu)
        if isinstance(problem, Synthetic):
            advance_synthetic(*runs, *schedule, problem.slope, mu)
        else:
            risk = problem.retain_risk
            for theta, total, batches in zip(*runs, strict=True):
                advance_softmax(theta, total, batches, *schedule, risk.features, risk.labels, mu)
        self.done += count
