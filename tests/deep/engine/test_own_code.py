"""The paired study on a reader's own model, data, trainer and methods."""

import copy
import os
import subprocess
import sys
import tempfile
import threading
from dataclasses import make_dataclass
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.utils.data import DataLoader, Dataset, RandomSampler

from forgetlib import InputError, deep
from forgetlib.deep.engine.fingerprints import data_fingerprint, function_fingerprint
from forgetlib.deep.task import margin

GENERATOR = torch.Generator().manual_seed(0)
INPUTS = torch.randn(260, 60, generator=GENERATOR)
LABELS = (INPUTS[:, :3] + 0.7 * torch.randn(260, 3, generator=GENERATOR)).argmax(1)


def linear():
    return nn.Linear(60, 3)


def batches(data, budget):
    return DataLoader(data, 40, sampler=RandomSampler(data, num_samples=budget))


def train(model, data, budget, rate=0.1):
    optimiser = torch.optim.Adam(model.parameters(), rate)
    for inputs, labels in batches(data, budget):
        optimiser.zero_grad()
        cross_entropy(model(inputs), labels).backward()
        optimiser.step()


def start_again(model, retain, forget, budget):
    model.reset_parameters()
    train(model, retain, budget)
    return model


def idle(model, retain, forget, budget):
    pass


ARGUMENTS = {
    "make_model": linear,
    "data": (INPUTS[:180], LABELS[:180]),
    "unseen": (INPUTS[180:], LABELS[180:]),
    "forget": 50,
    "epochs": 6,
    "train": train,
    "unlearn": idle,
    "budgets": [0.5],
    "seeds": 2,
}


def audit(**changes):
    return deep.audit_unlearning(**ARGUMENTS | changes)


def by_method(record):
    return deep.audit_table(record).set_index("method")


def results(record):
    return record.runs.drop(columns=["cpu_seconds", "wall_seconds"])


@pytest.fixture(scope="module")
def record():
    return audit(unlearn=[idle, start_again, "fine_tune"], settings={"fine_tune": [{"rate": 0.01}]})


def test_what_keeps_the_forget_set_is_caught_and_what_does_not_is_not(record):
    assert deep.control_table(record)["status"].item() == "valid"
    table = by_method(record)
    assert np.isfinite(table["kappa_max"]).to_dict() == {
        "nothing": True,
        "idle": True,
        "fine_tune": True,
        "oracle": False,
        "retrain": False,
        "start_again": False,
    }
    assert table.loc[["idle", "start_again", "retrain"], "cost"].tolist() == [0, 0.5, 0.5]
    assert list(deep.audit_diagrams(record)) == ["idle", "start_again", "fine_tune"]


def plain(model, inputs, labels):
    cross_entropy(model(inputs), labels).backward()


def by_forward(model, inputs, labels):
    cross_entropy(model.forward(inputs), labels).backward()


def by_weights(model, inputs, labels):
    cross_entropy(inputs @ model.weight.T + model.bias, labels).backward()


def by_vmap(model, inputs, labels):
    def loss(weights, row, label):
        return cross_entropy(torch.func.functional_call(model, weights, row), label)

    weights = {name: value.detach() for name, value in model.named_parameters()}
    torch.vmap(torch.func.grad(loss), in_dims=(None, 0, 0))(weights, inputs, labels)


def by_inference(model, inputs, labels):
    with torch.inference_mode():  # this model's forward pass is half of its gradient
        model(inputs), copy.deepcopy(model)(inputs)


CALLS = [plain, by_forward, by_weights, by_vmap, by_inference]


def test_cost_is_counted_however_the_model_is_called():
    def probe(model, retain, forget, budget, way):
        CALLS[way](model, INPUTS[:30], LABELS[:30])

    ways = {"probe": [{"way": way} for way in range(len(CALLS))]}
    runs = audit(unlearn=probe, settings=ways, epochs=1).runs.query(
        "method == 'probe' and seed == 0"
    )
    assert runs["cost"].tolist() == [30] * len(CALLS)


