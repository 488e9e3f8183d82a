import io
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from forgetlib import InputError
from forgetlib.cli import main
from forgetlib.data.logs import Logs, load_logs
from forgetlib.measure import REGIMES, CostCurves, PhaseDiagram
from forgetlib.measure.comparison import Metric, compare_methods
from forgetlib.plots.logs import logged_curves_figure, ratio_figure
from forgetlib.results import csv_text
from forgetlib.text import latex_table

# Mean excess: retrain 2, 0.5, 0.1 at costs 0, 100, 1000; tune 0.8, 0.4, 0.2 at 0, 10, 200.
LOG = """method,seed,cost,excess,leakage
retrain,0,0,2,
retrain,0,100,0.4,
retrain,0,1000,0.1,
retrain,1,0,2,
retrain,1,100,0.6,
retrain,1,1000,0.1,
tune,0,0,0.8,0.9
tune,0,10,0.4,0.5
tune,0,200,0.2,0.1
tune,1,0,0.8,0.9
tune,1,10,0.4,0.5
tune,1,200,0.2,0.1
"""
NO_LEAKAGE = "".join(line.rpartition(",")[0] + "\n" for line in LOG.splitlines())
LOGS = Path(__file__).parent / "logs"
AWKWARD = r"=_a $\frac$ 5% & #1"


@pytest.fixture
def log(tmp_path):
    def written(text):
        (tmp_path / "lr=0.1.csv").write_text(text, encoding="utf-8")
        return tmp_path / "lr=0.1.csv"

    return written


def test_the_table_has_the_times_worked_out_by_hand(log, tmp_path, capsys):
    targets = [word for e in ("0.01", "0.1", "0.5", "1", "2") for word in ("--excess", e)]
    file = log(NO_LEAKAGE.replace("tune", AWKWARD) + "retrain,0,10,1.5\nretrain,1,10,1.5\n")
    assert main(["ratio", str(file), *targets, "--out", str(tmp_path)]) == 0
    table = pd.read_csv(tmp_path / "ratio.csv")
    columns = "method excess leakage t_retrain t_unlearn ratio ratio_low ratio_high regime"
    assert list(table)[:9] == columns.split() and table.leakage.isna().all()
    assert set(table.method) == {f"'{AWKWARD}"}  # so that a spreadsheet does not run it
    assert table.t_retrain.tolist() == [np.inf, 1000, 100, 100, 0]
    assert table.t_unlearn.tolist() == [np.inf, np.inf, 10, 0, 0]
    assert table.t_retrain_above.tolist() == [1000, 100, 10, 10, 0]
    assert table.regime.tolist() == ["unreached", "undecided", "undecided", "trivial", "solved"]
    assert table.loc[2, "ratio":"ratio_high"].tolist() == [0.1, 0.01, 1]
    assert capsys.readouterr().out.count("trivial") == 2  # the count, and the cell
    for name in ("ratio.png", "ratio.pdf", "curves.png", "curves.pdf", "manifest.json"):
        assert (tmp_path / name).stat().st_size


def test_each_run_s_own_file_goes_in_under_a_name(tmp_path):
    (folder := tmp_path / "lr=0.1").mkdir()
    files = []
    for name, run in (("scratch", "retrain"), ("mine", "mine")):
        for seed in "012":
            (folder / (name + seed)).write_bytes((LOGS / "keras" / f"{run}.csv").read_bytes())
            files.append(f"{name}={folder / (name + seed)}")
    options = "--metric val_accuracy --cost epoch --higher-is-better --baseline scratch"
    options += " --reference 1 --excess 0.1 --target 0.93"
    assert main(["ratio", *files, *options.split(), "--out", str(tmp_path)]) == 0
    table = pd.read_csv(tmp_path / "ratio.csv")[["excess", "target", "ratio", "ratio_high"]]
    assert table.to_numpy().tolist() == [[0.07, 0.93, 0.4, 0.4], [0.1, 0.9, 0.25, 0.25]]
    assert json.loads((tmp_path / "manifest.json").read_text())["parameters"]["reference"] == 1


@pytest.mark.parametrize(("name", "advice"), [("coarse", "more often"), ("ends_early", "longer")])
def test_an_undecided_log_is_told_what_would_decide_it(name, advice):
    assert advice in str(load_logs(LOGS / f"{name}.csv").compare(excess=0.05))


def test_leakage_and_excess_must_be_met_together(log):
    logs = load_logs(log(LOG))
    (diagram,) = compare_methods(
        logs.retrain, logs.methods, targets=[1], tolerances=[0.05, 0.1, 0.5, 1]
    ).values()
    assert diagram.t_unlearn.tolist() == [[np.inf, 200, 10, 0]]
    logs = load_logs(log(LOG + "retrain,0,10,1.5,\nretrain,1,10,1.5,\n"))
    (diagram,) = compare_methods(logs.retrain, logs.methods).values()
    at_face_value = PhaseDiagram.regime.fget(diagram)
    assert set(at_face_value.flat) == set(REGIMES)  # the default grids reach into every regime


def test_a_log_from_a_spreadsheet_or_numpy_reads_like_the_clean_one(log, tmp_path):
    clean = load_logs(log(LOG))
    frame = pd.read_csv(io.StringIO(LOG))
    np.savez(tmp_path / "log.npz", **{name: np.array(frame[name].tolist()) for name in frame})
    frame = frame.iloc[::-1, ::-1].replace("retrain", " Retrain").rename(columns=str.title)
    saved = "Runs of May\n\n" + frame.assign(note="x").to_csv(index=False, sep=";", decimal=",")
    for other in (load_logs(log(saved)), load_logs(tmp_path / "log.npz")):
        assert other.retrain.excess.tolist() == clean.retrain.excess.tolist()
        assert other.methods["tune"].leakage.tolist() == clean.methods["tune"].leakage.tolist()
    assert clean.notices == ()


