"""The transfer table says no more than the intervals allow. The studies here are made up."""

import math
from dataclasses import replace

import pandas as pd
import pytest

from forgetbook.answer import read_answer, read_answers
from forgetbook.claims.checks import NOT_REPRODUCED, REPRODUCED
from forgetbook.claims.network import Races, Votes, compare_widths, read_studies, summarise_studies
from forgetbook.claims.transfer_rows import network_claims, transfer_table
from forgetbook.deep_ratio import stored_answer
from forgetlib.deep import load_record, speedup_table
from forgetlib.notebooks import book_folder

PLACE = {"study": "made-up", "case": "narrow", "d_over_n": 1.0, "forget_fraction": 0.1}
WIDE = {"case": "wide", "d_over_n": 4.0}


def race(method, verdict, least=0.0, most=math.inf, **changes):
    ranges = dict.fromkeys(["speedup", "speedup_low", "bracket_low"], least)
    ranges |= dict.fromkeys(["speedup_high", "bracket_high"], most)
    setting = {"target": 0.05, "tolerance": "loose", "leakage_tolerance": 0.1}
    scores = {
        "usual_speedup": 3 * least,
        "excess": math.nan,
        "test_error": 0.4,
        "forget_error": 0.4,
    }
    return PLACE | setting | scores | ranges | {"method": method, "verdict": verdict} | changes


def summary(*races, idle="inefficient", **original):
    scores = PLACE | {"method": "nothing", "excess": 0.0, "leakage_min": 0.4} | original
    return summarise_studies(pd.DataFrame([race("nothing", idle), *races]), pd.DataFrame([scores]))


def status(found, words, curvature=-1.0):
    table = transfer_table(found, curvature=curvature)
    return table[table.iloc[:, 0].str.contains(words)]["Status"].item().strip("*")


def test_inconclusive_studies_leave_every_question_about_races_unknown():
    found = summary(
        *(
            race(method, "inconclusive", tolerance=tolerance, **case)
            for method in ("fine_tune", "scrub")
            for tolerance in ("loose", "strict")
            for case in ({}, WIDE)
        )
    )
    for words in ("Loose", "can beat", "Tight", "baseline", "Reading", "grows"):
        assert status(found, words) == "unknown"


def test_only_approximate_methods_that_had_work_to_do_count_as_wins():
    found = summary(
        race("fine_tune", "efficient", 2, 4),
        race("salun", "efficient", 2, 4, forget_error=0.15),
        race("scrub", "trivial"),
        race("bad_teacher", "inefficient"),
        race("sisa", "efficient", 2, 4),
        race("oracle", "inefficient"),
    )
    assert found.loose == Races(total=3, efficient=2, overturned=1, inefficient=1, inconclusive=0)
    assert found.baseline_halves_speedup == Votes(2, 2)
    unflattered = summary(race("fine_tune", "efficient", 2, 4, usual_speedup=3))
    assert status(unflattered, "baseline") == "unknown"
    assert status(found, "can beat") == status(found, "baseline") == "measured"
    assert status(summary(idle="trivial"), "Loose") == "measured"


@pytest.mark.parametrize(
    ("changes", "votes"),
    [
        ({}, Votes(1, 1, 0)),
        ({"speedup_low": 4}, Votes(1, 0, 0)),
        ({"bracket_low": 3}, Votes(1, 0, 0)),
        ({"least": 0.5, "most": 1}, Votes(1, 0, 1)),
        ({"target": 0.1}, Votes(0, 0, 0)),
    ],
)
def test_a_lead_must_outlast_both_the_seeds_and_the_budgets(changes, votes):
    reader = race("salun", "efficient", **{"least": 8, "most": 16} | changes)
    found = summary(race("fine_tune", "efficient", 2, 4), reader)
    assert found.access_helps == votes
    assert status(found, "Reading") == ("measured" if votes.support + votes.oppose else "unknown")


def test_widths_are_compared_at_one_tolerance_and_a_minority_decides_nothing():
    narrow, wide = (
        race("fine_tune", "efficient", 8, 16),
        race("fine_tune", "efficient", 1, 2, **WIDE),
    )
    assert summary(wide, narrow).smaller_is_faster == Votes(1, 1, 0)
    assert status(summary(wide, narrow), "grows") == "measured"
    assert summary(narrow, wide | {"leakage_tolerance": 0.2}).smaller_is_faster == Votes(0, 0, 0)
    doubtful = [race("scrub", "inconclusive", **case) for case in ({}, WIDE)]
    assert status(summary(narrow, wide, *doubtful), "grows") == "unknown"


@pytest.mark.parametrize(
    ("other", "expected"), [("inefficient", "measured"), ("inconclusive", "unknown")]
)
def test_the_advantage_is_gone_only_if_no_method_might_win(other, expected):
    verdicts = {"fine_tune": "inefficient", "scrub": other}
    found = summary(*(race(*pair, tolerance="strict") for pair in verdicts.items()))
    assert status(found, "Tight") == expected


