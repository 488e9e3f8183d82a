"""Pages and figures of a study with one fixed forget set, against the study's own tables."""

import numpy as np
import pytest

from forgetbook import per_example
from forgetlib import deep
from forgetlib.notebooks import book_folder


@pytest.fixture(scope="module")
def record():
    return deep.load_record(book_folder() / "results" / "full")


def test_the_pages_keep_each_verdict(record):
    speedups = deep.speedup_table(record)
    assert per_example.speedups_page(speedups)["Verdict"].tolist() == speedups["verdict"].tolist()
    bold = per_example.verdicts_page(speedups).map(lambda cell: cell.startswith("**"))
    assert bold.sum().sum() == speedups["verdict"].isin(["efficient", "trivial"]).sum() > 0
    counts = per_example.counts_page({"full": speedups})
    approximate = speedups.query("method not in ['nothing', 'oracle']")
    assert counts["Efficient"].sum() == (approximate["verdict"] == "efficient").sum()
    assert counts[["Efficient", "Inefficient", "Undecided"]].sum().sum() == len(approximate)


def test_costs_are_shares_of_the_full_schedule(record):
    rows, cases = deep.ladder_table(record), deep.case_table(record)
    case = cases.iloc[0]
    assert per_example.cases_page(cases)["$n$"].tolist() == [50_000]
    overheads = per_example.overheads_page(rows, case["full_cost"])
    # Three settings at each of the budgets 1/32, 1/16, 1/8 and 1/4.
    assert overheads.loc["Fine-tune", "Tuning (full schedules)"] == pytest.approx(45 / 32, rel=0.02)
    lines = {line.get_label(): line for line in per_example.ladder_figure(rows, case).axes[0].lines}
    assert lines["Retrain"].get_xdata() == pytest.approx([1 / 8, 1 / 4, 1 / 2, 1], rel=0.02)
    diagrams = deep.method_diagrams(record, forget_fraction=0.01)
    panels = per_example.diagrams_figure(diagrams, case, rows).axes
    assert np.count_nonzero([axes.get_title() for axes in panels]) == len(diagrams)


def test_the_ratio_against_the_size_is_the_inverse_of_the_speedup(record):
    speedups = deep.speedup_table(record).query("method == 'fine_tune'")
    panels = per_example.scaling_figure(speedups).axes
    cells = [cell for _, cell in speedups.groupby(["tolerance", "target"])]
    drawn = np.concatenate([axes.lines[0].get_ydata() for axes in panels])
    speeds = np.concatenate([cell["speedup"] for cell in cells])
    on_scale = (speeds >= 1) & (speeds <= 32)
    assert on_scale.any()
    assert drawn[on_scale] == pytest.approx(1 / speeds[on_scale])
