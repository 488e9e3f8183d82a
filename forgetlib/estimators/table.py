"""The rows that a model is solved on: standardised, with a constant 1, and read in place."""

import math
from collections.abc import Iterator

import numpy as np

from forgetlib.arrays import Floats
from forgetlib.convex.certified.curvature import sampled_rows
from forgetlib.errors import InputError

_NUMBERS_A_BLOCK = 2**16  # a block stays in the processor's cache between two products
_ROUNDING = 1e-14  # a column whose spread is a smaller share of its mean is constant


class Table:
    """Row ``x`` stands for ``[(x - centre) * gain, 1]``. Both come from these rows alone.

    ``weights[output, column]`` act on such rows. The same model on the rows as they were given
    has a ``coef`` and an ``intercept``.
    """

    def __init__(self, values: Floats, *, standardise: bool) -> None:
        self.values = values
        self.rows, self.width = len(values), values.shape[1] + 1
        mean, variance = self._moments()
        self.centre, self.gain = np.zeros_like(mean), np.ones_like(mean)
        if standardise:
            spread = np.sqrt(variance)
            varies = spread > _ROUNDING * np.abs(mean)
            self.centre, self.gain = mean, np.divide(1, spread, out=0 * spread, where=varies)
        scaled_variance = variance * self.gain * self.gain
        self._mean_squares = np.append(((mean - self.centre) * self.gain) ** 2 + scaled_variance, 1)
        self.row_length = math.sqrt(self._mean_squares.sum())
        self.uncentred_length = math.sqrt(1 + np.sum((mean * self.gain) ** 2 + scaled_variance))

    def sample(self) -> tuple[slice, Floats]:
        """Rows to estimate the curvature from: all of them, if a sample misses a rare column."""
        chosen = sampled_rows(self.rows)
        rows = self.prepared(chosen)
        if (np.einsum("ij,ij->j", rows, rows) / len(rows) >= self._mean_squares / 2).all():
            return chosen, rows
        return slice(None), self.prepared()

    def blocks(self) -> Iterator[slice]:
        size = max(256, _NUMBERS_A_BLOCK // self.width)
        return (slice(first, first + size) for first in range(0, self.rows, size))

    def prepared(self, rows: slice = slice(None)) -> Floats:
        chosen = self.values[rows]
        result = np.ones((len(chosen), self.width))
        np.subtract(chosen, self.centre, out=result[:, :-1])
        result[:, :-1] *= self.gain
        return result

    def model(self, weights: Floats) -> tuple[Floats, Floats]:
        coef = weights[:, :-1] * self.gain
        return coef, weights[:, -1] - coef @ self.centre

    def weights(self, coef: Floats, intercept: Floats) -> Floats:
        scaled = np.divide(coef, self.gain, out=np.zeros_like(coef), where=self.gain > 0)
        return np.column_stack([scaled, intercept + coef @ self.centre])

    def weights_gradient(self, for_coef: Floats, for_intercept: Floats) -> Floats:
        """The chain rule through :meth:`model`."""
        centred = for_coef - np.outer(for_intercept, self.centre)
        return np.column_stack([centred * self.gain, for_intercept])

    def _moments(self) -> tuple[Floats, Floats]:
        # Measured from the first row, so that a large offset cannot cancel the variance.
        origin = self.values[0]
        sums, squares = np.zeros((2, len(origin)))
        with np.errstate(over="ignore", invalid="ignore"):
            for block in self.blocks():
                shifted = self.values[block] - origin
                sums += np.ones(len(shifted)) @ shifted
                squares += np.einsum("ij,ij->j", shifted, shifted)
            for column in np.flatnonzero(~(squares + origin**2 < 1e200))[:1]:
                raise InputError(f"column {column} of X, counted from 0, is too large: rescale it")
        shift = sums / self.rows
        return origin + shift, np.maximum(squares / self.rows - shift**2, 0)
