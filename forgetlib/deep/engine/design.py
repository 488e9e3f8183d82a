"""What a design decides: who is forgotten in each run, and what the record keeps of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any, ClassVar

from torch import nn

from forgetlib.arrays import Ints
from forgetlib.deep.engine.kept import KeptModels
from forgetlib.deep.engine.reads import Reads
from forgetlib.deep.engine.workers import Workers
from forgetlib.deep.records.paired import ForgetDesign
from forgetlib.deep.records.runs import Result, Run
from forgetlib.deep.study import TASKS, Protocol
from forgetlib.deep.task import Task
from forgetlib.deep.training import augmentation_of


@dataclass(frozen=True, eq=False)
class Assignment:
    """What a worker is sent: runs of one seed, on some ``rows`` of the task's data.

    ``runs`` gives the places among the rows that each run must forget. If they need an original, it
    is the first run, so no weights leave the worker. Each run is scored on the ``pools``.
    """

    protocol: Protocol
    rows: Ints
    runs: Mapping[Run, Sequence[int] | Ints]
    pools: Mapping[str, ForgetDesign] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Design(ABC):
    """It serves a ``study`` of the book's kind, or else a reader's ``own`` task."""

    study: Any = None
    device: str = "cpu"
    own: Task | None = None
    kept: KeptModels | None = field(default=None, kw_only=True)
    reads: Reads = field(default_factory=Reads, kw_only=True)
    run_by_run: bool = field(default=False, kw_only=True)
    """Whether all workers find the kept originals, so that a seed's runs may be spread."""

    record_type: ClassVar[Any]
    seeds_each_network: ClassVar[bool] = True
    """Whether a new network gets a seed of its own, or draws its weights under the run's."""

    def task(self, name: str, *, blank: bool = False) -> Task:
        """The task of the network of this name."""
        if self.own:
            return self.own
        network = next(one for one in self.study.cases if one.name == name)
        build, protocol = resolve_name(TASKS[self.study.data].place), self.study.protocol
        task: Task = build(network, self.device, protocol.seed, blank=blank)
        data = replace(task.data, augment=augmentation_of(protocol.recipe))
        return replace(task, data=data, seed=protocol.seed)

    @abstractmethod
    def prepare(self, record: Any, workers: Workers) -> None:
        """Give the record the cells of the study."""

    @abstractmethod
    def group(self, run: Run) -> tuple[Any, ...]:
        """Runs with the same key go to one worker together, in the order of the keys."""

    @abstractmethod
    def assign(self, record: Any, runs: Sequence[Run]) -> Assignment:
        """The work for one group of runs."""

    @abstractmethod
    def stream_names(self, run: Run) -> tuple[str | int, ...]:
        """They select the run's randomness. A reference must share it with no audited run."""

    @abstractmethod
    def measure(self, task: Task, work: Assignment, run: Run, model: nn.Module | None) -> Result:
        """What the record keeps of a run, besides its cost. One that diverged has no ``model``."""

    @abstractmethod
    def sizes(self, train_size: int) -> Iterator[tuple[float, float]]:
        """For each request, how many examples are retained, and how many an original trains on."""
