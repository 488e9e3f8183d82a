"""Coverage, false verdicts and power of the ratio's interval, by seeded simulation."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from forgetlib import InputError
from forgetlib.measure import (
    Audited,
    CostCurves,
    audit_diagram,
    first_passage,
    leakage_diagram,
    paired_audit,
    phase_diagram,
)
from forgetlib.measure.comparison import compare_methods
from forgetlib.measure.curves import LoggedCurves
from forgetlib.measure.diagram import with_ranges
from forgetlib.measure.passage import MeanCurve

COST = np.arange(1.0, 121)
COARSE = slice(7, None, 10)
TRIALS, TARGET = 120, 0.1
SIDES = ("trivial", "efficient", "inefficient")
SEEDS = [(2, 2), (3, 3), (6, 6), (20, 20), (20, 2), (3, 20)]
UNCAUGHT = paired_audit(np.zeros((2, 8)), np.tile(np.arange(8) < 4, (2, 1)))


def speeds(rng, runs):
    return np.exp(0.2 * rng.normal(size=(runs, 1)))


def smooth(rng, runs, time=1.0):
    return np.exp(-COST * speeds(rng, runs) / (12 * time))


def noisy(rng, runs, time=1.0):
    return smooth(rng, runs, time) + 0.02 * rng.normal(size=(runs, COST.size))


def tied(rng, runs, time=1.0):
    """Errors on fifty examples."""
    return rng.binomial(50, 0.95 * smooth(rng, runs, time) + 0.02) / 50


def censored(rng, runs, time=1.0):
    """About half of the slower side's runs end before they pass."""
    return smooth(rng, runs, 4 * time)


def sudden(rng, runs, time=1.0):
    return 0.2 * (30 * time * speeds(rng, runs) > COST) + 0.002 * rng.normal(size=(runs, 1))


def skewed(rng, runs, time=1.0):
    return 3 * time * rng.exponential(size=(runs, 1)) / COST


def plateau(rng, runs, time=1.0):
    """The mean stays just above the target for a long time, and noise dips below it."""
    return 0.103 * (80 * time > COST) + 0.02 * rng.normal(size=(runs, COST.size))


def cliff(rng, runs, time=1.0, height=1.0):
    """Runs drop at skewed times, and the mean passes only once nine in ten have."""
    drop = 20 * time * np.exp(0.5 * rng.normal(size=(runs, 1)))
    return height * (drop > COST) + 0.002 * rng.normal(size=(runs, 1))


def ledge(rng, runs, time=1.0):
    """The mean passes once one run in five has dropped."""
    return cliff(rng, runs, 1.5 * time, height=0.125)


def drifting(rng, runs, time=1.0):
    """Neighbouring scores have nearly the same noise."""
    noise = lfilter([0.2], [1, -0.98], rng.normal(size=(runs, 3 * COST.size)))[:, -COST.size :]
    return smooth(rng, runs, time) + 0.03 * noise


def true_time(family, time):
    mean = family(np.random.default_rng(0), 2000, time).mean(axis=0)
    return first_passage(COST, mean, [TARGET]).item()


def race(family, seeds, times, rows=slice(None)):
    """Each trial's diagram, with a column for each method's time."""
    rng = np.random.default_rng(1)
    for _ in range(TRIALS):
        retrain = CostCurves(COST[rows], family(rng, seeds[0])[:, rows])
        mine = [CostCurves(COST[rows], family(rng, seeds[1], time)[:, rows]) for time in times]
        diagram = phase_diagram(retrain, mine, kappas=times, targets=[TARGET])
        yield with_ranges(diagram, COST[rows], COST[rows])


def misses(diagram, truth):
    return (diagram.ratio_low[0] > truth) | (diagram.ratio_high[0] < truth)


@pytest.mark.parametrize("seeds", SEEDS, ids=str)
@pytest.mark.parametrize("family", [smooth, noisy, tied, censored, sudden, skewed, plateau])
def test_the_interval_covers_the_true_ratio_in_95_percent_of_trials(family, seeds):
    truth = np.array([1, true_time(family, 0.25) / true_time(family, 1)])
    missed = np.mean([misses(d, truth) for d in race(family, seeds, [1, 0.25])], axis=0)
    assert missed.max() <= 0.05


