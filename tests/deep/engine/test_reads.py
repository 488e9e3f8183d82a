"""Options that a reader's functions read from files and the environment while they run."""

import functools
import importlib
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import Dataset

from forgetlib import InputError, deep
from forgetlib.deep.engine.reads import Reads
from forgetlib.deep.task import margin
from tests.deep.engine.test_own_code import INPUTS, LABELS, audit, results, train


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("LR", "0.125")
    Path("config.json").write_text('{"rate": 0.125}')
    torch.save(torch.tensor(0.125), "rate.pt")
    pd.DataFrame({"rate": [0.125]}).to_csv("rates.csv")


def study(**changes):
    return audit(**{"epochs": 1, "out": "out"} | changes)


def from_config():
    return json.loads(Path("config.json").read_text())["rate"]


def from_override():
    try:
        return float(Path("override").read_text())
    except FileNotFoundError:
        return 0.125


def edit_config():
    Path("config.json").write_text('{"rate": 0.25}')


def set_variable(name):
    return lambda: os.environ.update({name: "0.25"})


OPTIONS = {
    "file config.json": (from_config, edit_config),
    "file override": (from_override, lambda: Path("override").write_text("0.25")),
    "file rate.pt": (lambda: torch.load("rate.pt").item(), lambda: torch.save(0.25, "rate.pt")),
    "file rates.csv": (lambda: pd.read_csv("rates.csv")["rate"][0], Path("rates.csv").unlink),
    "environment variable LR": (lambda: float(os.environ["LR"]), set_variable("LR")),
    "environment variable RATE": (lambda: float(os.getenv("RATE", "0.125")), set_variable("RATE")),
}


def late(read):
    """The trial before a study stops at the first step, and so never sees this read."""

    def scaled(model, retain, forget, budget):
        train(model, retain, budget)
        model.weight.data *= read()

    return scaled


@pytest.mark.parametrize("name", OPTIONS)
def test_a_study_does_not_resume_after_a_change_to_what_its_runs_read(name, monkeypatch):
    monkeypatch.setenv("RATE", "")
    monkeypatch.delenv("RATE")  # now it is restored afterwards
    read, change = OPTIONS[name]
    study(unlearn=late(read))
    assert study(unlearn=late(read)).changes == ""
    manifest = Path("out/manifest.json").read_text()
    assert "0.125" not in manifest and str(Path.cwd()) not in manifest
    change()
    with pytest.raises(InputError, match=f"^the {name} changed since"):
        study(unlearn=late(read))
    assert study(unlearn=late(read), allow_changes=True).changes == f"the {name}"
    assert study(unlearn=late(read)).changes == f"the {name}"


def test_the_model_and_the_score_count_and_so_does_a_function_that_reads_once():
    once = functools.cache(from_config)

    def score(model, batch):
        return float(os.environ["LR"]) * margin(model, batch)

    given = {"make_model": lambda: nn.Linear(60, 3, once() > 0), "score": score, "targets": [1]}
    study(**given)
    edit_config()
    os.environ["LR"] = "1"
    with pytest.raises(InputError, match=r"variable LR and the file config\.json changed"):
        study(**given)


