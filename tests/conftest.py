import json
import os

import numpy as np
import pytest

from forgetlib import deep
from forgetlib.deep.records.paired import ForgetDesign
from forgetlib.deep.records.runs import Result
from forgetlib.seeds import stream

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
    """Makes a paired record whose answer is known.

    Each argument changes some outcomes for one network, and each network is larger than the last.
    With ``class_errors``, by method, the pool is a class. ``spread`` is the deviation of a reported
    run's errors, and ``plan`` goes to the protocol.
    """

    def make(changes=None, *larger, class_errors=None, spread=0.0, pool=4000, **plan):
        networks = {"network": changes or {}} | {f"wider{n}": one for n, one in enumerate(larger)}
        grid = [{"rate": 0.1}, {"rate": 0.3}]
        arms = [
            deep.Arm(method="retrain", rungs=[1 / 8, 1 / 4, 1 / 2], grid=grid[:1]),
            *(deep.Arm(method=name, rungs=[1 / 8], grid=grid) for name in ("fine_tune", "scrub")),
        ]
        record = deep.PairedRecord(deep.PairedProtocol(**{"arms": arms} | plan), {})

        def result(run):
            key = run.method, run.rung, json.loads(run.settings).get("rate")
            error, shift = (OUTCOMES | networks[run.case])[key]
            rng = stream(record.protocol.seed, run.seed, run.method, run.settings, str(run.rung))
            scores = rng.normal(size=pool) + shift * record.half((run.case, "pool"), run.seed)
            numbers = dict.fromkeys(["test_error", "test_loss"], rng.normal(error, spread))
            numbers["validation_error"], numbers["cost"] = error, run.rung
            numbers["parameters"] = 9 * 4 ** list(networks).index(run.case)
            if class_errors:
                numbers["class_error"] = rng.normal(class_errors.get(run.method, 1.0), spread)
            return Result(numbers, {"pool": scores})

        for network in networks:
            record.designs[network, "pool"] = ForgetDesign(
                retained=np.arange(10),
                candidates=10 + np.arange(pool),
                label=0 if class_errors else None,
            )
            for runs in (record.tuning_runs, record.reported_runs):
                record.results.update({run: result(run) for run in runs((network, "pool"))})
        return record

    return make


@pytest.fixture
def cifar():
    if not os.environ.get("FORGETLIB_DATA"):
        pytest.skip("needs CIFAR-10: set FORGETLIB_DATA to the folder of cifar-10-batches-bin")
