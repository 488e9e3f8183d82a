"""The general runner: any update rule on any problem, in NumPy, vectorised across runs."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from forgetlib.arrays import Floats, Ints
from forgetlib.convex.problems.problem import Batch, Problem
from forgetlib.convex.solvers.rules import UpdateRule
from forgetlib.errors import InputError, require_choice, require_count
from forgetlib.seeds import stream

Averaging = Literal["last", "uniform", "weighted"]

_EXAMPLES_HELD = 2**20


def run(
    problem: Problem,
    rule: UpdateRule,
    starts: ArrayLike,
    *,
    steps: ArrayLike,
    averaging: Averaging = "last",
    batch_size: int = 1,
    seed: int = 0,
) -> Floats:
    """Apply ``rule`` to retain samples, projecting on the ball at the start and after each step.

    ``starts`` has shape ``(runs, dim)``: zeros to learn, the noisy optimum to unlearn. With shape
    ``(runs, arms, dim)`` the arms of a run share its samples. The result gains an axis before the
    last, which holds the output after each number of ``steps``: the ``"last"`` iterate, or the
    average of iterates 0 to ``t``, either ``"uniform"`` or ``"weighted"`` by ``t + 1``.

    >>> from forgetlib.convex import SGD, Synthetic
    >>> run(Synthetic(), SGD(0.01), np.zeros((5, 2)), steps=[0, 10, 100]).shape
    (5, 3, 2)
    """
    require_choice(get_args(Averaging), averaging=averaging)
    require_count(1, batch_size=batch_size)
    checkpoints = _checked_steps(steps)
    first = _checked_starts(problem, starts)
    theta = problem.project(first.reshape(-1, problem.dim))
    arms = len(theta) // len(first)
    batches = _batches(problem, len(first), int(checkpoints[-1]), batch_size, seed)
    rng = stream(seed, "rule")
    total, memory, done, outputs = theta.copy(), None, 0, []
    for checkpoint in checkpoints.tolist():
        for t in range(done + 1, checkpoint + 1):
            gradient = problem.gradient(theta, next(batches).repeat(arms, axis=0))
            theta, memory = rule(theta, gradient, memory, rng)
            theta = problem.project(theta)
            if averaging != "last":
                total += (t + 1) * theta if averaging == "weighted" else theta
        done = checkpoint
        outputs.append(output(averaging, theta, total, done).reshape(first.shape))
    return np.stack(outputs, axis=-2)


def output(averaging: Averaging, theta: Floats, total: Floats, steps: int) -> Floats:
    """What a run returns after ``steps`` steps, given its iterate and its sum of iterates."""
    if averaging == "last":
        return theta.copy()
    return total / (steps + 1 if averaging == "uniform" else (steps + 1) * (steps + 2) / 2)


def sample_stream(seed: int, run_index: int) -> np.random.Generator:
    """The generator from which one run draws its examples, on the general path or the fast one."""
    return stream(seed, "samples", run_index)


def _batches(problem: Problem, runs: int, steps: int, size: int, seed: int) -> Iterator[Batch]:
    generators = [sample_stream(seed, index) for index in range(runs)]
    chunk = max(1, _EXAMPLES_HELD // (runs * size))
    for done in range(0, steps, chunk):
        shape = (min(chunk, steps - done), size)
        yield from np.stack([problem.sample(rng, shape) for rng in generators], axis=1)


def _checked_steps(steps: ArrayLike) -> Ints:
    counts = np.atleast_1d(steps)
    if counts.ndim != 1 or counts.size == 0 or not (np.mod(counts, 1) == 0).all():
        raise InputError("steps must be a non-empty list of whole numbers")
    if counts[0] < 0 or (np.diff(counts) < 0).any():
        raise InputError("steps must start at zero or above, and never decrease")
    return counts.astype(np.int64)


def _checked_starts(problem: Problem, starts: ArrayLike) -> Floats:
    points = np.asarray(starts, dtype=np.float64)
    if points.ndim < 2 or points.shape[-1] != problem.dim or points.size == 0:
        raise InputError(f"starts must have shape (runs, {problem.dim}), not {points.shape}")
    if not np.isfinite(points).all():
        raise InputError("starts must be finite")
    return points