@pytest.mark.parametrize(
    ("curvature", "original", "expected"),
    [
        (-1.0, {}, [REPRODUCED, REPRODUCED]),
        (0.1, {}, [NOT_REPRODUCED, REPRODUCED]),
        (math.nan, {}, [NOT_REPRODUCED, REPRODUCED]),
        (-1.0, {"leakage_min": 0.09}, [REPRODUCED, NOT_REPRODUCED]),
        (-1.0, {"excess": 0.06}, [REPRODUCED, NOT_REPRODUCED]),
    ],
)
def test_the_ledgers_rows_on_networks_follow_their_numbers(curvature, original, expected):
    found = summary(**original)
    assert [claim.verdict for claim in network_claims(found, curvature=curvature)] == expected
    assert status(found, "convex", curvature) == ("measured" if curvature < 0 else "unknown")


def test_the_counts_are_those_of_the_studys_own_table():
    record = load_record(book_folder() / "results" / "methods")
    found, table = read_studies({"methods": record}), speedup_table(record)
    wins = (table["verdict"] == "efficient").groupby(table["tolerance"]).sum()
    assert (found.loose.efficient, found.strict.efficient) == (wins["loose"], wins["strict"])
    for races in (found.loose, found.strict):
        assert races.efficient + races.inefficient + races.inconclusive == races.total
    assert found.loose.total == found.strict.total == 6 * 3 * 2  # methods, targets, fractions


QUICK = {("retrain", 1 / 4, 0.1): (0.165, 0)}  # meets the target just after the methods' budget


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (QUICK, ["measured", "measured", "measured"]),
        ({}, ["measured", "measured", "unknown"]),
        (QUICK | {("fine_tune", 1 / 8, 0.1): (0.16, 0)}, ["measured", "measured", "unknown"]),
        (QUICK | {("fine_tune", 1 / 8, 0.1): (0.18, 0.3)}, ["measured", "unknown", "unknown"]),
        (QUICK | {("nothing", 0, None): (0.2, 0.6)}, ["unknown", "measured", "measured"]),
    ],
)
def test_a_paired_study_decides_the_three_regimes(made_up_record, changes, expected):
    answer = read_answer(made_up_record(changes))
    table = transfer_table(summary(), curvature=-1, answer=answer)
    rows = table[table.iloc[:, 0].str.contains("Loose|can beat|Tight")]
    assert rows["Status"].str.strip("*").tolist() == expected


def test_a_clear_saving_counts_although_the_cheapest_one_is_not_clear():
    answer = stored_answer()
    assert not answer.any_is_faster(answer.cheapest(0.02), 0.02)
    table = transfer_table(summary(), curvature=-1, answer=answer)
    assert table[table.iloc[:, 0].str.contains("can beat")]["Status"].item() == "**measured**"


def test_the_ledger_gives_the_bound_of_fresh_seeds():
    first = stored_answer()
    rows = first.rows.assign(fresh=first.rows.index == first.quoted()["open"].name)
    rows.loc[rows["fresh"], "kappa_max"] = 2.41
    before, after = (
        transfer_table(summary(), curvature=-1, answer=answer).to_csv()
        for answer in (first, replace(first, rows=rows))
    )
    assert "fresh" not in before and r"all that it catches have $\kappa\le2.5$" in after


USELESS = {  # no method is accurate, and retraining soon is
    **{(method, 1 / 8, rate): (0.5, 0) for method in ("fine_tune", "scrub") for rate in (0.1, 0.3)},
    ("retrain", 1 / 8, 0.1): (0.15, 0),
}
FAST = {
    ("fine_tune", 1 / 8, 0.1): (0.15, 0),
    **{("retrain", budget, 0.1): (0.5, 0) for budget in (1 / 8, 1 / 4, 1 / 2)},
}


@pytest.mark.parametrize(
    ("networks", "sides"),
    [
        ((FAST, USELESS), (1, 0)),
        ((USELESS, FAST), (0, 1)),
        ((FAST, FAST), (0, 0)),
    ],
)
def test_widths_are_compared_where_doing_nothing_is_refuted(made_up_record, networks, sides):
    # The original's level is near 0.056, which leaves three of the four levels at three targets.
    votes = compare_widths(read_answers(made_up_record(*networks))[::-1])
    assert votes == Votes(9, 9 * sides[0], 9 * sides[1])


def test_a_void_width_is_compared_with_none(made_up_record):
    record = made_up_record(FAST, USELESS | {("nothing", 0, None): (0.145, 0)})
    assert compare_widths(read_answers(record)) == Votes(0, 0, 0)


@pytest.mark.parametrize(
    ("widths", "expected"), [(Votes(12, 7, 1), "measured"), (Votes(12, 6, 1), "unknown")]
)
def test_a_paired_study_of_widths_decides_the_row_on_the_dimension(widths, expected):
    row = transfer_table(summary(), curvature=-1, widths=widths).iloc[-1]
    assert f"higher in {widths.support} of 12" in row["For a small ResNet"]
    assert row["Status"].strip("*") == expected
