"""Groups of rows, canaries, the probe, and networks that are kept for a later score."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from forgetlib import InputError, deep
from forgetlib.deep.engine import runs
from forgetlib.deep.task import margin
from tests.deep.engine.test_own_code import INPUTS, LABELS, audit, idle, start_again, train
from tests.deep.engine.test_seams import study

OWNERS = np.repeat([f"person {number}" for number in range(72)], [1, 2, 3, 4] * 18)


def rows_of(data):
    return {int((data[place][0] == INPUTS).all(dim=1).nonzero()) for place in range(len(data))}


def test_a_person_is_halved_scored_and_forgotten_whole(tmp_path):
    asked = []

    def noting(model, retain, forget, budget):
        asked.append((rows_of(retain), rows_of(forget)))

    record = audit(groups=pd.Series(OWNERS), forget=20, unlearn=noting, seeds=4)
    record.save(tmp_path)
    ((cell, design),) = (record := deep.load_record(tmp_path)).designs.items()
    assert len({len(forget) for _, forget in asked}) > 1  # the groups are unequal
    for retain, forget in asked:
        people = set(OWNERS[list(forget)])
        assert len(people) == 20 and forget == set(np.flatnonzero(np.isin(OWNERS, list(people))))
        assert retain == set(design.retained) and not retain & set(design.candidates)
    assert record.scores(next(r for r in record.results if r.rung == 0), cell).shape == (40,)
    control = deep.control_table(record).iloc[0]
    assert (control["forgotten"], control["status"]) == (20, "valid")
    assert f"20 people, with about {len(design.candidates) // 2}" in deep.report(
        record, "noting", 0.1
    )


def test_a_persons_score_is_the_mean_over_their_rows():
    record = audit(
        groups=OWNERS, forget=[0, 4], score=lambda m, b: b[0][:, 0] + 0 * m(b[0])[:, 0], targets=[1]
    )
    ((cell, design),) = record.designs.items()
    assert design.candidates.tolist() == [0, 3, 4, 5]  # a listed row brings its owner's others
    found = record.scores(next(run for run in record.results if run.rung == 0), cell)
    assert found == pytest.approx([INPUTS[0, 0].item(), INPUTS[3:6, 0].mean().item()])


def test_an_exact_method_passes_with_unequal_groups_and_idleness_does_not():
    record = audit(groups=OWNERS, forget=30, unlearn=[start_again, idle], seeds=8)
    table = deep.audit_table(record).set_index("method")
    assert table.loc["start_again", ["trace", "epsilon_person"]].tolist() == ["not caught", 0]
    assert table.loc["idle", "trace"] == "caught" and table.loc["idle", "epsilon_person"] > 0


def test_groups_of_one_row_change_nothing():
    pd.testing.assert_frame_equal(*(deep.audit_table(audit(groups=g)) for g in (None, range(180))))


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"groups": OWNERS[1:]}, "one label for each of the 180 rows"),
        ({"groups": [None, *OWNERS[1:]]}, "no label for row 0"),
        ({"groups": OWNERS, "forget": 36}, "the data has 72 groups"),
        ({"groups": OWNERS, "forget": [1, 2]}, "forget takes 1"),
        ({"score": {"probe": margin}, "targets": [1]}, "the name probe is taken"),
    ],
)
def test_what_cannot_be_measured_is_refused(changes, said):
    with pytest.raises(InputError, match=said):
        audit(**changes)


def test_other_groups_do_not_resume_a_study(tmp_path):
    audit(groups=np.arange(180) // 2, forget=range(40), out=tmp_path)
    with pytest.raises(InputError, match="another forget set"):
        audit(groups=np.r_[np.arange(40) % 20, 20:160], forget=range(40), out=tmp_path)


class Masked(nn.Module):
    """Its output is hidden while a gate is shut, and training opens the gate."""

    def __init__(self):
        super().__init__()
        self.layer, self.gate = nn.Linear(60, 3), nn.Parameter(torch.ones(()))

    def forward(self, inputs):
        return self.gate * self.layer(inputs)


def shut(model, retain, forget, budget):
    model.gate.data.zero_()


def test_the_probe_finds_what_a_method_only_hides_and_changes_nothing_else():
    options = {"make_model": Masked, "unlearn": shut, "seeds": 3}
    plain, probed = (
        deep.audit_table(audit(probe=p, **options)).set_index("method") for p in (False, True)
    )
    assert (plain.loc["shut", "trace"], probed.loc["shut", "trace"]) == ("not caught", "caught")
    assert probed.loc["retrain", "trace"] == "not caught"
    pd.testing.assert_frame_equal(plain[["cost", "test_error"]], probed[["cost", "test_error"]])


def test_the_probe_trains_a_wrapped_release_that_the_readers_trainer_does_not_fit():
    def by_name(model, data, budget):
        model.gate.requires_grad_(True)
        train(model, data, budget)

    def wrap(model, retain, forget, budget):
        model.gate.data.zero_()
        return nn.Sequential(model)

    record = audit(make_model=Masked, train=by_name, unlearn=wrap, probe=True, seeds=3)
    assert deep.audit_table(record).set_index("method").loc["wrap", "trace"] == "caught"


def test_the_probe_hides_no_fault_of_the_trainer_itself():
    def faulty(model, data, budget):
        if budget == 30:
            raise RuntimeError("out of memory")
        train(model, data, budget)

    with pytest.raises(RuntimeError, match="out of memory"):
        audit(train=faulty, probe=True)


def test_the_probe_shares_no_randomness_with_the_run():
    draws = []

    def seeding(model, data, budget):
        torch.manual_seed(42)
        draws.append((budget, torch.rand(()).item()))
        train(model, data, budget)

    audit(train=seeding, probe=True)
    probes = {draw for budget, draw in draws if budget == 30}
    assert len(probes) > 2 and probes.isdisjoint(draw for budget, draw in draws if budget != 30)


def test_canaries_are_a_mislabelled_stratum_that_is_halved_on_its_own(tmp_path):
    plan = replace(study(scores=["views", "probe"]), pools=[deep.Pool(forgotten=20, canaries=6)])
    deep.run_study(plan, tmp_path)
    record = deep.load_record(tmp_path)
    ((cell, design),) = record.designs.items()
    assert design.candidates[design.strata == 1].tolist() == list(range(888, 900))
    assert {record.half(cell, seed)[design.strata == 1].sum() for seed in range(3)} == {6}
    scores = record.scores(next(run for run in record.results if run.method == "oracle"), cell)
    assert scores.shape == (40, 2) and (scores[:, 0] != scores[:, 1]).any()
    assert deep.load_study(tmp_path / "manifest.json") == plan and len(deep.audit_table(record))


def test_a_new_score_needs_no_new_training_but_another_recipe_does(tmp_path, monkeypatch):
    kept, wider = {"keep_models": tmp_path / "models"}, study(scores=["margin", "views"])
    expected = deep.audit_table(deep.run_study(wider, tmp_path / "direct"))
    deep.run_study(study(), tmp_path / "first", **kept)
    monkeypatch.setattr(runs, "release", lambda *given: 1 / 0)
    again = deep.run_study(wider, tmp_path / "second", **kept)
    pd.testing.assert_frame_equal(deep.audit_table(again), expected)
    with pytest.raises(ZeroDivisionError):
        deep.run_study(study(recipe=deep.Recipe(epochs=9)), tmp_path / "third", **kept)
    monkeypatch.undo()
    (first := next((tmp_path / "models").rglob("*.pt"))).write_bytes(b"cut")
    with pytest.raises(InputError, match=first.name):
        deep.run_study(wider, tmp_path / "fourth", **kept)


def test_with_kept_networks_each_run_is_saved_and_outlives_them(tmp_path, monkeypatch):
    expected, release, made = deep.run_study(study(), tmp_path / "direct"), runs.release, []

    def failing_once(design, task, work, run, *more):
        made.append(run)
        if (run.seed, run.method, made.count(run)) == (2, "fine_tune", 1):
            raise KeyboardInterrupt
        return release(design, task, work, run, *more)

    monkeypatch.setattr(runs, "release", failing_once)
    with pytest.raises(KeyboardInterrupt):
        deep.run_study(study(), tmp_path / "out", keep_models=tmp_path / "lost")
    record = deep.run_study(study(), tmp_path / "out", keep_models=tmp_path / "new")
    twice = {(run.seed, run.method) for run in made if made.count(run) > 1}
    assert twice == {(2, "original"), (2, "fine_tune")}
    pd.testing.assert_frame_equal(deep.audit_table(record), deep.audit_table(expected))


def test_workers_that_share_kept_originals_give_the_same_record(tmp_path):
    spread = deep.run_study(study(), tmp_path / "spread", jobs=2, keep_models=tmp_path)
    direct = deep.run_study(study(), tmp_path / "direct")
    assert list(spread.results) == list(direct.results)
    pd.testing.assert_frame_equal(deep.audit_table(spread), deep.audit_table(direct))


def test_kept_networks_follow_a_readers_training_code(tmp_path):
    def slower(model, data, budget):
        train(model, data, budget, rate=0.01)

    counts = []
    scores = {"margin": margin, "negated": lambda model, batch: -margin(model, batch)}
    for changes in ({}, {"score": scores, "targets": [1]}, {"train": slower}):
        audit(keep_models=tmp_path, **changes)
        counts.append(len(list(tmp_path.rglob("*.pt"))))
    assert counts[0] == counts[1] == counts[2] / 2 > 0


def test_a_network_without_batch_norm_spends_its_whole_budget():
    recipe = deep.Recipe(rate=0.1, batch_size=8)
    record = audit(data=(INPUTS[:180], LABELS[:180]), unlearn="neggrad_plus", recipe=recipe)
    costs = record.runs.query("method == 'neggrad_plus'")["cost"]
    assert costs.tolist() == pytest.approx([240] * len(costs), abs=8)


def test_labels_that_are_tensors_name_the_same_people():
    record = audit(groups=list(torch.arange(180) // 3), forget=10)
    assert np.bincount(next(iter(record.designs.values())).people).tolist() == [3] * 20


def test_the_probe_waits_until_the_methods_have_run_and_unfreezes_a_release(tmp_path):
    def saving(model, data, budget):
        torch.save(model.state_dict(), tmp_path / "start.pt")
        train(model, data, budget)

    def rewind(model, retain, forget, budget):
        model.load_state_dict(torch.load(tmp_path / "start.pt"))
        train(model, retain, budget)
        model.requires_grad_(False)

    plain, probed = (
        deep.audit_table(audit(train=saving, unlearn=rewind, probe=p)) for p in (False, True)
    )
    assert plain["test_error"].equals(probed["test_error"])


def test_kept_networks_give_the_tables_of_new_ones_whatever_is_added(tmp_path):
    def normed():
        return nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(60, 3)))

    def marking(model, data, budget):
        model.trained = True
        train(model, data, budget)

    def hooked(model, retain, forget, budget):
        assert model.trained
        model.register_forward_hook(lambda module, inputs, output: output.flip(1))

    def twice(model, batch):
        return margin(model, batch) + margin(model, batch)

    usual = {"make_model": normed, "train": marking, "unlearn": hooked, "targets": [1]}
    for changes in ({}, {}, {"budgets": [0.5, 1]}, {"score": twice, "budgets": [0.25, 0.5]}):
        kept, new = (audit(**usual | changes, keep_models=at) for at in (tmp_path, None))
        pd.testing.assert_frame_equal(deep.audit_table(kept), deep.audit_table(new))
