"""``forgetlib ratio``: the complexity ratio from a reader's own logs."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from forgetlib.cli import results
from forgetlib.errors import InputError

_READING = (
    "metric cost higher_is_better reference baseline leakage_column from_zero decimal encoding"
)
_RESULTS = ("ratio.csv", "ratio.png", "ratio.pdf", "curves.png", "curves.pdf")


def ratio(
    context: typer.Context,
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="[NAME=]FILE...",
            help="Each run's log, as NAME=FILE; a repeated NAME is another seed. Or one file with "
            "the columns method and seed, or a Weights & Biases export.",
        ),
    ],
    out: results.Out,
    metric: Annotated[str, Option(help="The column of scores.")] = "excess",
    cost: Annotated[str, Option(help="The column of work done, such as step or epoch.")] = "cost",
    higher_is_better: Annotated[
        bool | None,
        Option(
            "--higher-is-better/--lower-is-better",
            help="The metric's direction. By default lower is better, and a rising one is refused.",
        ),
    ] = None,
    reference: Annotated[
        float | None, Option(help="The score with no excess. By default, the baseline's best mean.")
    ] = None,
    baseline: Annotated[str, Option(help="The method that retrains.")] = "retrain",
    target: Annotated[
        list[float] | None, Option(help="A value of the metric to reach; may be repeated.")
    ] = None,
    excess: Annotated[
        list[float] | None,
        Option(
            help="A target, as a distance from the reference; may be repeated. By default, a grid."
        ),
    ] = None,
    leakage: Annotated[
        list[float] | None, Option(help="A leakage tolerance; may be repeated. By default, a grid.")
    ] = None,
    leakage_column: Annotated[
        str | None, Option(help="The column of leakage, if it is not called leakage.")
    ] = None,
    from_zero: Annotated[
        bool | None,
        Option(help="Whether cost 0 follows the first epoch or step. By default, the log decides."),
    ] = None,
    start: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=N",
            help="The cost that a resumed method had counted before it began; may be repeated.",
        ),
    ] = None,
    decimal: results.Decimal = None,
    encoding: results.Encoding = None,
    seed: results.IdleSeed = 0,
    overwrite: results.Overwrite = False,
) -> None:
    """Turn curves logged from any model into the ratio table and diagram."""
    import pyarrow

    from forgetlib.data.logs import load_logs
    from forgetlib.plots.logs import logged_curves_figure, ratio_figure
    from forgetlib.results import csv_text, sha256_of, write_text

    new_job = results.claim_folder(context, out, overwrite)
    given = {"excess": excess, "target": target, "leakage": leakage, "reference": [reference or 0]}
    for option, values in given.items():
        _require_drawable(f"--{option}", values or [])
    named = [_name_and_path(word) for word in files]
    paths = [path for _, path in named]
    options = {name: context.params[name] for name in _READING.split()}
    options["start"] = dict(map(_name_and_work, start)) if start else None
    logs = load_logs(named, **options)
    pyarrow.default_memory_pool().release_unused()  # or the figures could not reuse that memory
    parameters = options | {
        "source": " ".join(f"{name}={path}" if name else str(path) for name, path in named),
        "names": [name for name, _ in named] if any(name for name, _ in named) else None,
        "excess": excess,
        "leakage": leakage,
        "target": target,
        "higher_is_better": logs.metric.higher_is_better,
        "reference": logs.metric.reference,
    }
    job = new_job(parameters=parameters, seed=seed, data_sha256=sha256_of(paths), inputs=paths)
    job.check(_RESULTS)
    comparison = logs.compare(target=target, excess=excess, leakage=leakage)
    for curves in (logs.retrain, *logs.methods.values()):
        _require_drawable("a logged cost", curves.cost)
    for diagram in comparison.diagrams.values():
        _require_drawable("a logged score", [*diagram.targets, *diagram.levels])
    for notice in logs.notices:
        print(f"Notice: {notice}")

    with job.saving() as folder:
        write_text(folder / "ratio.csv", csv_text(comparison.table()))
        results.save_figures(
            folder, ratio=ratio_figure(comparison), curves=logged_curves_figure(logs)
        )
    print(comparison)
    print(f"Wrote {', '.join(_RESULTS)} and manifest.json to {out}")


def _require_drawable(name: str, values: Iterable[float]) -> None:
    """An axis adds margins to its range, and they must not overflow."""
    for value in values:
        if 0 < abs(value) < 1e-50 or 1e50 < abs(value) < math.inf:
            raise InputError(f"{name} must be 0 or between 1e-50 and 1e50 in size, not {value:g}")


def _name_and_work(word: str) -> tuple[str, float]:
    name, _, work = word.rpartition("=")
    if not (name and work.replace(".", "", 1).isdecimal()):
        raise InputError(f"--start takes NAME=N, as in mine=1000, not {word!r}")
    return name.strip(), float(work)


def _name_and_path(word: str) -> tuple[str | None, Path]:
    """A path may hold an equals sign too, as in ``lr=0.1/log.csv``."""
    name, joined, file = word.partition("=")
    if not joined or Path(word).expanduser().exists():
        return None, Path(word).expanduser()
    if not (name.strip() and file):
        raise InputError(f"{word!r} is neither a file nor NAME=FILE")
    return name.strip(), Path(file).expanduser()
