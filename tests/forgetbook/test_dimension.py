import numpy as np
import pytest

from forgetbook.dimension import (
    Exponent,
    Ratios,
    Scaling,
    proved_boundaries,
    scale_linear,
    scale_synthetic,
    scale_table,
)
from forgetbook.dimension_figures import boundaries_figure, collapse_figure
from forgetlib.convex import Sweep
from forgetlib.data.digits import load_digits
from forgetlib.errors import InputError
from forgetlib.measure import CostCurves, phase_diagram
from forgetlib.theory import Setting

KAPPAS = np.geomspace(1e-3, 1e3, 13)
DIMS, ROWS = np.repeat([1.0, 4, 16], 3), np.tile([1.0, 2, 4], 3)


def planted(dim, rows):
    """Retraining meets the target 1 at cost 8; unlearning has excess kappa^2 d / (n^2 (1 + T))."""
    cost = np.array([0, 3, 7, 8])
    retrain = CostCurves(cost, [[5, 5, 5, 1]] * 2)
    unlearn = [CostCurves(cost, [k**2 * dim / rows**2 / (1 + cost)] * 2) for k in KAPPAS]
    return Sweep(retrain, tuple(unlearn), phase_diagram(retrain, unlearn, kappas=KAPPAS, targets=1))


PLANTED = Scaling(DIMS, ROWS, tuple(map(planted, DIMS, ROWS)), 0)


@pytest.mark.parametrize(
    ("regime", "gamma", "steps"), [("trivial", 1, 0), ("efficient", 1, 7), ("efficient", 0.5, 3)]
)
def test_a_planted_boundary_and_its_exponents_are_recovered(regime, gamma, steps):
    boundary = PLANTED.boundary(regime, excess=1.0, gamma=gamma)
    np.testing.assert_allclose(boundary.kappa, ROWS * np.sqrt((1 + steps) / DIMS))
    assert (boundary.in_dim.low, boundary.in_dim.high) == pytest.approx((-0.5, -0.5))
    assert (boundary.in_dim.value, boundary.in_rows.value) == pytest.approx((-0.5, 1))


@pytest.mark.parametrize(
    ("regime", "excess"),
    [("trivial", 1e-12), ("trivial", 10.0), ("efficient", 0.5)],
    ids=["no kappa is small enough", "solved", "retraining never arrives"],
)
def test_a_boundary_that_was_not_seen_is_not_invented(regime, excess):
    boundary = PLANTED.boundary(regime, excess=excess)
    assert np.isnan([*boundary.kappa, *boundary.high, boundary.in_dim.value]).all()


def test_an_exponent_is_written_with_its_interval():
    open_ended, unfitted = Exponent(-0.481, -np.inf, -0.456), Exponent(np.nan, np.nan, np.nan)
    assert (str(open_ended), str(unfitted)) == ("−0.48 (−∞ to −0.46)", "not measured")
    assert open_ended.allows(-0.5)
    assert not open_ended.allows(0)
    assert not unfitted.allows(-0.5)


def test_scatter_vanishes_only_on_the_axis_that_collapses():
    ratios = PLANTED.ratios(kappa=0.9, excess=1.0)
    assert ratios.kappa == pytest.approx(1)
    assert ratios.scatter(2) == pytest.approx(0)
    assert ratios.scatter(1) > 0.05
    falling = Ratios(np.array([1.0, 2]), np.ones(2), 1.0, *[np.array([1.0, 0])] * 3)
    assert falling.scatter(1) == 0.5


def test_the_synthetic_trivial_boundary_matches_its_closed_form():
    dims, target = np.array([32, 128]), 0.1
    result = scale_synthetic(dims, kappas=np.geomspace(1e-3, 0.1, 15), runs=400, max_steps=1)
    boundary = result.boundary("trivial", excess=target)
    # With s the noise's length, the excess is bias + s^2/2 + (L/4) s / sqrt(pi).
    bias, slope = (25 / 4 * 0.015) ** 2 / 2, 25 / 4 / np.sqrt(np.pi)
    length = np.sqrt(slope**2 + 2 * (target - bias)) - slope
    np.testing.assert_allclose(boundary.kappa, length / (0.25 * np.sqrt(dims)), rtol=0.03)
    assert np.isnan(boundary.in_rows.value)
    drawn = boundaries_figure(result.dims, {"trivial": boundary}).axes[0].lines[0]
    np.testing.assert_array_equal(drawn.get_ydata(), boundary.kappa)


def test_on_a_table_the_trivial_boundary_grows_like_the_number_of_rows():
    result = scale_table(
        *load_digits(), widths=[4, 8], rows=[200, 400], kappas=KAPPAS[2:8], runs=4, max_steps=2
    )
    assert list(zip(result.dims, result.rows, strict=True))[1] == (40, 400)
    assert result.boundary("trivial", excess=0.02).in_rows.value == pytest.approx(1, abs=0.1)
    panels = collapse_figure({"fixed": result.ratios(kappa=0.01, excess=0.02)}).axes
    np.testing.assert_allclose(panels[1].lines[0].get_xdata(), [40 / 200**2, 40 / 400**2])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: scale_synthetic([3], kappas=KAPPAS), "even"),
        (lambda: scale_synthetic([], kappas=KAPPAS), "at least one size"),
        (lambda: scale_synthetic([2], kappas=[0, 1]), "positive"),
        (lambda: scale_table(*load_digits(), widths=[4], rows=[2000], kappas=KAPPAS), "at most"),
        (lambda: PLANTED.boundary("solved", excess=1), "regime"),
        (lambda: PLANTED.boundary("trivial", excess=[1, 2]), "excess"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_both_proved_boundaries_fall_like_one_over_root_d():
    setting = Setting(lipschitz=4, mu=2, dim=1, forget_fraction=1e-3)
    saving, inefficient = proved_boundaries(setting, [100, 10_000], excess=0.01)
    # Theorem 3 beats 81 steps while 0.64 (1 + d kappa^2) <= 81.
    assert saving == pytest.approx(np.sqrt(81 / 0.64 - 1) / [10, 100], rel=0.012)
    # The theorem asks for more than 19 steps, of 398, once (9 - K)^2 > 28 * 0.9.
    assert inefficient == pytest.approx(999 / (9 - 25.2**0.5) / np.array([10, 100]), rel=0.012)


def test_a_saving_that_is_never_proved_has_no_boundary():
    setting = Setting(lipschitz=4, mu=2, dim=1, forget_fraction=0.1)
    assert np.isnan(proved_boundaries(setting, [2], excess=1e-3)[0]).all()


def test_noise_alone_on_the_linear_family_ends_where_its_formula_says():
    setting = Setting(lipschitz=4, mu=2, dim=1, forget_fraction=1e-3)
    result = scale_linear(setting, [64, 256], kappas=[1, 4, 16], runs=100, max_steps=1, seed=0)
    # Its excess is about 4 r^2 d kappa^2 e0.
    assert result.boundary("trivial", excess=0.01).kappa == pytest.approx(
        [50 / 8, 50 / 16], rel=0.03
    )
