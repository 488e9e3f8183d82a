from dataclasses import replace

import numpy as np
import pytest

from forgetlib import InputError, theory
from forgetlib.convex import SGD, Softmax, noisy_starts, run, synthetic_experiment
from forgetlib.convex.experiments import softmax_experiment
from forgetlib.convex.solvers.schedules import SCHEDULES
from forgetlib.data.tables import load_table
from forgetlib.privacy import exact_delta
from forgetlib.verdict import decide


@pytest.fixture(scope="module")
def wine():
    table = load_table("wine", target="target")
    problem = Softmax(table.features, table.labels, forget=table.forget)
    return replace(softmax_experiment(problem), runs=4, max_steps=1000, batch_size=16)


@pytest.mark.parametrize(
    ("epsilon", "excess", "regime", "action"),
    [
        (1, 10, "solved", "retrain"),
        (1e4, 0.05, "trivial", "add noise"),
        (100, 0.003, "efficient", "noise and fine-tune"),
        (1, 0.05, "inefficient", "retrain"),
        (1, 1e-9, "unreached", "undecided"),
    ],
)
def test_each_regime_has_its_action(epsilon, excess, regime, action, wine):
    verdict = decide(wine, epsilon=epsilon, delta=1e-5, excess=excess)
    assert (verdict.regime, verdict.action) == (regime, action)
    for arm in (verdict.retrain, verdict.unlearn):
        assert (arm.excess <= excess) == np.isfinite(arm.cost)
    report = str(verdict)
    assert report.splitlines()[0].endswith(action) and "nan" not in report
    assert ("promises almost nothing" in verdict.guarantee) == (epsilon > 10)


def test_costs_and_accuracy_match_the_general_runner(wine):
    problem, verdict = wine.problem, decide(wine, epsilon=100, delta=1e-5, excess=0.003)
    kappa = verdict.proved.kappa
    assert (
        exact_delta(kappa=kappa, epsilon=100)
        <= 1e-5
        < exact_delta(kappa=0.999 * kappa, epsilon=100)
    )
    noisy = noisy_starts(problem, [kappa], runs=4)[:, 0]
    for arm, starts in ((verdict.unlearn, noisy), (verdict.retrain, np.zeros_like(noisy))):
        steps = [int(arm.cost) // 16]
        models = run(problem, SGD(0.1), starts, steps=steps, batch_size=16, seed=0)[:, 0]
        assert arm.excess == pytest.approx(problem.excess(models).mean())
        assert arm.accuracy == pytest.approx(
            np.mean(list(map(problem.retain_risk.accuracy, models)))
        )
    assert verdict.ratio == verdict.unlearn.cost / verdict.retrain.cost
    assert verdict.ratio_low <= verdict.ratio <= verdict.ratio_high


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_every_schedule_can_be_replayed_for_its_accuracy(schedule, wine):
    verdict = decide(replace(wine, schedule=schedule), epsilon=30, delta=1e-5, excess=0.05)
    assert np.isfinite([verdict.retrain.cost, verdict.unlearn.cost]).all()
    assert min(verdict.retrain.accuracy, verdict.unlearn.accuracy) > 0.9


def test_the_synthetic_problem_has_bounds_but_no_accuracy():
    experiment = replace(synthetic_experiment(), runs=1, max_steps=1000)
    point = {"epsilon": 1, "delta": 1e-5, "excess": 0.1}
    verdict = decide(experiment, **point)
    setting = theory.Setting(lipschitz=25, mu=1, dim=2, forget_fraction=0.01)
    assert verdict.proved == theory.bounds(setting, **point)
    assert f"{verdict.proved.retrain_upper:,}" in str(verdict)
    assert verdict.unlearn.accuracy is None and "no interval" in verdict.reason


def test_an_interval_that_spans_one_is_called_close(wine):
    verdict = decide(wine, epsilon=100, delta=1e-5, excess=0.003)
    assert "too close" not in verdict.reason
    assert "too close" in replace(verdict, ratio_high=1.0).reason


def test_oracle_noise_gets_no_verdict(wine):
    with pytest.raises(InputError, match="certified noise"):
        decide(replace(wine, sensitivity=0.01), epsilon=1, delta=1e-5, excess=0.1)
