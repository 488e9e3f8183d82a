"""The chapter's summary, tables and figures, on a record whose answer is known."""

import numpy as np
import pytest

from forgetbook import deep_ratio
from forgetbook.answer import STRONG, read_answer
from forgetbook.fresh_seeds import repeat_quotations, stored_repeat
from forgetlib import deep
from forgetlib.errors import InputError
from forgetlib.notebooks import book_folder
from forgetlib.privacy import exact_kappa

HIDDEN = {("scrub", 1 / 8, 0.3): (0.195, 0)}


@pytest.fixture(scope="module")
def record(made_up_record):
    return made_up_record()


@pytest.fixture(scope="module")
def answer(record):
    return read_answer(record)


@pytest.fixture(scope="module")
def stored():
    return deep_ratio.stored_answer()


@pytest.fixture(scope="module")
def quoted(stored):
    return deep_ratio.quotations(stored) | repeat_quotations(stored_repeat(stored))


def test_a_setting_saves_only_if_it_beats_retraining_at_its_cost(made_up_record):
    found = read_answer(made_up_record({("scrub", 1 / 8, 0.1): (0.3, 0)})).settings
    assert found["excess"].tolist() == pytest.approx([0.01, 0.04, 0.15])
    assert found["saves"].tolist() == found["caught"].tolist() == [True, True, False]


def test_a_faster_baseline_shrinks_the_savings_and_moves_no_bound(answer):
    errors = [np.full(6, error) for error in (0.185, 0.155)]
    fast = answer.against(np.array([1 / 8, 3 / 16]), errors)
    assert answer.settings["speedup"].tolist() == [8, 4, 4]
    assert fast.settings["speedup"].tolist() == [1.5, 1, 1.5]
    assert fast.settings["saves"].tolist() == [True, False, True] and not fast.savers(0.005).size
    assert fast.settings["kappa_max"].equals(answer.settings["kappa_max"])
    assert fast.diagram([0.1], [0.02]).t_retrain.item() == 3 / 16
    assert answer.diagram([0.1], [0.02]).t_retrain.item() == 1 / 2
    assert fast.speedup(1 / 8, 0.001) == (1.5, np.inf)  # no budget is that accurate


def test_a_saving_is_sure_only_if_the_seeds_agree(answer, made_up_record):
    hidden = answer.settings.query("~caught")
    assert answer.any_is_faster(answer.settings, 0.02) and not answer.any_is_faster(hidden, 0.02)
    noisy = read_answer(made_up_record(spread=0.02, seeds=3))
    barely = noisy.savers()["excess"].min() + 1e-4
    assert len(noisy.cheapest(barely)) and not noisy.any_is_faster(noisy.settings, barely)


def test_the_cheapest_hidden_setting_must_meet_the_target(made_up_record):
    answer = read_answer(made_up_record({("scrub", 1 / 8, 0.3): (0.25, 0)}))
    assert answer.cheapest(0.05, hidden=True).empty
    assert answer.cheapest(0.11, hidden=True)["method"].tolist() == ["scrub"]


def test_a_speedup_lies_between_two_budgets_of_retraining(answer):
    ranges = [answer.speedup(1 / 8, target) for target in (0.01, 0.02, 0.1, 0.2)]
    assert ranges == [(4, 8), (2, 4), (1, 2), (0, 1)]


def test_a_void_measurement_has_no_answer(made_up_record):
    with pytest.raises(InputError, match="void"):
        read_answer(made_up_record({("nothing", 0, None): (0.145, 0)}))


def test_the_joint_diagram_takes_the_cheapest_method(record, answer):
    grids = {"kappas": deep_ratio.KAPPAS, "targets": deep_ratio.TARGETS}
    times = [one.t_unlearn for one in deep.audit_diagrams(record, **grids).values()]
    assert (times[0] != times[1]).any()
    assert (answer.diagram(**grids).t_unlearn == np.min(times, axis=0)).all()


