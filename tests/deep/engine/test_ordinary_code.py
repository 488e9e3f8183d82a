"""Ordinary PyTorch code gets a true verdict, or a refusal before any training."""

import copy
import random
from collections import UserDict
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.random import default_rng
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.nn.utils import parametrizations, prune
from torch.utils.data import ConcatDataset, DataLoader, Dataset, RandomSampler

from forgetlib import InputError, deep
from forgetlib.deep.examples import each_tensor
from forgetlib.deep.seeding import fresh_randomness, seeded
from forgetlib.seeds import stream

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated:FutureWarning")
GENERATOR = torch.Generator().manual_seed(0)
INPUTS, LABELS = torch.randn(200, 40, generator=GENERATOR), torch.arange(200) % 2
BUILT_IN = {
    "fine_tune": [{"rate": 0.1}],
    "noise_fine_tune": [{"rate": 0.1, "noise": 0.1}],
    "neggrad_plus": [{"rate": 0.1, "beta": 0.9}],
    "scrub": [{"rate": 0.01}],
    "bad_teacher": [{"rate": 0.01}],
    "salun": [{"rate": 0.1}],
}


def network(outputs=2):
    return nn.Sequential(nn.Linear(40, 32), nn.ReLU(), nn.Linear(32, outputs))


def train(model, data, budget, workers=0):
    optimiser = torch.optim.Adam(model.parameters(), 0.05)
    sampler = RandomSampler(data, num_samples=budget)
    for inputs, labels in DataLoader(data, 100, sampler=sampler, num_workers=workers):
        optimiser.zero_grad()
        output = model(inputs)
        cross_entropy(getattr(output, "logits", output), labels).backward()
        optimiser.step()


def restart(model, retain, forget, budget):
    """Exact unlearning."""
    for name, weights in model.named_parameters():
        nn.init.constant_(weights, 1) if "original0" in name else nn.init.normal_(weights, std=0.1)
    train(model, retain, budget)


def audit(make_model=network, **changes):
    data, unseen = (INPUTS[:160], LABELS[:160]), (INPUTS[160:], LABELS[160:])
    usual = {"data": data, "unseen": unseen, "forget": 60, "epochs": 10, "train": train}
    usual |= {"unlearn": restart, "budgets": [0.5], "seeds": 2}
    return deep.audit_unlearning(make_model, **usual | changes)


def caught(record):
    return np.isfinite(deep.audit_table(record).set_index("method")["kappa_max"]).to_dict()


def wrapped():
    model = network()
    inner = model.forward
    model.forward = lambda inputs: inner(inputs).float()
    return model


def hooked():
    model = network()
    model[0].register_forward_hook(lambda _, inputs, output: output + inputs[0] @ model[0].weight.T)
    return model


def changed(change):
    def make_model():
        change((model := network())[0])
        return model

    return make_model