@pytest.mark.parametrize("runs", [3, 6, 10, 20])
@pytest.mark.parametrize("family", [cliff, ledge, drifting])
def test_the_interval_covers_against_a_baseline_whose_runs_all_agree(family, runs):
    """No error of the baseline's can then cancel the method's, or widen the interval."""
    rng, retrain = np.random.default_rng(8), CostCurves(COST, [COST < 60] * 3)
    trials = [CostCurves(COST, family(rng, runs)) for _ in range(4 * TRIALS)]
    diagram = phase_diagram(retrain, trials, kappas=np.arange(len(trials)), targets=[TARGET])
    assert misses(diagram, true_time(family, 1) / 60).mean() <= 0.05


@pytest.mark.parametrize("runs", [1, 2, 3, 6])
@pytest.mark.parametrize("family", [smooth, sudden])
def test_of_two_identical_methods_neither_wins_on_a_coarse_log(family, runs):
    verdicts = [d.regime.item() in SIDES for d in race(family, (runs, runs), [1], COARSE)]
    assert np.mean(verdicts) <= 0.05


@pytest.mark.parametrize(
    ("family", "runs", "time", "power"),
    [
        (smooth, 1, 0.25, 0.9),
        (smooth, 2, 0.05, 0.6),
        (smooth, 3, 0.25, 0.8),
        (smooth, 6, 0.5, 0.9),
        (smooth, 20, 0.7, 0.9),
        (noisy, 6, 0.25, 0.9),
        (sudden, 3, 0.25, 0.8),
    ],
)
def test_a_real_saving_is_found(family, runs, time, power):
    assert np.mean([d.regime == "efficient" for d in race(family, (runs, runs), [time])]) >= power


@pytest.mark.parametrize("runs", [2, 4, 20])
@pytest.mark.parametrize("correlation", [-0.8, 0, 0.95])
def test_pairing_keeps_the_coverage_and_narrows_the_interval_of_shared_runs(correlation, runs):
    rng, missed, widths = np.random.default_rng(2), [], []
    for _ in range(TRIALS):
        first, other = rng.normal(size=(2, runs, 1))
        second = correlation * first + np.sqrt(1 - correlation**2) * other
        retrain, mine = (CostCurves(COST, 3 * np.exp(0.2 * z) / COST) for z in (first, second))
        both = [
            phase_diagram(retrain, [mine], kappas=1, targets=TARGET, paired=paired)
            for paired in (True, False)
        ]
        missed.append(misses(both[0], 1))
        widths.append([(d.ratio_high - d.ratio_low).item() for d in both])
    assert np.mean(missed) <= 0.05
    if correlation > 0 and runs == 20:
        assert np.divide(*np.median(widths, axis=0)) < 0.7


def test_only_equally_many_runs_can_be_paired():
    two, three = (CostCurves([1], np.zeros((runs, 1))) for runs in (2, 3))
    with pytest.raises(InputError, match="same number of runs"):
        phase_diagram(two, [three], kappas=1, targets=1, paired=True)


def test_the_order_of_unpaired_runs_does_not_matter():
    rng = np.random.default_rng(3)
    retrain, mine = CostCurves(COST, smooth(rng, 6)), smooth(rng, 6)
    first, second = (
        compare_methods(retrain, {"mine": CostCurves(COST, runs)})["mine"].table()
        for runs in (mine, mine[::-1])
    )
    assert first.equals(second)


@pytest.mark.parametrize("runs", [2, 3, 6])
def test_the_interval_covers_a_time_that_the_leakage_decides(runs):
    rng, missed = np.random.default_rng(4), []
    for _ in range(TRIALS):
        mine = CostCurves(COST, smooth(rng, runs, 0.3), leakage=smooth(rng, runs))
        retrain = CostCurves(COST, smooth(rng, runs))
        missed.append(misses(leakage_diagram(retrain, mine, tolerances=TARGET, targets=TARGET), 1))
    assert np.mean(missed) <= 0.05


