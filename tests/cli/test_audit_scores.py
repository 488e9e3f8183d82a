"""``forgetlib halves`` and ``forgetlib audit``, and the functions behind them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

from forgetlib import InputError
from forgetlib.cli import main
from forgetlib.data.scores import draw_halves, load_scores

POOL = 400


def scored(method="mine", seeds=3, *, trace=0.0, hardness=0.0, draw=0, **constants):
    """Noise, plus a ``trace`` on the members, plus what each candidate scores under any model."""
    table = draw_halves(POOL, seeds).assign(method=method, **constants)
    own = np.random.default_rng(99).normal(size=POOL)[table.candidate]
    noise = np.random.default_rng(draw).normal(size=len(table))
    return table.assign(score=noise + trace * table.member + hardness * own)


def audited(*tables):
    return load_scores(pd.concat(tables)).audit().table().set_index("method")


def run(command, *words):
    return main([command, *map(str, words)])


def test_a_random_forest_is_caught_doing_nothing_but_not_refitting(tmp_path):
    assert run("halves", "--candidates", 600, "--seeds", 3, "--out", tmp_path) == 0
    x, y = load_digits(return_X_y=True)
    pool, retain = np.split(np.random.default_rng(0).permutation(len(x)), [600])
    tables = []
    for seed, half in pd.read_csv(tmp_path / "halves.csv").groupby("seed"):
        members = pool[half.candidate[half.member == 1]]
        for method, rows in {"do nothing": np.r_[retain, members], "refit": retain}.items():
            forest = RandomForestClassifier(30, random_state=seed).fit(x[rows], y[rows])
            score = forest.predict_proba(x[pool])[np.arange(600), y[pool]]
            tables.append(half.assign(method=method, score=score))
    pd.concat(tables).to_csv(tmp_path / "scores.csv", index=False)
    assert run("audit", tmp_path / "scores.csv", "--out", tmp_path / "out") == 0
    table = pd.read_csv(tmp_path / "out" / "audit.csv")
    assert list(table)[:7] == ["method", "cost", "seeds", "z", "z_low", "kappa_max", "auc"]
    nothing, refit = table.itertuples()
    assert (nothing.verdict, refit.verdict) == ("caught", "not caught")
    assert nothing.kappa_max == pytest.approx(1 / nothing.z_low) and nothing.kappa_max < 0.2
    assert refit.kappa_max == np.inf and abs(refit.auc - 0.5) < 0.05


def test_halves_are_fresh_and_are_not_lost(tmp_path):
    def halves(*options):
        status = run("halves", "--candidates", 50, *options, "--out", tmp_path)
        table = pd.read_csv(tmp_path / "halves.csv")
        return status, table.pivot(index="seed", columns="candidate", values="member").to_numpy()

    _, two = halves("--seeds", 2)
    _, four = halves("--seeds", 4)
    assert (four.sum(axis=1) == 25).all() and len(np.unique(four, axis=0)) == 4
    assert (four[:2] == two).all()
    status, kept = halves("--seeds", 4, "--seed", 1)
    assert status == 2 and (kept == four).all()
    assert (halves("--seeds", 4, "--seed", 1, "--overwrite")[1] != four).any()


@pytest.mark.parametrize(("candidates", "seeds"), [(7, 1), (0, 1), (8, 0), (10**12, 1), (8, 10**9)])
def test_an_impossible_design_writes_nothing(candidates, seeds, tmp_path):
    assert run("halves", "--candidates", candidates, "--seeds", seeds, "--out", tmp_path / "o") == 2
    assert not (tmp_path / "o").exists()


@pytest.mark.parametrize(("trace", "verdict"), [(1, "caught"), (-1, "caught"), (0, "not caught")])
def test_one_seed_without_references_catches_either_sign(trace, verdict):
    assert audited(scored(seeds=1, trace=trace)).verdict.item() == verdict


def test_seeds_and_references_add_power():
    def z_low(seeds, *references):
        return audited(scored(seeds=seeds, trace=0.7, hardness=4), *references).z_low["mine"]

    oracles = scored("oracle", 4, hardness=4, draw=1).assign(member=np.nan)
    assert z_low(1) < 0 < min(z_low(1, oracles), z_low(6))


def test_a_pool_too_small_to_show_anything_cannot_tell():
    table = draw_halves(4, 1).assign(method="mine")
    assert audited(table.assign(score=table.member)).verdict.item() == "cannot tell"


def test_a_diverged_seed_stays_and_counts_as_no_evidence():
    table = scored(seeds=2, trace=1, cost=1, excess=0.1)
    result = audited(table.assign(score=table.score.where(table.seed == 0)))
    assert (result.seeds.item(), result.excess.item()) == (2, np.inf)
    assert result.z.item() == pytest.approx(audited(table[table.seed == 0]).z.item() / 2)


def test_a_reference_that_saw_the_members_is_reported():
    def notices(trace):
        table = pd.concat([scored(), scored("retrain", trace=trace, draw=1)])
        return load_scores(table).audit().notices

    assert (len(notices(0)), len(notices(1))) == (0, 1)


def test_each_cost_is_a_setting_even_if_it_was_measured():
    table = pd.concat([scored(trace=1, cost=10.0), scored(cost=20.0, draw=1)])
    for jitter in (0, 0.5):
        result = audited(table.assign(cost=table.cost + jitter * (table.seed - 1)))
        assert result[["cost", "seeds", "verdict"]].to_numpy().tolist() == [
            [10, 3, "caught"],
            [20, 3, "not caught"],
        ]


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_audit(tmp_path):
    table = scored(seeds=11, trace=0.3).round(1)
    saved = table.sample(frac=1, random_state=0).assign(member=lambda t: t.member == 1, note="é")
    saved = saved.rename(columns=str.title)
    saved.to_csv(tmp_path / "s.csv", sep=";", decimal=",", index=False, encoding="mac-roman")
    assert run("audit", tmp_path / "s.csv", "--encoding", "mac-roman", "--out", tmp_path) == 0
    assert pd.read_csv(tmp_path / "audit.csv").z.item() == pytest.approx(audited(table).z.item())


def with_half(table, members):
    return table.assign(member=np.r_[table.member[:POOL], members, table.member[2 * POOL :]])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: pd.concat([t, t[t.seed == 1]]), "seed 1 of 'mine' is repeated"),
        (lambda t: with_half(t, t.member[:POOL]), "seeds 0 and 1 .*same halves"),
        (lambda t: with_half(t, 1 - t.member[:POOL]), "seeds 0 and 1 .*same halves"),
        (lambda t: with_half(t, np.arange(POOL) < 199), "seed 1 .*199 members among 400"),
        (lambda t: t.assign(member=0), "0 members"),
        (lambda t: t.assign(member=2 * t.member), "'2' is not"),
        (lambda t: t.drop(index=POOL + 7), "seed 1 .*399 of 400.*'7'"),
        (lambda t: t.assign(score=t.score.drop(index=5)), "row 6.*no score for 1 of 400"),
        (lambda t: t.assign(score=np.nan), "no values"),
        (lambda t: t.assign(score="high"), "'high' is not a number"),
        (lambda t: t.assign(cost=-1), "not a cost"),
        (lambda t: t.assign(excess=t.score), "several values of 'excess'"),
        (lambda t: t.assign(method="oracle", member=0), "no method to audit"),
        (lambda t: t.drop(columns="member"), "no column 'member'"),
    ],
)
def test_bad_scores_name_their_cause(spoil, cause):
    with pytest.raises(InputError, match=cause):
        audited(spoil(scored()))


def test_the_scores_are_not_overwritten(tmp_path):
    scored().to_csv(tmp_path / "audit.csv", index=False)
    assert run("audit", tmp_path / "audit.csv", "--out", tmp_path) == 2
    assert "score" in pd.read_csv(tmp_path / "audit.csv")


def test_cost_and_excess_give_the_diagram_without_pytorch(tmp_path):
    name = r"=$\frac$"
    tables = [
        scored(name, trace=2, cost=0, excess=0.01),
        scored(name, trace=0.4, cost=10, excess=0.01, draw=1),
        scored("retrain", cost=50, excess=0.2, draw=2),
        scored("oracle", 2, cost=100, excess=0.0, draw=3).assign(member=0),
    ]
    pd.concat(tables).to_csv(tmp_path / "scores.csv", index=False)
    program = (
        "import sys; sys.modules['torch'] = None; from forgetlib.cli import main; sys.exit(main())"
    )
    words = ["audit", tmp_path / "scores.csv", "--out", tmp_path]
    subprocess.run([sys.executable, "-c", program, *words], check=True)
    assert (tmp_path / "audit.png").stat().st_size and (tmp_path / "audit.pdf").stat().st_size
    untouched, tuned = pd.read_csv(tmp_path / "audit.csv").kappa_max[:2]
    cells = pd.read_csv(tmp_path / "diagram.csv").query("0.01 <= excess < 0.2")
    allowed = [cells.kappa <= untouched, cells.kappa <= tuned]
    # Beyond both bounds, a setting between the costs 10 and 50 might still have won.
    assert (cells.regime == np.select(allowed, ["trivial", "efficient"], "undecided")).all()
    assert cells.regime.nunique() == 3 and set(cells.method) == {f"'{name}"}
