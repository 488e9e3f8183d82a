"""A study with one fixed forget set in one call, on a reader's own classifier and tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.stats import hypergeom
from torch import Tensor, nn

from forgetlib.arrays import Ints
from forgetlib.deep.engine import checks
from forgetlib.deep.engine.fixed_set import FixedSet
from forgetlib.deep.engine.runner import conduct
from forgetlib.deep.engine.workers import local_workers
from forgetlib.deep.examples import Examples
from forgetlib.deep.methods import METHODS, Method
from forgetlib.deep.methods.request import Request
from forgetlib.deep.recipe import Recipe
from forgetlib.deep.records.fixed import Record
from forgetlib.deep.studies import usual_plan
from forgetlib.deep.study import RETRAIN, Arm, Protocol
from forgetlib.deep.task import Task
from forgetlib.deep.training import augmentation_of
from forgetlib.errors import InputError
from forgetlib.seeds import stream


def measure_unlearning(
    make_model: Callable[[], nn.Module],
    *,
    train: tuple[Tensor, Tensor],
    unseen: tuple[Tensor, Tensor],
    forget: ArrayLike,
    recipe: Recipe | None = None,
    arms: Sequence[str | Arm] = ("fine_tune", "noise_fine_tune"),
    own_methods: Mapping[str, Callable[..., nn.Module]] | None = None,
    seeds: int = 3,
    targets: Sequence[float] = (0.02, 0.05, 0.1),
    seed: int = 0,
    device: str = "cpu",
    progress: bool = False,
    trust_factory: bool = False,
) -> Record:
    """Train, tune and unlearn as in :ref:`leakage`, and return the record.

    Leakage assumes that the forget set is distributed like the unseen examples, as a random subset
    is. With the default methods the call costs about 30 full trainings. To bound kappa, or to use
    your own data set and training code, call :func:`audit_unlearning`.

    :param make_model: returns a new classifier that outputs logits. Pretrained weights that have
        seen the forget set are refused, unless ``trust_factory`` is set.
    :param train: inputs, and class labels that count from zero.
    :param unseen: other examples of the same distribution; 30% validate, 30% are held out for the
        attack and 40% test. Thousands are needed to resolve a small leak.
    :param forget: indices into ``train``. Tuning draws another set of the same size.
    :param recipe: the full schedule.
    :param arms: a name stands for the book's budgets and grid, with rates scaled to the recipe's.
        Retraining is added if it is missing.
    :param own_methods: functions from a :class:`~forgetlib.deep.Request` and keyword settings to
        a network. One that ``arms`` does not list runs at the book's budgets, without settings.
    """
    recipe, own = recipe or Recipe(), dict(own_methods or {})
    if clashes := sorted(own.keys() & METHODS.keys()):
        raise InputError(f"{clashes[0]} is a built-in method: give yours another name")
    named = {entry.method if isinstance(entry, Arm) else entry for entry in arms}
    wanted = [*arms, *(name for name in (RETRAIN, *own) if name not in named)]
    plans = [
        entry if isinstance(entry, Arm) else _usual_or_own(entry, recipe, own) for entry in wanted
    ]
    protocol = Protocol(recipe=recipe, arms=plans, seeds=seeds, targets=targets, seed=seed)
    checks.check_settings(protocol, own)
    checks.check_device(device)
    seen, others = _examples("train", train, device), _examples("unseen", unseen, device)
    reported = np.sort(checks.listed_rows(forget, len(seen), most=len(seen) // 2))
    pretrained = checks.check_factory(make_model)
    task = Task(
        make_model=make_model,
        data=replace(seen, augment=augmentation_of(recipe)),
        unseen=others,
        own_methods={name: partial(_on_copies, method) for name, method in own.items()},
        device=device,
        seed=seed,
    )
    task = checks.priced(task, seen[:2])
    if pretrained and not trust_factory:
        checks.require_unseen_by_factory(task, seen[reported], others)
    rest = np.setdiff1d(np.arange(len(seen)), reported)
    tuning = stream(seed, "split", "forget").choice(rest, len(reported), replace=False)
    design = FixedSet(None, device, task, (tuning, reported))
    record = Record(protocol, {"name": "own"}, [("own", len(reported) / len(seen))])
    if _is_by_class(seen.labels.cpu().numpy(), reported):
        record.about["by_class"] = True
    checks.try_methods(design, record)
    return conduct(design, record, local_workers(), None, progress)


def _usual_or_own(name: str, recipe: Recipe, own: Mapping[str, Method]) -> Arm:
    if name in own:
        return replace(usual_plan("fine_tune", recipe), method=name, grid=[{}])
    return usual_plan(name, recipe)


def _on_copies(method: Method, request: Request, /, **settings: float) -> nn.Module:
    """A reader's method may write to its examples, which are also the caller's and other runs'."""
    assert request.unseen is not None
    train, unseen = (part[np.arange(len(part))] for part in (request.train, request.unseen))
    return method(replace(request, train=train, unseen=unseen), **settings)


def _examples(name: str, pair: tuple[Tensor, Tensor], device: str) -> Examples:
    if not isinstance(pair, Sequence) or len(pair) != 2:
        raise InputError(f"{name} must be a pair: inputs and labels")
    inputs, labels = (torch.as_tensor(part).detach() for part in pair)
    if labels.ndim != 1 or inputs.shape[:1] != labels.shape or len(labels) == 0:
        shapes = f"{tuple(inputs.shape)} and {tuple(labels.shape)}"
        raise InputError(f"{name} needs one label for each input, but their shapes are {shapes}")
    if labels.is_floating_point() or labels.min() < 0:
        raise InputError(f"the labels of {name} must be whole numbers that count from zero")
    if not torch.isfinite(inputs).all():
        raise InputError(f"the inputs of {name} hold a value that is not finite")
    return Examples(inputs.to(device), labels.long().to(device))


def _is_by_class(labels: Ints, forget: Ints) -> bool:
    """Whether the forget set's labels are far from those of any likely random subset."""
    classes, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    found = np.bincount(codes[forget], minlength=len(classes))
    tails = hypergeom.sf(found - 1, len(labels), counts, len(forget))
    return bool(len(classes) * np.min(tails) < 1e-6)
