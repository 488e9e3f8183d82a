"""Huber regression: its risk against SciPy's and scikit-learn's, and the constants of its class."""

import numpy as np
import pytest
from scipy.special import huber
from sklearn.linear_model import Ridge

from forgetlib import InputError
from forgetlib.convex.problems.huber import Huber, HuberRisk
from forgetlib.data.rows import unit_rows


def data(rows=300):
    rng = np.random.default_rng(0)
    features = unit_rows(rng.normal(size=(rows, 3)))
    return features, features @ [3, -2, 1, 0.5] + rng.standard_t(2, size=rows)


def test_the_value_is_scipys_and_the_gradient_is_its_slope():
    features, targets = data()
    risk = HuberRisk(features, targets, 0.03, threshold=0.7)
    theta = np.random.default_rng(1).normal(size=(2, 600, 4))
    expected = huber(0.7, theta @ features.T - targets).mean(-1) + 0.015 * (theta**2).sum(-1)
    np.testing.assert_allclose(risk.value(theta), expected, rtol=1e-12)
    point, shifts = theta[0, 0], 1e-6 * np.eye(4)
    slope = (risk.value(point + shifts) - risk.value(point - shifts)) / 2e-6
    np.testing.assert_allclose(risk.gradient(point), slope, atol=1e-7)


def test_a_threshold_that_no_residual_reaches_gives_ridge_regression():
    features, targets = data()
    risk = HuberRisk(features, targets, 0.01, threshold=1e3)
    ridge = Ridge(alpha=0.01 * len(targets), fit_intercept=False).fit(features, targets)
    np.testing.assert_allclose(risk.minimise(), ridge.coef_, atol=1e-8)
    assert risk.r_squared(ridge.coef_) == pytest.approx(ridge.score(features, targets))


@pytest.mark.parametrize("mu", [1e-8, 1e-2, 10])
@pytest.mark.parametrize(("scale", "outlier"), [(1e-3, 0), (1, 1e200), (1e4, 0)])
def test_the_optimum_is_solved_at_any_scale_of_target(mu, scale, outlier):
    features, targets = data()
    risk = HuberRisk(features, np.r_[outlier, scale * targets[1:]], mu)
    assert np.linalg.norm(risk.gradient(risk.minimise())) <= 1e-10


def test_the_constants_hold_and_the_lipschitz_bound_is_attained():
    problem = Huber(np.eye(3), [1e6, 0.1, 0], forget=[2], mu=0.1, threshold=0.5)
    theta = np.random.default_rng(2).normal(size=(200, 3))
    batch = problem.sample(np.random.default_rng(3), (200, 1))
    assert set(batch.ravel()) == {0, 1}
    data_term = np.linalg.norm(problem.gradient(theta, batch) - 0.1 * theta, axis=1)
    assert data_term.max() == pytest.approx(problem.lipschitz / 2)
    one_row = HuberRisk(np.eye(1), np.zeros(1), 0.1)
    assert one_row.gradient(np.array([0.5])) == pytest.approx(0.5 * one_row.smoothness)


def test_a_batch_of_every_retained_row_gives_the_retain_gradient():
    problem = Huber(*data(), forget=[4, 7])
    theta = np.arange(4.0)
    gradient = problem.gradient(theta[None], np.arange(298)[None])[0]
    np.testing.assert_allclose(gradient, problem.retain_risk.gradient(theta))


def test_opposite_outliers_stay_within_the_sensitivity():
    features, targets = data()
    low, high = (Huber(features, np.r_[y, targets[1:]], forget=[0]) for y in (-1e9, 1e9))
    assert 0 < np.linalg.norm(low.optimum - high.optimum) <= low.sensitivity
    assert low.excess(high.retain_optimum) == 0 < low.excess(low.optimum)


@pytest.mark.parametrize("targets", [[0, np.nan], [0], ["a", "b"]])
def test_bad_targets_are_refused(targets):
    with pytest.raises(InputError, match="2 finite numbers"):
        Huber(np.eye(2), targets, forget=[0])
