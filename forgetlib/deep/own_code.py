"""A paired study in one call, on a reader's own model, data, trainer and methods."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.utils.data import default_collate

from forgetlib.arrays import Ints
from forgetlib.deep.engine import checks
from forgetlib.deep.engine.fingerprints import (
    data_fingerprint,
    function_fingerprint,
    library_fingerprint,
    module_fingerprints,
)
from forgetlib.deep.engine.halves import RandomHalves
from forgetlib.deep.engine.kept import KeptModels
from forgetlib.deep.engine.pools import own_pool
from forgetlib.deep.engine.reads import Reads, again
from forgetlib.deep.engine.runner import conduct
from forgetlib.deep.engine.workers import open_workers
from forgetlib.deep.examples import Collate, Items, as_items
from forgetlib.deep.methods import METHODS
from forgetlib.deep.methods.request import Request
from forgetlib.deep.recipe import Recipe, Unstated
from forgetlib.deep.records.paired import ForgetDesign, PairedRecord
from forgetlib.deep.seeding import seeded
from forgetlib.deep.studies import usual_plan
from forgetlib.deep.study import PROBE, RETRAIN, Arm, PairedProtocol, Settings
from forgetlib.deep.task import Score, Task, class_loss, error_and_loss, margin
from forgetlib.deep.training import augmentation_of
from forgetlib.errors import InputError, require_count, require_switch
from forgetlib.results import read_manifest
from forgetlib.seeds import stream

Function = Callable[..., nn.Module | None]
_PRICED_EXAMPLES = 8
_READ_AT_ONCE = 32  # fixed, so that the fingerprint does not depend on an option


def audit_unlearning(
    make_model: Callable[[], nn.Module],
    *,
    data: Any,
    unseen: Any,
    forget: int | ArrayLike,
    epochs: float,
    train: Function | None = None,
    unlearn: Function | str | Sequence[Function | str],
    settings: Mapping[str, Sequence[Settings]] | None = None,
    score: Score | Mapping[str, Score] | None = None,
    error: Score | None = None,
    targets: Sequence[float] | None = None,
    budgets: Sequence[float] = (1 / 16, 1 / 8, 1 / 4, 1 / 2),
    seeds: int = 6,
    seed: int = 0,
    recipe: Recipe | None = None,
    batch_size: int = 64,
    collate: Collate = default_collate,
    out: str | Path | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    device: str = "cpu",
    progress: bool = False,
    allow_changes: bool = False,
    trust_factory: bool = False,
    loss: Score | None = None,
    groups: ArrayLike | None = None,
    probe: bool = False,
    keep_models: str | Path | None = None,
) -> PairedRecord:
    """Place your model and methods on the paper's diagram (:doc:`/book/your_model`).

    Each seed trains on the retain set and a fresh half of a pool, and each method then forgets that
    half at each budget. With the defaults and one method, that is about 30 full trainings. Read the
    record with :func:`headline_table`. :doc:`/book/reference/own_code` has the details.

    :param make_model: returns a new network, with random or with pretrained weights.
    :param data: the training examples, as a ``Dataset`` or a tuple of tensors.
    :param unseen: other examples of the same kind. The tuning seed uses 30%, the others the rest.
    :param forget: how many random examples each seed forgets, or the rows of a pool of candidates.
    :param groups: a label for each row of ``data``. The rows of one label are one person, who is
        one candidate. Then ``forget`` counts people, or lists rows whose owners are the pool.
    :param epochs: the length of a full training, in passes over its data.
    :param train: ``train(model, data, budget)`` takes gradients of about ``budget`` examples. It
        returns the model, or changes it in place. By default it is the book's, with ``recipe``.
    :param unlearn: functions ``method(model, retain, forget, budget)``, or built-in methods' names.
    :param settings: keyword arguments to try, under a method's name or under ``retrain``.
    :param score: ``score(model, batch)`` gives a number an example, for the attack. By default it
        is the margin of a classifier or, given ``error``, minus that. The attack mixes several
        that you give by name, and trusts the first until it has learnt better.
    :param probe: add a score, which is the first one after a brief training on the retain set.
    :param error: the same for a model's quality; lower is better. By default it is the share
        misclassified or, given ``score``, minus that.
    :param loss: the same for what the book's training and the built-in methods minimise. By default
        it is the cross-entropy or, for examples that are no classifier's, ``error``.
    :param targets: the excess errors at which to compare; needed with your own score or error.
    :param budgets: shares of the full training.
    :param batch_size: how many examples are scored at once, after ``collate`` has joined them.
    :param out: a folder for the record. A second call with it resumes, or adds ``seeds``.
    :param keep_models: a folder for the networks, so that a new score needs no new training.
    """
    require_count(1, batch_size=batch_size)
    require_switch(probe=probe)
    checks.check_device(device)
    named = dict(score) if isinstance(score, Mapping) else {"margin": score}
    if PROBE in named:
        raise InputError(f"the name {PROBE} is taken: give your score another, or pass probe=True")
    score, *more_scores = named.values() or [None]
    if targets is None and (score or error):
        raise InputError("give targets: the excess errors to compare at, in your error's units")
    if recipe and recipe.epochs != epochs and not isinstance(recipe.epochs, Unstated):
        raise InputError(f"epochs is {epochs}, but the recipe has {recipe.epochs}: give it once")
    recipe = replace(recipe or Recipe(), epochs=epochs)
    functions = _by_name(unlearn) | {RETRAIN: train or RETRAIN}
    plans = _plans(functions, dict(settings or {}), budgets, recipe)
    goals = PairedProtocol.targets if targets is None else targets
    protocol = PairedProtocol(
        recipe=recipe,
        arms=plans,
        seeds=seeds,
        targets=goals,
        seed=seed,
        scores=[*named, *[PROBE] * probe],
    )
    own = {name: function for name, function in functions.items() if callable(function)}
    methods = {name: partial(_train if name == RETRAIN else _unlearn, own[name]) for name in own}
    checks.check_settings(protocol, methods)
    stored = out is not None or keep_models is not None
    reads = Reads(stored)  # the checks count too, since a function may read only once
    with reads.noting():
        pretrained = checks.check_factory(make_model)

    seen = as_items("data", data, collate, device, augment=augmentation_of(recipe))
    others = as_items("unseen", unseen, collate, device, augment=False)
    (seen_print, labels), (unseen_print, _) = (_read(part) for part in (seen, others))
    if labels is None and not (score or error):
        raise InputError("examples that are not (input, class number) need a score or an error")
    task = Task(
        make_model=make_model,
        data=seen,
        unseen=others,
        loss=loss or (error if labels is None and error else class_loss),
        score=score or (partial(_negated, error) if error else margin),
        more_scores=[*filter(None, more_scores)],
        error=error or (partial(_negated, score) if score else error_and_loss),
        own_methods=methods,
        score_type=np.float32,
        scoring_batch=batch_size,
        watched=False,
        device=device,
        seed=seed,
    )
    pool = own_pool(forget, groups, len(seen), labels, seed)
    with reads.noting():
        task = _checked(task, pool, pretrained and not trust_factory)
    design = RandomHalves(None, device, task)
    cell = "own", f"pool-{pool.size // 2}"
    record = PairedRecord(protocol, {"name": "own"}, {cell: pool})
    code: dict[str, object] = {f"the code or options of {name}": own[name] for name in own}
    code["the model's code or options"] = make_model
    code["the score, error, loss or collate"] = named, error, loss, collate
    hashed = partial(function_fingerprint, seeds=seeds, jobs=jobs, allow_changes=allow_changes)
    before = {name: hashed(code[name]) for name in code if stored}
    trained_by = [hashed(([*own.values()], make_model, task.loss, collate))] if keep_models else []
    with reads.noting():
        checks.try_methods(design, record)
    # A cluster's workers have files and variables of their own.
    design = replace(design, reads=Reads(stored) if scheduler else replace(reads, found={}))
    if stored:
        # Running fills logs and caches. A new process repeats the state before, and a second call
        # in this one the state after, so either may match.
        found = {name: f"{before[name]} {hashed(code[name])}" for name in code}
        with seeded(0):
            weights = data_fingerprint([make_model().state_dict()] if pretrained else [])
        found |= {"the data": seen_print + unseen_print, "the pretrained weights": weights}
        record.about["fingerprints"] = found | module_fingerprints() | library_fingerprint()
        trained_by += [weights, found["the data"]]
    if keep_models:
        made_by = trained_by, seed, recipe, task.prices  # those are the cost's unit
        design = replace(design, kept=KeptModels.open(keep_models, *made_by))
    with open_workers(jobs, scheduler) as workers:
        if out is not None:
            then = read_manifest(Path(out)).get("fingerprints", {})
            (now,) = workers(again, [(then,)]) if scheduler else [again(then)]
            record.about["fingerprints"] |= design.reads.settled() | now
        return conduct(design, record, workers, out, progress, allow_changes)


def _by_name(unlearn: Function | str | Sequence[Function | str]) -> dict[str, Function | str]:
    named: dict[str, Function | str] = {}
    for method in [unlearn] if callable(unlearn) or isinstance(unlearn, str) else unlearn:
        inner = getattr(method, "func", method)
        name = (
            method if isinstance(method, str) else getattr(inner, "__name__", type(inner).__name__)
        )
        if name in named or name == RETRAIN or (callable(method) and name in METHODS):
            raise InputError(f"the name {name} is taken: give each of your methods another")
        named[name] = method
    return named


def _plans(
    functions: Mapping[str, Function | str],
    settings: dict[str, Sequence[Settings]],
    budgets: Sequence[float],
    recipe: Recipe,
) -> list[Arm]:
    if unknown := sorted(settings.keys() - functions.keys()):
        raise InputError(f"settings names {unknown[0]}, but the methods are {', '.join(functions)}")
    plans = []
    for name, function in functions.items():
        if isinstance(function, str):
            usual = usual_plan(name, recipe)
            plans.append(replace(usual, rungs=budgets, grid=settings.get(name, usual.grid)))
            continue
        plans.append(Arm(method=name, rungs=budgets, grid=settings.get(name, [{}])))
        given = (
            ("model", "data", "budget")
            if name == RETRAIN
            else ("model", "retain", "forget", "budget")
        )
        for keywords in [*plans[-1].grid, *([{}] if name == RETRAIN else [])]:
            try:
                inspect.signature(function).bind(*given, **keywords)
            except TypeError as cause:
                call = ", ".join([*given, *(f"{key}=..." for key in keywords)])
                raise InputError(f"the function for {name} must take ({call}): {cause}") from cause
    return plans


def _train(function: Function, request: Request, /, **settings: float) -> nn.Module:
    assert isinstance(request.retain, Items)
    model = request.untrained().train()
    trained = function(model, request.retain.dataset, round(request.budget), **settings)
    return model if trained is None else trained


def _unlearn(function: Function, request: Request, /, **settings: float) -> nn.Module:
    assert isinstance(request.retain, Items) and isinstance(request.forget, Items)
    model, parts = request.original().train(), (request.retain.dataset, request.forget.dataset)
    released = function(model, *parts, round(request.budget), **settings)
    return model if released is None else released


def _negated(function: Score, model: nn.Module, batch: Any) -> Tensor:
    return -torch.as_tensor(function(model, batch)).double()


def _read(items: Items) -> tuple[str, Ints | None]:
    """One pass, for a fingerprint and for the class labels if there are any."""
    labels = []

    def batches() -> Iterator[Any]:
        for chunk in items.chunks(_READ_AT_ONCE):
            labels.append(_class_labels(chunk.batch))
            yield chunk.batch

    with seeded(0):  # a data set may draw random augmentations
        fingerprint = data_fingerprint(batches())
    known = [part for part in labels if part is not None]
    return fingerprint, np.concatenate(known) if known and len(known) == len(labels) else None


def _class_labels(batch: Any) -> Ints | None:
    """The labels of a pair, if they are whole numbers, or the zeros and ones of a binary loss."""
    labels = batch[1] if isinstance(batch, list | tuple) and len(batch) == 2 else None
    if not isinstance(labels, Tensor) or labels.shape[1:] not in ((), (1,)):
        return None
    if labels.is_floating_point() and not ((labels == 0) | (labels == 1)).all():
        return None
    return np.asarray(labels.flatten().long().cpu().numpy())


def _checked(task: Task, pool: ForgetDesign, check_weights: bool) -> Task:
    some = task.data[stream(0, "prices").permutation(pool.retained)[:_PRICED_EXAMPLES]]
    task = checks.priced(task, some, *([] if pool.label is None else [margin]))
    alike = [task.validation, task.test]
    if pool.label is not None:
        alike = [part[np.flatnonzero(part.labels.cpu() == pool.label)] for part in alike]
        if not all(map(len, alike)):
            raise InputError(f"unseen needs more examples of the forgotten class, {pool.label}")
    if check_weights:
        # The test needs independent rows, and one person's are alike.
        rows = pool.candidates[np.unique(pool.people, return_index=True)[1]]
        others = alike[1][:: len(pool.candidates) // pool.size]
        checks.require_unseen_by_factory(task, task.data[rows], others)
    return task
