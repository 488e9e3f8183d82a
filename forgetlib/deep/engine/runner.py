"""Carrying out a study of any design, resuming it, and saying beforehand what it will cost."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path

import torch
from tqdm import tqdm

from forgetlib.deep.engine.checks import check_device, check_settings
from forgetlib.deep.engine.design import Design
from forgetlib.deep.engine.fingerprints import LIBRARY, data_fingerprint, library_fingerprint
from forgetlib.deep.engine.fixed_set import FixedSet
from forgetlib.deep.engine.folder import Kind, resumed, take_over
from forgetlib.deep.engine.halves import RandomHalves
from forgetlib.deep.engine.kept import KeptModels
from forgetlib.deep.engine.reads import note_reads
from forgetlib.deep.engine.runs import carry_out, one_thread
from forgetlib.deep.engine.workers import Workers, open_workers
from forgetlib.deep.records import AnyRecord
from forgetlib.deep.records.runs import Cell, Run
from forgetlib.deep.study import EXACT, NOTHING, ORIGINAL, RETRAIN, Case, PairedStudy, Study
from forgetlib.errors import InputError, WorkerError
from forgetlib.results import locked, package_versions

DESIGNS: dict[type, type[Design]] = {Study: FixedSet, PairedStudy: RandomHalves}
TRIAL_SECONDS = 0.3


def run_study(
    study: Study | PairedStudy,
    out: str | Path,
    *,
    jobs: int = 1,
    device: str = "cpu",
    scheduler: str | None = None,
    progress: bool = False,
    allow_changes: bool = False,
    overwrite: bool = False,
    keep_models: str | Path | None = None,
) -> AnyRecord:
    """Run or resume ``study``, and write its record to ``out``.

    Finished work is saved as it ends, and is never repeated. Runs go to ``jobs`` local workers or,
    if ``scheduler`` is the address of one, to every worker of a dask cluster. Resuming is refused
    if the data or the code has changed, unless ``allow_changes`` is set. With ``overwrite``, a
    study that cannot resume starts afresh, and replaces the folder's results once it is finished.
    Networks are kept under ``keep_models``, and one that is found there is not trained again.
    """
    design = _checked_design(study, device, here=scheduler is None)
    about = {key: value for key, value in asdict(study).items() if key != "protocol"}
    with open_workers(jobs, scheduler) as workers:
        # On a worker, which has the data. Any download, or refusal, happens once and at once.
        (about["fingerprints"],) = workers(_fingerprints, [(design,)])
        if keep_models is not None:
            made_by = [value for key, value in about["fingerprints"].items() if key != LIBRARY]
            made_by += [
                repr(getattr(study, "pools", "")),
                study.protocol.seed,
                study.protocol.recipe,
            ]
            kept = KeptModels.open(keep_models, *made_by)
            design = replace(design, kept=kept, run_by_run=scheduler is None)
        record: AnyRecord = design.record_type(study.protocol, about)
        return conduct(design, record, workers, out, progress, allow_changes, overwrite)


def conduct(
    design: Design,
    record: Kind,
    workers: Workers,
    out: str | Path | None,
    progress: bool,
    allow_changes: bool = False,
    overwrite: bool = False,
) -> Kind:
    """Fill a new ``record``, or go on with the one in ``out``."""
    record.about.update(versions=package_versions("torch"), changes=[])
    home = folder = None if out is None else Path(out)
    with locked(home) if home else nullcontext():
        try:
            record = resumed(record, folder, allow_changes) if folder else record
        except InputError:
            if not (overwrite and home):
                raise
            key = data_fingerprint([repr(design.study), record.about["fingerprints"]])
            record = resumed(record, folder := home / f"unfinished-{key[:8]}", allow_changes)
        try:
            for _ in _stages(design, record, workers, progress):
                if folder:
                    record.save(folder)
        except WorkerError as error:
            kept = f". The seeds saved in {folder} are kept, and the study resumes from them"
            raise WorkerError(f"{error}{kept if folder else ''}") from error
        if home and folder and folder != home:
            take_over(record, folder, home)
    return record


def estimate(study: Study | PairedStudy, device: str) -> tuple[int, float, float]:
    """The most runs and gradients a study can need, and one worker's seconds, less scoring."""
    design, protocol = _checked_design(study, device, here=True), study.protocol
    seeds, keep = protocol.seeds, getattr(protocol, "keep", 2)  # one for each tolerance
    references = getattr(protocol, "oracle_seeds", seeds)
    # Choosing the hardest examples takes one more training.
    originals = seeds + 1 + any(pool.kind == "hardest" for pool in getattr(study, "pools", ()))
    budgets = [(references + 1, 1.0), (seeds + 1, 0.0)]
    for plan in protocol.arms:
        kept = min(1 if plan.grid and plan.method in EXACT else keep, len(plan.grid) or keep)
        repeats = references if plan.method == RETRAIN else seeds
        budgets += [(len(plan.grid) + repeats * kept, budget) for budget in plan.rungs]
    runs, gradients, seconds = 0, 0.0, 0.0
    for network in study.cases:
        price = _seconds_per_gradient(design, network)
        for retained, trained_on in design.sizes(network.train_size):
            examples = originals * trained_on + retained * sum(n * share for n, share in budgets)
            runs += originals + sum(count for count, _ in budgets)
            gradients += protocol.recipe.epochs * examples
            seconds += protocol.recipe.epochs * examples * price
    return runs, gradients, seconds


