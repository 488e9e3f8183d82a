"""The noise of Algorithm 2."""

import numpy as np
from numpy.typing import ArrayLike

from forgetlib.arrays import Floats
from forgetlib.convex.problems.problem import Problem
from forgetlib.errors import InputError, require_count
from forgetlib.measure.diagram import grid
from forgetlib.seeds import stream


def noisy_starts(problem: Problem, kappas: ArrayLike, *, runs: int, seed: int = 0) -> Floats:
    """The optimum plus ``N(0, (kappa * sensitivity)^2 I)``, projected: ``(runs, kappas, dim)``.

    The values of kappa in one run scale the same draw, which makes them comparable. That, and the
    known seed, suit an experiment: a real release needs one draw that stays secret.

    >>> from forgetlib.convex import Synthetic
    >>> noisy_starts(Synthetic(), [0.1, 1, 10], runs=5).shape
    (5, 3, 2)
    """
    deviations = checked_kappas(kappas) * problem.sensitivity
    noise = unit_noise(problem.dim, runs, seed)
    return problem.project(problem.optimum + deviations[:, None] * noise[:, None, :])


def unit_noise(dim: int, runs: int, seed: int) -> Floats:
    """One standard normal vector a run."""
    require_count(1, runs=runs)
    return stream(seed, "noise").standard_normal((runs, dim))


def checked_kappas(kappas: ArrayLike) -> Floats:
    """The noise multipliers as an array."""
    values = grid("kappas", kappas)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise InputError("kappas must be finite and not negative")
    return values