class ReturnsObject(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = network()

    def forward(self, inputs):
        return SimpleNamespace(logits=self.body(inputs))


MODELS = {
    "wrapped": wrapped,
    "hooked": hooked,
    "normed": changed(nn.utils.weight_norm),
    "parametrised": changed(parametrizations.weight_norm),
    "pruned": changed(lambda layer: prune.random_unstructured(layer, "weight", 0.3)),
    "object": ReturnsObject,
}


@pytest.mark.parametrize("name", MODELS)
def test_a_method_gets_a_true_copy_of_the_model(name):
    found = caught(audit(MODELS[name]))
    assert found == {"nothing": True, "oracle": False, "retrain": False, "restart": False}


def test_a_copy_keeps_what_the_trainer_added_and_one_that_cannot_be_made_is_refused():
    def prunes(model, data, budget):
        prune.random_unstructured(model[0], "weight", 0.3)
        train(model, data, budget)
        model.steps = budget

    def reads(model, retain, forget, budget):
        assert model.steps and model[0].weight_mask.mean() < 1

    assert caught(audit(train=prunes, unlearn=reads))["reads"]
    with pytest.raises(InputError, match="cannot be copied"):
        audit(wrapped, train=prunes)


def with_dictionaries():
    def loss(model, batch):
        return cross_entropy(model(batch["x"]).logits, batch["y"], reduction="none")

    rows = [{"x": x, "y": y} for x, y in zip(INPUTS, LABELS, strict=True)]
    return {"data": rows[:160], "unseen": rows[160:], "error": loss, "targets": [0.1]}


def with_one_logit():
    labels = LABELS.float()[:, None]
    return {"data": (INPUTS[:160], labels[:160]), "unseen": (INPUTS[160:], labels[160:])}


@pytest.mark.parametrize(
    ("make_model", "options"),
    [
        (ReturnsObject, {}),
        (ReturnsObject, with_dictionaries()),
        (lambda: network(1), with_one_logit()),
    ],
    ids=["object", "dictionaries", "one logit"],
)
def test_the_built_in_methods_take_the_tasks_loss(make_model, options):
    recipe = deep.Recipe(rate=0.2, batch_size=40)
    given = {"train": None, "recipe": recipe, "unlearn": list(BUILT_IN), "settings": BUILT_IN}
    record = audit(make_model, **given, **options, epochs=16, budgets=[0.25])
    assert caught(record)["nothing"] and not record.runs["diverged"].any()
    (cell,) = record.cells
    runs = [run for run in record.results if run.seed == 1 and run.method in ("nothing", *BUILT_IN)]
    assert len({record.scores(run, cell).tobytes() for run in runs}) == 1 + len(BUILT_IN)


def test_one_logit_is_read_as_class_one_and_a_probability_is_refused():
    def fit(model, data, budget):
        optimiser = torch.optim.Adam(model.parameters(), 0.05)
        for inputs, labels in DataLoader(data, 20, sampler=RandomSampler(data, num_samples=budget)):
            optimiser.zero_grad()
            binary_cross_entropy_with_logits(model(inputs)[:, 0], labels).backward()
            optimiser.step()

    labels = (INPUTS[:, 0] > 0).float()
    options = {"data": (INPUTS[:160], labels[:160]), "unseen": (INPUTS[160:], labels[160:])}
    options |= {"train": fit, "unlearn": lambda *_: None, "forget": 5}
    assert (
        deep.control_table(audit(lambda: nn.Linear(40, 1), **options))["oracle_test_error"][0]
        < 0.25
    )
    with pytest.raises(InputError, match="returns a probability"):
        audit(lambda: nn.Sequential(nn.Linear(40, 1), nn.Sigmoid(), nn.Flatten(0)), **options)


def after(set_seed, draw):
    return lambda: (set_seed(42), draw())[1]


FIXED_SEEDS = {
    "torch": after(torch.manual_seed, lambda: torch.randn(9)),
    "dropout": after(torch.manual_seed, lambda: nn.Dropout()(torch.ones(99))),
    "shuffle": after(torch.manual_seed, lambda: next(iter(DataLoader(range(99), 9, shuffle=True)))),
    "own generator": lambda: torch.randn(9, generator=torch.Generator().manual_seed(42)),
    "unseeded generator": lambda: torch.empty(9).normal_(generator=torch.Generator()),
    "numpy": after(lambda seed: np.random.seed(seed), lambda: np.random.rand(9)),  # noqa: NPY002
    "long": lambda: (torch.manual_seed(20240101123), torch.randn(9))[1],
    "RandomState": lambda: np.random.RandomState(42).rand(9),
    "PCG64": lambda: np.random.Generator(np.random.PCG64(42)).random(9),
    "list": lambda: default_rng([42, 1]).random(9),
    "Random": lambda: [random.Random(42).random()],
    "default_rng": lambda: default_rng(42).random(9),
    "python": after(lambda seed: random.seed(a=seed), lambda: [random.random()]),
}


@pytest.mark.parametrize("draw", FIXED_SEEDS.values(), ids=FIXED_SEEDS)
def test_a_fixed_seed_repeats_within_a_run_and_differs_between_runs(draw):
    def in_run(seed):
        with seeded(seed), fresh_randomness(seed):
            return [np.asarray(draw()).tobytes() for _ in range(2)]

    first, second = in_run(2**50), in_run(2**51)
    assert first[0] == first[1] != second[0] == second[1]
    assert in_run(2**50) == first


def test_noise_under_a_fixed_seed_does_not_refute_a_true_guarantee():
    """The release is each candidate's membership, with noise at kappa 3.74 for the whole half."""
    rows = torch.eye(50), torch.zeros(50, dtype=torch.long)

    def memorise(model, data, budget):
        inputs = next(iter(DataLoader(data, len(data))))[0]
        model(inputs).sum().backward()
        model.weight.data = model.weight.grad

    def hide(model, retain, forget, budget):
        torch.manual_seed(42)
        model.weight.data += 3.74 * np.sqrt(2 * len(forget)) * torch.randn_like(model.weight)

    def released(model, batch):
        return model(batch[0])[:, 0]

    given = {"data": rows, "unseen": rows, "score": released, "targets": [1], "train": memorise}
    record = audit(lambda: nn.Linear(50, 1, bias=False), **given, forget=24, unlearn=hide, seeds=8)
    assert caught(record)["nothing"] and not caught(record)["hide"]
    assert set(record.runs.query("method == 'hide'")["cost"]) == {0}


HELD = {
    "torch": (lambda: torch.Generator().manual_seed(0), lambda held: torch.rand(1, generator=held)),
    "numpy": (lambda: default_rng(0), lambda held: held.random()),
    "legacy": (lambda: np.random.RandomState(0), lambda held: held.rand()),
    "python": (lambda: random.Random(0), lambda held: held.random()),
}


@pytest.mark.parametrize(("make", "draw"), HELD.values(), ids=HELD)
def test_a_generator_that_a_method_holds_is_fresh_in_each_seed_and_is_left_as_it_was(make, draw):
    held, draws = make(), set()

    def noise(model, retain, forget, budget):
        draws.add(float(draw(held)))

    audit(unlearn=noise, epochs=1)
    first = float(draw(held))
    assert len(draws) == 3 and first == float(draw(make())) and first not in draws


@pytest.mark.parametrize("set_seed", [random.seed, np.random.seed])
def test_an_imported_seed_function_is_refused_and_our_streams_are_left_alone(set_seed):
    with pytest.raises(InputError, match="seed in full"):
        audit(unlearn=lambda *_: set_seed(0))
    with fresh_randomness(2**50):
        inside = stream(0, "name").random()
    assert inside == stream(0, "name").random()


def test_a_fixed_seed_means_the_same_in_training_unlearning_and_scoring():
    def order():
        return torch.randperm(40, generator=torch.Generator().manual_seed(0))

    class Permuted(nn.Sequential):
        def forward(self, inputs):
            return super().forward(inputs[:, order()])

    def notes(model, data, budget):
        train(model, data, budget)
        model.order = order()

    def checks(model, retain, forget, budget):
        assert torch.equal(model.order, order())

    assert caught(audit(lambda: Permuted(*network()), train=notes, unlearn=checks))["nothing"]


def test_a_data_set_that_seeds_each_item_keeps_its_items():
    class Generated(Dataset):
        def __len__(self):
            return 40

        def __getitem__(self, index):
            return torch.randn(40, generator=torch.Generator().manual_seed(index)), index % 2

    known = {Generated()[index][0].numpy().tobytes() for index in range(40)}

    def look(model, retain, forget, budget):
        assert {retain[index][0].numpy().tobytes() for index in range(len(retain))} < known

    assert len(audit(data=Generated(), forget=4, unlearn=look, epochs=1).runs)


def relabel(model, retain, forget, budget):
    wrong = copy.deepcopy(forget)
    wrong.targets = [0] * len(wrong)
    train(model, ConcatDataset([retain, wrong]), budget)


def read_data(model, retain, forget, budget):
    return forget.data


def newton(model, retain, forget, budget):
    size = sum(weights.numel() for weights in model.parameters())
    torch.linalg.solve(torch.eye(size), torch.ones(size))


@pytest.mark.parametrize(("method", "name"), [(relabel, "targets"), (read_data, "data")])
def test_a_data_sets_attributes_are_refused_with_advice_before_any_training(method, name):
    trainings = []

    def counted(model, data, budget):
        train(model, data, budget)
        trainings.append(budget)

    with pytest.raises(InputError, match=rf"\.{name} cannot be read or set.*list of your own"):
        audit(unlearn=method, train=counted)
    assert not trainings


def test_a_linear_solve_costs_more_than_retraining():
    table = deep.audit_table(audit(unlearn=newton, epochs=2)).set_index("method")
    assert table.loc["newton", "cost"] > 100


def solves_in_numpy(model, retain, forget, budget):
    train(model, retain, budget)
    weights = model[0].weight.data
    model[0].weight.data += torch.tensor(np.linalg.pinv(np.asarray(weights)).T)


def writes_in_numpy(model, retain, forget, budget):
    model[0].reset_parameters()
    model[0].weight.detach().numpy()[:] *= 2


def trains_in_a_thread(model, retain, forget, budget):
    with ThreadPoolExecutor() as pool:
        pool.submit(train, model, retain, budget).result()


@pytest.mark.parametrize("method", [solves_in_numpy, writes_in_numpy, trains_in_a_thread])
def test_work_that_cannot_be_seen_is_not_free(method):
    with pytest.raises(InputError, match=r"no cost (was|can be) seen"):
        audit(unlearn=method)


def test_a_cheap_method_may_log_in_numpy_and_read_numpy_items():
    def stacked(items):
        """A batch of the size of the first layer's weights."""
        return [torch.as_tensor(np.array(part)) for part in zip(*items, strict=True)]

    def ascends(model, retain, forget, budget):
        for inputs, labels in DataLoader(forget, 32, collate_fn=stacked, drop_last=True):
            cross_entropy(logits := model(inputs), labels).backward()
            assert logits.detach().numpy().shape == (32, 2)
        model[0].weight.data += model[0].weight.grad

    rows = list(zip(INPUTS.numpy(), LABELS.tolist(), strict=True))
    runs = audit(data=rows[:160], unseen=rows[160:], unlearn=ascends).runs
    assert set(runs.query("method == 'ascends'")["cost"]) == {32}


def test_a_method_may_log_in_numpy_and_reload_its_best_checkpoint(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")

    def reloads(model, retain, forget, budget):
        train(model, retain, budget)
        assert model[0].bias.detach().numpy().shape == (32,)
        # Its bytes are as many as the first layer's weights.
        safetensors.save_file({"part": model[0].weight.data[:8]}, tmp_path / "best")
        model[0].weight.data[:8] = safetensors.load_file(tmp_path / "best")["part"]

    assert set(audit(unlearn=reloads, epochs=1).runs.query("method == 'reloads'")["cost"]) == {20}


def test_a_batch_keeps_its_type():
    batch = each_tensor(UserDict(x=INPUTS), torch.Tensor.double)
    assert type(batch) is UserDict and batch["x"].dtype == torch.float64


def test_a_loader_may_have_workers_in_a_worker():
    def with_workers(model, data, budget):
        train(model, data, budget, workers=1)

    found = (audit(train=with_workers, epochs=1, jobs=jobs).runs for jobs in (1, 2))
    pd.testing.assert_frame_equal(
        *(runs.drop(columns=["cpu_seconds", "wall_seconds"]) for runs in found)
    )


@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_a_method_may_call_the_trainer_of_transformers(tmp_path):
    transformers = pytest.importorskip("transformers")
    shape = {"vocab_size": 20, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 1}
    texts = torch.randint(20, (70, 8), generator=torch.Generator().manual_seed(0))
    rows, masks = [{"input_ids": text, "labels": text} for text in texts], []

    def loss(model, batch):
        logits = model(batch["input_ids"]).logits[:, :-1].transpose(1, 2)
        return cross_entropy(logits, batch["input_ids"][:, 1:], reduction="none").mean(1)

    def fit(model, data, budget):
        quiet = {"report_to": [], "save_strategy": "no", "disable_tqdm": True, "use_cpu": True}
        options = transformers.TrainingArguments(tmp_path, max_steps=budget // 8, **quiet)
        transformers.Trainer(model, options, train_dataset=data).train()

    def go_on(model, retain, forget, budget):
        fit(model, retain, budget)
        masks.append(torch.rand(()).item())

    record = audit(
        lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape)),
        **{"data": rows[:40], "unseen": rows[40:], "error": loss, "targets": [0.1]},
        **{"train": fit, "unlearn": go_on, "forget": 4, "epochs": 1},
    )
    assert len(set(masks)) == 3  # the Trainer sets the seed 42 in each of the three runs
    assert record.runs.query("method == 'go_on'")["cost"].tolist() == pytest.approx([16] * 3, 0.05)
