"""Any number gets an answer or a one-line refusal: no traceback, and no warning of overflow."""

from pathlib import Path

import pytest

from forgetlib.cli import main

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LOG = "method,seed,cost,excess\nretrain,0,0,1\nretrain,0,9,0.1\nmine,0,0,1\nmine,0,3,0.1\n"
QUICK = "--runs 2 --max-steps 5 --schedule horizon --epsilon 1 --excess 0.1"
BOUNDS = "--lipschitz 25 --mu 1 --dim 2 --forget-fraction 1e-4 --epsilon 1 --delta 1e-5 --excess .1"


@pytest.fixture(autouse=True)
def _log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(LOG)


@pytest.mark.parametrize(
    "words",
    [
        *(f"ratio log.csv --{o} 1e308" for o in ("excess", "target", "leakage", "reference")),
        "ratio log.csv --excess -1e308",
        "ratio log.csv --excess 1e-300",
        *(
            f"phase synthetic {QUICK} --{option} {2**62}"
            for option in ("runs", "max-steps", "batch-size", "dim", "jobs")
        ),
    ],
)
def test_an_option_out_of_all_range_is_named(words, capsys):
    assert main([*words.split(), "--out", "out"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words.split()[-2].strip("-").replace("-", "_") in line
    assert not Path("out").exists()


@pytest.mark.parametrize("row", ["retrain,0,0,1e308", "retrain,0,1e308,0", "retrain,0,5e-324,1"])
def test_a_logged_number_that_no_axis_holds_is_refused(row, capsys):
    Path("log.csv").write_text(LOG.replace("retrain,0,0,1", row))
    assert main(["ratio", "log.csv", "--lower-is-better", "--out", "out"]) == 2
    assert "1e50" in capsys.readouterr().err


def test_the_widest_targets_that_are_allowed_can_be_drawn():
    assert main(["ratio", "log.csv", "--excess", "1e-50", "--excess", "1e50", "--out", "out"]) == 0


@pytest.mark.parametrize(
    ("point", "regime"),
    [("--excess 1e308", "solved"), ("--epsilon 1e-300 --delta 1e-300", "unreached")],
)
def test_an_extreme_point_gets_its_verdict(point, regime, capsys):
    assert main(f"phase iris --target target {QUICK} {point} --out out".split()) == 0
    assert f"Measured ({regime})" in capsys.readouterr().out


@pytest.mark.parametrize("option", BOUNDS.split()[::2])
@pytest.mark.parametrize("number", ["1e308", "5e-324", str(10**400)], ids=["huge", "tiny", "whole"])
def test_the_bounds_answer_or_refuse(option, number, capsys):
    status = main(["bounds", *BOUNDS.split(), option, number])
    assert (status, capsys.readouterr().err.count("\n")) in ((0, 0), (2, 1))
