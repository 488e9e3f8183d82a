"""What a release stored opens whole, and gives the tables that it gave then."""

from pathlib import Path

import pandas as pd
import pytest

from forgetlib import deep
from forgetlib.notebooks import book_folder

RELEASE = Path(__file__).parent / "34aaa34"
TABLES = {"cases": deep.case_table, "ladder": deep.ladder_table, "speedups": deep.speedup_table}
RECORDS = {"small": RELEASE / "small"} | {
    name: book_folder() / "results" / name for name in ("methods", "full", "scaling")
}


def assert_holds(table, stored, tmp_path):
    """The table has every stored column, with the stored values."""
    table.to_csv(tmp_path / "now.csv", index=False)
    then = pd.read_csv(stored)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "now.csv")[then.columns], then, rtol=1e-9)


@pytest.mark.parametrize("name", RECORDS)
def test_a_format_1_record_gives_the_same_tables(name, tmp_path):
    record = deep.load_record(RECORDS[name])
    assert_holds(record.runs, RECORDS[name] / "runs.csv", tmp_path)
    for table, make in TABLES.items():
        assert_holds(make(record), RELEASE / name / f"{table}.csv", tmp_path)


def test_a_study_file_describes_the_study_that_it_did():
    study = deep.load_study(RELEASE / "small.json")
    assert study == deep.load_study(RELEASE / "small" / "manifest.json")
    assert study.protocol == deep.load_record(RELEASE / "small").protocol


def test_a_study_file_still_runs_to_the_same_costs(tmp_path):
    """Errors do not repeat across processors, but the tuning runs and their costs do."""
    pytest.importorskip("torch")
    now = deep.run_study(deep.load_study(RELEASE / "small.json"), tmp_path).runs
    then = deep.load_record(RELEASE / "small").runs
    columns = ["case", "method", "rung", "settings", "gradients", "forwards", "forgotten"]
    pd.testing.assert_frame_equal(*(runs.query("seed == 0")[columns] for runs in (now, then)))
