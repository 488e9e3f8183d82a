"""One run on a worker: seeded, timed and charged, from a true copy of its original."""

import copy
import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from forgetlib.deep.cost import Ledger, uncounted
from forgetlib.deep.engine.design import Assignment, Design
from forgetlib.deep.engine.fingerprints import held_generators
from forgetlib.deep.engine.kept import Released, is_current, remembered
from forgetlib.deep.engine.reads import Reads
from forgetlib.deep.examples import Examples
from forgetlib.deep.methods import METHODS
from forgetlib.deep.methods.request import Request
from forgetlib.deep.networks import count_parameters
from forgetlib.deep.records.runs import Result, Run
from forgetlib.deep.seeding import fresh_randomness, seeded, seeds_as_written
from forgetlib.deep.study import NOTHING, ORACLE, ORIGINAL, PROBE, RETRAIN
from forgetlib.deep.task import Task
from forgetlib.errors import InputError
from forgetlib.seeds import stream

Network = Callable[[], nn.Module]

# PyTorch has one generator a process, and a dask worker may run several threads.
_ONE_RUN_AT_A_TIME = threading.RLock()
_DIVERGED = "the full schedule diverged: lower its rate"


def carry_out(design: Design, work: Assignment) -> dict[Run, Result]:
    """Each run's result."""
    results, first = {}, next(iter(work.runs))
    task, reads = design.task(first.case), copy.deepcopy(design.reads)
    with one_thread(), own_randomness(design, task, first), reads.noting():
        released: Iterable[tuple[Run, Released]] = _released(design, task, work, reads)
        if RETRAIN in task.own_methods and PROBE in getattr(work.protocol, "scores", ()):
            released = list(released)  # a probe's trainer may overwrite what the methods read
        for run, (model, costs) in released:
            found = design.measure(task, work, run, model)
            if found.numbers["diverged"] and run.method in (ORIGINAL, ORACLE, NOTHING):
                raise InputError(_DIVERGED)
            results[run] = Result({**found.numbers, **costs}, found.scores, reads.found)
    return results


def _released(
    design: Design, task: Task, work: Assignment, reads: Reads
) -> Iterator[tuple[Run, Released]]:
    examples, original = task.data[work.rows], None
    paths = {run: design.kept.path(run, work.rows) for run in work.runs} if design.kept else {}
    # A reader's methods may need more of a training than its weights, such as a checkpoint.
    if design.own and not all(map(is_current, paths.values())):
        for path in paths.values():
            path.unlink(missing_ok=True)
    for run in work.runs:
        make = partial(release, design, task, work, run, examples, original)
        model, costs = remembered(paths[run], task, make, reads) if paths else make()
        yield run, (model, costs)
        if run.method == ORIGINAL:
            if model is None:
                raise InputError(_DIVERGED)
            original = copier(task, model)


def own_randomness(
    design: Design, task: Task, run: Run, *more: str
) -> AbstractContextManager[None]:
    """A reader's fixed seed means one thing in an original, its methods and their scoring."""
    if not design.own:
        return nullcontext()
    salt = int(stream(task.seed, *design.group(run), *more).integers(2**63))
    return fresh_randomness(salt, held_generators(task.own_methods), task.device)


