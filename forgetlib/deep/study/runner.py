"""Running a study: in this process, in local workers or on a dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch
from joblib import parallel_config

from forgetlib.deep.methods import METHODS, check_arms
from forgetlib.deep.records.format1 import Outcome, Record, make_record
from forgetlib.deep.study.bench import Weights
from forgetlib.deep.study.campaign import Campaign, Store
from forgetlib.deep.study.datasets import check_device, load_examples, study_bench
from forgetlib.deep.study.design import Run, Study
from forgetlib.errors import InputError, require_count, require_extra
from forgetlib.files import output_folder, package_versions

_CONNECT_SECONDS = 10


def run_study(
    study: Study,
    out: str | Path,
    *,
    jobs: int = 1,
    device: str = "cpu",
    scheduler: str | None = None,
    progress: bool = False,
) -> Record:
    """Run or resume ``study``, and write its record to ``out``.

    Each run is saved under ``out/runs`` as it ends, and is never repeated. Runs go to ``jobs``
    local workers or, if ``scheduler`` is the address of one, to every worker of a dask cluster.
    """
    require_count(1, jobs=jobs)
    check_arms(study.protocol, METHODS)
    store = study_store(study, output_folder(Path(out) / "runs"))
    if scheduler is None:
        check_device(device)
        load_examples(study.data, 1)  # any download, or refusal, happens once and at once
    execute = partial(execute_in_study, study, device)
    campaign = Campaign(study.protocol, execute, store, -1 if scheduler else jobs, progress)
    with _cluster(scheduler) if scheduler else nullcontext():
        outcomes = campaign.complete([case.name for case in study.cases], study.forget_fractions)
    about = {key: value for key, value in asdict(study).items() if key != "protocol"}
    about |= {"device": device, "versions": package_versions("torch")}
    record = make_record(study.protocol, about, outcomes)
    record.save(out)
    return record


def study_store(study: Study, folder: Path) -> Store:
    """Arms are left out of the key, so that a study can gain one and keep its finished runs."""
    recipe = {name: float(value) for name, value in asdict(study.protocol.recipe).items()}
    context = {"data": study.data, "recipe": recipe, "seed": int(study.protocol.seed)}
    return Store(folder, context | {"forgetlib": version("forgetlib")})


def execute_in_study(study: Study, device: str, run: Run, original: Weights | None) -> Outcome:
    """One run of a study."""
    case = next(case for case in study.cases if case.name == run.case)
    with one_thread():
        bench = study_bench(study.data, case, study.forget_fractions, study.protocol.seed, device)
        return bench.execute(run, study.protocol, original)


@contextmanager
def one_thread() -> Iterator[None]:
    """The order of a sum depends on the thread count, and training amplifies the difference."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    require_extra("cluster", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError as error:
            raise InputError(f"the dask scheduler at {address} has no workers") from error
        with parallel_config(backend="dask"):
            yield
