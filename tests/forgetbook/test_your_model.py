from pathlib import Path

import pandas as pd
import pytest

from forgetbook import your_model

CONTROL = {"parameters": 9, "train_size": 50, "seeds": 4, "forgotten": 20, "blind_from": 0.74}
ROW = {"method": "a_b", "target": 0.05, "cost": 0.125, "excess": 0.01, "auc": 0.6}
ROW |= {"speedup_low": 2, "speedup": 4, "kappa_max": 0.2341, "verdict": "faster, caught"}


@pytest.mark.parametrize(
    ("status", "change", "said", "unsaid"),
    [
        ("valid", {}, ["more than 2 and at most 4", "at most 0.235", r"a\_b"], "no trace"),
        ("valid", {"kappa_max": float("inf")}, ["no trace", "above 0.74"], "is at most"),
        ("valid", {"verdict": "missed the target"}, ["did not come within 5"], "times"),
        ("void: cannot tell", {}, ["void"], "times"),
    ],
)
def test_the_report_claims_only_what_the_tables_show(status, change, said, unsaid, monkeypatch):
    tables = {"control_table": CONTROL | {"status": status}, "headline_table": ROW | change}
    for name, row in tables.items():
        monkeypatch.setattr(your_model.deep, name, lambda _, row=row: pd.DataFrame([row]))
    text = your_model.report(None, "a_b", 0.05)
    assert all(part in text for part in said) and unsaid not in text


def test_the_example_logs_start_warm_or_cold_and_leave_nothing_behind():
    home = Path.cwd()
    with your_model.example_logs(0):
        folder = Path.cwd()
        mine, retrain = (pd.read_csv(f"{name}-1.csv")["val_acc"] for name in ("mine", "retrain"))
    assert retrain[0] < 0.7 < 0.9 < mine[0]
    assert Path.cwd() == home and not folder.exists()