@pytest.mark.parametrize("call", CALLS[1:])
def test_the_fixed_set_call_counts_them_too(call):
    def probe(request):
        call(model := request.original(), INPUTS[:30], LABELS[:30])
        request.train.inputs.zero_()
        return model

    inputs = INPUTS[:180].clone()
    arms = [deep.Arm(method="probe", rungs=[0.5], grid=[{}])]
    arms.append(deep.Arm(method="retrain", rungs=[0.5], grid=[{"rate": 0.1}]))
    found = deep.measure_unlearning(
        linear,
        train=(inputs, LABELS[:180]),
        unseen=ARGUMENTS["unseen"],
        forget=range(20),
        recipe=deep.Recipe(epochs=1),
        arms=arms,
        own_methods={"probe": probe},
        seeds=2,
    )
    expected = 2 * 30 / 3 if call is by_inference else 30  # a watched forward pass costs a third
    assert set(found.runs.query("method == 'probe'")["cost"]) == {expected}
    assert torch.equal(inputs, INPUTS[:180])


def test_a_factory_that_sets_a_seed_leaves_each_run_its_own_randomness():
    draws = set()

    def factory():
        torch.manual_seed(0)
        return linear()

    def noted(model, data, budget):
        train(model, data, budget)
        draws.add(torch.rand(()).item())
        return nn.Sequential(model)  # as a trainer that adds adapters would

    def in_numpy(model, batch):
        return model(batch[0]).numpy()[:, 0]

    runs = audit(make_model=factory, train=noted, score=in_numpy, targets=[1], epochs=1).runs
    assert len(draws) == runs["method"].isin(["original", "oracle", "retrain"]).sum()


def test_changed_weights_at_no_cost_are_an_error():
    def in_numpy(model, retain, forget, budget):
        model.weight.data.numpy()[:] *= 0.5

    with pytest.raises(InputError, match="in_numpy changed the weights, but no cost"):
        audit(unlearn=in_numpy, epochs=1)


class Rows(Dataset):
    """Hands out views of its tensors, as a reader's data set may."""

    def __init__(self, inputs, labels):
        self.inputs, self.labels = inputs, labels

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.inputs[index], int(self.labels[index])


def test_a_method_changes_neither_the_callers_data_nor_another_run(record):
    def vandal(model, retain, forget, budget):
        for part in (retain, forget):
            for index in range(len(part)):
                part[index][0].zero_()
        model(INPUTS[:1])
        model.weight.data.zero_()

    data, state = Rows(INPUTS[:180].clone(), LABELS[:180]), torch.get_rng_state()
    found = audit(data=data, unlearn=[vandal, start_again, idle])
    assert torch.equal(data.inputs, INPUTS[:180])
    assert torch.equal(torch.get_rng_state(), state)
    others = ["start_again", "idle"]
    pd.testing.assert_frame_equal(by_method(found).loc[others], by_method(record).loc[others])


def test_a_regression_fits_with_its_own_error_and_dictionaries():
    values = INPUTS[:, 0] + torch.randn(260, generator=torch.Generator().manual_seed(1))
    rows = [{"x": x, "y": y} for x, y in zip(INPUTS, values, strict=True)]

    def error(model, batch):
        return mse_loss(model(batch["x"])[:, 0], batch["y"], reduction="none")

    def fit(model, data, budget):
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        for batch in batches(data, budget):
            optimiser.zero_grad()
            error(model, batch).mean().backward()
            optimiser.step()

    own = {"data": rows[:180], "unseen": rows[180:], "train": fit, "error": error}
    found = audit(make_model=lambda: nn.Linear(60, 1), targets=[2], seeds=4, **own)
    verdicts = deep.headline_table(found).set_index("method")["verdict"]
    assert verdicts["idle"] == "faster, caught"
    with pytest.raises(InputError, match="give targets"):
        audit(**own)


