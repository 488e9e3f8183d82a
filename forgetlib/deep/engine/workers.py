"""Where runs are carried out: in this process, in local workers or on a dask cluster."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from joblib import Parallel, delayed

from forgetlib import errors
from forgetlib.errors import InputError, WorkerError

Workers = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], Iterator[Any]]
"""``workers(function, calls)`` yields ``function(*call)`` for each call, as they finish."""

_CONNECT_SECONDS = 10
_ATTEMPTS = 3  # in a row, in which no call finishes
_lifeline = cache(lambda: multiprocessing.Pipe(duplex=False))  # it closes when this process ends


def local_workers(jobs: int = 1) -> Workers:
    """This process, or ``jobs`` others."""
    errors.require_count(1, jobs=jobs)
    errors.require_at_most(errors.MOST_JOBS, jobs=jobs)
    if jobs == 1:
        return lambda function, calls: (function(*call) for call in calls)
    return partial(_until_done, partial(_on_this_machine, jobs))


@contextmanager
def open_workers(jobs: int, scheduler: str | None) -> Iterator[Workers]:
    """Local workers or, given its address, those of a dask scheduler."""
    if scheduler is None:
        yield local_workers(jobs)
        return
    errors.require_extra("cluster", "distributed")
    from distributed import Client

    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a dask scheduler at {scheduler}: {error}") from error
    with closing(client):
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError as error:
            raise InputError(f"the dask scheduler at {scheduler} has no workers") from error
        yield partial(_until_done, partial(_on_cluster, client))


def _until_done(attempt: Workers, function: Any, calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
    """An attempt leaves out the calls that it loses to a dead worker, and they are made again."""
    waiting, failures = {number: (number, function, *call) for number, call in enumerate(calls)}, 0
    while waiting:
        if (failures := failures + 1) > _ATTEMPTS:
            raise WorkerError("workers died again and again, perhaps for lack of memory")
        for number, result in attempt(_in_worker, list(waiting.values())):
            del waiting[number]
            failures = 0
            yield result


def _in_worker(number: int, function: Any, *arguments: Any) -> tuple[int, Any]:
    if multiprocessing.parent_process():  # let a DataLoader start workers, as it would in a script
        multiprocessing.current_process().daemon = False
        multiprocessing.set_start_method(multiprocessing.get_all_start_methods()[0], force=True)
    return number, function(*arguments)


def _on_this_machine(jobs: int, function: Any, calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
    # Joblib reuses its workers until these arguments change, and they keep their surroundings.
    given = _lifeline()[0], Path.cwd(), hash(frozenset(os.environ.items()))
    mortal = {"initializer": _end_with_parent, "initargs": given}
    parallel = Parallel(jobs, "loky", return_as="generator_unordered", batch_size=1, **mortal)
    with suppress(BrokenExecutor):
        yield from parallel(delayed(function)(*call) for call in calls)


def _end_with_parent(lifeline: Any, *_: object) -> None:
    def wait() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _on_cluster(client: Any, function: Any, calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
    """The arguments may hold weights or data, so each is sent once, as data."""
    from distributed import KilledWorker, as_completed
    from distributed.comm.core import CommClosedError

    # Dask would take a mapping or a list apart, unless it is boxed.
    boxes = {id(part): SimpleNamespace(part=part) for call in calls for part in call}
    try:
        client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        sent = {key: client.scatter(box, hash=False) for key, box in boxes.items()}
        submit = partial(client.submit, lambda *boxed: function(*(box.part for box in boxed)))
        futures = [submit(*(sent[id(part)] for part in call), pure=False) for call in calls]
    except Exception as error:
        if client.status != "running" or isinstance(error, TimeoutError):
            raise WorkerError("the cluster's scheduler or all its workers died") from error
        if isinstance(error, OSError):  # a worker died while it was being sent data
            return
        raise
    for future in as_completed(futures, loop=client.loop):  # type: ignore[no-untyped-call]
        # Dask cancels the calls whose data a dead worker held.
        with suppress(KilledWorker, CancelledError, CommClosedError):
            yield future.result()