@pytest.mark.parametrize("runs", [2, 3, 6, 20])
def test_the_luckiest_of_many_settings_is_not_called_efficient(runs):
    """Each of ten cheap settings truly misses the target by a little."""
    rng, retrain = np.random.default_rng(5), CostCurves([50, 100], [[1, 0]] * 3)
    regimes = []
    for _ in range(TRIALS):
        excess = TARGET + (0.002 + 0.01 * rng.normal(size=(10, runs)))
        settings = [Audited(1 + index, each, UNCAUGHT) for index, each in enumerate(excess)]
        diagram = audit_diagram(retrain, settings, kappas=0, targets=[TARGET, 0.5])
        regimes.append(diagram.regime[:, 0] == "efficient")
    false, true = np.mean(regimes, axis=0)
    assert false <= 0.05 and true > 0.9


def test_the_gaps_and_the_seeds_are_allowed_for_together():
    """The mean passes before retraining's last failure, but a plausible curve does not."""
    retrain = CostCurves([30, 120], [[1, 0]] * 20)
    mine = CostCurves(COST, np.exp(-COST / np.linspace(8, 16, 6)[:, None]))
    (diagram,) = compare_methods(retrain, {"mine": mine}, targets=[TARGET]).values()
    assert diagram.t_unlearn <= diagram.t_retrain_above and diagram.ratio_high < 1
    assert diagram.regime.item() == "undecided"


@pytest.mark.parametrize("runs", [1, 2])
@pytest.mark.parametrize(
    ("time", "regime"),
    [(10, "efficient"), (11, "undecided"), (42, "undecided"), (43, "inefficient")],
)
def test_one_run_or_two_equal_ones_need_a_factor_of_two(time, regime, runs):
    retrain, mine = (CostCurves(COST, [end > COST] * runs) for end in (21, time))
    (diagram,) = compare_methods(retrain, {"mine": mine}, targets=[0.5]).values()
    assert diagram.regime.item() == regime
    assert diagram.uncertain.item() == (time == 11)


def test_doing_nothing_is_trivial_only_if_the_seeds_agree():
    retrain = CostCurves([50, 100], [[1, 0]] * 3)
    nothing = Audited(0, np.array([0.05, 0.09, 0.13]), UNCAUGHT)
    found = audit_diagram(retrain, [nothing], kappas=0, targets=[0.1, 0.5])
    assert found.regime.ravel().tolist() == ["undecided", "trivial"]


def test_a_budget_with_fewer_seeds_does_not_count_the_absent_ones_as_failures():
    retrain = MeanCurve.of([1, 2, 4, 64], [np.ones(3), np.ones(3), np.zeros(3), np.zeros(9)])
    found = audit_diagram(retrain, [Audited(1, np.zeros(9), UNCAUGHT)], kappas=0, targets=0.5)
    assert (found.ratio_low, found.ratio_high, found.regime) == (0.25, 0.25, "efficient")


def test_the_band_is_students_interval():
    scores = np.random.default_rng(6).normal(size=(3, 4))
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    np.testing.assert_allclose(CostCurves(np.arange(4), scores).band(), expected)


def test_runs_logged_at_their_own_costs_are_compared_without_a_table_of_them_all():
    rng, rows = np.random.default_rng(7), np.arange(40) * 300.0
    sides = [
        [CostCurves(rows + seed, np.exp(-rows * speeds(rng, 1) / time)) for seed in range(300)]
        for time in (3000, 1000)
    ]
    tracemalloc.start()
    retrain, mine = map(LoggedCurves, sides)
    (lean,) = compare_methods(retrain, {"mine": mine}, targets=[0.1, 0.5]).values()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < mine.excess.nbytes / 2
    dense = (CostCurves(each.cost, each.excess) for each in (retrain, mine))
    whole = leakage_diagram(*dense, tolerances=np.inf, targets=[0.1, 0.5]).table()
    assert lean.table()[whole.columns].equals(whole)