def test_a_factory_may_be_pretrained_but_not_on_the_candidates():
    noise = torch.randint(3, (260,), generator=torch.Generator().manual_seed(2))
    data, unseen = (INPUTS[:100], noise[:100]), (INPUTS[100:], noise[100:])

    def factory(rows):
        torch.manual_seed(0)
        train(model := linear(), Rows(INPUTS[rows], noise[rows]), 3000)
        return lambda: copy.deepcopy(model)

    options = {"data": data, "unseen": unseen, "forget": range(70), "epochs": 1}
    assert len(audit(make_model=factory(slice(70, 100)), **options).runs)
    checkpoint = factory(slice(100))
    with pytest.raises(InputError, match="already seen"):
        audit(make_model=checkpoint, **options)
    assert len(audit(make_model=checkpoint, trust_factory=True, **options).runs)
    with pytest.raises(InputError, match="already seen"):
        deep.measure_unlearning(checkpoint, train=data, unseen=unseen, forget=range(50))


def test_a_forget_set_too_small_to_show_anything_cannot_tell():
    assert set(deep.headline_table(audit(forget=1, epochs=1))["verdict"]) == {"void: cannot tell"}


def test_scores_given_by_name_are_mixed_and_survive_a_diverged_run(tmp_path):
    def wild(model, retain, forget, budget):
        raise FloatingPointError

    scores = {"blind": lambda model, batch: model(0 * batch[0])[:, 0], "margin": margin}
    audit(score=scores, targets=[9], unlearn=[idle, wild], seeds=4, out=tmp_path)
    traces = by_method(deep.load_record(tmp_path))["trace"]
    assert traces[["idle", "oracle", "wild"]].tolist() == ["caught", "not caught", "cannot tell"]


def test_a_class_gets_the_class_test():
    rows, inputs = np.flatnonzero(LABELS[:180] == 2), INPUTS + 5 * torch.eye(60)[LABELS]
    parts = {"data": (inputs[:180], LABELS[:180]), "unseen": (inputs[180:], LABELS[180:])}
    own = {"error": lambda model, batch: cross_entropy(model(batch[0]), batch[1], reduction="none")}
    found = audit(forget=rows, unlearn=[idle, start_again], seeds=6, targets=[0.1], **own | parts)
    table = by_method(found)
    assert table.loc[["idle", "start_again"], "class_test"].tolist() == ["caught", "not caught"]
    assert table.loc["idle", "class_accuracy"] > table.loc["start_again", "class_accuracy"]


@pytest.mark.parametrize(
    ("forget", "verdict"),
    [([0, 1], "void: cannot tell"), (np.flatnonzero(LABELS[:180] == 2), "void: a class needs")],
)
def test_the_fixed_set_call_gives_no_verdict_where_it_has_none(forget, verdict):
    arms = [deep.Arm(method="retrain", rungs=[0.5], grid=[{"rate": 0.1}])]
    parts = {"train": ARGUMENTS["data"], "unseen": ARGUMENTS["unseen"], "forget": forget}
    found = deep.measure_unlearning(linear, **parts, arms=arms, recipe=deep.Recipe(epochs=2))
    assert deep.speedup_table(found)["verdict"].str.startswith(verdict).all()


def test_a_second_call_resumes_and_notices_changes(tmp_path):
    options = {"epochs": 1, "out": tmp_path, "unlearn": [idle, start_again], "seeds": 3}
    first = audit(epochs=1, out=tmp_path)
    pd.testing.assert_frame_equal(audit(epochs=1, out=tmp_path, batch_size=7).runs, first.runs)
    wider = audit(**options)
    earlier = wider.runs.query("method != 'start_again' and seed < 3").reset_index(drop=True)
    pd.testing.assert_frame_equal(earlier, first.runs)
    assert wider.about["changes"] == ["added runs of start_again", "the seeds, from 2 to 3"]
    for change, cause in [
        ({"train": lambda *given: train(*given, rate=0.2)}, "options of retrain changed"),
        ({"data": (2 * INPUTS[:180], LABELS[:180])}, "the data changed"),
        ({"seeds": 2}, "must keep its 3 seeds"),
        ({"epochs": 2}, "differ in epochs: choose another folder$"),
        ({"forget": range(100)}, "another forget set"),
    ]:
        with pytest.raises(InputError, match=cause):
            audit(**options | change)


