"""The paired audit of an estimator, by an attacker who can replay every possible request."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from forgetlib.arrays import Bools, Floats
from forgetlib.estimators import ForgettingClassifier, ForgettingRegressor
from forgetlib.measure import PairedAudit, paired_audit, random_half
from forgetlib.seeds import stream

CANDIDATES = 8
NO_NOISE = 1e30
"""An epsilon whose noise is lost in rounding."""


def replay_audit(
    estimator: ForgettingClassifier | ForgettingRegressor,
    rows: Floats,
    targets: NDArray[Any],
    *,
    seeds: int,
    forget: bool = True,
    seed: int = 0,
) -> PairedAudit:
    """Fit with half of the first ``CANDIDATES`` rows, forget them, and ask which half it was.

    The attacker runs the same steps without noise for every half, and names the half whose
    weights are nearest to the release.
    """

    def release(members: Bools, **changes: object) -> Floats:
        seen = np.r_[members, np.ones(len(rows) - CANDIDATES, dtype=bool)]
        model = clone(estimator).set_params(**changes).fit(rows[seen], targets[seen])
        if forget:
            model.forget(rows[CANDIDATES:], targets[CANDIDATES:])
        return np.append(model.coef_, model.intercept_)

    pool = range(CANDIDATES)
    halves = np.array([np.isin(pool, half) for half in combinations(pool, CANDIDATES // 2)])
    replays = np.array([release(half, epsilon=NO_NOISE, random_state=0) for half in halves])
    members = [random_half(CANDIDATES, index, seed=seed) for index in range(seeds)]
    keys = stream(seed, "replay").integers(2**62, size=seeds).tolist()
    released = (release(half, random_state=key) for half, key in zip(members, keys, strict=True))
    guesses = [halves[np.linalg.norm(replays - one, axis=1).argmin()] for one in released]
    return paired_audit(guesses, members, attack=lambda scores, references: scores)
