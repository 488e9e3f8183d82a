"""A setting that six seeds missed, tried again on records whose answer is known."""

import math

import numpy as np
import pytest

from forgetbook import fresh_seeds
from forgetbook.answer import read_answer
from forgetbook.deep_ratio import STRONG
from forgetlib import deep
from forgetlib.errors import InputError
from forgetlib.measure import PairedAudit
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
    assert page["Test error"].tolist() == ["19.5%", "19.0%"]
    assert page["Speed-up"].tolist() == ["2 to 4×", "2 to 4×"]
    assert float(page["κ is at most"][1]) >= after["kappa_max"]


def test_a_setting_without_a_trace_stays_uncaught(first, repeat):
    page = fresh_seeds.repeat_page(fresh_seeds.repeat_table(first, repeat(0)))
    assert page["κ is at most"].tolist() == ["not caught", "not caught"]


@pytest.mark.parametrize(
    ("change", "cause"), [({"seed": 0}, "not fresh"), ({"rate": 0.1}, "quoted")]
)
def test_a_repeat_needs_new_seeds_and_the_same_setting(first, repeat, change, cause):
    with pytest.raises(InputError, match=cause):
        fresh_seeds.repeat_table(first, repeat(0, **change))


@pytest.mark.parametrize("z", [0.4, 0.8, 3])
def test_the_seeds_that_it_takes_to_refute_are_the_fewest(z):
    def refutes(seeds):
        return PairedAudit(np.full(seeds, z), 0.5, 100, 0.95).refutes(STRONG)

    seeds = fresh_seeds.seeds_to_refute(z)
    assert refutes(seeds) and not refutes(seeds - 1)
