"""One suite for the built-in problems, then what is special to each."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from forgetlib import InputError
from forgetlib.convex import Linear, Softmax, Synthetic, digits_experiment, noisy_starts
from forgetlib.data.digits import load_digits
from forgetlib.data.rows import choose_forget_rows, unit_rows


def small_softmax():
    rng = np.random.default_rng(0)
    return Softmax(unit_rows(rng.normal(size=(40, 3))), rng.integers(3, size=40), forget=[1, 5])


def small_linear():
    return Linear([0.5, -0.2, 0.0], forget_point=[0, 0.6, -0.8], mu=2)


@pytest.fixture(
    params=[Synthetic, lambda: Synthetic(dim=6, mu=2, horizon=50), small_softmax, small_linear]
)
def problem(request):
    return request.param()


@pytest.fixture(scope="module")
def digits():
    return digits_experiment().problem


def points_in_ball(problem, count):
    rng = np.random.default_rng(1)
    scales = problem.radius * np.geomspace(1e-3, 10, count)[:, None]
    return problem.project(scales * rng.normal(size=(count, problem.dim)))


def test_gradients_are_bounded_and_strongly_monotone(problem):
    theta = points_in_ball(problem, 400)
    batch = problem.sample(np.random.default_rng(2), (400, 1))
    gradient, other = problem.gradient(theta, batch), problem.gradient(theta[::-1], batch)
    assert np.linalg.norm(gradient, axis=1).max() <= problem.lipschitz
    data_term = np.linalg.norm(gradient - problem.mu * theta, axis=1)
    assert data_term.max() <= problem.lipschitz / 2 * (1 + 1e-12)  # softmax attains the bound
    move = theta - theta[::-1]
    curvature = ((gradient - other) * move).sum(axis=1) / (move**2).sum(axis=1)
    assert curvature.min() >= problem.mu * (1 - 1e-9)


def test_the_oracle_is_unbiased_for_the_excess(problem):
    theta = np.random.default_rng(3).normal(size=problem.dim)
    shifts = 1e-5 * np.eye(problem.dim)
    slope = (problem.excess(theta + shifts) - problem.excess(theta - shifts)) / 2e-5
    batches = problem.sample(np.random.default_rng(4), (100, 1000))
    estimates = problem.gradient(np.tile(theta, (100, 1)), batches)
    standard_error = estimates.std(axis=0) / 10
    assert (np.abs(estimates.mean(axis=0) - slope) <= 4 * standard_error + 1e-7).all()


def test_optima_obey_the_class(problem):
    rho = problem.forget_fraction / (1 - problem.forget_fraction)
    assert problem.excess(problem.retain_optimum) == 0
    assert 0 < problem.excess(problem.optimum) <= 4 * rho**2 * problem.e0
    assert 0 < problem.excess(np.zeros(problem.dim)) <= problem.e0
    assert np.linalg.norm(problem.optimum - problem.retain_optimum) <= problem.sensitivity


def test_noise_has_the_calibrated_spread_and_is_projected(problem):
    starts = noisy_starts(problem, [0.1, 1e4], runs=4000)
    spread = (starts[:, 0] - problem.optimum).std()
    assert spread == pytest.approx(0.1 * problem.sensitivity, rel=0.03)
    np.testing.assert_allclose(np.linalg.norm(starts[:, 1], axis=1), problem.radius)


def test_synthetic_optimum_zeroes_the_mixed_gradient():
    problem = Synthetic(dim=4, forget_fraction=0.2, horizon=1)
    # Four fifths retained signs of mean 1/2, and one fifth forgotten signs of -1.
    mixture = np.array([[1, 1, 1, -1, -1]])
    np.testing.assert_allclose(problem.gradient(problem.optimum[None], mixture), 0, atol=1e-12)


def test_softmax_never_samples_a_forgotten_row():
    features = np.eye(4)
    problem = Softmax(features, [0, 1, 0, 1], forget=[2])
    batch = problem.sample(np.random.default_rng(0), (1, 500))
    touched = problem.gradient(np.zeros((1, 8)), batch).reshape(2, 4).any(axis=0)
    assert touched.tolist() == [True, True, False, True]


def test_digits_reference_values(digits):
    assert (digits.dim, digits.forget_fraction) == (650, 17 / 1797)
    assert digits.e0 == pytest.approx(100)
    assert digits.sensitivity == pytest.approx(2.68, abs=0.005)
    assert digits.full_risk.value(digits.optimum) == pytest.approx(1.8392573982, abs=1e-10)
    assert np.linalg.norm(digits.optimum) == pytest.approx(8.24372, abs=1e-5)
    assert np.linalg.norm(digits.full_risk.gradient(digits.optimum)) <= 1e-10
    assert np.linalg.norm(digits.retain_risk.gradient(digits.retain_optimum)) <= 1e-10


def test_digits_optimum_is_scikit_learns(digits):
    features, labels = load_digits()
    strength = 1 / (digits.mu * len(labels))
    model = LogisticRegression(C=strength, fit_intercept=False, solver="newton-cg", tol=1e-12)
    weights = model.fit(features, labels).coef_.ravel()
    np.testing.assert_allclose(digits.optimum, weights, atol=1e-7)
    risk = log_loss(labels, model.predict_proba(features)) + digits.mu / 2 * weights @ weights
    assert digits.full_risk.value(weights) == pytest.approx(risk, abs=1e-12)
    assert digits.full_risk.accuracy(weights) == model.score(features, labels)


@pytest.mark.parametrize(("rows", "fraction", "count"), [(100, 0.29, 29), (10, 0.19, 1)])
def test_forgotten_rows_round_down(rows, fraction, count):
    assert len(set(choose_forget_rows(rows, fraction, seed=0))) == count


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Synthetic(dim=3), "even"),
        (lambda: Synthetic(mu=np.nan), "mu"),
        (lambda: Synthetic(mu=1e-300), "mu"),
        (lambda: Softmax([[1, 1], [0, 1]], [0, 1], forget=[0]), "row 0 has 1.41"),
        (lambda: Softmax([[1, 0], [0, np.nan]], [0, 1], forget=[0]), "row 1"),
        (lambda: Softmax(np.eye(2), [0.5, 1], forget=[0]), "whole numbers"),
        (lambda: Softmax(np.eye(2), [1, 1], forget=[0]), "two classes"),
        (lambda: Softmax(np.eye(2), [0, 1], forget=[2]), "from 0 to 1"),
        (lambda: Softmax(np.eye(2), [0, 1], forget=[0, 1]), "nothing to retain"),
    ],
)
def test_bad_problems_name_their_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