def test_a_module_that_is_imported_after_the_first_step_counts(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("imported_late.py").write_text("RATE = 0.125")
    method = late(lambda: importlib.import_module("imported_late").RATE)
    study(unlearn=method)
    del sys.modules["imported_late"]
    Path("imported_late.py").write_text("RATE = 0.25")
    with pytest.raises(InputError, match=r"^the file imported_late\.py changed"):
        study(unlearn=method)


def test_workers_report_their_reads_and_never_keep_an_old_environment():
    def scaled(model, retain, forget, budget):
        torch.optim.SGD(model.parameters()).step()
        model.weight.data *= float(os.environ["LR"])

    given = {"unlearn": scaled, "train": None}
    study(**given, jobs=2)
    os.environ["LR"] = "-1"
    with pytest.raises(InputError, match="variable LR changed"):
        study(**given, jobs=2)
    pd.testing.assert_frame_equal(*(results(study(**given, out=None, jobs=n)) for n in (1, 2)))


def test_a_cluster_reports_its_reads():
    distributed = pytest.importorskip("distributed")

    def scaled(model, retain, forget, budget):
        model.weight.data *= json.loads(Path("config.json").read_text())["rate"]

    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster:
        given = {"unlearn": scaled, "scheduler": cluster.scheduler_address}
        study(**given)
        assert study(**given).changes == ""
        edit_config()
        with pytest.raises(InputError, match=r"^the file config\.json changed"):
            study(**given)


def test_a_file_that_is_edited_during_a_study_shows_in_its_tables_and_stops_a_resume(monkeypatch):
    save = deep.PairedRecord.save

    def save_and_edit(record, folder):
        save(record, folder)
        if any(run.method == "scaled" for run in record.results):
            edit_config()

    monkeypatch.setattr(deep.PairedRecord, "save", save_and_edit)
    assert study(unlearn=late(from_config)).changes == "the file config.json"
    with pytest.raises(InputError, match=r"config\.json changed"):
        study(unlearn=late(from_config))


def test_kept_networks_follow_what_their_runs_read_and_pass_it_on():
    def kept():
        return {path: path.stat().st_mtime_ns for path in Path("kept").rglob("*.pt")}

    given = {"unlearn": late(from_config), "keep_models": "kept"}
    first, files = results(study(**given, out=None)), kept()
    study(**given)
    assert kept() == files
    Path("config.json").write_text('{"rate": -1}')
    with pytest.raises(InputError, match=r"config\.json changed"):
        study(**given)
    second = results(study(**given, out=None))
    assert not second.equals(first)
    pd.testing.assert_frame_equal(second, results(study(unlearn=given["unlearn"], out=None)))


class OnDisk(Dataset):
    def __len__(self):
        return 180

    def __getitem__(self, row):
        return INPUTS[row] * len(Path("rates.csv").read_text()) / 10, LABELS[row]


def busy(model, data, budget):
    """It keeps a log, a cache and checkpoints, and looks at its surroundings."""
    torch.save(model.state_dict(), "start.pt")
    if not Path("cache.json").exists():
        Path("partial").write_text("1")
        Path("partial").replace("cache.json")
    Path("cache.json").read_text()
    Path("log").write_text(f"{Path('log').read_text() if Path('log').exists() else ''}x")
    shutil.copy(__file__, "code")
    assert os.environ.copy() == dict(os.environ) and not os.getenv("SLURM_JOB_ID", "").isalpha()
    Path(torch.__file__).read_bytes()
    for path in Path("/proc").glob("uptime"):
        path.read_text()
    train(model, data, budget)
    with tempfile.TemporaryDirectory() as scratch:
        torch.save(model.state_dict(), f"{scratch}/best.pt")
        model.load_state_dict(torch.load(f"{scratch}/best.pt"))
    torch.save(model.state_dict(), "last.pt")


def rewind(model, retain, forget, budget):
    start, last = torch.load("start.pt"), torch.load("last.pt")
    model.load_state_dict({name: (start[name] + last[name]) / 2 for name in start})


def test_what_the_runs_write_or_packages_read_stops_nothing_and_no_result_moves(monkeypatch):
    torch.save(nn.Linear(60, 3).state_dict(), "last.pt")  # left by an earlier attempt
    given = {"train": busy, "unlearn": rewind, "data": OnDisk()}
    read = {n: s for n, s in study(**given).about["fingerprints"].items() if "the file" in n}
    outputs = ("cache.json", "log", "start.pt", "last.pt")
    assert read == {f"the file {name}": "output" for name in outputs}
    for name in ("LR", "SLURM_JOB_ID", "TORCH_LOGS_OUT"):
        monkeypatch.setenv(name, "2")
    Path("cache.json").unlink()
    more = study(**given, seeds=3)
    assert more.changes == "the seeds, from 2 to 3"
    shared = (results(one).query("seed < 3") for one in (more, study(**given, out=None)))
    pd.testing.assert_frame_equal(*(runs.reset_index(drop=True) for runs in shared))


def test_a_safetensors_checkpoint_is_seen():
    safetensors = pytest.importorskip("safetensors.torch")
    safetensors.save_file({"inputs": INPUTS}, "teacher.safetensors")
    with (reads := Reads(wanted=True)).noting():
        assert safetensors.load_file("teacher.safetensors")["inputs"].equal(INPUTS)
    assert list(reads.found) == ["the file teacher.safetensors"]
    assert reads.found["the file teacher.safetensors"] != "output"
