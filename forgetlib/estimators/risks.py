"""The two estimators' risks, in the form that descend-and-verify takes."""

import numpy as np
from scipy.special import expit, softmax

from forgetlib.arrays import Floats, Ints
from forgetlib.convex.certified.curvature import (
    MOST_COLUMNS,
    kronecker_preconditioner,
    softmax_preconditioner,
)
from forgetlib.convex.certified.descent import Map
from forgetlib.convex.problems.huber import HuberRisk
from forgetlib.estimators.table import Table


class ClassifierRisk:
    """Mean cross-entropy plus ``mu/2 |theta|^2``. As in scikit-learn, two classes share a logit."""

    def __init__(self, table: Table, labels: Ints, classes: int, mu: float) -> None:
        self.table, self.mu = table, mu
        self.smoothness = table.row_length**2 / 2 + mu
        self._is_label = labels == np.arange(1 if classes == 2 else 0, classes)[:, None]

    def gradient(self, theta: Floats) -> Floats:
        table = self.table
        coef, intercept = table.model(theta.reshape(-1, table.width))
        for_coef, for_intercept = np.zeros_like(coef), np.zeros_like(intercept)
        for block in table.blocks():
            rows = table.values[block]
            residuals = _chances(coef @ rows.T + intercept[:, None])
            residuals -= self._is_label[:, block]
            for_coef += residuals @ rows
            for_intercept += residuals.sum(axis=1)
        data_term = table.weights_gradient(for_coef, for_intercept).ravel() / table.rows
        return np.asarray(data_term + self.mu * theta)

    def preconditioner(self, theta: Floats) -> Map:
        if self.table.width > MOST_COLUMNS:
            return np.copy
        _, rows = self.table.sample()
        chances = _chances(theta.reshape(-1, self.table.width) @ rows.T)
        if len(chances) == 1:
            return kronecker_preconditioner(rows, chances[0] * (1 - chances[0]), self.mu)
        return softmax_preconditioner(rows, chances, self.mu)


class RegressorRisk:
    """Mean Huber loss plus ``mu/2 |theta|^2``, on rows of any length."""

    def __init__(self, table: Table, targets: Floats, threshold: float, mu: float) -> None:
        self.table, self.mu = table, mu
        self.smoothness = table.row_length**2 + mu
        self._huber = HuberRisk(table.prepared(), targets, mu, threshold)

    def gradient(self, theta: Floats) -> Floats:
        return self._huber.gradient(theta)

    def preconditioner(self, theta: Floats) -> Map:
        huber = self._huber
        if huber.dim > MOST_COLUMNS:
            return np.copy
        chosen, rows = self.table.sample()
        sizes = np.abs(rows @ theta - huber.targets[chosen])
        # The true curvature drops to 0 past the threshold, which would send steps too far.
        curvatures = huber.threshold / np.maximum(sizes, huber.threshold)
        return kronecker_preconditioner(rows, curvatures, self.mu)


def _chances(logits: Floats) -> Floats:
    return np.asarray(expit(logits) if len(logits) == 1 else softmax(logits, axis=0))