def test_the_lead_figure_has_a_point_for_each_setting_at_its_bound(made_up_record):
    answer = read_answer(made_up_record(HIDDEN))
    caught, hidden = (
        np.vstack([line.get_xydata() for line in axes.lines if line.get_linestyle() == "None"])
        for axes in deep_ratio.speedup_figure(answer).axes
    )
    rows = answer.settings[answer.settings["caught"]]
    expected = np.column_stack([rows["kappa_max"], np.sqrt(rows["speedup_low"] * rows["speedup"])])
    assert caught == pytest.approx(expected) and hidden[:, 1] == pytest.approx([8**0.5])


def test_the_table_gives_ranges_and_rounds_each_bound_against_itself(answer):
    page = deep_ratio.settings_page(table := deep_ratio.settings_table(answer))
    assert page["Speed-up"].tolist() == [*"—" * 5, "4 to 8×", "2 to 4×", "2 to 4×"]
    assert page["κ is at most"][1] == "not caught"
    assert table["kappa_max"][5] <= float(page["κ is at most"][5]) < 1.1 * table["kappa_max"][5]
    assert 0 < float(page["A person's ε is at least"][5]) <= table["epsilon_person"][5]


def test_the_quoted_numbers_are_rows_of_the_table(stored, quoted):
    rows = deep_ratio.settings_page(deep_ratio.settings_table(stored))
    cells = rows[["Test error", "Speed-up", "κ is at most"]].to_numpy().tolist()
    levels = {"fastest": quoted["deep_fastest_level"], "open": "8.2", "hidden": "not caught"}
    for name, level in levels.items():
        assert [quoted[f"deep_{name}_error"], f"{quoted[f'deep_{name}']}×", level] in cells
    assert [quoted["deep_oracle_error"], "—", "not caught"] in cells


def test_the_quoted_settings_are_one_that_is_caught_and_one_that_is_not(made_up_record):
    found = read_answer(made_up_record(HIDDEN)).quoted()
    assert [(row["method"], row["caught"]) for row in found.values()] == [
        ("fine_tune", True),
        ("scrub", False),
        ("scrub", False),
    ]


def test_a_caught_setting_whose_bound_is_above_the_strong_level_stays_open(stored):
    found = stored.quoted()
    assert found["open"]["caught"] and found["open"]["kappa_max"] > STRONG
    assert found["fastest"]["kappa_max"] < STRONG
    assert found["fastest"]["speedup_low"] > found["open"]["speedup"] > found["hidden"]["speedup"]


def test_of_equal_savings_the_cheapest_is_quoted_and_not_the_most_accurate(stored):
    rivals, quoted = stored.savers(0.05, hidden=True), stored.quoted()["hidden"]
    assert rivals["speedup_low"].tolist() == [1] * 3  # not the one that costs a full retraining
    assert quoted["cost"] == rivals["cost"].min() and quoted["excess"] > rivals["excess"].min()


def test_an_answer_that_the_record_does_not_support_is_refused(answer):
    with pytest.raises(InputError, match="does not describe"):
        answer.quoted()


def test_the_sets_epsilon_is_that_of_gaussian_noise_at_its_bound(stored):
    hidden = stored.quoted()["hidden"]
    original, _, missed = deep_ratio.both_bounds(stored, hidden).to_dict("records")
    level = exact_kappa(epsilon=original["epsilon_set"], delta=1e-5)
    assert level == pytest.approx(original["kappa_max"]) and missed["epsilon_set"] == 0


@pytest.mark.parametrize(
    "phrase",
    [
        "needs κ = {deep_strong}, rounded up,",
        "a test error of {deep_oracle_error} forgets",
        "reaches {deep_fastest_error} for {deep_fastest} times less work",
        "κ ≤ {deep_fastest_level}.",
        "reaches {deep_open_error} for {deep_open} times less work",
        "{deep_fresh_seeds} fresh seeds show that κ ≤ {deep_fresh_level}.",
        "little or nothing, a factor of {deep_hidden},",
        "some person's ε is at least {deep_original_person}.",
    ],
)
def test_the_readme_quotes_the_record(quoted, phrase):
    readme = (book_folder().parent / "README.md").read_text(encoding="utf-8")
    assert phrase.format(**quoted) in " ".join(readme.split())
