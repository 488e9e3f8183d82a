import numpy as np
import pytest

from forgetbook.requests.record import Plan, YearRecord
from forgetbook.requests.year import Year
from forgetlib.seeds import stream


@pytest.fixture(scope="session")
def made_up_year():
    """Makes a year whose answer is known. A full training costs ``full``.

    Retraining errs 24%, 19%, 17%, 15% in full and then 14.9%, and the two chains 16.5% and 20%.
    A member's scores are raised by 0.3, or a canary's by 0.9, which halves with each round.
    """

    def make(full=1.0, **changes):
        record = YearRecord(plan := Plan(**changes), {})
        runs = [("original", 0.15, 0, 1.0, 0.145)]
        ladder = zip(plan.budgets, (0.24, 0.19, 0.17, 0.15, 0.149), strict=True)
        runs += [("retrain", 0.15, plan.months, budget, error) for budget, error in ladder]
        for rate, error in zip(plan.rates, (0.165, 0.2), strict=True):
            runs += [("fine_tune", rate, month, plan.share, error) for month in range(1, 13)]
        shifts = np.repeat([0.3, 0.9], [plan.natural, plan.canaries])[:, None]
        hardness = stream(0, "hardness").normal(size=shifts.shape)
        for seed in range(1, plan.seeds + 1):
            for method, rate, month, budget, error in runs:
                name = f"{seed}-{method}-{rate}-{month}-{budget}"
                scored = budget == 1 or (method == "fine_tune" and month in plan.audited)
                row = {"name": name, "seed": seed, "method": method, "rate": rate, "month": month}
                row |= {"budget": budget, "cost": full * budget, "cpu_seconds": 360 * budget}
                record.rows.append(
                    row | {"test_error": error + 1e-3 * (-1) ** seed, "scored": scored}
                )
                if scored:
                    trace = (method != "retrain") * 0.5**month * shifts * plan.half(seed)[:, None]
                    noise = stream(0, name).normal(size=(len(shifts), 2)) * [1.5, 1]
                    record.scores[name] = 2 * hardness + trace + noise
        return Year(record)

    return make
