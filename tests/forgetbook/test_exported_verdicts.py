"""The tables behind the theory chapters' figures put each verdict beside the right numbers."""

from dataclasses import replace

import numpy as np
import pytest

from forgetbook import definitions, dimension, dimension_figures, efficient, inefficient, trivial
from forgetlib.audit import audit
from forgetlib.convex import Synthetic, sweep
from forgetlib.theory import Setting, bounds, proved_diagram

SETTING = Setting(lipschitz=25, mu=1, dim=2, forget_fraction=0.01)
GRID = {"kappas": [0.01, 1, 100], "targets": [1e-4, 0.1, 10, 100]}
CLAIM = {"delta": 1e-5, "regularised": True}


def test_only_the_leaky_unlearner_is_refuted_and_only_at_the_chosen_threshold():
    first, second = np.random.default_rng(0).standard_normal((2, 2000))
    shifts = {"honest": 0, "leaky": 4}
    audits = {name: audit(first + shift, second, delta=1e-5) for name, shift in shifts.items()}

    points = definitions.attack_table(audits, epsilon=1, delta=1e-5)
    tested = points.dropna(subset="refutes_claim")
    assert tested.equals(points[points["chosen_beforehand"]])
    assert tested["refutes_claim"].tolist() == [False, True]
    assert tested["true_positive_rate"].tolist() == [a.true_positive_rate for a in audits.values()]

    stages = {"noise": list(audits.values())}
    table = definitions.audit_table([1, 0.1], stages, true_epsilons=[1, 20], claimed=1)
    assert table.loc[table["refutes_claim"], "noise_share"].tolist() == [0.1]


def test_noise_alone_is_exported_in_units_of_e0_with_its_verdicts():
    excess = SETTING.e0 * np.array([[0.001, 0.9], [0.003, 1.1]])
    result = trivial.NoiseOnly(SETTING, np.array([0.1, 100]), excess, SETTING.e0 / 2)
    table = trivial.boundary_table({"smooth": result, "kinked": result}, smoothness={"smooth": 1})
    np.testing.assert_allclose(table["excess_over_e0"], [0.002, 1, 0.002, 1])
    smooth = 4 * 0.01**2 * (1 + 2 * result.kappas**2)
    np.testing.assert_allclose(table["smooth_bound_over_e0"], [*smooth, np.nan, np.nan])
    for verdict in ("some_target_proved_trivial", "beats_untrained"):
        assert table[verdict].tolist() == [True, False, True, False]


def test_a_ratio_keeps_the_regime_of_its_target():
    targets = np.array([1e-7, 0.9])
    proved = {1: [bounds(SETTING, epsilon=1, excess=x * SETTING.e0, **CLAIM) for x in targets]}
    table = inefficient.ratio_table(targets, proved)
    assert table["proved_regime"].tolist() == ["inefficient", "trivial"]
    assert table["ratio_lower"].tolist() == pytest.approx([0.25, 0], abs=0.02)


def test_each_exported_cell_has_the_regimes_of_its_own_target_and_noise():
    measured = sweep(Synthetic(), **GRID, runs=3, max_steps=10).diagram
    proved = proved_diagram(SETTING, **GRID, **CLAIM)
    wider = proved_diagram(replace(SETTING, dim=10**6), **GRID, **CLAIM)

    def grid(table, column):
        return table.pivot(index="excess", columns="kappa", values=column).to_numpy().tolist()

    overlay = efficient.overlay_table(proved, measured)
    assert grid(overlay, "proved_regime") == proved.regime.tolist()
    assert grid(overlay, "measured_regime") == measured.regime.tolist()
    both = efficient.regime_table([proved, wider])
    assert grid(both[both["dim"] > 2], "proved_regime") == wider.regime.tolist()

    times = [bounds(SETTING, epsilon=1, excess=e, **CLAIM) for e in measured.targets]
    column = efficient.times_table(measured, 1, times)
    assert column[["excess", "kappa"]].to_numpy().tolist() == [[e, 1] for e in GRID["targets"]]
    assert column["proved_regime"].iloc[[0, -1]].tolist() == ["inefficient", "solved"]


@pytest.mark.parametrize(
    ("fit", "holds"),
    [((-0.48, -0.51, -0.46), True), ((-0.4, -0.45, -0.3), False), ((np.nan,) * 3, None)],
)
def test_an_exponent_is_judged_by_its_interval_unless_it_was_not_fitted(fit, holds):
    row = dimension_figures.exponent_columns("a", dimension.Exponent(*fit), predicted=-0.5)
    assert row["a_interval_holds_prediction"] is holds


def test_a_measured_boundary_is_between_the_proved_ones_only_if_it_passes_both():
    kappa, unfitted = np.array([0.5, 2, 20]), dimension.Exponent(np.nan, np.nan, np.nan)
    measured = dimension.Boundary(kappa, kappa, kappa, unfitted, unfitted)
    edges = {"saving": np.ones(3), "inefficient": np.full(3, 10), "one_coordinate": 50}
    table = dimension_figures.gap_table(np.array([2.0, 4, 8]), measured, **edges)
    assert table["measured_between_proved"].tolist() == [False, True, False]
