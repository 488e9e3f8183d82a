import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forgetbook.outside_the_class import saving_figure, sisa_saving
from forgetlib.convex import Softmax
from forgetlib.convex.certified.sisa import Sisa
from forgetlib.data.rows import unit_rows
from forgetlib.errors import InputError

ROWS = 60
LABELS = np.arange(ROWS) % 3
FEATURES = unit_rows(np.random.default_rng(0).normal(size=(ROWS, 3)) + np.eye(3)[LABELS])
PROBLEM = Softmax(FEATURES, LABELS, forget=[0], mu=0.05)
SOME_ROWS = st.lists(st.integers(0, ROWS - 1), max_size=20)


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(SOME_ROWS, SOME_ROWS, st.integers(1, 12), st.integers(1, 4))
def test_deleting_gives_exactly_the_ensemble_that_never_saw_the_rows(first, second, shards, slices):
    options = {"shards": shards, "slices": slices, "passes": 2}
    deleted = Sisa.train(PROBLEM, **options).delete(first).delete(second)
    # The reference is trained on a table in which the rows' contents are gone too.
    features, gone = FEATURES.copy(), first + second
    features[gone] = 0
    blanked = Softmax(features, LABELS, forget=[0], mu=0.05)
    never_saw = Sisa.train(blanked, without=gone, **options)
    np.testing.assert_array_equal(deleted.checkpoints, never_saw.checkpoints)


def test_a_table_without_its_last_rows_gives_the_same_ensemble():
    shorter = Softmax(FEATURES[:50], LABELS[:50], forget=[0], mu=0.05)
    trained = Sisa.train(PROBLEM, shards=4, slices=2)
    deleted = trained.delete(range(50, ROWS))
    np.testing.assert_array_equal(deleted.weights, Sisa.train(shorter, shards=4, slices=2).weights)
    assert not np.allclose(deleted.weights, trained.weights)


def test_one_shard_is_plain_retraining():
    deleted = Sisa.train(PROBLEM, shards=1, passes=300).delete([0])
    np.testing.assert_allclose(deleted.weights, PROBLEM.retain_optimum, atol=1e-7)
    assert deleted.cost == 300 * (ROWS - 1)


def test_a_deletion_pays_for_its_shard_from_its_slice_on():
    trained = Sisa.train(PROBLEM, shards=3, slices=2, passes=5)
    row = int(np.flatnonzero(trained.slice_of == 1)[0])
    deleted = trained.delete([row])
    assert deleted.cost == 5 * ((trained.shard_of == trained.shard_of[row]).sum() - 1)
    assert deleted.delete([row]).cost == 0


def test_the_saving_follows_the_share_of_shards_touched():
    saving = sisa_saving(PROBLEM, shards=5, deletions=[1, 4, 20], runs=150)
    np.testing.assert_allclose(saving.shares.mean(axis=0), saving.predicted, atol=0.03)
    points = saving_figure([saving]).axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(np.array(points, dtype=float), saving.shares.mean(axis=0))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Sisa.train(PROBLEM, shards=0), "shards"),
        (lambda: Sisa.train(PROBLEM, shards=31, slices=2), "too few"),
        (lambda: Sisa.train(PROBLEM, shards=2).delete([ROWS]), "from 0 to 59"),
        (lambda: Sisa.train(PROBLEM, shards=2).delete([-1]), "from 0 to 59"),
        (lambda: Sisa.train(PROBLEM, shards=2).delete([0.5]), "from 0 to 59"),
        (lambda: sisa_saving(PROBLEM, shards=2, deletions=[ROWS]), "deletions"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
