"""What the records of both designs share: their runs, and the plan that asks for them."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forgetlib.arrays import Floats
from forgetlib.deep.study import NOTHING, ORACLE, RETRAIN, TUNING_SEED, Protocol, encode
from forgetlib.errors import InputError

Cell = tuple[str, Any]
"""The name of a network, and that of a pool or else a forget fraction."""
Choice = tuple[str, float, str]
"""A method, a budget and its settings."""


@dataclass(frozen=True)
class Run:
    """One network to train and score. ``settings`` is JSON, so that a run can be a key."""

    case: str
    pool: Any
    seed: int
    method: str
    rung: float
    settings: str = "{}"

    @property
    def choice(self) -> Choice:
        return self.method, self.rung, self.settings


@dataclass(frozen=True, eq=False)
class Result:
    """A finished run, with its scores on each set of examples. One that diverged has none."""

    numbers: Mapping[str, Any]
    scores: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    reads: Mapping[str, str] = field(default_factory=dict)  # for the record's fingerprints


@dataclass(frozen=True)
class Trial:
    """A run of the tuning seed: its excess validation error, and how detectable it is."""

    run: Run
    excess: float
    trace: float


class Runs(ABC):
    """Each cell has an oracle and an original's release, and runs each setting that is planned."""

    protocol: Protocol
    about: dict[str, Any]
    results: dict[Run, Result]

    @abstractmethod
    def run_of(self, cell: Cell, seed: int, choice: Choice) -> Run | None:
        """The run's key, or ``None`` if this seed does not make it."""

    @abstractmethod
    def chosen(self, cell: Cell) -> list[Choice]:
        """What tuning keeps for the reported seeds."""

    def tuning_runs(self, cell: Cell) -> list[Run]:
        """Every setting of every method, at every budget."""
        plans = self.protocol.arms
        tried = [(p.method, budget, encode(s)) for p in plans for budget in p.rungs for s in p.grid]
        return self._runs(cell, TUNING_SEED, tried)

    def reported_runs(self, cell: Cell) -> list[Run]:
        """Seed by seed. A reported setting stays, even if a later one would displace it."""
        planned = {(plan.method, budget) for plan in self.protocol.arms for budget in plan.rungs}
        earlier = [run for run in self.results if run == self.run_of(cell, 1, run.choice)]
        choices = self.chosen(cell) + [run.choice for run in earlier if run.choice[:2] in planned]
        seeds = range(1, self.protocol.seeds + 1)
        return [run for seed in seeds for run in self._runs(cell, seed, choices)]

    def reported_groups(self, cell: Cell) -> dict[Choice, list[Run]]:
        """The reported seeds of each setting, if the study is finished."""
        for plan in (self.tuning_runs, self.reported_runs):
            if not all(run in self.results for run in plan(cell)):
                raise InputError("the study is not finished: run it again into the same folder")
        groups = defaultdict(list)
        for run in self.reported_runs(cell):
            groups[run.choice].append(run)
        return groups

    def numbers(self, runs: Sequence[Run], name: str) -> Floats:
        """One of the runs' numbers; NaN where a run lacks it."""
        return np.array([self.results[run].numbers.get(name, np.nan) for run in runs], float)

    def validation_excess(self, cell: Cell) -> dict[Run, float]:
        """Each tuning run's error above the oracle's; infinite if it diverged."""
        errors = self.numbers(runs := self.tuning_runs(cell), "validation_error")
        return dict(zip(runs, np.nan_to_num(errors - errors[0], nan=np.inf), strict=True))

    @property
    def unlearners(self) -> list[str]:
        """The methods that are compared with retraining."""
        return [plan.method for plan in self.protocol.arms if plan.grid and plan.method != RETRAIN]

    @property
    def changes(self) -> str:
        """What was added or allowed to change after the first results."""
        return "; ".join(self.about.get("changes", []))

    def _runs(self, cell: Cell, seed: int, choices: Sequence[Choice]) -> list[Run]:
        every = dict.fromkeys([(ORACLE, 1.0, "{}"), (NOTHING, 0.0, "{}"), *choices])
        return [run for choice in every if (run := self.run_of(cell, seed, choice))]


def select(cells: Sequence[Cell], wanted: tuple[Any, Any], arguments: str) -> int:
    """The place of the one cell that fits. ``None`` fits any network or request."""
    fits = [all(w in (None, part) for w, part in zip(wanted, cell, strict=True)) for cell in cells]
    if sum(fits) != 1:
        known = ", ".join(f"{network} with {request}" for network, request in cells)
        raise InputError(f"{arguments} must select one of: {known}")
    return fits.index(True)
