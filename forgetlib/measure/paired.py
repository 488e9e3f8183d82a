r"""The paired audit: an upper bound on kappa for any model (:doc:`/book/audit`).

Each seed trains on a fresh random half of a pool of candidates, and then forgets that half. If the
method has level :math:`\kappa`, the statistic :math:`z` of any attack on the released model obeys
:math:`E \exp(\lambda z) \le \exp(\lambda/\kappa + \lambda^2/2)`. So a large mean refutes a large
:math:`\kappa`. Nothing here can confirm one.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forgetlib.arrays import Bools, Floats, Ints, frozen
from forgetlib.errors import InputError, require_count, require_fraction
from forgetlib.measure.attacks import Attack, normal_scores, ranks, surprise_attack
from forgetlib.measure.person import SHARES, refuted_epsilon, right_guesses
from forgetlib.privacy import exact_kappa
from forgetlib.seeds import stream

_FIRST_GUESS = 2.0  # its weight, as if one earlier seed had given it this z


@dataclass(frozen=True, eq=False)
class PairedAudit:
    """What an attack showed of one method at one setting."""

    z_by_seed: Floats
    """Each seed's statistic, for whichever of the two signs gave the larger mean."""
    auc: float
    """The chance that a member's evidence exceeds a non-member's, averaged over the seeds."""
    forgotten: int
    """The number of members, which is half the pool."""
    confidence: float
    diverged: int = 0
    """The number of seeds whose run diverged. They thin out the others' evidence."""
    _right: Ints | None = field(default=None, repr=False)

    @property
    def seeds(self) -> int:
        """The number of seeds."""
        return len(self.z_by_seed)

    @property
    def z(self) -> float:
        """The mean statistic. It estimates the ``1 / kappa`` that this attack can show."""
        return float(self.z_by_seed.mean())

    @property
    def z_low(self) -> float:
        """A lower confidence bound on ``1 / kappa``, which holds at every number of seeds."""
        return self.z - resolution(self.seeds, self.confidence)

    @property
    def caught(self) -> bool:
        """Whether the released models depend on the forget set, at this confidence."""
        return self.z_low > 0

    @property
    def kappa_max(self) -> float:
        """The method has not reached any larger kappa. It is infinite if nothing was detected."""
        return 1 / self.z_low if self.caught else math.inf

    @cached_property
    def epsilon_person(self) -> float:
        """Some person's epsilon at delta 1e-5 is above this, or it is 0 (:ref:`person-bound`).

        It holds at every number of seeds, with the same confidence as ``z_low`` but apart from it.
        """
        if self._right is None:
            return 0.0
        margin = resolution(self.seeds, 1 - (1 - self.confidence) / len(SHARES))
        return refuted_epsilon(self._right, self.forgotten, delta=1e-5, margin=margin)

    @property
    def blind_from(self) -> float:
        """Above about this kappa a leak would probably be missed. It is 0 if any leak would be."""
        margin, finished = resolution(self.seeds, self.confidence), 1 - self.diverged / self.seeds
        members = np.arange(2 * self.forgotten) % 2 == 0
        return finished / margin if finished * statistic(1.0 * members, members) > margin else 0.0

    @property
    def powerless(self) -> bool:
        """Whether there is so little evidence that even naming every member would go undetected."""
        return self.blind_from == 0

    @property
    def trace(self) -> str:
        """In a table's words: ``caught``, ``not caught``, or ``cannot tell`` if powerless."""
        return "caught" if self.caught else "cannot tell" if self.powerless else "not caught"

    def refutes(self, kappa: float) -> bool:
        """Whether the method is shown to lack this level. A caught one may still have it."""
        return kappa > self.kappa_max

    def at_budget(self, *, epsilon: float, delta: float) -> str:
        """Whether this one privacy budget is ``refuted``, ``not refuted``, or we ``cannot tell``.

        Refuting its level makes it ``refuted for Gaussian noise``. Refuting it for any
        noise takes more evidence, and half of the error rate goes to ``delta``.
        """
        kappa, half = exact_kappa(epsilon=epsilon, delta=delta), (1 - self.confidence) / 2
        if not self.refutes(kappa):
            return "not refuted" if kappa < self.blind_from else "cannot tell"
        first = self.z_by_seed[: int(min(self.seeds, half / delta))]  # each seed costs a delta
        z_low = first.mean() - resolution(first.size, 1 - half) if first.size else 0.0
        return "refuted" if z_low > math.sqrt(2 * epsilon) else "refuted for Gaussian noise"


def random_half(candidates: int, index: int, *, seed: int = 0) -> Bools:
    """Which candidates the run numbered ``index`` trains on: a fresh, uniformly random half.

    >>> int(random_half(10, 3).sum())
    5
    """
    require_count(2, candidates=candidates)
    if candidates % 2:
        raise InputError(f"the number of candidates must be even, not {candidates}")
    return stream(seed, "half", candidates, index).permutation(candidates) < candidates // 2


