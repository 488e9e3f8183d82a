"""``python -m benchmarks [SECTION]...`` prints each section as a Markdown table."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks import SWEEPS
from benchmarks.turns import take_turns

Row = tuple[str, ...]

AGREEMENT = 1e-6
BOUNDS = (
    "bounds --lipschitz 25 --mu 1 --dim 2 --forget-fraction 0.01 "
    "--epsilon 1 --delta 1e-5 --excess 1e-10"
)
REFITS = {
    "forget": "`forget`",
    "cold": "refit from 0",
    "warm": "refit, warm-started",
    "newton": "refit from 0, `newton-cholesky`",
}


def blas() -> str:
    """Which kernels multiply the matrices: the Digits sweep's speed depends on them."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    names = {f"{pool['internal_api']} ({pool.get('architecture')} kernels)" for pool in pools}
    return ", ".join(sorted(names)) or "unknown"


def sweeps() -> Iterator[Row]:
    yield "Sweep", "Written in", "Cold (s)", "Warm (s)", "Peak (MB)", "Time over forgetlib's"
    for work in SWEEPS:
        timings = take_turns(work, {"forgetlib": 9, "jax": 9, "numpy": 3})
        ours = timings[0]
        for name, timing in zip(("forgetlib", "JAX", "NumPy"), timings, strict=True):
            np.testing.assert_allclose(timing.values, ours.values, rtol=AGREEMENT, err_msg=name)
            seconds = f"{timing.seconds[0]:.1f}", f"{timing.warm:.2f}"
            ratio = "" if timing is ours else timing.over(ours, ".1f")
            yield work, name, *seconds, f"{timing.megabytes:.0f}", ratio


def resnet() -> Iterator[Row]:
    yield "Training loop", "Images a second", "Peak (MB)", "Share of the bare loop's speed"
    ours, bare = take_turns("resnet", {"forgetlib": 15, "bare": 15})
    np.testing.assert_array_equal(ours.values, bare.values)
    for name, timing in (("forgetlib", ours), ("bare PyTorch", bare)):
        share = bare.over(ours, ".0%") if timing is ours else ""
        yield name, f"{timing.values[0] / timing.warm:,.0f}", f"{timing.megabytes:.0f}", share


def forget() -> Iterator[Row]:
    yield "Columns", "Classes", "Method", "Time (s)", "Held-out accuracy", "Time over `forget`'s"
    for columns, classes in product(("independent", "correlated"), (2, 10)):
        # Newton's method is scikit-learn's best on two correlated classes, and far slower on ten.
        variants = [variant for variant in REFITS if variant != "newton" or classes == 2]
        timings = take_turns(f"forget-{columns}-{classes}", dict.fromkeys(variants, 5))
        ours = timings[0]
        for variant, timing in zip(variants, timings, strict=True):
            np.testing.assert_allclose(timing.values, ours.values, atol=0.005, err_msg=variant)
            ratio = "" if timing is ours else timing.over(ours, ".1f")
            measured = f"{timing.warm:.2f}", f"{timing.values[0]:.1%}", ratio
            yield columns, str(classes), REFITS[variant], *measured


def scaling() -> Iterator[Row]:
    yield "Ten times the", "From", "Time grows by", "Peak before (MB)", "Peak after (MB)"
    for work, size in (("steps", 300_000), ("runs", 20), ("rows", 10_000)):
        small, large = take_turns(work, {str(size): 3, str(10 * size): 3})
        growth = large.over(small, ".1f")
        yield work, f"{size:,}", growth, f"{small.megabytes:.0f}", f"{large.megabytes:.0f}"


def commands() -> Iterator[Row]:
    yield "Command", "Wall time (s)", "Peak (MB)"
    with tempfile.TemporaryDirectory() as out:
        for words in ("--help", BOUNDS, "phase synthetic --out", "phase digits --out"):
            command = [str(Path(sys.executable).with_name("forgetlib")), *words.split()]
            start = time.perf_counter()
            process = subprocess.Popen(
                command + [out] * words.endswith("--out"), stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise SystemExit(f"forgetlib {words} failed")
            name = words.split(" --")[0]
            seconds = time.perf_counter() - start
            yield f"`forgetlib {name}`", f"{seconds:.1f}", f"{usage.ru_maxrss * 1024 / 1e6:.0f}"


if __name__ == "__main__":
    sections = {
        section.__name__: section for section in (sweeps, resnet, forget, scaling, commands)
    }
    if unknown := set(sys.argv[1:]) - set(sections):
        raise SystemExit(f"no section {unknown.pop()}; choose from {', '.join(sections)}")
    print(f"BLAS: {blas()}\n")
    for chosen in sys.argv[1:] or sections:
        for index, row in enumerate(sections[chosen]()):
            print("|", " | ".join(row), "|", flush=True)
            if index == 0:
                print("|" + "---|" * len(row))
        print()
