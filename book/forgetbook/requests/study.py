"""Training through a year of monthly requests, beside retraining at several budgets."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from forgetbook.requests.record import Plan, YearRecord
from forgetlib import deep
from forgetlib.arrays import Ints
from forgetlib.deep import images
from forgetlib.deep.cost import Ledger
from forgetlib.deep.engine.runs import one_thread
from forgetlib.deep.engine.workers import local_workers
from forgetlib.deep.seeding import seeded
from forgetlib.deep.task import Task, margin
from forgetlib.deep.training import augmentation_of
from forgetlib.seeds import stream


def cifar_task() -> Task:
    """The network and the test images of the study ``cifar``, in single precision."""
    return images.cifar10(deep.Case(train_size=Plan.retained, width=32), "cpu")


def digits_task() -> Task:
    """The tiny ResNet on clean Digits, in double precision so that its training repeats."""
    data, unseen = deep.noisy_digits(0)
    return Task(make_model=partial(deep.tiny_resnet, 8), data=data, unseen=unseen)


def fill(record: YearRecord, make_task: Callable[[], Task], jobs: int = 1) -> Iterator[None]:
    """Do the runs that the record lacks, and pause after each seed's retrainings and its year."""
    done = {(row["seed"], row["method"]) for row in record.rows}
    calls = [
        (make_task, record.plan, seed, method)
        for seed in range(1, record.plan.seeds + 1)
        for method in ("original", "retrain")
        if (seed, method) not in done
    ]
    for part in local_workers(jobs)(_run, calls):
        record.rows.extend(part.rows)
        record.scores.update(part.scores)
        yield


def run_year(plan: Plan, make_task: Callable[[], Task] = digits_task) -> YearRecord:
    """The whole study in this process, by default on Digits."""
    record = YearRecord(plan, {})
    for _ in fill(record, make_task):
        pass
    return record


def people_left(plan: Plan, seed: int, month: int) -> Ints:
    """The rows that may be trained on after a month's requests. Month 0 has had none."""
    end_of_pool = plan.retained + plan.natural + plan.canaries
    later = end_of_pool + np.arange(plan.monthly * (plan.months - 1))
    first = plan.retained + np.flatnonzero(plan.half(seed))
    leaving = np.r_[first, later] if month == 0 else later[plan.monthly * (month - 1) :]
    return np.append(np.arange(plan.retained), leaving)


@one_thread()
def _run(make_task: Callable[[], Task], plan: Plan, seed: int, method: str) -> YearRecord:
    part, rate = YearRecord(plan, {}), plan.recipe.rate
    train = partial(_train, _with_canaries(make_task(), plan), part, seed)
    if method == "retrain":
        for budget in plan.budgets:
            train("retrain", plan.months, budget, rate)
        return part
    original = train("original", 0, 1.0, rate)
    for rate in plan.rates:
        model = original
        for month in range(1, plan.months + 1):
            model = train("fine_tune", month, plan.share, rate, model)
    return part


def _with_canaries(task: Task, plan: Plan) -> Task:
    labels, start = task.data.labels.clone(), plan.retained + plan.natural
    shifts = torch.tensor(stream(plan.seed, "wrong labels").integers(1, 10, size=plan.canaries))
    labels[start : start + plan.canaries] = (labels[start : start + plan.canaries] + shifts) % 10
    data = deep.Examples(task.data.inputs, labels, augmentation_of(plan.recipe))
    return replace(task, data=data, score=margin, more_scores=[images.views])


def _train(
    task: Task,
    record: YearRecord,
    seed: int,
    method: str,
    month: int,
    budget: float,
    rate: float,
    start: nn.Module | None = None,
) -> nn.Module:
    """One network, with randomness of its own, which adds its row and its scores to the record."""
    plan, name, ledger = record.plan, f"{seed}-{method}-{rate:g}-{month:02}-{budget:g}", Ledger()
    rows, rng = people_left(plan, seed, month), stream(plan.seed, "year", name)
    others = np.setdiff1d(np.arange(len(task.data)), rows)
    gradients = budget * plan.recipe.epochs * (len(rows) if month == 0 else plan.retained)

    def untrained() -> nn.Module:
        return ledger.watch(task.make_model())

    with seeded(int(rng.integers(2**63))):
        model, clock = untrained(), time.process_time()
        if start:
            model.load_state_dict(start.state_dict())
        given = task.data, others, gradients, plan.recipe, rng, ledger
        deep.Request(lambda: model, untrained, *given).fit(model, rate=rate)
    row: dict[str, Any] = {"name": name, "seed": seed, "method": method, "rate": rate}
    row |= {"month": month, "budget": budget, "cost": ledger.cost}
    row["cpu_seconds"] = round(time.process_time() - clock, 1)
    errors = task.evaluate(task.error, model, task.test).mean(axis=0)
    row["test_error"], row["test_loss"] = errors.tolist()
    row["scored"] = month in plan.audited if start else budget == 1
    if row["scored"]:
        pool = task.data[plan.retained : plan.retained + plan.natural + plan.canaries]
        record.scores[name] = task.scores(model, pool).astype(np.float16)
    record.rows.append(row)
    return model
