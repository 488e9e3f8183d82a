"""A made-up paired record, whose answer is known."""

import json

import numpy as np
import pytest

from forgetlib import deep
from forgetlib.deep.records.format2 import Result
from forgetlib.deep.study.paired.campaign import complete
from forgetlib.deep.study.paired.design import ForgetDesign
from forgetlib.deep.study.workers import local_workers
from forgetlib.seeds import stream

POOL = 4000
# For each method, budget and rate: the test error, and the shift of the members' scores.
OUTCOMES = {
    ("oracle", 1, None): (0.15, 0),
    ("nothing", 0, None): (0.145, 0.6),
    ("retrain", 1 / 8, 0.1): (0.27, 0),
    ("retrain", 1 / 4, 0.1): (0.21, 0),
    ("retrain", 1 / 2, 0.1): (0.165, 0),
    ("fine_tune", 1 / 8, 0.1): (0.16, 0.3),
    ("fine_tune", 1 / 8, 0.3): (0.19, 0.1),
    ("scrub", 1 / 8, 0.1): (0.18, 0.2),
    ("scrub", 1 / 8, 0.3): (0.40, 0),
}


@pytest.fixture(scope="session")
def made_up_record():
    def make(changes=None):
        outcomes = OUTCOMES | (changes or {})

        def execute(runs, designs, half):
            results = {}
            for run in runs:
                error, shift = outcomes[run.method, run.rung, json.loads(run.settings).get("rate")]
                noise = stream(run.seed, run.method, run.settings, str(run.rung)).normal(size=POOL)
                numbers = dict.fromkeys(["validation_error", "test_error", "test_loss"], error)
                scores = {"pool": noise if half is None else noise + shift * half}
                results[run] = Result(numbers | {"cost": run.rung, "parameters": 9}, scores)
            return results

        grid = [{"rate": 0.1}, {"rate": 0.3}]
        arms = [
            deep.Arm(method="retrain", rungs=[1 / 8, 1 / 4, 1 / 2], grid=grid[:1]),
            *(deep.Arm(method=name, rungs=[1 / 8], grid=grid) for name in ("fine_tune", "scrub")),
        ]
        record = deep.PairedRecord(deep.PairedProtocol(arms=arms), {})
        design = ForgetDesign(retained=np.arange(10), candidates=10 + np.arange(POOL))
        record.designs["network", "pool"] = design
        return complete(record, execute, local_workers(), None, progress=False)

    return make
