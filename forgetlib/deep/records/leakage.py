"""Leakage: how well an attacker tells forgotten examples from unseen ones."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from forgetlib.arrays import Floats
from forgetlib.seeds import stream

PERMUTATIONS = 1000


def residuals(margins: ArrayLike, reference: ArrayLike, forgotten: int) -> Floats:
    """What the reference oracles' mean margin does not explain of a network's margins.

    In both arrays the first ``forgotten`` examples are the forget set and the rest are held out.
    The line is fitted on the held-out ones.
    """
    observed, expected = np.asarray(margins, np.float64), np.asarray(reference, np.float64)
    design = np.column_stack([np.ones_like(expected), expected])
    line = np.linalg.lstsq(design[forgotten:], observed[forgotten:], rcond=None)[0]
    return np.asarray(observed - design @ line)


def advantage(scores: Floats, forgotten: int) -> float:
    """The largest ``|TPR - FPR|`` of any threshold: the two-sample Kolmogorov-Smirnov statistic."""
    members = np.arange(len(scores)) < forgotten
    return float(_advantages(scores, members[None])[0])


def auc(scores: Floats, forgotten: int) -> float:
    """The chance that a forgotten example outscores a held-out one; a half means no signal."""
    mean_rank = rankdata(scores)[:forgotten].mean()
    return float((mean_rank - (forgotten + 1) / 2) / (len(scores) - forgotten))


def one_seed_floor(forgotten: int, held_out: int) -> float:
    """The leakage that one network which leaks nothing stays under 95% of the time.

    >>> round(one_seed_floor(100, 5000), 3)
    0.137
    """
    return 1.36 * math.sqrt(1 / forgotten + 1 / held_out)


def permutation_floor(scores: Floats, forgotten: int, *, seed: int = 0) -> float:
    """The 95% quantile of the mean leakage over seeds, when examples are relabelled at random.

    ``scores`` has a row a seed. The seeds share their examples, so one relabelling serves them all.
    """
    members = np.arange(scores.shape[1]) < forgotten
    relabelled = stream(seed, "floor").permuted(np.tile(members, (PERMUTATIONS, 1)), axis=1)
    means = np.mean([_advantages(row, relabelled) for row in scores], axis=0)
    return float(np.quantile(means, 0.95))


def _advantages(scores: Floats, labellings: ArrayLike) -> Floats:
    order = np.argsort(scores)
    members = np.cumsum(np.asarray(labellings)[:, order], axis=1, dtype=np.float64)
    others = np.arange(1, len(scores) + 1) - members
    gaps = np.abs(members / members[:, -1:] - others / others[:, -1:])
    # No threshold falls between tied scores.
    return np.asarray(gaps[:, np.diff(scores[order], append=np.inf) > 0].max(axis=1))
