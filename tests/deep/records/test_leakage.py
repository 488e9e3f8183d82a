"""The attack and its floor, against SciPy and scikit-learn and under the null."""

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from forgetlib.deep.records.leakage import (
    advantage,
    auc,
    one_seed_floor,
    permutation_floor,
    residuals,
)
from forgetlib.seeds import stream


@pytest.mark.parametrize("decimals", [0, 8])
def test_the_scores_match_their_references_with_and_without_ties(decimals):
    members = np.arange(700) < 60
    scores = (stream(0).normal(size=700) + 0.5 * members).round(decimals)
    assert advantage(scores, 60) == pytest.approx(ks_2samp(scores[:60], scores[60:]).statistic)
    assert auc(scores, 60) == pytest.approx(roc_auc_score(members, scores))


def test_forgetting_too_much_leaks_as_much_as_too_little():
    scores = stream(0).normal(size=700) + (np.arange(700) < 60)
    assert advantage(-scores, 60) == pytest.approx(advantage(scores, 60))
    assert auc(-scores, 60) < 0.3 < 0.7 < auc(scores, 60)


def test_a_constant_network_leaks_nothing():
    assert advantage(residuals(np.zeros(100), np.arange(100), 10), 10) == 0


def test_the_null_case_scores_at_the_floor_on_very_unequal_groups():
    rng, floor = stream(1), one_seed_floor(100, 3000)
    difficulty = rng.normal(size=(400, 3100))
    found = [advantage(residuals(2 * d + rng.normal(size=3100), d, 100), 100) for d in difficulty]
    assert 0.02 < np.mean(np.array(found) > floor) < 0.08
    assert permutation_floor(difficulty[:1], 100) == pytest.approx(floor, rel=0.07)


def test_the_floor_falls_only_if_the_seeds_are_independent():
    scores = stream(2).normal(size=(4, 1100))
    single = permutation_floor(scores[:1], 100)
    assert permutation_floor(np.tile(scores[0], (4, 1)), 100) == pytest.approx(single)
    assert permutation_floor(scores, 100) < 0.9 * single


def test_the_reference_uncovers_a_leak_that_difficulty_hides():
    rng = stream(3)
    difficulty = 10 * rng.normal(size=2200)
    margins = 0.5 * difficulty + 3 + 0.3 * rng.normal(size=2200) + 0.5 * (np.arange(2200) < 200)
    scores = residuals(margins, difficulty, 200)
    assert advantage(margins, 200) < 0.15 < 0.5 < advantage(scores, 200)
    assert abs(scores[200:].mean()) < 1e-10  # fitted on the held-out examples alone
