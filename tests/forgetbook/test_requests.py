"""The year of requests: its study, its record, and the policies' arithmetic."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from forgetbook.requests import __main__ as command
from forgetbook.requests import policies, study
from forgetbook.requests.policies import Demand
from forgetbook.requests.record import TINY, Plan, read_record, write_record
from forgetbook.requests.year import Year, quotations
from forgetlib import InputError

QUICK = replace(TINY, recipe=replace(TINY.recipe, epochs=2))
USUAL = {"requests": 1000, "rows": 5, "deadline": 30, "epsilon": 1, "delta": 1e-5}


@pytest.fixture(scope="module")
def year(made_up_year):
    return made_up_year(full=200_000)


def test_people_leave_month_by_month_and_never_return():
    plan = Plan()
    left = [set(study.people_left(plan, 1, month)) for month in range(13)]
    assert [len(before - after) for before, after in pairwise(left)] == [2500] + [370] * 11
    assert all(after < before for before, after in pairwise(left))
    assert left[-1] == set(range(plan.retained)) and max(left[0]) < 50_000
    assert [plan.half(1)[part].sum() for part in plan.strata.values()] == [2000, 500]
    assert (plan.half(1) != plan.half(2)).any()


def test_the_command_resumes_adds_seeds_and_refuses_another_plan(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "Plan", lambda: QUICK)
    monkeypatch.setattr(study, "cifar_task", study.digits_task)

    def run(seeds=2):
        return CliRunner().invoke(command.app, ["--out", str(tmp_path), "--seeds", str(seeds)])

    assert run().exit_code == 0
    whole = read_record(tmp_path)
    write_record(replace(whole, rows=[row for row in whole.rows if row["seed"] == 1]), tmp_path)
    with pytest.raises(InputError, match="not finished"):
        Year(read_record(tmp_path)).chain(0.08)
    assert run().stdout.count("Saved") == 2
    again = read_record(tmp_path)
    pd.testing.assert_frame_equal(*(one.runs.drop(columns="cpu_seconds") for one in (whole, again)))
    assert all(np.array_equal(again.scores[name], whole.scores[name]) for name in whole.scores)
    assert run(3).stdout.count("Saved") == 2
    assert run().exit_code == 2 and set(read_record(tmp_path).runs["seed"]) == {1, 2, 3}
    monkeypatch.setattr(command, "Plan", lambda: replace(QUICK, share=0.5))
    assert run(3).exit_code == 2


@pytest.mark.parametrize("name", ["record.json", "scores.npz"])
def test_a_cut_record_names_its_file(year, tmp_path, name):
    write_record(year.record, tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-99])
    with pytest.raises(InputError, match=name):
        read_record(tmp_path)


def test_the_books_record_is_the_plan_carried_out():
    year = Year.stored()
    assert year.record.plan == Plan() and year.runs["seed"].nunique() == 6
    assert np.isinf(year.traces.query("method == 'retrain'")["kappa_max"]).all()
    assert np.isfinite(year.traces.query("method == 'original'")["kappa_max"]).all()


def test_the_traces_fade_and_canaries_lead(year):
    found = {
        kind: [year.trace(kind, m, 0.03)["z"] for m in (0, 1, 3)]
        for kind in ("natural", "canaries")
    }
    assert all(z == sorted(z, reverse=True) for z in found.values())
    assert (
        year.trace("canaries", 0)["epsilon_person"] > year.trace("natural", 0)["epsilon_person"] > 0
    )
    assert math.isinf(year.trace("natural", 12, 0.03)["kappa_max"])


def test_the_rounds_are_set_against_one_retraining_to_their_error(year):
    quoted = quotations(year)
    assert (quoted["year_cost"], quoted["year_strong_needs"]) == ("0.75", "0.3 and 0.45")
    assert quoted["year_retrained"] == "15.0%"  # the full schedule's, and not the longest budget's


@pytest.mark.parametrize(("requests", "deadline", "shards"), [(20, 7, 1), (300, 5, 4)])
def test_the_rounds_and_their_cost_agree_with_a_simulation(requests, deadline, shards):
    rng, years = np.random.default_rng(0), 20_000 / requests
    times, shares = np.cumsum(rng.exponential(365 / requests, 20_000)), []
    while times.size:
        people = np.searchsorted(times, times[0] + deadline)
        first = np.ones(shards)
        np.minimum.at(first, rng.integers(shards, size=people), rng.random(people))
        times = times[people:]
        shares.append(1 - np.mean(first**2))
    demand = Demand(**USUAL | {"requests": requests, "deadline": deadline})
    assert demand.rounds == pytest.approx(len(shares) / years, rel=0.02)
    assert policies.repeated_share(demand.others, shards) == pytest.approx(
        np.mean(shares), abs=0.01
    )


def test_the_table_prices_each_policy_by_its_rounds(year):
    demand = Demand(**USUAL)
    table = policies.policy_table(demand, year)
    nothing, retrain, tune, shards, head, private = table["yearly_cost"]
    assert (nothing, private, retrain) == (0, 0, pytest.approx(365 / 30.365))
    assert tune == pytest.approx(retrain / 16) and 0.99 * retrain < shards < retrain
    assert 0 < head < retrain / 100
    assert table["test_error"][:4].tolist() == pytest.approx([0.145, 0.15, 0.165, 0.22], abs=1e-3)
    page = policies.policy_page(table, demand, year).drop(columns="Policy")
    assert page.stack().str.contains(r"\((?:measured|derived|cited)\)$").all()


def test_a_person_with_more_rows_needs_a_smaller_epsilon_for_each():
    one, five = (Demand(**USUAL | {"rows": rows}).row_epsilon for rows in (1, 5))
    assert one == pytest.approx(1) and five == pytest.approx(0.173, abs=0.005)


@pytest.mark.parametrize(("deadline", "advice"), [(30, "**Retrain"), (1, "**Freeze")])
def test_the_advice_follows_the_number_of_rounds(year, deadline, advice):
    demand = Demand(**USUAL | {"deadline": deadline})
    table = policies.policy_table(demand, year)
    assert policies.recommendation(table, demand, year).startswith(advice)


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ({"rows": 26}, "26,000 rows"),
        ({"deadline": 0}, "deadline"),
        ({"rows": 1.5}, "rows"),
        ({"delta": 1}, "delta"),
    ],
)
def test_a_bad_demand_is_refused(bad, said):
    with pytest.raises(InputError, match=said):
        Demand(**USUAL | bad)
