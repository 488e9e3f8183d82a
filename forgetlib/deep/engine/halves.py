"""The paired design: each seed trains on a fresh half of a pool, and then forgets that half."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import nn

from forgetlib.arrays import Floats, Ints
from forgetlib.deep.cost import Ledger
from forgetlib.deep.engine.checks import MISFITS
from forgetlib.deep.engine.design import Assignment, Design
from forgetlib.deep.engine.runs import one_thread, own_randomness, release
from forgetlib.deep.engine.workers import Workers
from forgetlib.deep.methods.request import Request
from forgetlib.deep.methods.retain_set import retrain
from forgetlib.deep.networks import count_parameters
from forgetlib.deep.records.paired import ForgetDesign, PairedRecord
from forgetlib.deep.records.runs import Cell, Result, Run
from forgetlib.deep.seeding import seeded
from forgetlib.deep.study import (
    BLIND,
    ORACLE,
    ORIGINAL,
    PROBE,
    RETRAIN,
    SCORES,
    TASKS,
    TUNING_SEED,
    Case,
    Pool,
)
from forgetlib.deep.task import Task, margin
from forgetlib.errors import InputError
from forgetlib.seeds import stream

_PROBE_BUDGET = 1 / 16  # of the full schedule


class RandomHalves(Design):
    """Oracles and retraining never see a pool, so all pools of one retain set share them."""

    record_type = PairedRecord

    def task(self, name: str, *, blank: bool = False) -> Task:
        task = super().task(name, blank=blank)
        if self.own:
            return task
        if len(wrong := self._mislabelled) and not blank:
            labels, classes = task.data.labels.clone(), int(task.data.labels.max()) + 1
            shifts = stream(task.seed, "wrong labels").integers(1, classes, size=len(wrong))
            labels[wrong] = (labels[wrong] + torch.tensor(shifts, device=self.device)) % classes
            task = replace(task, data=replace(task.data, labels=labels))
        first, *more = (
            resolve_name(SCORES[name]) for name in self.study.protocol.scores if name != PROBE
        )
        return replace(task, score=first, more_scores=more)

    def prepare(self, record: PairedRecord, workers: Workers) -> None:
        if not record.designs:
            calls = [(network, pool) for network in self.study.cases for pool in self.study.pools]
            found = dict(workers(self.choose, calls))
            record.designs.update({(n.name, p.name): found[n.name, p.name] for n, p in calls})

    def choose(self, network: Case, pool: Pool) -> tuple[Cell, ForgetDesign]:
        """The first examples are retained, and the pool comes from the others."""
        task = self.task(network.name)
        labels = task.data.labels.cpu().numpy()
        clean = np.setdiff1d(np.arange(len(labels)), self._mislabelled)
        label = pool.label if pool.kind == "class" else None
        retained = (clean if label is None else clean[labels[clean] != label])[: network.train_size]
        spare = self._mislabelled if pool.kind == "mislabelled" else np.setdiff1d(clean, retained)
        if pool.kind == "class":
            spare = spare[labels[spare] == label]
        natural = 2 * (pool.forgotten - pool.canaries)
        if len(retained) < network.train_size or len(spare) < natural:
            raise InputError(f"{self.study.data} has too few images for the pool {pool.name}")
        if pool.kind == "hardest":
            # A network of its own chooses, so that no reference model has had a say in the pool.
            run = Run(network.name, "choosing the hardest", TUNING_SEED, ORACLE, 1.0)
            alone = Assignment(self.study.protocol, retained, {run: ()})
            with one_thread():
                judge, _ = release(self, task, alone, run, task.data[retained])
                spare = spare[task.evaluate(margin, judge, task.data[spare]).argsort()]
        candidates = np.sort(np.append(spare[:natural], self._mislabelled[: 2 * pool.canaries]))
        strata = np.repeat([0, 1], [natural, 2 * pool.canaries]) if pool.canaries else None
        design = ForgetDesign(retained=retained, candidates=candidates, label=label, strata=strata)
        return (network.name, pool.name), design

    def group(self, run: Run) -> tuple[Any, ...]:
        return run.seed, run.case, run.pool

    def assign(self, record: PairedRecord, runs: Sequence[Run]) -> Assignment:
        seed, network, name = self.group(runs[0])
        pools = {
            pool: design
            for (other, pool), design in record.designs.items()
            if other == network and name in (pool, design.retain_set)
        }
        design = next(iter(pools.values()))
        if runs[0].method in BLIND:
            return Assignment(record.protocol, design.retained, dict.fromkeys(runs, ()), pools)
        members = record.half((network, name), seed)[design.people]
        rows = np.append(design.retained, design.candidates[members])
        half = range(len(design.retained), len(rows))
        every = Run(network, name, seed, ORIGINAL, 1.0), *runs
        work = {run: () if run.method == ORIGINAL else half for run in every}
        return Assignment(record.protocol, rows, work, pools)

    def stream_names(self, run: Run) -> tuple[str | int, ...]:
        return "paired", run.pool, run.seed, run.method

    def measure(self, task: Task, work: Assignment, run: Run, model: nn.Module | None) -> Result:
        size = 0 if model is None else count_parameters(model)
        numbers: dict[str, Any] = {"parameters": size, "processor": _processor(task.device)}
        if run.method == ORIGINAL:
            return Result(numbers | {"diverged": model is None})
        split = "validation" if run.seed == TUNING_SEED else "test"
        unseen, label = getattr(task, split), next(iter(work.pools.values())).label
        errors = task.evaluate(task.error, model, unseen).reshape(len(unseen), -1)
        pools = work.pools.items()
        scores = {name: task.scores(model, task.data[pool.candidates]) for name, pool in pools}
        if not task.fits(errors, *scores.values()):
            return Result(numbers | {"diverged": True})
        if label is not None:
            of_class = (unseen.labels == label).flatten().cpu().numpy()
            margins = task.evaluate(margin, model, unseen[np.flatnonzero(of_class)])
            numbers["class_error"], errors = float(np.mean(margins <= 0)), errors[~of_class]
        means = errors.mean(axis=0).tolist()
        numbers |= dict(zip((f"{split}_error", f"{split}_loss"), means, strict=False))
        if model is not None and PROBE in getattr(work.protocol, "scores", ()):
            scores = self._with_probe(task, work, run, model, scores)
        return task.result(numbers, {name: pool.by_person(scores[name]) for name, pool in pools})

    def _with_probe(
        self, task: Task, work: Assignment, run: Run, model: nn.Module, scores: dict[str, Floats]
    ) -> dict[str, Floats]:
        """Train the release briefly on the retain set, with randomness of its own."""
        recipe, rng = work.protocol.recipe, stream(task.seed, PROBE, *self.stream_names(run))
        retained, probed = task.data[next(iter(work.pools.values())).retained], None
        budget = max(2.0, _PROBE_BUDGET * recipe.epochs * len(retained))
        given = (
            retained,
            np.arange(0),
            budget,
            recipe,
            rng,
            Ledger(),
            None,
            task.loss,
            task.batch_norm,
        )
        request = Request(lambda: model, lambda: model, *given)  # so training starts from it
        usual = partial(retrain, rate=recipe.rate / 10)
        if not any(weights.requires_grad for weights in model.parameters()):
            model.requires_grad_(True)
        fresh = own_randomness(self, task, run, PROBE)
        with fresh, seeded(int(rng.integers(2**63)), task.device), suppress(FloatingPointError):
            try:
                probed = task.own_methods.get(RETRAIN, usual)(request)
            except MISFITS:  # a reader's trainer need not fit a release that wraps the network
                if _parts(model) == _parts(task.make_model()):
                    raise
                with suppress(*MISFITS):
                    probed = usual(request)
        found: dict[str, Any] = {}
        for name, pool in work.pools.items():
            after = task.evaluate(task.score, probed, task.data[pool.candidates])
            found[name] = np.column_stack(
                [scores[name], after if task.fits(after) else 0 * pool.people]
            )
        return found

    def sizes(self, train_size: int) -> Iterator[tuple[float, float]]:
        return ((train_size, train_size + pool.forgotten) for pool in self.study.pools)

    @property
    def _mislabelled(self) -> Ints:
        """The last training examples, which get wrong labels if a pool asks for some."""
        wanted = (p.forgotten if p.kind == "mislabelled" else p.canaries for p in self.study.pools)
        size = TASKS[self.study.data].train_size
        return np.arange(size - 2 * max(wanted), size)


def _parts(model: nn.Module) -> list[tuple[str, str]]:
    return [(name, type(part).__name__) for name, part in model.named_modules()]


@cache
def _processor(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name(device)
    about = Path("/proc/cpuinfo")
    lines = about.read_text().splitlines() if about.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.processor())
