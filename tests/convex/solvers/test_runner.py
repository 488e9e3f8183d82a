import numpy as np
import pytest

from forgetlib import InputError
from forgetlib.convex import SGD, Adam, Momentum, Synthetic, run

PROBLEM = Synthetic(dim=4)
ZEROS = np.zeros((20, 4))


@pytest.mark.parametrize("rule", [SGD, Momentum, Adam])
def test_every_rule_converges(rule):
    outputs = run(PROBLEM, rule(0.02), ZEROS, steps=[0, 3000], averaging="weighted")
    before, after = PROBLEM.excess(outputs).mean(axis=0)
    assert after < before / 50


@pytest.mark.parametrize("name", ["momentum", "adam"])
def test_rules_agree_with_pytorch(name):
    torch = pytest.importorskip("torch")
    weights = torch.ones(3, dtype=torch.float64)
    if name == "adam":
        rule, peer = Adam(0.1), torch.optim.Adam([weights], lr=0.1)
    else:  # PyTorch sums the gradients that we average
        rule, peer = Momentum(0.1), torch.optim.SGD([weights], lr=0.01, momentum=0.9)
    rng = np.random.default_rng(0)
    theta, memory = np.ones(3), None
    for gradient in rng.normal(size=(20, 3)):
        theta, memory = rule(theta, gradient, memory, rng)
        weights.grad = torch.tensor(gradient)
        peer.step()
    np.testing.assert_allclose(theta, weights.numpy(), rtol=1e-12)


@pytest.mark.parametrize(("averaging", "weights"), [("uniform", None), ("weighted", range(1, 7))])
def test_averages_include_the_start(averaging, weights):
    iterates = run(PROBLEM, SGD(0.1), ZEROS + 1, steps=range(6))
    averaged = run(PROBLEM, SGD(0.1), ZEROS + 1, steps=[5], averaging=averaging)
    np.testing.assert_allclose(averaged[:, 0], np.average(iterates, axis=1, weights=weights))


def test_a_plain_function_is_a_rule_and_its_steps_are_projected():
    def leap(theta, gradient, memory, rng):
        return theta + 100, memory

    outputs = run(PROBLEM, leap, ZEROS + 50, steps=[0, 1])
    np.testing.assert_allclose(np.linalg.norm(outputs, axis=-1), PROBLEM.radius)


def test_a_run_depends_on_its_seed_and_not_on_its_neighbours():
    def final(starts, seed):
        return run(PROBLEM, SGD(0.1), starts, steps=[50], seed=seed)

    np.testing.assert_array_equal(final(ZEROS, 0)[:3], final(ZEROS[:3], 0))
    assert not np.array_equal(final(ZEROS, 0), final(ZEROS, 1))
    assert len(np.unique(final(ZEROS, 0)[:, 0, 0])) == len(ZEROS)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"steps": [5, 2]}, "never decrease"),
        ({"steps": [1.5]}, "whole numbers"),
        ({"starts": np.zeros(4)}, "shape"),
        ({"starts": ZEROS + np.nan}, "finite"),
        ({"averaging": "mean"}, "averaging"),
    ],
)
def test_bad_input_names_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        run(PROBLEM, SGD(0.1), **{"starts": ZEROS, "steps": [1]} | changes)
