"""What a paired study is, as frozen values: its pools, its protocol and its runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from forgetlib.arrays import Bools, Ints
from forgetlib.deep.study.design import TRAIN_SIZES, Case, Protocol, protocol_fields
from forgetlib.errors import InputError, require_choice, require_count, require_fraction
from forgetlib.measure import random_half
from forgetlib.seeds import stream

POOL_KINDS = ("random", "hardest", "mislabelled", "class")


@dataclass(frozen=True, kw_only=True)
class Pool:
    """Twice ``forgotten`` candidates, from the training images that are not retained.

    They are ``random``; or the ``hardest`` for a network that never saw them; or ``mislabelled``;
    or of the ``class`` numbered ``label``, which is then left out of the retain set.
    """

    forgotten: int
    kind: str = "random"
    label: int = 0

    def __post_init__(self) -> None:
        require_count(2, forgotten=self.forgotten)
        require_count(0, label=self.label)
        require_choice(POOL_KINDS, kind=self.kind)
        if self.label > 9 or (self.label and self.kind != "class"):
            raise InputError("label must lie between 0 and 9, and applies only to a class")

    @property
    def name(self) -> str:
        """How records name the pool."""
        return f"{self.kind}{self.label if self.kind == 'class' else ''}-{self.forgotten}"


@dataclass(frozen=True, kw_only=True)
class PairedProtocol(Protocol):
    """A :class:`Protocol` for the paired audit.

    Oracles and retraining never see the pool, so only the first ``oracles`` reported seeds train
    them; by default all do. At each budget, tuning keeps up to ``keep`` settings that no other
    beats on both excess and the audit's statistic.
    """

    seeds: int = 6
    oracles: int | None = None
    keep: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count(1, keep=self.keep)
        require_count(2, oracles=self.oracle_seeds)
        if self.oracle_seeds > self.seeds:
            raise InputError(f"oracles must be at most the {self.seeds} seeds")

    @property
    def oracle_seeds(self) -> int:
        """The number of reported seeds that train an oracle and retrain at each budget."""
        return self.seeds if self.oracles is None else self.oracles


@dataclass(frozen=True, kw_only=True)
class PairedStudy:
    """A protocol, applied to each network and pool. A case's ``train_size`` is its retain set's."""

    name: str
    data: str = "cifar10"
    cases: Sequence[Case]
    pools: Sequence[Pool]
    protocol: PairedProtocol

    def __post_init__(self) -> None:
        require_choice(TRAIN_SIZES, data=self.data)
        require_fraction(targets=max(self.protocol.targets))
        for name in ("cases", "pools"):
            values = tuple(getattr(self, name))
            if not values or len(set(values)) < len(values):
                raise InputError(f"{name} must list at least one value, and none twice")
            object.__setattr__(self, name, values)
        needed = max(c.train_size for c in self.cases) + 2 * max(p.forgotten for p in self.pools)
        if needed > TRAIN_SIZES[self.data]:
            raise InputError(
                f"the retain set and the pool need {needed} training images, "
                f"but {self.data} has only {TRAIN_SIZES[self.data]}"
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class ForgetDesign:
    """Who is retained and who the candidates are, as row numbers of the training data.

    If the candidates are a class that no retained example has, ``label`` names it. Test error then
    leaves that class out, and the accuracy on it gets the class test.
    """

    retained: Ints
    candidates: Ints
    label: int | None = None

    def half(self, index: int, seed: int) -> Bools:
        """The candidates that the seed numbered ``index`` trains on, under the protocol's seed."""
        # Two pools of one size must not share their halves.
        own = stream(seed, "pool", int(self.candidates.sum())).integers(2**62)
        return random_half(len(self.candidates), index, seed=int(own))


@dataclass(frozen=True)
class PairedRun:
    """One network to train and score. An oracle or a retraining names a retain set as its pool."""

    case: str
    pool: str
    seed: int
    method: str
    rung: float
    settings: str = "{}"


def retain_name(design: ForgetDesign) -> str:
    """Pools with the same retain set share its oracles and its retraining."""
    return "retained" if design.label is None else f"retained-without-{design.label}"


def parse_paired_study(fields: Mapping[str, Any]) -> PairedStudy:
    """The study that a JSON object describes."""
    parts: dict[str, Any] = {
        "cases": [Case(**case) for case in fields["cases"]],
        "pools": [Pool(**pool) for pool in fields["pools"]],
        "protocol": PairedProtocol(**protocol_fields(fields["protocol"])),
    }
    return PairedStudy(**{**fields, **parts})
