"""``forgetlib phase``: measure a phase diagram."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from forgetlib.errors import InputError

if TYPE_CHECKING:
    from forgetlib.convex.experiments import Experiment


def phase(
    source: Annotated[str, typer.Argument(help="synthetic, digits, or a CSV, TSV or .npz file.")],
    out: Annotated[Path, Option(help="Folder for phase.csv, .png, .pdf and manifest.json.")],
    target: Annotated[str | None, Option(help="A file's column of labels.")] = None,
    ignore: Annotated[
        list[str] | None, Option(help="A file's column to leave out; may be repeated.")
    ] = None,
    categorical: Annotated[
        list[str] | None, Option(help="A file's column to read as categories; may be repeated.")
    ] = None,
    decimal: Annotated[
        str | None, Option(help="A file's decimal mark, . or , if it does not reveal it.")
    ] = None,
    forget_fraction: Annotated[float, Option(help="Share of the data to forget.")] = 0.01,
    schedule: Annotated[
        str | None,
        Option(help="decreasing, horizon (synthetic's default), constant (the others') or tuned."),
    ] = None,
    dim: Annotated[int | None, Option(help="Even dimension of synthetic; 2 by default.")] = None,
    mu: Annotated[
        float | None, Option(help="Strong convexity; 1 for synthetic, else 0.01.")
    ] = None,
    runs: Annotated[int | None, Option(help="Runs to average; 50 for synthetic, else 20.")] = None,
    max_steps: Annotated[
        int | None, Option(help="Longest run; 1000000 for synthetic, else 10000.")
    ] = None,
    step: Annotated[
        float | None, Option(help="Step of the constant and tuned schedules; 0.001/mu by default.")
    ] = None,
    batch_size: Annotated[
        int | None, Option(help="Examples a step; 1 for synthetic, else 64.")
    ] = None,
    epsilon: Annotated[
        float | None, Option(help="With --excess: print the verdict at this budget.")
    ] = None,
    delta: Annotated[float, Option(help="The delta at which epsilon is stated.")] = 1e-5,
    excess: Annotated[
        float | None, Option(help="With --epsilon: the verdict's target excess risk.")
    ] = None,
    seed: Annotated[int, Option(help="Seed of every random choice.")] = 0,
    jobs: Annotated[int | None, Option(help="Threads; one a core by default.")] = None,
) -> None:
    """Measure where noise and fine-tune is cheaper than retraining."""
    from dataclasses import replace

    from forgetlib.convex.experiments import data_hash, describe
    from forgetlib.errors import require_fraction
    from forgetlib.files import output_folder, write_manifest, write_text
    from forgetlib.plots.phase import phase_figure
    from forgetlib.plots.style import save_figure
    from forgetlib.verdict import decide, require_point

    require_fraction(delta=delta)
    if (epsilon is None) != (excess is None):
        raise InputError("a verdict needs both --epsilon and --excess")
    point = _given(epsilon=epsilon, delta=delta, excess=excess)
    if epsilon is not None:
        require_point(**point)
    if Path(source).expanduser().resolve() == (out / "phase.csv").resolve():
        raise InputError(f"the results would overwrite {source}: choose another --out")
    reading = _given(target=target, ignore=ignore, categorical=categorical, decimal=decimal)
    options = _given(dim=dim, mu=mu, forget_fraction=forget_fraction, seed=seed)
    experiment = replace(
        _experiment(source, reading, options),
        **_given(
            schedule=schedule, runs=runs, max_steps=max_steps, step=step, batch_size=batch_size
        ),
    )
    output_folder(out)
    verdict = None if epsilon is None else decide(experiment, **point, jobs=jobs)
    diagram = experiment.run(jobs=jobs, progress=True).diagram

    write_text(out / "phase.csv", diagram.table().to_csv(index=False, lineterminator="\n"))
    save_figure(phase_figure(diagram, delta=delta), out / "phase")
    parameters = {"source": source} | reading | point | describe(experiment)
    write_manifest(out, parameters=parameters, seed=seed, data_sha256=data_hash(experiment.problem))
    print("Cells:", ", ".join(f"{count} {name}" for name, count in diagram.counts().items()))
    print(f"Wrote phase.csv, phase.png, phase.pdf and manifest.json to {out}")
    if verdict:
        print(f"\n{verdict}")


def _experiment(source: str, reading: dict[str, Any], options: dict[str, Any]) -> "Experiment":
    from forgetlib.convex.experiments import digits_experiment, synthetic_experiment

    if "dim" in options and source != "synthetic":
        raise InputError("--dim applies only to synthetic: a table's columns fix its dimension")
    if source in ("synthetic", "digits"):
        if reading:
            raise InputError(f"--{next(iter(reading))} applies only to a file, not to {source}")
        return (synthetic_experiment if source == "synthetic" else digits_experiment)(**options)
    if "target" in reading:
        return _table_experiment(source, reading, **options)
    if Path(source).is_file():
        raise InputError(f"name the column of labels in {source} with --target COLUMN")
    raise InputError(f"the source must be synthetic, digits or an existing file, not {source!r}")


def _table_experiment(
    file: str, reading: dict[str, Any], *, forget_fraction: float, seed: int, **penalty: float
) -> "Experiment":
    from forgetlib.convex.experiments import softmax_experiment
    from forgetlib.convex.problems.softmax import Softmax
    from forgetlib.data.tables import load_table

    table = load_table(file, forget_fraction=forget_fraction, seed=seed, **reading)
    problem = Softmax(table.features, table.labels, forget=table.forget, **penalty)
    for notice in table.notices:
        print(f"Notice: {notice}")
    rows, features = table.features.shape
    print(
        f"Read {rows:,} rows, to forget {len(table.forget):,}: {features:,} features with the "
        f"intercept, {len(table.classes):,} classes, {problem.dim:,} parameters.",
        flush=True,
    )
    return softmax_experiment(problem, seed=seed)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