def _stages(design: Design, record: AnyRecord, workers: Workers, progress: bool) -> Iterator[None]:
    """Do the runs that the record lacks, and pause whenever it is worth saving."""
    design.prepare(record, workers)
    yield
    order: list[Run] = []
    for stage, plan in (("tuning", record.tuning_runs), ("reported seeds", record.reported_runs)):
        order += (planned := list(_with_originals(record, plan)))
        waves = _waves(design, [run for run in dict.fromkeys(planned) if run not in record.results])
        calls = ([(design, design.assign(record, runs)) for runs in wave] for wave in waves)
        finished = chain.from_iterable(workers(carry_out, wave) for wave in calls)
        for results in tqdm(finished, stage, sum(map(len, waves)), disable=not progress):
            # An original that was trained again, to add a method, does not replace the first.
            record.results.update(results | record.results)
            note_reads(record.about, next(iter(results.values())).reads)
            yield
    # The saved order must not depend on which worker finished first.
    record.results.update({run: record.results.pop(run) for run in dict.fromkeys(order)})
    yield


def _waves(design: Design, runs: list[Run]) -> list[list[list[Run]]]:
    """Each wave lists the runs of each call to a worker, and ends before the next begins."""
    by_key = defaultdict(list)
    for run in runs:
        by_key[design.group(run)].append(run)
    groups = [by_key[key] for key in sorted(by_key)]
    if not design.run_by_run:
        return [groups]
    # A group's first run leaves the original for the others.
    return [[group[:1] for group in groups], [[run] for group in groups for run in group[1:]]]


def _with_originals(record: AnyRecord, plan: Callable[[Cell], list[Run]]) -> Iterator[Run]:
    for cell in record.cells:
        runs = plan(cell)
        seeds = [run.seed for run in runs if run.method == NOTHING]
        yield from filter(
            None, (record.run_of(cell, seed, (ORIGINAL, 1.0, "{}")) for seed in seeds)
        )
        yield from runs


def _checked_design(study: Study | PairedStudy, device: str, *, here: bool) -> Design:
    check_settings(study.protocol, {}, min(network.train_size for network in study.cases))
    if here:
        check_device(device)
    return DESIGNS[type(study)](study, device)


def _fingerprints(design: Design) -> dict[str, str]:
    task = Design.task(design, design.study.cases[0].name)  # before a design changes any label
    batches = (chunk.batch for part in (task.data, task.unseen) for chunk in part.chunks())
    halved = any(design.task(network.name, blank=True).bfloat16 for network in design.study.cases)
    found = {"the data": data_fingerprint(batches), "the use of bfloat16": str(halved)}
    return found | library_fingerprint()


def _seconds_per_gradient(design: Design, network: Case) -> float:
    task, size = design.task(network.name, blank=True), design.study.protocol.recipe.batch_size
    if design.device == "cpu":
        size = min(size, max(2, 2**15 // network.width**2))  # a wide network takes seconds a batch
    examples, model = task.data[:size], task.make_model().to(design.device)
    times: list[float] = []
    with one_thread():
        while len(times) < 2 or sum(times) < TRIAL_SECONDS:
            start = time.perf_counter()
            torch.autograd.backward(task.loss(model, examples.batch).mean())
            if design.device != "cpu":
                torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
    return min(times) / len(examples)
