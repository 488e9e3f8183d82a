"""A cheap guess at the inverse Hessian of a penalised linear model."""

import numpy as np

from forgetlib.arrays import Floats
from forgetlib.convex.certified.descent import Map

MOST_COLUMNS = 1500  # beyond this, factoring costs more than it saves
_LEAST_ROWS = 10_000


def sampled_rows(rows: int) -> slice:
    """Evenly spaced rows that are enough to estimate the curvature from."""
    return slice(None, None, max(1, rows // _LEAST_ROWS))


def softmax_preconditioner(features: Floats, chances: Floats, mu: float) -> Map:
    """From a sample of rows, and the model's ``chances[class, row]`` on them."""
    coupling = np.diag(chances.sum(axis=1)) - chances @ chances.T
    doubt = np.maximum(1 - np.einsum("ij,ij->j", chances, chances), 0)
    return kronecker_preconditioner(features, doubt, mu, coupling / max(doubt.sum(), 1e-9))


def kronecker_preconditioner(
    features: Floats, curvatures: Floats, mu: float, coupling: Floats | None = None
) -> Map:
    """Invert ``coupling ⊗ mean(curvature x x') + mu I``, one factor at a time.

    For a model with one output there is no ``coupling``, and this is the Hessian on these rows.
    """
    weighted = features * np.sqrt(curvatures / len(features))[:, None]
    column_values, column_axes = np.linalg.eigh(weighted.T @ weighted)
    output_values, output_axes = np.linalg.eigh(np.ones((1, 1)) if coupling is None else coupling)
    values = np.outer(output_values.clip(0), column_values.clip(0)) + mu

    def solve(vector: Floats) -> Floats:
        rotated = output_axes.T @ vector.reshape(values.shape) @ column_axes
        return np.asarray(output_axes @ (rotated / values) @ column_axes.T).ravel()

    return solve