def statistic(evidence: Floats, members: Bools, strata: list[Ints] | None = None) -> float:
    """The members' total evidence, scaled so that it is 1-sub-Gaussian under a random half.

    Strata that were halved on their own are centred on their own, and add their two sums.
    """
    parts = [part for part in strata or [np.arange(len(evidence))] if np.ptp(evidence[part]) > 0]
    # Rounding error in the mean, or a huge scale, must not pass for evidence.
    scale, lead, variance = max((np.ptp(evidence[part]) for part in parts), default=0), 0.0, 0.0
    for part in parts:
        centred = (evidence[part] - evidence[part].mean()) / scale
        centred -= centred.mean()
        ordered = np.sort(centred)  # so that the order of the candidates decides no tie
        rising = ordered[np.argsort(np.abs(ordered), kind="stable")]
        mean_of_smaller = np.cumsum(rising)[:-1] / np.arange(1, len(rising))
        lead += centred[members[part]].sum()
        variance += np.square(rising[1:] - mean_of_smaller).sum()
    return float(2 * lead / math.sqrt(variance)) if parts else 0.0


def resolution(seeds: int, confidence: float = 0.95) -> float:
    r"""How far the mean statistic may exceed ``1 / kappa``, at any number of seeds at once.

    It is :math:`x\sqrt{k+1}/k` for :math:`k` seeds, where the mixture martingale
    :math:`2 e^{x^2/2}\Phi(x)/\sqrt{k+1}` reaches :math:`2/\alpha`: each sign gets half the errors.

    >>> round(resolution(6), 2), round(resolution(200), 2)
    (1.24, 0.24)
    """
    spread, x = math.sqrt(seeds + 1), 0.0
    for _ in range(30):  # a contraction, which leaves x exact to rounding
        x = math.sqrt(2 * math.log(spread / (1 - confidence) / NormalDist().cdf(x)))
    return x * spread / seeds


