"""Measurements side by side, on a record of three networks whose answers are known."""

import math

import pytest

from forgetbook import conditions
from forgetbook.answer import read_answer, read_answers
from forgetbook.deep_ratio import KAPPAS, TARGETS
from forgetlib.errors import InputError

HIDDEN = {("fine_tune", 1 / 8, 0.3): (0.19, 0)}
VOID = {("nothing", 0, None): (0.145, 0)}


@pytest.fixture(scope="module")
def record(made_up_record):
    return made_up_record({}, HIDDEN, VOID)


@pytest.fixture(scope="module")
def answers(record):
    return dict(zip(["caught", "hidden", "void"], read_answers(record), strict=True))


def test_each_network_gets_its_own_rows(record, answers):
    assert [one.valid for one in answers.values()] == [True, True, False]
    assert [len(one.cheapest(0.05, hidden=True)) for one in answers.values()] == [0, 1, 0]
    with pytest.raises(InputError, match="one network and pool, not 3"):
        read_answer(record)


def test_the_controls_name_a_void_measurement(answers):
    page = conditions.controls_page(answers).set_index("Measurement")
    assert page["Status"].tolist() == ["valid", "valid", "void: cannot tell"]
    assert page.loc["void", "Its κ is at most"] == "no bound"
    assert float(page.loc["caught", "Its κ is at most"]) >= answers["caught"].original["kappa_max"]


def test_savings_leave_out_a_void_measurement_and_claim_no_bound_past_a_miss(answers):
    savings = conditions.savings_table(answers, [0.005, 0.02, 0.05])
    page = conditions.savings_page(savings).set_index(["Target (points)", "Measurement"])
    assert set(savings["measurement"]) == {"caught", "hidden"}
    assert page.loc["0.5", "caught"].tolist() == ["0 of 0", "none", "—", "none"]
    assert page.loc["5", "hidden"].tolist() == ["2 of 3", "2 to 4×", "no bound", "2 to 4×"]
    assert page.loc[("5", "caught"), "Best not caught"] == "none"
    levels = savings.query("measurement == 'caught'")["level"].tolist()
    assert math.isnan(levels[0])
    assert levels[1] < levels[2] <= float(page.loc[("5", "caught"), "Its κ is at most"])


def test_only_valid_measurements_are_drawn_each_from_its_own_runs(answers):
    figure, cells = conditions.diagrams_figure(answers)
    assert [axes.get_title() for axes in figure.axes if axes.get_title()] == ["caught", "hidden"]
    assert len(cells) == 2 * KAPPAS.size * TARGETS.size
    strong = cells[(cells["kappa"] > 1) & (cells["regime"] == "efficient")]
    assert set(strong["measurement"]) == {"hidden"}


def test_a_setting_that_keeps_the_class_is_caught_although_the_audit_misses_it(made_up_record):
    def hidden(error):
        record = made_up_record(HIDDEN, class_errors={"nothing": 0.2, "fine_tune": error})
        return read_answer(record).cheapest(0.05, hidden=True)["method"].tolist()

    assert (hidden(1.0), hidden(0.5)) == (["fine_tune"], [])
