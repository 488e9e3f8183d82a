"""Softmax regression on a table, with some rows to forget."""

import math
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from forgetlib.arrays import Floats, Ints, frozen
from forgetlib.convex.problems.problem import Batch, Problem, require_scales
from forgetlib.convex.problems.softmax_risk import GRADIENT_TOLERANCE, SoftmaxRisk
from forgetlib.errors import InputError


class Softmax(Problem):
    """Cross-entropy plus ``mu/2 |theta|^2``, with the rows numbered in ``forget`` to be forgotten.

    Rows must have norm at most 1, which makes the data term ``sqrt(2)``-Lipschitz. Labels are
    whole numbers from 0; the number of classes shows in the model's shape, so it counts as public.
    The optima are solved to a gradient norm of 1e-10, and the noise is calibrated to the share of
    rows really forgotten. See :doc:`/book/digits`.

    >>> problem = Softmax(np.eye(4), [0, 1, 0, 1], forget=[3], mu=0.01)
    >>> problem.dim, problem.forget_fraction, round(problem.e0)
    (8, 0.25, 100)
    """

    regularised: ClassVar[bool] = True
    optimum_tolerance: ClassVar[float] = GRADIENT_TOLERANCE

    def __init__(
        self, features: ArrayLike, labels: ArrayLike, *, forget: ArrayLike, mu: float = 0.01
    ) -> None:
        require_scales(mu=mu)
        rows = _checked_features(features)
        targets = _checked_labels(labels, len(rows))
        forgotten = np.zeros(len(rows), dtype=bool)
        forgotten[_checked_forget(forget, len(rows))] = True
        self.classes = int(targets.max()) + 1
        self.full_risk, self.retain_risk, self.forget_risk = (
            SoftmaxRisk(rows[chosen], targets[chosen], self.classes, mu)
            for chosen in (slice(None), ~forgotten, forgotten)
        )
        self.dim = self.full_risk.dim
        self.mu = mu
        self.lipschitz = 2 * math.sqrt(2)
        self.forget_fraction = float(forgotten.mean())

    @cached_property
    def optimum(self) -> Floats:
        return frozen(self.full_risk.minimise())

    @cached_property
    def retain_optimum(self) -> Floats:
        return frozen(self.retain_risk.minimise())

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Batch:
        return self._examples(rng.random(shape))

    def gradient(self, theta: Floats, batch: Batch) -> Floats:
        rows = self.retain_risk.features[batch]
        logits = theta.reshape(len(theta), self.classes, -1) @ rows.mT
        is_label = self.retain_risk.labels[batch][:, None, :] == np.arange(self.classes)[:, None]
        data_term = (softmax(logits, axis=1) - is_label) @ rows / batch.shape[1]
        return np.asarray(data_term.reshape(theta.shape) + self.mu * theta)

    def excess(self, theta: Floats) -> Floats:
        return np.asarray(np.maximum(self.retain_risk.value(theta) - self._least_risk, 0.0))

    def _examples(self, uniforms: Floats) -> Batch:
        # One uniform an example, so that the draws do not depend on how they are chunked.
        return (uniforms * len(self.retain_risk.labels)).astype(np.int64)

    @cached_property
    def _least_risk(self) -> float:
        return float(self.retain_risk.value(self.retain_optimum))


def _checked_features(features: ArrayLike) -> Floats:
    rows = np.array(features, dtype=np.float64, order="C")
    if rows.ndim != 2 or rows.size == 0:
        raise InputError(f"features must have shape (rows, columns), not {rows.shape}")
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    for row in np.flatnonzero(~(norms <= 1 + 1e-12))[:1]:
        raise InputError(f"feature rows must have norm at most 1; row {row} has {norms[row]:.3g}")
    return rows


def _checked_labels(labels: ArrayLike, rows: int) -> Ints:
    targets = np.asarray(labels)
    if targets.shape != (rows,) or targets.dtype.kind not in "iub" or targets.min() < 0:
        raise InputError(f"labels must be {rows} whole numbers, counted from 0")
    if targets.min() == targets.max():
        raise InputError("labels must hold at least two classes")
    return targets.astype(np.int64)


def _checked_forget(forget: ArrayLike, rows: int) -> Ints:
    indices = np.asarray(forget)
    if indices.ndim != 1 or indices.size == 0 or indices.dtype.kind not in "iu":
        raise InputError("forget must be a non-empty list of row numbers")
    if indices.min() < 0 or indices.max() >= rows:
        raise InputError(f"forget must hold row numbers from 0 to {rows - 1}")
    if np.unique(indices).size == rows:
        raise InputError("forget names every row, which leaves nothing to retain")
    return indices.astype(np.int64)