def paired_audit(
    scores: ArrayLike,
    members: ArrayLike,
    *,
    references: ArrayLike | None = None,
    usable: ArrayLike = True,
    strata: ArrayLike | None = None,
    attack: Attack = surprise_attack,
    confidence: float = 0.95,
) -> PairedAudit:
    """Bound the kappa of a method from the scores of its released models.

    Choose the method and its setting beforehand, and drop no seed. You may look after every seed,
    and add more at the end. Each seed's attack learns only from the seeds before it. It starts once
    from the guess that members score higher and once from the opposite guess, so a method that
    forgets too much is caught as well.

    :param scores: a row for each seed and a column for each candidate, such as minus the loss. A
        row that holds NaN stands for a run that diverged, and counts as no evidence. A third
        axis holds several scores, which the attack mixes, starting from the first.
    :param members: a row for each seed; true for the half that it trained on and then forgot.
    :param references: a row of scores for each model that never saw the pool. They add power.
        One may share no randomness, not even initial weights, with the seed that uses it or with
        a later one.
    :param usable: a row for each seed and a column for each reference; true where the seed may use
        it. A reference that shares a seed's randomness is usable by the later seeds only.
    :param strata: a label for each candidate, if each kind of candidate was halved on its own.
    :param attack: a function from one row of scores, and the references, to evidence.
    :param confidence: give ``1 - 0.05 / n`` to each of ``n`` audits that must hold together.

    >>> members = np.array([random_half(1000, index) for index in range(3)])
    >>> noise = np.random.default_rng(0).normal(size=members.shape)
    >>> paired_audit(noise, members).kappa_max, paired_audit(noise + members, members).caught
    (inf, True)
    """
    require_fraction(confidence=confidence)
    rows, halves = _checked(scores, members)
    parts = _checked_strata(strata, halves)
    (seeds, kinds, count), diverged = rows.shape, np.isnan(rows).any(axis=(1, 2))
    known, allowed = _checked_references(references, usable, rows.shape)
    earlier = np.zeros((kinds, count))
    learnt: list[Any] = [0.0] * len(parts)
    z, auc = np.zeros((2, seeds)), np.full((2, seeds), 0.5)  # for each sign and seed
    right = np.zeros((len(SHARES), 2, seeds), dtype=np.int64)
    for index in np.flatnonzero(~diverged).tolist():
        half, evidence = halves[index], np.zeros((2, count))
        for number, part in enumerate(parts):
            row, signs = rows[index][:, part], np.where(half[part], 1.0, -1.0)
            basis = _basis(attack, row, earlier[:, part], known[allowed[index]][..., part])
            guess = _FIRST_GUESS * (np.arange(basis.shape[1]) == 0)
            evidence[:, part] = basis @ (learnt[number] + guess), basis @ (learnt[number] - guess)
            learnt[number] = learnt[number] + signs @ basis
            # Less its membership effect, this seed's model is a reference for the later ones.
            released = np.array([normal_scores(one) for one in row])
            earlier[:, part] += released - np.outer(released @ signs, signs) / len(part)
        matching = stream(0, "matching", index)
        for side, signed in enumerate(evidence):
            z[side, index] = statistic(signed, half, parts)
            auc[side, index] = 2 * ranks(signed)[half].mean() / count - 0.5
            right[:, side, index] = right_guesses(signed, half, parts, matching)
    best, lost = z.mean(axis=1).argmax(), int(diverged.sum())
    mean_auc = float(auc[best].mean())
    return PairedAudit(frozen(z[best]), mean_auc, count // 2, confidence, lost, right)


def _basis(attack: Attack, scores: Floats, earlier: Floats, references: Floats) -> Floats:
    """The attack's evidence from each kind of score, as columns for the seeds to weigh."""
    columns = []
    for kind, row in enumerate(scores):
        past = [normal_scores(earlier[kind])] if earlier[kind].any() else []
        columns.append(attack(row.copy(), np.vstack([*past, references[:, kind]])))
    return _orthonormal(np.column_stack(columns), scores.shape[1])


def _orthonormal(evidence: ArrayLike, candidates: int) -> Floats:
    """Centred, orthonormal columns. One that adds nothing to those before it becomes zero."""
    columns = np.array(evidence, dtype=np.float64)
    if columns.ndim not in (1, 2) or len(columns) != candidates or not np.isfinite(columns).all():
        raise InputError(f"an attack must return finite evidence for all {candidates} candidates")
    columns = columns.reshape(candidates, -1)
    basis = np.zeros_like(columns)
    for index, column in enumerate(columns.T):
        rest = column - column.mean()
        rest -= basis @ (rest @ basis)
        if (length := np.linalg.norm(rest)) > 1e-9 * np.linalg.norm(column):
            basis[:, index] = rest / length
    return basis


def _checked(scores: ArrayLike, members: ArrayLike) -> tuple[Floats, Bools]:
    rows, marks = _by_kind(scores), np.atleast_2d(np.asarray(members))
    if rows.ndim != 3 or rows.shape[::2] != marks.shape or rows.size == 0:
        shapes = f"(seeds, candidates), not {np.shape(scores)} and {marks.shape}"
        raise InputError(f"scores and members must share one shape {shapes}")
    if not np.isin(marks, (0, 1)).all():
        raise InputError("members must be true or false")
    halves = marks.astype(bool)
    for index in np.flatnonzero(2 * halves.sum(axis=1) != halves.shape[1])[:1]:
        count = f"{halves[index].sum()} of {halves.shape[1]}"
        raise InputError(f"members must be half of the candidates, but row {index} has {count}")
    # A tiny pool repeats a half by chance. In a larger one, a repeat is a run counted twice.
    pool = min(halves.shape[1], 64)
    by_chance = math.comb(len(halves), 2) > 1e-3 * math.comb(pool, pool // 2)
    first: dict[bytes, int] = {}
    for place, half in enumerate([] if by_chance else halves, start=1):
        if (earlier := first.setdefault((half ^ half[0]).tobytes(), place)) != place:
            pair = f"the seeds in places {earlier} and {place}"
            raise InputError(f"{pair} have the same half, or opposite ones: each needs a fresh one")
    return rows, halves


def _checked_strata(strata: ArrayLike | None, halves: Bools) -> list[Ints]:
    """The candidates of each stratum."""
    labels = np.zeros(halves.shape[1]) if strata is None else np.asarray(strata)
    if labels.shape != halves.shape[1:]:
        raise InputError(f"strata needs a label for each of the {halves.shape[1]} candidates")
    codes = np.unique(labels, return_inverse=True)[1]
    parts = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
    if any((2 * halves[:, part].sum(axis=1) != len(part)).any() for part in parts):
        raise InputError("members must be half of each stratum")
    return parts


def _checked_references(
    references: Any, usable: ArrayLike, shape: tuple[int, ...]
) -> tuple[Floats, Bools]:
    """As normal scores, and which of them each seed may use. None may use one that diverged."""
    seeds, kinds, count = shape
    given = references is not None and np.size(references)
    rows = _by_kind(references) if given else np.empty((0, kinds, count))
    if rows.shape[1:] != (kinds, count):
        wanted = f"(models, {count}{f', {kinds}' * (kinds > 1)})"
        raise InputError(f"references must have shape {wanted}, not {np.shape(references)}")
    if np.shape(usable) not in ((), (seeds, len(rows))):
        raise InputError(f"usable must have shape {seeds, len(rows)}, not {np.shape(usable)}")
    allowed = np.full((seeds, len(rows)), usable, dtype=bool) & ~np.isnan(rows).any(axis=(1, 2))
    return np.reshape([normal_scores(row) for row in rows.reshape(-1, count)], rows.shape), allowed


def _by_kind(scores: Any) -> Floats:
    """With an axis for the kinds of score, between the models and the candidates."""
    return np.atleast_3d(np.atleast_2d(frozen(scores))).swapaxes(1, 2)
