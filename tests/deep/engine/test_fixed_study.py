"""Whole studies on Digits: the command, resuming, workers and records."""

import json
import signal
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest
import torch

from forgetlib import InputError, deep
from forgetlib.cli import main
from forgetlib.deep import Arm, Case, Recipe
from forgetlib.deep.engine.fixed_set import FixedSet
from forgetlib.deep.engine.runner import estimate
from forgetlib.deep.methods import METHODS

TINY = {
    "data": "digits",
    "cases": [{"train_size": 200, "width": 4, "blocks": [1]}],
    "forget_fractions": [0.1],
    "protocol": {
        "recipe": {"epochs": 4, "rate": 0.2, "batch_size": 32},
        "seeds": 2,
        "arms": [
            {"method": "retrain", "rungs": [0.5], "grid": [{"rate": 0.1}, {"rate": 0.2}]},
            {"method": "fine_tune", "rungs": [0.25, 0.5], "grid": [{"rate": 0.1}, {"rate": 1e30}]},
        ],
    },
}


def results(record):
    return record.runs.drop(columns=["cpu_seconds", "wall_seconds"])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "tiny.json"
    path.write_text(json.dumps(TINY))
    return path


@pytest.fixture(scope="module")
def study(source):
    return deep.load_study(source)


@pytest.fixture(scope="module")
def folder(source):
    return source.parent / "out"


@pytest.fixture(scope="module")
def record(study, folder):
    return deep.run_study(study, folder)


def test_a_record_reads_back_and_its_manifest_is_a_study(record, folder, study):
    loaded = deep.load_record(folder)
    pd.testing.assert_frame_equal(loaded.runs, record.runs)
    pd.testing.assert_frame_equal(deep.ladder_table(loaded), deep.ladder_table(record))
    assert deep.load_study(folder / "manifest.json") == study
    assert loaded.about["versions"]["torch"]


def test_tuning_and_reporting_share_no_examples(record, study):
    runs = record.runs.query("not diverged")
    assert (runs["validation_error"].notna() == (runs["seed"] == 0)).all()
    assert (runs["test_error"].notna() == (runs["seed"] > 0)).all()
    design, name = FixedSet(study), study.cases[0].name
    asked = (record.run_of((name, 0.5), seed, ("retrain", 1.0, "{}")) for seed in (0, 1))
    tuning, reported = (set(design.assign(record, [run]).runs[run]) for run in asked)
    assert len(tuning) == 100 and not tuning & reported
    task = replace(design.task(name), unseen=deep.Examples(*[torch.arange(100)] * 2))
    assert sorted(torch.cat([task.validation.labels, task.test.labels])) == list(range(100))


def test_divergence_is_recorded_and_never_chosen(record):
    wild = record.runs[record.runs["settings"].str.contains("e+30", regex=False)]
    assert wild["diverged"].tolist() == [True, True]
    assert (wild["seed"] == 0).all()


def test_the_estimate_bounds_the_study(record, study):
    runs, gradients, _ = estimate(study, "cpu")
    assert len(record.runs) <= runs <= 1.3 * len(record.runs)
    assert record.runs["cost"].sum() <= gradients <= 1.4 * record.runs["cost"].sum()


def test_after_a_kill_nothing_is_lost_or_repeated(record, source, tmp_path, capsys):
    arguments = ["study", str(source), "--out", str(tmp_path)]
    script = """
import os, signal, sys
from forgetlib.cli import main
from forgetlib.deep import Record
save = Record.save
def save_then_die(record, folder):
    save(record, folder)
    if len(record.results) >= 8:
        os.kill(os.getpid(), signal.SIGKILL)
Record.save = save_then_die
main(sys.argv[1:])
"""
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == -signal.SIGKILL
    before = deep.load_record(tmp_path)
    with pytest.raises(InputError, match="not finished"):
        deep.speedup_table(before)
    assert main(arguments) == 0
    after = deep.load_record(tmp_path).results
    assert 8 <= len(before.results) < len(after)
    for run, outcome in before.results.items():
        assert after[run].numbers["wall_seconds"] == outcome.numbers["wall_seconds"]
    pd.testing.assert_frame_equal(results(deep.load_record(tmp_path)), results(record))
    printed = capsys.readouterr()
    assert printed.out.startswith("tiny: at most")
    assert "reported seeds: 100%" in printed.err
    assert "verdict" in pd.read_csv(tmp_path / "speedups.csv")


