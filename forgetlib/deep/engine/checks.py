"""Refusing a device, a model, a method or a setting before anything is trained."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.stats import mannwhitneyu
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim.optimizer import register_optimizer_step_post_hook

from forgetlib.arrays import Ints
from forgetlib.deep.cost import Ledger, measure_prices
from forgetlib.deep.engine.design import Design
from forgetlib.deep.engine.runs import copier, one_thread, own_randomness, release
from forgetlib.deep.examples import Examples
from forgetlib.deep.methods import METHODS, Method
from forgetlib.deep.methods.request import Request
from forgetlib.deep.records import AnyRecord
from forgetlib.deep.seeding import seeded
from forgetlib.deep.study import RETRAIN, Protocol, Settings
from forgetlib.deep.task import Score, Task, as_logits, error_and_loss, margin
from forgetlib.errors import InputError, require_choice
from forgetlib.seeds import stream

_FALSE_REFUSALS = 1e-3  # how often a factory that has seen no candidate is refused
_FEWEST_UNSEEN = 30
MISFITS = (RuntimeError, TypeError, AttributeError, LookupError, AssertionError, ValueError)


def check_device(device: str) -> None:
    """``device`` must be ``cpu``, or a ``cuda`` or ``cuda:N`` that exists."""
    kind, _, index = device.partition(":")
    if device != "cpu" and (kind != "cuda" or (index and not index.isdigit())):
        raise InputError(f"device must be cpu, cuda or cuda:N, not {device!r}")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"PyTorch finds no device {device} on this machine")


def check_settings(protocol: Protocol, own: Mapping[str, Method], train_size: int = 1000) -> None:
    """Refuse an unknown method or setting, or a value that a built-in method would refuse later."""
    methods, grids = {**METHODS, **own}, {entry.method: entry.grid for entry in protocol.arms}
    for entry in protocol.arms:
        require_choice(methods, method=entry.method)
        for settings in grids[entry.follows or entry.method]:
            try:
                inspect.signature(methods[entry.method]).bind(None, **settings)
                if entry.method not in own:
                    _rehearse(methods[entry.method], settings, protocol, train_size)
            except (TypeError, InputError) as error:
                message = f"the settings of {entry.method} do not fit it: {error}"
                raise InputError(message) from error


def check_factory(make_model: Callable[[], nn.Module]) -> bool:
    """Refuse anything but a maker of new networks. Say whether they come with learnt weights."""
    if isinstance(make_model, nn.Module):
        raise InputError("make_model must be a function that builds a network, not a network")
    with seeded(0):
        model, other = make_model(), make_model()
    if not isinstance(model, nn.Module) or not list(model.parameters()):
        raise InputError("make_model must return a torch.nn.Module that has parameters")
    if any(map(nn.parameter.is_lazy, model.parameters())):
        raise InputError("make_model must call a lazy network once, so that its weights exist")
    if {w.data_ptr() for w in model.parameters()} & {w.data_ptr() for w in other.parameters()}:
        raise InputError("make_model must build a new network each time it is called")
    pairs = zip(model.parameters(), other.parameters(), strict=True)
    return any(one.ndim > 1 and bool(one.any()) and torch.equal(one, two) for one, two in pairs)


def listed_rows(forget: ArrayLike, size: int, *, most: int) -> Ints:
    """The rows that a reader's ``forget`` lists."""
    rows = np.asarray(forget.cpu() if isinstance(forget, torch.Tensor) else forget)
    if rows.ndim != 1 or not 2 <= len(rows) <= most or rows.dtype.kind not in "iu":
        raise InputError(f"forget must be the indices of at least two examples, and at most {most}")
    if rows.min() < 0 or rows.max() >= size or len(np.unique(rows)) < len(rows):
        raise InputError(f"the indices in forget must differ, and lie between 0 and {size - 1}")
    return rows.astype(np.int64)


