"""The records that the book ships, and what the manual says of them."""

import re
from dataclasses import replace

import numpy as np
import pytest

from forgetlib import deep
from forgetlib.deep.engine.fixed_set import FixedSet
from forgetlib.deep.engine.runs import carry_out
from forgetlib.deep.records.fixed import margins
from forgetlib.deep.studies import STUDIES
from forgetlib.notebooks import book_folder

RESULTS = book_folder() / "results"
RECORDED = ["methods", "full", "scaling"]
PAIRED = ["cifar", "cifar90", "cifar90_fresh", "memorising", "pools", "widths"]
MANUAL = (book_folder() / "reference" / "studies.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", RECORDED)
def test_a_record_holds_exactly_the_runs_that_its_study_plans(name):
    study, record = deep.load_study(name), deep.load_record(RESULTS / name)
    assert deep.load_study(RESULTS / name / "manifest.json") == study
    tuning = {run: result for run, result in record.results.items() if run.seed == 0}
    tuned, plans = (
        replace(record, results=tuning),
        (deep.Record.tuning_runs, deep.Record.reported_runs),
    )
    planned = {run for cell in record.cells for plan in plans for run in plan(tuned, cell)}
    assert {run for run in record.results if run.method != "original"} == planned
    assert len(record.runs) == len(planned) + len(study.cases) * (study.protocol.seeds + 1)


def test_the_records_are_small():
    assert sum(path.stat().st_size for path in RESULTS.rglob("*") if path.is_file()) < 30e6


def test_a_recorded_run_repeats(cifar):
    """The cost is exact. Rounding differs between processors, and 26 steps amplify it a little."""
    record, design = deep.load_record(RESULTS / "scaling"), FixedSet(deep.load_study("scaling"))
    wanted = "w8-b111-s2-n2500", 1, "retrain", 1 / 8
    run = next(r for r in record.results if (r.case, r.seed, r.method, r.rung) == wanted)
    recorded, again = record.results[run], carry_out(design, design.assign(record, [run]))[run]
    assert again.numbers["cost"] == pytest.approx(recorded.numbers["cost"], abs=1e-6)
    assert again.numbers["test_error"] == pytest.approx(recorded.numbers["test_error"], abs=0.02)
    assert np.corrcoef(margins(again), margins(recorded))[0, 1] > 0.95


def test_the_manuals_study_file_is_valid(tmp_path):
    (tmp_path / "mine.json").write_text(re.search(r"```json\n(.*?)```", MANUAL, re.DOTALL)[1])
    study = deep.load_study(tmp_path / "mine.json")
    assert (study.name, study.pools[0].kind) == ("mine", "mislabelled")


@pytest.mark.parametrize("name", STUDIES)
def test_the_manual_describes_each_study(name):
    study = deep.load_study(name)

    def listed(values):
        return "; ".join(dict.fromkeys(values))

    if isinstance(study, deep.PairedStudy):
        forgotten = listed(f"{pool.forgotten:,}" for pool in study.pools)
    else:
        forgotten = listed(f"{fraction:.0%}" for fraction in study.forget_fractions)
    minutes = "not run"
    if (RESULTS / name).exists():
        minutes = f"{deep.load_record(RESULTS / name).runs['cpu_seconds'].sum() / 60:.0f}"
    shape = "whitened" if study.cases[0].whitened else 2 + 2 * sum(study.cases[0].blocks)
    cells = [
        f"{shape}, width " + listed(str(c.width) for c in study.cases),
        listed(f"{case.train_size:,}" for case in study.cases),
        forgotten,
        f"{study.protocol.recipe.epochs:g}",
        f"{study.protocol.seeds}",
        minutes,
    ]
    assert f"| `{name}` | {' | '.join(cells)} |" in MANUAL


@pytest.mark.parametrize("name", PAIRED)
def test_a_paired_record_is_its_plan_carried_out(name):
    assert deep.load_study(RESULTS / name / "manifest.json") == deep.load_study(name)
    record = deep.load_record(RESULTS / name)
    controls = deep.control_table(record)
    assert set(controls["status"]) == {"valid"}
    assert controls["oracle_test_error"].max() <= {"cifar": 0.16, "cifar90": 0.1}.get(name, 1)
    assert record.about["changes"] == (["the use of bfloat16"] if name == "cifar90" else [])


def test_one_long_budget_does_not_make_all_the_methods_inefficient():
    """SISA fails with a full schedule, but the other methods stop at a quarter or an eighth."""
    record = deep.load_record(RESULTS / "memorising")
    cell = {"pool": "random-1000", "kappas": [2], "targets": [0.03]}
    assert deep.audit_diagrams(record, **cell)["sisa"].regime.item() == "inefficient"
    joint = deep.audit_diagrams(record, **cell, together=True)["any"]
    assert (joint.regime.item(), joint.t_unlearn_above.item()) == ("undecided", 1 / 8)


def test_a_records_diagrams_name_no_saving_where_its_audit_is_blind():
    record = deep.load_record(RESULTS / "cifar")
    blind = deep.control_table(record)["blind_from"].item()
    grid = {"kappas": [blind, 1.01 * blind], "targets": [0.05]}
    joint = deep.audit_diagrams(record, **grid, together=True)["any"]
    assert joint.regime.ravel().tolist() == ["efficient", "undecided"]
    assert {one.blind_from for one in deep.audit_diagrams(record, **grid).values()} == {blind}