def release(
    design: Design,
    task: Task,
    work: Assignment,
    run: Run,
    examples: Examples,
    trained: Network | None = None,
) -> Released:
    """Carry out one run."""
    protocol, full = work.protocol, run.method in (ORIGINAL, ORACLE)
    name = RETRAIN if full else run.method
    own, settings = name in task.own_methods, json.loads(run.settings)
    if full and not own:
        settings = {"rate": protocol.recipe.rate}
    ledger = Ledger(prices=task.prices if own or not task.watched else None)
    rng = stream(protocol.seed, *design.stream_names(run))

    def untrained() -> nn.Module:
        own_seed = design.seeds_each_network
        randomness = seeded(int(rng.integers(2**63)), task.device) if own_seed else nullcontext()
        with uncounted(), seeds_as_written(), randomness:
            model = task.make_model().to(task.device)
        return ledger.watch(model) if task.watched else model

    def original() -> nn.Module:
        assert trained is not None
        with uncounted():
            return _with_weights_of(trained(), untrained()) if task.watched else trained()

    forget = np.array(work.runs[run], dtype=np.int64)
    budget = run.rung * protocol.recipe.epochs * (len(examples) - len(forget))
    given = examples, forget, budget, protocol.recipe, rng, ledger, task.validation, task.loss
    request, model = Request(original, untrained, *given, task.batch_norm), None
    with seeded(int(rng.integers(2**63)), task.device):
        cpu, wall = time.process_time(), time.perf_counter()
        with suppress(FloatingPointError), ledger.counting():  # divergence is an outcome
            model = (task.own_methods if own else METHODS)[name](request, **settings)
            if not isinstance(model, nn.Module):
                raise InputError(f"the method {name} must return the network to release")
        if task.device != "cpu":
            torch.cuda.synchronize(task.device)
        costs = {
            "cost": ledger.cost,
            "gradients": ledger.gradients,
            "forwards": ledger.forwards,
            "cpu_seconds": round(time.process_time() - cpu, 3),
            "wall_seconds": round(time.perf_counter() - wall, 3),
        }
        if model is not None and ledger.prices:
            _require_seen_work(name, model, request)
    return model, costs


def copier(task: Task, trained: nn.Module) -> Network:
    """A source of networks that behave as ``trained``, and do not call it behind the scenes.

    A deep copy keeps all that a reader's trainer added. But a closure in it still runs the first
    network, and then a new network must take the weights. A watched one is always built anew.
    """
    trained.zero_grad()
    if task.watched:
        return lambda: trained

    def scores(model: nn.Module) -> Any:
        return task.evaluate(task.score, model, task.validation[:8])

    def rebuilt() -> nn.Module:
        return task.with_weights(trained.state_dict())

    expected = scores(trained)
    for make in (partial(_deep_copy, trained), rebuilt):
        with suppress(RuntimeError, TypeError):  # it cannot be copied, or the weights do not fit
            twin = make()
            with _blanked(trained):
                if np.allclose(scores(twin), expected, rtol=1e-4, atol=1e-6, equal_nan=True):
                    return make
    raise InputError(
        "the trained network cannot be copied, by deepcopy or by loading its state_dict into "
        "make_model(): have make_model build all its parts, and keep their state in buffers"
    )


@contextmanager
def one_thread() -> Iterator[None]:
    """The order of a sum depends on the thread count, and training amplifies the difference."""
    with _ONE_RUN_AT_A_TIME:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def _deep_copy(model: nn.Module) -> nn.Module:
    """Weight norm and pruning keep computed tensors, which ``deepcopy`` refuses."""
    held = (value for part in model.modules() for value in vars(part).values())
    computed = {id(t): t.detach().clone() for t in held if isinstance(t, Tensor) and not t.is_leaf}
    return copy.deepcopy(model, computed).eval()


def _with_weights_of(trained: nn.Module, model: nn.Module) -> nn.Module:
    model.load_state_dict(trained.state_dict())
    return model.eval()


@contextmanager
def _blanked(model: nn.Module) -> Iterator[None]:
    saved = [(weights.detach(), weights.detach().clone()) for weights in model.parameters()]
    for weights, _ in saved:
        weights.zero_()
    try:
        yield
    finally:
        for weights, values in saved:
            weights.copy_(values)


def _require_seen_work(name: str, model: nn.Module, request: Request) -> None:
    ledger = request.ledger
    if name == RETRAIN and ledger.cost == 0:
        raise InputError(
            f"training took no step with a budget of {request.budget:,.0f} examples: make it "
            "stop within a pass over the data, or give larger budgets"
        )
    layers = [part for part in model.modules() if any(w.ndim > 1 for w in part.parameters())]
    sizes = {*map(count_parameters, layers), *(w.numel() for w in model.parameters() if w.ndim > 1)}
    by_numpy = ledger.sent_to_numpy and (not ledger.operations or ledger.sizes_from_numpy & sizes)
    if not ledger.saw_work or by_numpy:
        start = request.untrained if name == RETRAIN else request.original
        ours, theirs = (list(one.state_dict().values()) for one in (model, start()))
        if len(ours) != len(theirs) or not all(map(torch.equal, ours, theirs)):
            raise InputError(
                f"the method {name} changed the weights, but no cost was seen for that: its work "
                "must run in PyTorch and not in NumPy, as with torch.linalg"
            )
