"""A setting that six seeds missed, tried again on records whose answer is known."""

import math

import numpy as np
import pandas as pd
import pytest

from forgetbook import deep_ratio, fresh_seeds
from forgetbook.answer import STRONG, read_answer
from forgetlib import deep
from forgetlib.errors import InputError
from forgetlib.measure.paired import resolution

SETTING = "scrub", 1 / 8, 0.3


@pytest.fixture(scope="module")
def first(made_up_record):
    return read_answer(made_up_record({SETTING: (0.195, 0)}))


@pytest.fixture(scope="module")
def repeat(made_up_record):
    def make(shift, *, seed=1, rate=0.3):
        arms = [
            deep.Arm(method="retrain", rungs=[1 / 4, 1 / 2], grid=[{"rate": 0.1}]),
            deep.Arm(method="scrub", rungs=[1 / 8], grid=[{"rate": rate}]),
        ]
        plan = {"arms": arms, "seed": seed, "seeds": 24, "oracles": 3}
        return read_answer(made_up_record({SETTING: (0.19, shift)}, pool=400, **plan))

    return make


def test_the_fresh_row_has_the_whole_error_rate_and_the_first_keeps_its_share(first, repeat):
    table = fresh_seeds.repeat_table(first, repeat(0.2))
    before, after = table.to_dict("records")
    assert before["blind_from"] == first.control["blind_from"] and math.isinf(before["kappa_max"])
    assert after["kappa_max"] == pytest.approx(1 / (after["z"] - resolution(24, 0.95)))
    assert table[["seeds", "oracles"]].to_numpy().tolist() == [[6, 6], [24, 3]]
    page = fresh_seeds.repeat_page(table)
    assert page["Margin"][1] == f"{resolution(24):.2f}"
    assert page["Test error"].tolist() == ["19.5%", "19.0%"]
    assert page["Speed-up"].tolist() == ["2 to 4×", "2 to 4×"]
    assert float(page["κ is at most"][1]) >= after["kappa_max"]
    assert page["κ = 3.74"].tolist() == ["undecided", "refuted"]


def test_two_repeated_settings_share_the_error_rate():
    fresh = fresh_seeds.stored_repeat(deep_ratio.stored_answer()).query("fresh")
    margins = [resolution(seeds, 0.975) for seeds in fresh["seeds"]]
    assert len(fresh) == 2 and (1 / fresh["blind_from"]).tolist() == pytest.approx(margins)


def test_a_setting_that_fresh_seeds_catch_moves_to_their_bound(first, repeat):
    table = fresh_seeds.repeat_table(first, repeat(0.2))
    left, right = deep_ratio.speedup_figure(fresh_seeds.with_fresh_bounds(first, table)).axes
    *points, ring = (line.get_xydata() for line in left.lines if line.get_linestyle() == "None")
    place = [table["kappa_max"].iloc[-1], 8**0.5]
    assert ring.ravel() == pytest.approx(place) and np.vstack(points)[-1] == pytest.approx(place)
    assert not any(line.get_xydata().size for line in right.lines if line.get_linestyle() == "None")


def test_a_setting_without_a_trace_stays_uncaught(first, repeat):
    table = fresh_seeds.repeat_table(first, repeat(0))
    assert fresh_seeds.with_fresh_bounds(first, table).rows.equals(first.rows.assign(fresh=False))
    page = fresh_seeds.repeat_page(table)
    assert page["κ is at most"].tolist() == ["not caught", "not caught"]
    assert page["κ = 3.74"].tolist() == ["undecided", "undecided"]


@pytest.mark.parametrize(
    ("change", "cause"), [({"seed": 0}, "not fresh"), ({"rate": 0.1}, "quoted")]
)
def test_a_repeat_needs_new_seeds_and_the_same_setting(first, repeat, change, cause):
    with pytest.raises(InputError, match=cause):
        fresh_seeds.repeat_table(first, repeat(0, **change))


def outcome(first_level=1.21, level=math.inf, z=0.7):
    columns = {"kappa_max": [first_level, level], "z": [2, z], "seeds": 16, "fresh": True}
    return pd.DataFrame(columns)


def test_the_prose_says_how_many_seeds_would_refute_the_setting_that_is_missed():
    seeds, level, needed = fresh_seeds.repeat_quotations(outcome()).values()
    assert (seeds, level) == (16, "1.3")
    assert 0.7 - resolution(needed) >= 1 / STRONG > 0.7 - resolution(needed - 1)


@pytest.mark.parametrize("change", [{"first_level": 4}, {"level": 9}, {"z": 0.2}])
def test_the_prose_is_refused_if_the_fresh_seeds_show_something_else(change):
    with pytest.raises(InputError, match="does not describe"):
        fresh_seeds.repeat_quotations(outcome(**change))