def test_runs_logged_at_different_costs_keep_their_last_score(log):
    rows = "a,0,0,9\na,0,10,5\na,0,30,inf\na,1,5,8\na,1,20,4\nretrain,0,0,1\n"
    logs = load_logs(log("method,seed,cost,excess\n" + rows))
    assert logs.methods["a"].cost.tolist() == [5, 10, 20, 30]
    assert logs.methods["a"].excess.tolist() == [[9, 5, 5, np.inf], [8, 8, 4, 4]]
    for words in ("infinite excess", "not all logged at the same costs", "single seed"):
        assert any(words in notice for notice in logs.notices)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("retrain", "scratch", "no method 'retrain'.*'scratch', 'tune'"),
        ("tune", "retrain", "no method to compare"),
        ("seed", "run", "no column 'seed'"),
        ("retrain,0,100,0.4", "retrain,0,-100,0.4", "line 3 .*negative"),
        ("retrain,0,100,0.4", "retrain,0,100,nan", "line 3 .*missing value.*write inf"),
        ("retrain,0,100,0.4", "retrain,0,1k,0.4", "line 3 .*'1k' is not a number"),
        ("retrain,0,100,0.4", "retrain,,100,0.4", "line 3 .*'seed': missing value"),
        ("retrain,1,100", "retrain,0,100", "line 6 .*other scores at cost 100 in line 3"),
        ("tune,1,10,0.4,0.5", "tune,1,10,0.4,", "line 12 .*'leakage': missing value"),
    ],
)
def test_a_bad_log_names_its_cause(old, new, cause, log):
    with pytest.raises(InputError, match=cause):
        load_logs(log(LOG.replace(old, new)))


@pytest.mark.parametrize("options", ["--leakage 0.1", "--excess nan"])
def test_a_bad_option_writes_nothing(options, log, tmp_path, capsys):
    out = tmp_path / "out"
    assert main(["ratio", str(log(NO_LEAKAGE)), *options.split(), "--out", str(out)]) == 2
    assert capsys.readouterr().err.count("\n") == 1 and not out.exists()


def test_the_log_itself_is_not_overwritten(tmp_path):
    (tmp_path / "ratio.csv").write_text(LOG)
    assert main(["ratio", str(tmp_path / "ratio.csv"), "--out", str(tmp_path)]) == 2
    assert (tmp_path / "ratio.csv").read_text() == LOG


@pytest.mark.parametrize("leakage", [None, [[0.5, 0.1]]])
@pytest.mark.parametrize("excess", [[[1, 0.1]], [[0, -0.1]], [[np.inf, np.inf]]])
def test_figures_draw_any_curves_under_their_own_name(excess, leakage):
    retrain, methods = CostCurves([0, 9], excess), {AWKWARD: CostCurves([0, 5], excess, leakage)}
    logs = Logs(retrain, methods, (), Metric(AWKWARD, 1.0), baseline=AWKWARD, cost=AWKWARD)
    figures = [ratio_figure(logs.compare())]
    if leakage is None:
        figures.append(logged_curves_figure(logs))
    for figure in figures:
        figure.draw_without_rendering()  # as mathematics, this name would raise an error
        assert figure.axes[0].get_title() == AWKWARD


def test_a_chapter_s_exports_keep_text_as_text():
    table = pd.DataFrame({"class": [AWKWARD, "@x"], "rows": [1, -2]})
    assert csv_text(table).splitlines()[1:] == [f"'{AWKWARD},1", "'@x,-2"]
    assert r"=\_a \$\textbackslash{}frac\$ 5\% \& \#1" in latex_table(table, [])


def test_methods_may_have_unequally_many_seeds(log):
    logs = load_logs(log(LOG[: LOG.index("tune,1")]))
    assert (logs.retrain.runs, logs.methods["tune"].runs) == (2, 1)
    assert "single seed" in logs.notices[0] and "'tune'" in logs.notices[0]


IMPORTS = """
import sys
from forgetlib.cli import main

print(main(["ratio", "log.csv", "--out", "out"]), *sys.modules)
"""


def test_a_log_of_450_seeds_at_their_own_costs_needs_little_memory(tmp_path):
    seed, row = np.divmod(np.arange(45_000), 100)
    runs = pd.DataFrame({"seed": seed, "cost": 1000 * row + seed})
    excess = ((1 + seed % 7 / 10) / (1 + row)).round(7)
    sides = runs.assign(method="retrain", excess=excess), runs.assign(method="a", excess=excess / 2)
    pd.concat(sides).to_csv(tmp_path / "log.csv", index=False)
    printed = subprocess.check_output([sys.executable, "-c", IMPORTS], cwd=tmp_path, text=True)
    status, *modules = printed.splitlines()[-1].split()
    assert status == "0"
    assert {"numba", "scipy.stats", "sklearn", "torch"}.isdisjoint(modules)
    assert (tmp_path / "out" / "curves.pdf").stat().st_size < 300_000  # its bands are thinned

    logs = load_logs(tmp_path / "log.csv")
    tracemalloc.start()
    logs.compare()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 5e6 and peak < 20e6  # one method's runs at all costs would take 160 MB
