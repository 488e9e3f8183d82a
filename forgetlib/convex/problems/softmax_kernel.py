"""Compiled softmax regression. All arms share each batch, so a step is two matrix products.

The softmax sees only *contrasts*: each class's weights less those of class 0. Working with them
leaves one class out of every product.
"""

import math

import numpy as np

from forgetlib.arrays import Floats, Ints
from forgetlib.convex.problems.jit import kernel

_ROWS_AT_ONCE = 64
_BLOCKS_A_LOGARITHM = 32  # each factor lies between 1 and the number of classes, so none overflows
_SMALL_PRODUCT = 500_000  # multiplications; below a million OpenBLAS need not repack its inputs
_TAYLOR = tuple(1 / math.factorial(power) for power in range(8, -1, -1))


@kernel
def exponential(value: float) -> float:
    """``exp`` of a non-positive value, to an absolute error below 1e-13.

    The C library's ``exp`` takes one number at a time and would cost as much as the matrix
    products. This series for ``exp(x/64)``, squared six times, compiles to vector instructions.
    """
    x, series = max(value, -40.0) / 64, _TAYLOR[0]
    for coefficient in _TAYLOR[1:]:
        series = series * x + coefficient
    for _ in range(6):
        series *= series
    return series


@kernel
def _exponentiate(logits: Floats, peaks: Floats, base: Floats, sums: Floats) -> None:
    """Replace ``logits[others, rows]`` by ``exp(logits - peaks)``, and fill in the rest.

    ``base`` is the same for class 0, whose logit is 0, and ``sums`` is the total over classes.
    """
    others, rows = logits.shape
    for row in range(rows):
        peaks[row] = 0.0
    for other in range(others):
        for row in range(rows):
            peaks[row] = max(peaks[row], logits[other, row])
    for row in range(rows):
        sums[row] = base[row] = exponential(-peaks[row])
    for other in range(others):
        for row in range(rows):
            logits[other, row] = exponential(logits[other, row] - peaks[row])
            sums[row] += logits[other, row]


@kernel
def _split(weights: Floats) -> tuple[Floats, Floats]:
    """The contrasts of ``weights[arms, classes, columns]``, and their sum over classes."""
    arms, classes, columns = weights.shape
    contrasts, summed = np.empty((arms, classes - 1, columns)), weights[:, 0].copy()
    for arm in range(arms):
        for label in range(1, classes):
            for i in range(columns):
                contrasts[arm, label - 1, i] = weights[arm, label, i] - weights[arm, 0, i]
                summed[arm, i] += weights[arm, label, i]
    return contrasts, summed


@kernel
def _join(contrasts: Floats, summed: Floats, weights: Floats) -> None:
    """The inverse of :func:`_split`, into ``weights``."""
    arms, classes, columns = weights.shape
    for arm in range(arms):
        for i in range(columns):
            rest = summed[arm, i]
            for other in range(classes - 1):
                rest -= contrasts[arm, other, i]
            weights[arm, 0, i] = rest / classes
        for label in range(1, classes):
            for i in range(columns):
                weights[arm, label, i] = weights[arm, 0, i] + contrasts[arm, label - 1, i]


@kernel
def _band(contrasts: Floats, rows: int) -> int:
    """How many arms to multiply at once: few enough for a small product, or else all."""
    arms, others, columns = contrasts.shape
    band = _SMALL_PRODUCT // (others * columns * rows)
    return int(min(band, arms) if band * others >= 32 else arms)


@kernel
def _multiply(contrasts: Floats, rows: Floats, logits: Floats, band: int) -> None:
    """Fill ``logits[arms, others, rows]``."""
    size, columns = rows.shape
    if band == len(contrasts):
        np.dot(contrasts.reshape(-1, columns), rows.T, logits.reshape(-1, size))
        return
    turned = np.empty((columns, size))  # small products are fast only in this layout
    for i in range(columns):
        for row in range(size):
            turned[i, row] = rows[row, i]
    for first in range(0, len(contrasts), band):
        part = slice(first, first + band)
        np.dot(contrasts[part].reshape(-1, columns), turned, logits[part].reshape(-1, size))


