"""The chapter ``your_model``: logs to read, and a paragraph that reports a measurement."""

import contextlib
import copy
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

from forgetlib import deep
from forgetlib.notebooks import literal
from forgetlib.rounding import format_up
from forgetlib.seeds import stream

_EPOCHS = 16
_VALIDATION, _FORGOTTEN = 600, 100


@contextlib.contextmanager
def example_logs(seed: int) -> Iterator[None]:
    """Work in a temporary folder that holds ``retrain-N.csv`` and ``mine-N.csv``, for N = 0, 1.

    They log a perceptron on Digits: trained without some rows, and fine-tuned without them.
    """
    images, labels = load_digits(return_X_y=True)
    order = stream(seed, "logs").permutation(len(labels))
    validation, training = order[:_VALIDATION], order[_VALIDATION:]

    def log(model: Any, rows: Any) -> pd.DataFrame:
        accuracies = []
        for _ in range(_EPOCHS):
            model.partial_fit(images[rows] / 16, labels[rows], classes=range(10))
            accuracies.append(model.score(images[validation] / 16, labels[validation]))
        return pd.DataFrame({"val_acc": accuracies}).rename_axis("epoch")

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for run in range(2):
            state = int(stream(seed, "perceptron", run).integers(2**32))
            original = MLPClassifier(32, learning_rate_init=0.005, random_state=state)
            log(copy.deepcopy(original), training[_FORGOTTEN:]).to_csv(f"retrain-{run}.csv")
            log(original, training)
            log(original, training[_FORGOTTEN:]).to_csv(f"mine-{run}.csv")
        yield


def headline_page(headlines: pd.DataFrame) -> pd.DataFrame:
    """The rows of a headline table, worded for a page."""
    rows = [
        {
            "Method": "do nothing" if row["method"] == "nothing" else row["method"],
            "Target (points)": 100 * row["target"],
            "Cost": row["cost"],
            "Excess (points)": round(100 * row["excess"], 1),
            "κ is at most": format_up(row["kappa_max"]) if np.isfinite(row["kappa_max"]) else "—",
            "AUC": row["auc"],
            "Verdict": row["verdict"],
        }
        for row in headlines.to_dict("records")
    ]
    return pd.DataFrame(rows)


def report(record: deep.PairedRecord, method: str, target: float) -> str:
    """A paragraph on one method of a classifier's record, with the limits of what it shows."""
    control = deep.control_table(record).iloc[0]
    rows = deep.headline_table(record)
    row = rows[(rows["method"] == method) & (rows["target"] == target)].iloc[0]
    design = (
        f"We trained a network of {control['parameters']:,} parameters on "
        f"{control['train_size']:,} examples. On each of {control['seeds']} seeds it then forgot "
        f"{control['forgotten']:,} of them, a fresh random half of a fixed pool."
    )
    if control["status"] != "valid":
        return f"{design} The controls failed, so the measurement is {control['status']}."
    controls = "The audit caught the original network, and did not catch a full retraining."
    goal = f"within {100 * target:g} points of a full retraining's test error"
    if row["verdict"].startswith("missed"):
        return f"{design} {controls} The method {literal(method)} did not come {goal}."
    speed = (
        f"With a setting chosen on a separate seed, {literal(method)} came {goal} at "
        f"{row['cost']:.3g} of a full training's cost. Retraining stopped at the same target "
        f"needed more than {row['speedup_low']:.3g} and at most {row['speedup']:.3g} times as much."
    )
    privacy = (
        f"The audit found no trace of the forget set (AUC {row['auc']:.2f}), but these seeds would "
        rf"probably miss one at any $\kappa$ above {control['blind_from']:.2g}."
    )
    if np.isfinite(row["kappa_max"]):
        privacy = (
            rf"The forget set was still detectable (AUC {row['auc']:.2f}): at 95% confidence, the "
            rf"method's level $\kappa$ is at most {format_up(row['kappa_max'])}."
        )
    return f"{design} {controls} {speed} {privacy} No guarantee is certified."
