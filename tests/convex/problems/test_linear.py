import itertools
import math

import numpy as np
import pytest

from forgetlib import InputError
from forgetlib.convex import Linear, run
from forgetlib.theory import Setting, retraining_floor


@pytest.mark.parametrize("means", [[0.0, 0.0], [0.9, -0.3], [1.0, -1.0]])
@pytest.mark.parametrize("steps", [1, 2, 4])
def test_the_shrunk_mean_meets_the_lower_bound_exactly(means, steps):
    problem = Linear(means, lipschitz=3, mu=0.5)
    signs = np.reshape(list(itertools.product([-1, 1], repeat=2 * steps)), (-1, steps, 2))
    chances = ((1 + signs * problem.sign_means) / 2).prod(axis=(1, 2))
    theta, memory = np.zeros((len(signs), 2)), None
    for t in range(steps):
        gradient = problem.gradient(theta, signs[:, t : t + 1])
        theta, memory = problem.shrunk_mean(theta, gradient, memory, None)
    floor = retraining_floor(Setting.of(problem), steps=steps)
    assert chances @ problem.excess(theta) == pytest.approx(floor)


def test_the_runner_gives_the_same_excess_in_many_dimensions():
    problem = Linear(np.linspace(-0.9, 0.9, 200))
    theta = run(problem, problem.shrunk_mean, np.zeros((100, 200)), steps=[9, 81])
    assert problem.excess(theta).mean(axis=0) / problem.e0 == pytest.approx(
        [1 / 16, 0.01], rel=0.04
    )


def test_the_optimum_zeroes_the_mixed_gradient():
    problem = Linear([0.5, -0.5], forget_point=[-(0.5**0.5), 0.5**0.5], forget_fraction=0.2)
    retained, forgotten = [[1, -1]] * 3 + [[-1, 1]], [[-1, 1]]
    gradient = problem.gradient(problem.optimum[None], np.array([retained + forgotten]))
    np.testing.assert_allclose(gradient, 0, atol=1e-12)


@pytest.mark.parametrize(
    "changes",
    [
        {"sign_means": []},
        {"sign_means": [[0.0]]},
        {"sign_means": [0, 1.1]},
        {"sign_means": [0, math.nan]},
        {"forget_point": [1, 1]},
        {"forget_point": [0]},
        {"forget_point": [0, math.nan]},
        {"forget_fraction": 1},
        {"mu": 0},
    ],
    ids=str,
)
def test_bad_input_is_named(changes):
    with pytest.raises(InputError, match=next(iter(changes))):
        Linear(**{"sign_means": [0, 0]} | changes)