@kernel
def summed_log_normaliser(weights: Floats, features: Floats) -> Floats:
    """For each ``weights[arm]``: ``logsumexp(logits) - logits[0]``, summed over the rows."""
    contrasts, size = _split(weights)[0], _ROWS_AT_ONCE
    (arms, others, _), band = contrasts.shape, _band(contrasts, size)
    totals, peak_sums, products = np.zeros(arms), np.zeros((arms, size)), np.ones((arms, size))
    peaks, base, sums = np.empty(size), np.empty(size), np.empty(size)
    for block, first in enumerate(range(0, len(features), size), 1):
        rows = features[first : first + size]
        logits = np.empty((arms, others, len(rows)))
        _multiply(contrasts, rows, logits, band)
        for arm in range(arms):
            _exponentiate(logits[arm], peaks, base, sums)
            for row in range(len(rows)):
                peak_sums[arm, row] += peaks[row]
                products[arm, row] *= sums[row]
        if block % _BLOCKS_A_LOGARITHM == 0 or first + size >= len(features):
            for arm in range(arms):
                for row in range(size):
                    totals[arm] += peak_sums[arm, row] + math.log(products[arm, row])
                    peak_sums[arm, row], products[arm, row] = 0.0, 1.0
    return totals


@kernel
def _gather(features: Floats, labels: Ints, batch: Ints, rows: Floats, targets: Floats) -> None:
    """Fill in a batch's ``rows``, and as ``targets`` the contrasts of its one-hot labels."""
    for row in range(len(batch)):
        source, copy, label = features[batch[row]], rows[row], labels[batch[row]]
        for i in range(len(source)):
            copy[i] = source[i]
        for other in range(len(targets)):
            targets[other, row] = int(label == other + 1) - int(label == 0)


@kernel
def _residuals(logits: Floats, targets: Floats, peaks: Floats, base: Floats, sums: Floats) -> None:
    """Replace ``logits`` by the contrasts of the probabilities, less ``targets``."""
    _exponentiate(logits, peaks, base, sums)
    others, rows = logits.shape
    for row in range(rows):
        sums[row] = 1 / sums[row]
    for other in range(others):
        for row in range(rows):
            logits[other, row] = (logits[other, row] - base[row]) * sums[row] - targets[other, row]


@kernel
def _step(
    now: Floats, total: Floats, push: Floats, kept: float, size: float, weight: float
) -> None:
    for i in range(len(now)):
        now[i] = kept * now[i] - size * push[i]
        total[i] += weight * now[i]


@kernel
def advance_softmax(
    theta: Floats,
    total: Floats,
    batches: Ints,
    scales: Floats,
    decays: Floats,
    weights: Floats,
    features: Floats,
    labels: Ints,
    mu: float,
) -> None:
    """Take one SGD step a batch on ``theta[arms, dim]``, adding each iterate to ``total``.

    Step ``t`` of an arm has size ``scales[arm] * decays[t]``, and its iterate ``weights[t]``.
    """
    arms, size, columns = len(theta), batches.shape[1], features.shape[1]
    contrasts, summed = _split(theta.reshape(arms, -1, columns))
    total_contrasts, total_summed = _split(total.reshape(arms, -1, columns))
    now, running = contrasts.reshape(arms, -1), total_contrasts.reshape(arms, -1)
    band, others = _band(contrasts, size), contrasts.shape[1]
    rows, targets = np.empty((size, columns)), np.empty((others, size))
    peaks, base, sums = np.empty(size), np.empty(size), np.empty(size)
    logits, gradients = np.empty((arms, others, size)), np.empty((band, others * columns))
    no_push = np.zeros(columns)  # residuals add up to 0 over the classes, so their sum only shrinks
    for t in range(len(batches)):
        _gather(features, labels, batches[t], rows, targets)
        _multiply(contrasts, rows, logits, band)
        for first in range(0, arms, band):
            part = logits[first : first + band]
            for k in range(len(part)):
                _residuals(part[k], targets, peaks, base, sums)
            np.dot(part.reshape(-1, size), rows, gradients[: len(part)].reshape(-1, columns))
            for k in range(len(part)):
                arm, step = first + k, scales[first + k] * decays[t]
                _step(now[arm], running[arm], gradients[k], 1 - step * mu, step / size, weights[t])
                _step(summed[arm], total_summed[arm], no_push, 1 - step * mu, 0.0, weights[t])
    _join(contrasts, summed, theta.reshape(arms, -1, columns))
    _join(total_contrasts, total_summed, total.reshape(arms, -1, columns))
