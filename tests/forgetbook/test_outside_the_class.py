import numpy as np
import pytest

from forgetbook.outside_the_class import STEPS, cells_in_passes, race_methods
from forgetlib.convex import Softmax
from forgetlib.convex.certified.certificate import certify
from forgetlib.convex.certified.optimisers import GradientDescent
from forgetlib.data.rows import unit_rows
from forgetlib.errors import InputError
from forgetlib.privacy import exact_kappa

LABELS = np.arange(90) % 3
FEATURES = unit_rows(np.random.default_rng(0).normal(size=(90, 3)) + np.eye(3)[LABELS])
PROBLEM = Softmax(FEATURES, LABELS, forget=[0, 1], mu=0.05)
BUDGET = {"epsilon": 1.0, "delta": 1e-5}
GRID = {"kappas": [1e-3, exact_kappa(**BUDGET)], "targets": [1e-5, 1e-3, 3e-2]}
METHODS = ("noise_and_finetune", "descent", "newton", "variance_reduced", "sisa")


@pytest.fixture(scope="module")
def result():
    return race_methods(PROBLEM, shards=4, runs=20, max_passes=10, **GRID)


def test_the_diagram_charges_what_the_certificate_itself_costs(result):
    """The cheapest real release that meets a target, over tolerances and steps."""
    costs = []
    for tolerance in np.geomspace(1e-3, 1e-2, 12):
        optimisers = [GradientDescent(step) for step in STEPS[2:5]]
        options = {"tolerance": tolerance} | BUDGET
        best = min(optimisers, key=lambda optimiser: certify(PROBLEM, optimiser, **options).cost)
        releases = [certify(PROBLEM, best, seed=seed, **options) for seed in range(20)]
        if np.mean([PROBLEM.excess(release.weights) for release in releases]) <= 1e-3:
            costs.append(releases[0].cost)
    assert result.descent.diagram.t_unlearn[1, 1] == pytest.approx(min(costs), abs=88)


def test_the_exported_cells_keep_their_verdicts_and_count_passes(result):
    diagram = result.descent.diagram
    cells = cells_in_passes({"descent": diagram}, GRID["kappas"][1], np.array([1e-3]), 88)
    (cell,) = cells.to_dict("records")
    assert 88 * cell["unlearn_passes"] == pytest.approx(diagram.t_unlearn[1, 1])
    assert 88 * cell["retrain_passes"] == pytest.approx(diagram.t_retrain[1, 1])
    assert (cell["excess"], cell["regime"]) == (1e-3, diagram.regime[1, 1])


def test_retraining_by_descent_gets_its_best_step(result):
    def passes(step):
        theta = np.zeros(PROBLEM.dim)
        for count in range(100):
            if PROBLEM.excess(theta) <= 1e-5:
                return count
            theta = theta - step * PROBLEM.retain_risk.gradient(theta)
        return np.inf

    assert result.descent.diagram.t_retrain[0, 0] == 88 * min(map(passes, STEPS))


def test_the_best_is_the_cheapest_on_both_sides(result):
    diagrams = [getattr(result, name).diagram for name in METHODS]
    for arm in ("t_retrain", "t_unlearn"):
        least = np.min([getattr(diagram, arm) for diagram in diagrams], axis=0)
        np.testing.assert_array_equal(getattr(result.best.diagram, arm), least)
    harder = result.against_cheapest(result.newton).diagram
    np.testing.assert_array_equal(harder.t_retrain, result.best.diagram.t_retrain)
    np.testing.assert_array_equal(harder.t_unlearn, result.newton.diagram.t_unlearn)


def test_noise_costs_a_certificate_time_and_costs_sisa_nothing(result):
    for name in ("descent", "variance_reduced"):
        times = getattr(result, name).diagram.t_unlearn
        assert np.isfinite(times).all()
        assert (times[:, 0] < times[:, 1]).all()
    np.testing.assert_array_equal(*result.sisa.diagram.t_unlearn.T)


@pytest.mark.parametrize("change", [{"targets": [0.0]}, {"runs": 0}, {"shards": 0}])
def test_bad_input_is_refused(change):
    with pytest.raises(InputError, match=next(iter(change))):
        race_methods(PROBLEM, **GRID | change)
