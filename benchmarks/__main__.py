"""Print a Markdown table of forgetlib's speed. Run it on an idle machine."""

import argparse
import io
import os
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import scipy.linalg  # noqa: F401 (loads the BLAS that Numba calls)
from threadpoolctl import threadpool_info

from benchmarks.turns import OURS, ROOT, Timing, take_turns

RELEASE = "6eae91e"
OTHER = "other"
"""The rival that is the same job in another checkout."""


@dataclass(frozen=True)
class Contest:
    """A row of the table: how often each rival runs, and how closely the results must agree."""

    title: str
    rivals: dict[str, int]
    rtol: float | None = 1e-6


JOBS = {
    "synthetic-2": Contest("Synthetic sweep, $d=2$", {OTHER: 5, "JAX": 2, "NumPy": 1}),
    "synthetic-128": Contest("Synthetic sweep, $d=128$", {OTHER: 5, "JAX": 2, "NumPy": 1}),
    "digits": Contest("Digits sweep", {OTHER: 5, "JAX": 5, "NumPy": 1, "products": 5}),
    "verdict-0.01": Contest("Verdict, excess 0.01", {OTHER: 2}),
    "verdict-1e-9": Contest("Verdict, target unreached", {OTHER: 1}),
    "forget-independent": Contest("`forget`, independent columns", {"cold": 3, "warm": 3}, 0.01),
    "forget-correlated": Contest("`forget`, correlated columns", {"cold": 2, "warm": 2}, 0.01),
    "resnet": Contest("ResNet-8 epoch", {"PyTorch": 3}, 0),
    "tenfold": Contest("Tenfold growth", {"steps": 2, "runs": 2, "rows": 2}, None),
    "bounds": Contest("`forgetlib bounds`", {}),
    "phase-synthetic": Contest("`forgetlib phase synthetic`", {}),
    "phase-digits": Contest("`forgetlib phase digits`", {}),
}
ON_REQUEST = {"cifar": Contest("CIFAR-10 to 84.5%", {"sgd": 1, "muon": 1}, None)}
"""These need CIFAR-10, and take minutes."""


def machine() -> str:
    """The cores, and the kernels that multiply matrices: sweeps on tables depend on them."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    names = {f"{pool['internal_api']} ({pool.get('architecture')} kernels)" for pool in pools}
    return f"{os.cpu_count()} cores; BLAS: {', '.join(sorted(names)) or 'unknown'}"


def checkout(source: str, folder: Path) -> Path:
    """The folder ``source``, or else that revision's library unpacked into ``folder``."""
    if Path(source, "forgetlib").is_dir():
        return Path(source).resolve()
    done = subprocess.run(["git", "archive", source, "forgetlib"], cwd=ROOT, capture_output=True)
    if done.returncode:
        raise SystemExit(f"--against {source} is neither a checkout nor a revision of this clone")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder


def compared(job: Contest, name: str, rival: Timing, ours: Timing) -> str:
    """The median and the range, over rounds, of the rival's time over ours."""
    if job.rtol is not None and name != "products":
        np.testing.assert_allclose(rival.values, ours.values, rtol=job.rtol, err_msg=name)
    ratios = [theirs / mine for theirs, mine in zip(rival.seconds, ours.seconds, strict=False)]
    spread = f" ({min(ratios):.2f}\N{EN DASH}{max(ratios):.2f})" * (len(ratios) > 1)
    return f"{name} {median(ratios):.2f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS | ON_REQUEST)}"
    )
    parser.add_argument("--against", default=RELEASE, help="another checkout: a path or revision")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS | ON_REQUEST):
        parser.error(f"no job {unknown.pop()}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        other, label = checkout(options.against, folder / OTHER), Path(options.against).name
        print(machine(), "; CPU time" * options.cpu, "\n", sep="")
        print("| Job | Seconds | MB | Rival's time over ours |\n|---|--:|--:|---|", flush=True)
        for work in options.jobs or JOBS:
            job = (JOBS | ON_REQUEST)[work]
            rounds = {OURS: max(job.rivals.values(), default=1)} | job.rivals
            timings = take_turns(work, rounds, {OTHER: other}, folder, options.cpu)
            ours = timings.pop(OURS)
            rivals = "; ".join(
                compared(job, label if name == OTHER else name, timing, ours)
                for name, timing in timings.items()
            )
            cells = job.title, f"{median(ours.seconds):.2f}", f"{ours.megabytes:.0f}", rivals
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
