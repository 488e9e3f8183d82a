"""A diagram's CSV holds every verdict that its colours carry, and its PDF is repeatable."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from forgetlib.measure import CostCurves, phase_diagram
from forgetlib.measure.diagram import with_ranges
from forgetlib.notebooks.plotted import plotted_table
from forgetlib.plots.audit import audit_figure
from forgetlib.plots.phase import draw_phase, phase_figure
from forgetlib.plots.style import new_figure, pdf_bytes

COST = [0, 1, 4, 16]
RETRAIN = CostCurves(COST, [[8, 7.5, 6, 2], [8, 6, 6, 2]] * 10)
UNLEARN = CostCurves(COST, [[7, 5.5, 5, 5], [7, 7, 6.9, 5]] * 10)
DIAGRAM = phase_diagram(RETRAIN, [UNLEARN, RETRAIN], kappas=[1, 3], targets=[8, 1, 7, 6.5, 6, 3])
RANGED = with_ranges(DIAGRAM, COST, COST)


def on_own_axes(diagram):
    figure, (axes,) = new_figure()
    draw_phase(axes, diagram)
    return figure


@pytest.mark.parametrize("diagram", [DIAGRAM, RANGED], ids=["plain", "ranged"])
@pytest.mark.parametrize("draw", [phase_figure, on_own_axes])
def test_each_cell_is_one_row_with_its_ratio_regime_and_dot(draw, diagram):
    table, cells = plotted_table(draw(diagram)), diagram.table()
    assert diagram.uncertain.any() and len(set(cells["regime"])) >= 5
    for exported, name in (("x", "kappa"), ("y", "excess"), ("value", "ratio")):
        np.testing.assert_array_equal(table[exported].astype(float), cells[name])
    assert table["regime"].tolist() == cells["regime"].tolist()
    assert table["t_unlearn"].tolist() == cells["t_unlearn"].tolist()
    assert table["interval_spans_1"].tolist() == diagram.uncertain.ravel().tolist()


def test_an_audits_hatching_is_a_column():
    table = plotted_table(audit_figure({"mine": RANGED, "yours": RANGED}, blind_from=2))
    assert table.groupby("panel").size().to_dict() == {"mine": 12, "yours": 12}
    assert set(zip(table["x"], table["too_few_seeds"], strict=True)) == {(1, False), (3, True)}


@pytest.mark.parametrize(("blind", "edge"), [(1.2, 1.2), (2, 3**0.5)])
def test_a_cell_that_the_audit_can_see_ends_where_the_hatching_begins(blind, edge):
    mesh = audit_figure({"mine": RANGED}, blind_from=blind).axes[0].collections[0]
    assert mesh.get_coordinates()[0, 1, 0] == pytest.approx(edge)


def test_a_diagrams_own_table_says_which_cells_are_blind():
    table = replace(RANGED, blind_from=2).table()
    assert set(zip(table["kappa"], table["too_few_seeds"], strict=True)) == {(1, False), (3, True)}


def test_only_a_decided_cell_has_an_infinite_ratio():
    retrain = CostCurves([0, 10, 100], [[9, 5, 1]])
    ratios = {}
    for end in (50, 150, 1000):  # before retraining passes, too soon after it, and long after
        short = CostCurves([0, end], [[9, 8]])
        plain = phase_diagram(retrain, [short], kappas=[1], targets=[2])
        (cell,) = with_ranges(plain, retrain.cost, short.cost).table().itertuples()
        ratios[end] = cell.regime, str(cell.ratio)
    assert ratios == {
        50: ("undecided", "nan"),
        150: ("undecided", "nan"),
        1000: ("inefficient", "inf"),
    }


def test_only_coloured_cells_are_dotted():
    plain, ranged = (on_own_axes(one).axes[0].lines[0].get_xdata() for one in (DIAGRAM, RANGED))
    assert set(RANGED.regime[RANGED.uncertain]) == {"undecided"}
    assert (len(plain), len(ranged)) == (DIAGRAM.uncertain.sum(), 0)


def test_the_pdf_is_all_vectors_and_another_process_repeats_it(pytestconfig):
    pdf = pdf_bytes(phase_figure(DIAGRAM))
    assert b"/Subtype /Image" not in pdf and b"Date" not in pdf
    program = (
        "from tests.plots.test_exported_cells import *\n"
        "sys.stdout.buffer.write(pdf_bytes(phase_figure(DIAGRAM)))"
    )
    again = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"PYTHONHASHSEED": "random"},
    )
    assert again == pdf
