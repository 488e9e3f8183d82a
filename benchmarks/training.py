"""ResNet training on one thread: as a study does it, as a bare PyTorch loop, and by recipe."""

import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from forgetlib.arrays import Floats
from forgetlib.deep import Examples, Recipe, Request, ResNet, load_study
from forgetlib.deep.cost import Ledger
from forgetlib.deep.images import cifar10
from forgetlib.deep.methods.retain_set import retrain
from forgetlib.deep.task import margin
from forgetlib.deep.training import augmentation_of

IMAGES, EPOCHS = 10_240, 1
MUON = Recipe(optimiser="muon", epochs=6, rate=0.1, batch_size=256, augment=True)
FAST_EPOCHS, TARGET_ERROR = 2, 0.155


def prepare(implementation: str) -> Callable[[], Floats]:
    """A call that trains, and returns the number of per-example gradients that it took."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    images = torch.randn(IMAGES, 3, 32, 32).contiguous(memory_format=torch.channels_last)
    data = Examples(images, torch.randint(10, (IMAGES,)))
    train = _in_study if implementation == "forgetlib" else _bare
    return lambda: np.array([train(data, Recipe())], dtype=np.float64)


def test_error(rival: str) -> Floats:
    """Retrain as ``cifar90`` does, or the ResNet-8 of ``cifar`` by ``sgd`` or by ``muon``."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    study = load_study("cifar90" if rival == "forgetlib" else "cifar")
    own = study.protocol.recipe
    recipe = {"forgetlib": replace(own, epochs=FAST_EPOCHS), "sgd": own, "muon": MUON}[rival]
    task, ledger = cifar10(study.cases[0], "cpu"), Ledger()
    data = replace(task.data[: study.cases[0].train_size], augment=augmentation_of(recipe))

    def network() -> torch.nn.Module:
        return ledger.watch(task.make_model())

    nobody, budget, rng = np.empty(0, int), recipe.epochs * len(data), np.random.default_rng(0)
    request = Request(network, network, data, nobody, budget, recipe, rng, ledger)
    error = np.mean(task.evaluate(margin, retrain(request, rate=recipe.rate), task.test) <= 0)
    print(f"{rival}: test error {error:.4f}", file=sys.stderr)
    if rival != "forgetlib":  # one that trained far past the target would flatter our time
        np.testing.assert_allclose(error, TARGET_ERROR, rtol=0.04, err_msg=rival)
    elif error > TARGET_ERROR:
        raise AssertionError(f"the test error is above {TARGET_ERROR:.1%}")
    return np.array([error])


def _in_study(data: Examples, recipe: Recipe) -> int:
    """With the ledger, the schedule, the divergence check and the BatchNorm recalibration."""
    ledger = Ledger()

    def network() -> torch.nn.Module:
        return ledger.watch(ResNet())

    budget = EPOCHS * IMAGES + 1.5 * recipe.batch_size  # the same steps, after the recalibration
    nobody, rng = np.empty(0, dtype=np.int64), np.random.default_rng(0)
    retrain(Request(network, network, data, nobody, budget, recipe, rng, ledger), rate=0.1)
    return ledger.gradients


def _bare(data: Examples, recipe: Recipe) -> int:
    model, gradients = ResNet(), 0
    optimiser = torch.optim.SGD(
        model.parameters(), 0.1, 0.9, weight_decay=recipe.weight_decay, nesterov=True
    )
    for _ in range(EPOCHS):
        for batch in torch.randperm(IMAGES).split(recipe.batch_size):
            loss = torch.nn.functional.cross_entropy(model(data.inputs[batch]), data.labels[batch])
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            gradients += len(batch)
    return gradients
