"""The tables that vary the baseline and the attack, on records whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest

from forgetbook import comparisons
from forgetbook.answer import read_answer
from forgetlib.seeds import stream


def test_each_baseline_has_its_own_speedup(made_up_record, made_up_year):
    slow = read_answer(made_up_record({("scrub", 1 / 8, 0.3): (0.195, 0)}))
    fast = slow.against(*made_up_year(full=0.5).ladder)
    table = comparisons.baseline_table({"Old": (slow, fast), "New": (None, slow)})
    assert comparisons.baseline_page(table).to_numpy().tolist() == [
        ["Old: Fine-tune, caught", "16.0%", "8×", "4 to 8×", "2.6 to 4×"],
        ["Old: SCRUB, not caught", "19.5%", "8×", "2 to 4×", "1.2 to 1.8×"],
        ["New: Fine-tune, caught", "16.0%", "8×", "—", "4 to 8×"],
        ["New: SCRUB, not caught", "19.5%", "8×", "—", "2 to 4×"],
    ]


def test_references_views_and_canaries_each_strengthen_the_attack(made_up_record):
    record, cell = made_up_record(), ("network", "pool")
    strata = np.repeat([0, 1], [3000, 1000])
    record = replace(
        record,
        protocol=replace(record.protocol, scores=("views", "margin")),
        designs={cell: replace(record.designs[cell], strata=strata)},
        halves={},
    )
    hardness, shifts = stream(0, "hardness").normal(size=4000), 0.3 + 0.6 * strata
    for run, result in record.results.items():
        trace = (run.method == "nothing") * shifts * record.half(cell, run.seed)
        noise = stream(0, repr(run)).normal(size=(4000, 2)) * [1, 1.5]
        result.scores["pool"] = (2 * hardness + trace)[:, None] + noise
    table = comparisons.attack_table(read_answer(record))
    natural, canaries = (table[table["kind"] == kind] for kind in ("natural", "canaries"))
    for rows in (natural, canaries):
        plain, ratio, ratio_of_views, ours, views, all_references = rows["z"]
        assert 1.3 * plain < ratio == pytest.approx(ours, rel=0.15)
        assert 1.2 * ratio < ratio_of_views and 1.2 * ours < views < all_references
    assert (canaries["auc"].to_numpy() > natural["auc"].to_numpy()).all()
