"""Released networks on disk, so that a new score or a resumed seed needs no new training."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from torch import nn

from forgetlib.arrays import Ints
from forgetlib.deep.engine.fingerprints import data_fingerprint, training_fingerprint
from forgetlib.deep.engine.reads import Reads, again, merge
from forgetlib.deep.records.runs import Run
from forgetlib.deep.task import Task
from forgetlib.errors import InputError
from forgetlib.results import output_folder, replacing, write_text

FORMAT_VERSION = 1
Released = tuple[nn.Module | None, dict[str, Any]]
"""A run's network, or ``None`` if it diverged, and what it cost."""


@dataclass(frozen=True)
class KeptModels:
    """A file is named by all that made its network, so another study can never mistake it."""

    folder: Path
    key: str

    @classmethod
    def open(cls, folder: str | Path, *made_by: object) -> "KeptModels":
        home = output_folder(Path(folder).resolve() / "forgetlib-models")
        write_text(home / ".gitignore", "*\n")
        return cls(home, repr([FORMAT_VERSION, training_fingerprint(), *made_by]))

    def path(self, run: Run, rows: Ints) -> Path:
        return self.folder / f"{data_fingerprint([self.key, repr(run), rows.astype(np.int64)])}.pt"


def is_current(path: Path) -> bool:
    """Whether a network is kept, and the files and variables that its run read are unchanged."""
    if not path.exists():
        return False
    with _opened(path, "meta") as stored:
        return bool(again(stored["reads"]) == stored["reads"])


def remembered(path: Path, task: Task, release: Callable[[], Released], reads: Reads) -> Released:
    """What the file holds. If there is none, the run is carried out, and kept if it can be."""
    if path.exists():
        with _opened(path, task.device) as stored:
            merge(reads.found, stored["reads"])
            weights, costs = stored["weights"], json.loads(stored["costs"])
            return None if weights is None else task.with_weights(weights), costs
    model, costs = release()
    if model is None or _is_only_its_weights(task, model):
        weights = None if model is None else model.state_dict()
        stored = {"weights": weights, "costs": json.dumps(costs, default=float)}
        with replacing(path) as new:
            torch.save(stored | {"reads": reads.settled(), "format_version": FORMAT_VERSION}, new)
    return model, costs


@contextmanager
def _opened(path: Path, device: str) -> Iterator[dict[str, Any]]:
    try:
        yield torch.load(path, device, weights_only=True)
    except (RuntimeError, EOFError, LookupError, OSError, UnpicklingError) as error:
        raise InputError(f"{path} is damaged, so delete it") from error


def _is_only_its_weights(task: Task, model: nn.Module) -> bool:
    """An ensemble, a wrapper or a hook makes a network more than that."""
    try:
        twin = task.with_weights(model.state_dict())
    except RuntimeError:
        return False
    ours, theirs = (task.scores(one, task.validation[:8]) for one in (model, twin))
    return bool(np.allclose(ours, theirs, rtol=1e-4, atol=1e-6, equal_nan=True))