@one_thread()
def priced(task: Task, some: Examples, *also: Score) -> Task:
    """Try the network on ``some`` examples and on unseen ones, and price one example."""
    if len(task.unseen) < _FEWEST_UNSEEN:
        raise InputError(f"unseen needs at least {_FEWEST_UNSEEN} examples, not {len(task.unseen)}")
    with seeded(0, task.device):
        model, functions = (
            task.make_model().to(task.device),
            (task.score, task.error, *task.more_scores, *also),
        )
        for name, examples in (("data", some), ("unseen", task.unseen)):
            try:
                for function in functions:
                    task.evaluate(function, model, examples)
            except MISFITS as error:
                cause = str(error).partition("\n")[0]
                message = f"the model cannot be scored on a batch of {name}: {cause}"
                raise InputError(message) from error
        if {margin, error_and_loss} & set(functions):
            _require_logits(model(some.inputs))
        task = replace(task, batch_norm=any(isinstance(m, _BatchNorm) for m in model.modules()))
        price = partial(
            measure_prices, model, lambda net: torch.as_tensor(task.score(net, some.batch))
        )
        try:
            return replace(task, prices=price())
        except RuntimeError:  # the score leaves PyTorch, so it allows no gradient
            return replace(task, prices=price(differentiable=False))
        except InputError:  # a network without products can still be charged by the call
            if task.watched:
                return task
            raise


@one_thread()
def require_unseen_by_factory(task: Task, candidates: Examples, unseen: Examples) -> None:
    """Refuse pretrained weights that score the candidates better than like, unseen examples."""
    with seeded(0, task.device):
        model = task.make_model().to(task.device)
    ours, theirs = (task.evaluate(task.score, model, group) for group in (candidates, unseen))
    if (chance := mannwhitneyu(ours, theirs, alternative="greater").pvalue) < _FALSE_REFUSALS:
        raise InputError(
            "make_model returns weights that have already seen the examples to forget: they fit "
            f"them better than unseen ones (p = {chance:.1g}), so retraining would not forget. "
            "If the two sets only differ in difficulty, pass trust_factory=True"
        )


@one_thread()
def try_methods(design: Design, record: AnyRecord) -> None:
    """Run training and each method up to its first step, from an untrained network."""
    task, runs = design.task("own"), record.tuning_runs(record.cells[0])[2:]
    with seeded(0, task.device):
        untrained = task.make_model().to(task.device)
    cheapest = {run.method: run for run in reversed(runs)}
    for name, run in sorted(cheapest.items(), key=lambda pair: pair[0] != RETRAIN):
        work, stopping = design.assign(record, [run]), register_optimizer_step_post_hook(_stop)
        try:
            with suppress(_FirstStep), stopping, own_randomness(design, task, run):
                release(design, task, work, run, task.data[work.rows], copier(task, untrained))
        except InputError:
            raise
        except MISFITS as error:
            if name not in task.own_methods:
                raise InputError(f"{name} does not run on this model: {error}") from error
            # A reader's method may need what their trainer adds, which only a real run can show.
            if name == RETRAIN or RETRAIN not in task.own_methods:
                raise


class _FirstStep(BaseException):
    """Not an ``Exception``, so that a reader's own handlers let it through."""


def _stop(*_: object) -> None:
    raise _FirstStep


def _require_logits(output: object) -> None:
    """A lone probability would be read as a logit, and so always as class 1."""
    logits = output if isinstance(output, torch.Tensor) else as_logits(output)
    step = logits.grad_fn
    while step and len(step.next_functions) == 1 and "Sigmoid" not in step.name():
        step = step.next_functions[0][0]
    if step and "Sigmoid" in step.name() and logits[0].numel() == 1:
        raise InputError("the network returns a probability: remove its sigmoid, or give an error")


def _rehearse(method: Method, settings: Settings, protocol: Protocol, train_size: int) -> None:
    """A step or so on a network of four weights reaches every check that the method makes."""
    network = partial(nn.Linear, 1, 2)
    examples = Examples(torch.ones(train_size, 1), torch.zeros(train_size, dtype=torch.long))
    recipe, rng = replace(protocol.recipe, augment=False), stream(0, "rehearsal")
    request = Request(network, network, examples, np.arange(2), 1, recipe, rng, Ledger(), examples)
    with seeded(0), suppress(FloatingPointError):
        method(request, **settings)