@pytest.mark.parametrize("keep", [False, True])
def test_two_local_workers_give_the_same_record(record, study, tmp_path, keep):
    spread = deep.run_study(study, tmp_path, jobs=2, keep_models=tmp_path if keep else None)
    pd.testing.assert_frame_equal(results(spread), results(record))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_every_method_runs_on_cuda(study, tmp_path):
    protocol = replace(study.protocol, arms=deep.load_study("methods").protocol.arms)
    record = deep.run_study(replace(study, protocol=protocol), tmp_path, device="cuda")
    assert set(METHODS) <= set(record.runs["method"])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"digits"', '"mnist"', "data must be one of"),
        ('"train_size": 200', '"train_size": 2000', "only 900"),
        ("[0.1]", "[0.001]", "at least two"),
        ('"seeds": 2', '"seeds": 1', "seeds must be"),
        ('"seeds": 2', '"seeds": 100000000', "seeds must be at most 10,000"),
        ('"blocks": [1]', '"blocks": [10000000]', "blocks must be at most 1,000"),
        ('"width": 4', '"width": 20000', "500 million weights"),
        ('"epochs": 4', '"epochs": 1e12', "epochs must be at most"),
        pytest.param('"cases": ', '"cases": ' + "[" * 100_000, "not a valid study", id="nested"),
        ('"seeds"', '"sedes"', "sedes"),
        ('"fine_tune"', '"finetune"', "method must be one of"),
        ('"retrain"', '"salun"', "needs the method retrain"),
        ('{"rate": 1e+30}', '{"lr": 1}', "settings of fine_tune"),
        ('{"rate": 1e+30}', '{"rate": "high"}', "names to numbers"),
        ('{"rate": 1e+30}', '{"rate": -1}', "rate must be"),
        (
            '"arms": [',
            '"arms": [{"method": "neggrad_plus", "rungs": [1], "grid": [{"rate": 1, "beta": 2}]},',
            "beta must lie",
        ),
        ("[0.5]", "[0.5, 0.5]", "none twice"),
        ('"cases"', '"case"', "lacks 'cases'"),
        ("}}", "", "not a valid study"),
        ("[0.5]", '["0.5"]', "not the text '0.5'"),
    ],
)
def test_a_bad_study_is_one_line_before_any_training(old, new, cause, tmp_path, capsys):
    path = tmp_path / "bad.json"
    path.write_text(json.dumps(TINY).replace(old, new))
    assert main(["study", str(path), "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--device", "cuda:99"], "no device cuda:99"),
        (["--device", "tpu"], "device must be"),
        (["--jobs", "0"], "jobs must be"),
        (["--scheduler", "nonsense://"], "dask"),
    ],
)
def test_a_bad_option_is_refused(options, cause, source, tmp_path, capsys):
    assert main(["study", str(source), "--out", str(tmp_path), *options]) == 2
    assert cause in capsys.readouterr().err


def test_a_recipe_that_diverges_is_refused(study, tmp_path):
    protocol = replace(study.protocol, recipe=Recipe(epochs=3, rate=1e30))
    with pytest.raises(InputError, match="full schedule diverged"):
        deep.run_study(replace(study, protocol=protocol), tmp_path)


def test_a_control_needs_the_budgets_of_its_method(study):
    control = Arm(method="noise_control", rungs=[0.1], follows="fine_tune")
    with pytest.raises(InputError, match="budget that fine_tune lacks"):
        replace(study.protocol, arms=[*study.protocol.arms, control])
    with pytest.raises(InputError, match="blocks"):
        Case(train_size=10, blocks=[0])


def test_a_later_format_is_refused(record, tmp_path):
    with pytest.raises(InputError, match="no record"):
        deep.load_record(tmp_path)
    (tmp_path / "manifest.json").write_text('{"format_version": 9}')
    with pytest.raises(InputError, match="format 9"):
        deep.load_record(tmp_path)