SCRIPT = """
import argparse, functools, pathlib, sys, tempfile, threading, time, torch, tqdm
from forgetlib import InputError, deep
import helper

class Options:
    def __init__(self):
        self.rate, self.lock = 0.1, threading.Lock()
        self.more = {"decay": 0.0, "names": {"a", "b", "c"}}

class Network(torch.nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs) + SHIFT

@functools.cache
def decay():
    return options.more["decay"]

def train(model, data, budget):
    import late
    TIMES.append(time.perf_counter())
    print(BAR, START, SCRATCH, HERE, ARGS, file=LOG)
    inputs, labels = next(iter(torch.utils.data.DataLoader(data, 9)))
    torch.nn.functional.cross_entropy(model(inputs), labels).backward()
    step = options.rate * helper.SCALE * late.factor() + decay()
    model.weight.data -= step * model.weight.grad

def attempt():
    TIMES.clear()
    data = torch.linspace(0, 1, 80).view(40, 2), torch.arange(40) % 2
    try:
        deep.audit_unlearning(
            lambda: Network(2, 2), data=data, unseen=data, forget=4, epochs=1, train=train,
            unlearn=lambda *_: None, budgets=[0.5], seeds=ARGS.seeds, out=sys.argv[1],
        )
        print("resumed")
    except InputError as error:
        print(str(error).partition(" changed")[0])

options, SHIFT, ARGS = Options(), torch.zeros(2), argparse.Namespace(seeds=2)
LOG, BAR, TIMES, START = open("log", "a"), tqdm.tqdm(), [], time.time()
SCRATCH, HERE = tempfile.TemporaryDirectory(), pathlib.Path.cwd() / "logs"
"""
CHANGES = """
ARGS.seeds = 3
attempt()
script = sys.modules[__name__]
for owner, name, value in (options, "rate", 0.2), (helper, "SCALE", 2), (script, "SHIFT", 1):
    before = getattr(owner, name)
    setattr(owner, name, value)
    attempt()
    setattr(owner, name, before)
options.more["decay"] = 0.1
attempt()
options.more["decay"] = 0.0
open(sys.modules["late"].__file__, "w").write("def factor(): return 2")
attempt()
"""


def test_a_script_resumes_from_elsewhere_but_not_with_other_options_or_helpers(tmp_path):
    def run(folder, ending):
        (place := tmp_path / folder).mkdir()
        (place / "helper.py").write_text("SCALE = 1")
        (place / "late.py").write_text("def factor(): return 1")
        (place / "script.py").write_text("\n" * len(folder) + SCRIPT + ending)
        words = [sys.executable, place / "script.py", tmp_path / "out"]
        environment = os.environ | {"PYTHONHASHSEED": str(len(folder))}
        return subprocess.check_output(words, text=True, env=environment, cwd=place).splitlines()

    assert run("first", "attempt()") == ["resumed"]
    trainer = "the code or options of retrain"
    model = "the model's code or options"
    assert run("second", CHANGES) == [
        "resumed",
        trainer,
        trainer,
        model,
        trainer,
        "the module late",
    ]


def test_only_the_calls_own_seeds_and_a_temporary_folders_name_may_change():
    def reading(options, seeds=2):
        return function_fingerprint(lambda: options, seeds=seeds)

    assert reading({"seeds": 2}) == reading({"seeds": 3}, 3)
    assert reading({"seeds": 1}) != reading({"seeds": 500})
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        assert reading(Path(one, "a")) == reading(Path(other, "a")) != reading(Path(one, "b"))


