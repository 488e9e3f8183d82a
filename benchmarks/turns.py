"""Rival jobs take turns, so that a drift in the machine's speed slows them all alike."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from forgetlib.arrays import Floats


@dataclass(frozen=True)
class Timing:
    """The seconds of a job's turns, of which the first is cold."""

    seconds: list[float]
    megabytes: float
    values: Floats

    @property
    def warm(self) -> float:
        return median(self.seconds[1:])

    def over(self, other: "Timing", style: str) -> str:
        """The median and the range, over the warm rounds, of this job's time over the other's."""
        pairs = zip(self.seconds[1:], other.seconds[1:], strict=False)
        ratios = [ours / theirs for ours, theirs in pairs]
        return f"{median(ratios):{style}} ({min(ratios):{style}} to {max(ratios):{style}})"


def take_turns(work: str, warm_rounds: Mapping[str, int]) -> list[Timing]:
    """Time each variant of ``work`` in a new process, with nothing compiled beforehand."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = {name: stack.enter_context(_start(work, name, folder)) for name in warm_rounds}
        answers: dict[str, list[list[float]]] = {name: [] for name in workers}
        for turn in range(1 + max(warm_rounds.values())):
            # Reversed in every other round, so that no job always runs first.
            for name in list(workers)[:: (-1) ** turn]:
                if turn <= warm_rounds[name]:
                    print(file=workers[name].stdin, flush=True)
                    answers[name].append(list(map(float, _answer(workers[name]).split())))
        return [
            Timing([seconds for seconds, _ in turns], turns[-1][1], np.load(folder / f"{name}.npy"))
            for name, turns in answers.items()
        ]


def _start(work: str, variant: str, folder: Path) -> "subprocess.Popen[str]":
    worker = subprocess.Popen(
        [sys.executable, "-m", "benchmarks.worker", work, variant, folder / f"{variant}.npy"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"NUMBA_CACHE_DIR": str(folder / variant)},
    )
    _answer(worker)
    return worker


def _answer(worker: "subprocess.Popen[str]") -> str:
    if not (line := worker.stdout and worker.stdout.readline()):
        raise SystemExit(f"a benchmark job failed with status {worker.wait()}")
    return line