def test_a_lazy_package_counts_by_its_name_whatever_the_order_of_its_parts(monkeypatch):
    transformers = pytest.importorskip("transformers")
    first = function_fingerprint(lambda: transformers)
    parts = dict(reversed(transformers._import_structure.items()))
    monkeypatch.setattr(transformers, "_import_structure", parts)
    assert function_fingerprint(lambda: transformers) == first


def test_the_data_of_any_usual_batch_is_fingerprinted():
    boxes = SimpleNamespace, make_dataclass("Batch", ["inputs"])
    assert len({data_fingerprint([box(inputs=n * INPUTS)]) for box in boxes for n in (1, 2)}) == 2


def test_workers_give_the_same_record_and_the_data_stays_out_of_the_task_graph():
    distributed = pytest.importorskip("distributed")

    callers, process = [], threading.get_ident()

    def elsewhere(model, retain, forget, budget):
        if threading.get_ident() == process:
            callers.append(budget)

    elsewhere.__name__ = "idle"
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", **options
    ) as cluster:
        sizes = []

        class Graphs(distributed.SchedulerPlugin):
            def update_graph(self, scheduler, *, keys, **_):
                specs = (scheduler.tasks[key].run_spec for key in keys)
                sizes.extend(len(distributed.protocol.pickle.dumps(spec)) for spec in specs)

        cluster.scheduler.add_plugin(Graphs())
        found = audit(unlearn=elsewhere, scheduler=cluster.scheduler_address)
    assert sizes and max(sizes) < 2000
    assert len(callers) == 1  # the trial before the study
    pd.testing.assert_frame_equal(results(found), results(audit()))


def test_two_local_workers_give_the_same_record():
    def brief(model, data, budget):
        inputs, labels = next(iter(DataLoader(data, 40, shuffle=True)))
        cross_entropy(model(inputs), labels).backward()
        model.weight.data -= model.weight.grad

    options = {"make_model": lambda: nn.Linear(60, 3), "train": brief, "unlearn": "fine_tune"}
    torch.set_num_threads(2)
    options["score"] = lambda model, batch: model(batch[0])[:, 0] + torch.get_num_threads()
    options["targets"] = [1]
    pd.testing.assert_frame_equal(results(audit(**options, jobs=2)), results(audit(**options)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"forget": 90}, "twice as many"),
        ({"forget": [0.5, 2]}, "forget must be"),
        ({"forget": [1, 1]}, "must differ"),
        ({"data": INPUTS}, "must be a Dataset"),
        ({"data": islice(INPUTS, 9)}, "must be a Dataset"),
        ({"data": (INPUTS, LABELS[:9])}, "a row for each example"),
        ({"data": (INPUTS, INPUTS[:, 0])}, "need a score or an error"),
        ({"unseen": (INPUTS[:9], LABELS[:9])}, "at least 30"),
        ({"unlearn": lambda model: None}, r"must take \(model, retain, forget, budget\)"),
        ({"unlearn": "magic"}, "must be one of"),
        ({"unlearn": [idle, idle]}, "idle is taken"),
        ({"settings": {"idel": [{}]}}, "settings names idel"),
        ({"settings": {"idle": [{"rate": 1}]}}, "rate="),
        ({"score": lambda model, batch: torch.zeros(()), "targets": [1]}, "one number for each"),
        ({"error": lambda model, batch: model(batch[0]), "targets": [1]}, "one number for each"),
        ({"data": (INPUTS.double(), LABELS)}, "cannot be scored"),
        ({"train": lambda model, data, budget: None}, "took no step"),
        ({"recipe": deep.Recipe(epochs=12)}, "epochs is 6, but the recipe has 12"),
        ({"make_model": lambda: nn.LazyLinear(3)}, "call a lazy network once"),
        ({"make_model": linear()}, "not a network"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        audit(**change)
