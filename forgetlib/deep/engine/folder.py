"""Whether a study may go on from the record in its folder, and what that changes."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from forgetlib.deep.engine.fingerprints import LIBRARY
from forgetlib.deep.records import AnyRecord, intact_part
from forgetlib.deep.records.paired import PairedRecord
from forgetlib.deep.records.storage import ARRAYS, RUNS
from forgetlib.deep.study import RETRAIN, TUNING_SEED, Case, PairedProtocol, Pool, Protocol
from forgetlib.errors import InputError
from forgetlib.results import (
    ADVICE,
    MANIFEST,
    read_manifest,
    refuse_foreign,
    replacing_together,
    require_no_folders,
)

Kind = TypeVar("Kind", bound=AnyRecord)
_MOST_NAMED = 8
# What `forgetlib study` writes beside a record, by its format.
TABLES = {
    1: ("cases.csv", "ladder.csv", "speedups.csv"),
    2: ("controls.csv", "audit.csv", "headline.csv"),
}


def resumed(fresh: Kind, out: Path, allow_changes: bool) -> Kind:
    """The record to go on with: ``fresh``, or the one in ``out`` under the plan of ``fresh``.

    Once a reported seed has run, a plan can only grow, and the record notes how it did.
    """
    version = 2 if isinstance(fresh, PairedRecord) else 1
    names = MANIFEST, RUNS, ARRAYS[version], *TABLES[version]
    require_no_folders(out, names)
    if not (manifest := read_manifest(out)):
        refuse_foreign(out, names)
        return fresh
    stored, damaged = intact_part(out) if "protocol" in manifest else (None, [])
    advice = ADVICE if "data" in fresh.about else "choose another folder"  # a call cannot overwrite
    if not isinstance(stored, type(fresh)):
        raise InputError(f"{out} holds another job's results: {advice}")
    for name in (name for name, value in _basis(fresh).items() if _basis(stored)[name] != value):
        raise InputError(f"{out} holds another job's results, which differ in {name}: {advice}")
    if not stored.results and not damaged:
        return fresh
    if isinstance(stored, PairedRecord) and isinstance(fresh, PairedRecord):
        _adopt_pools(stored, fresh, out)
    then, now = {LIBRARY: "", **stored.about.get("fingerprints", {})}, fresh.about["fingerprints"]
    changes = [n for n in now if n in then and set(then[n].split()).isdisjoint(now[n].split())]
    if len(changes) > _MOST_NAMED:  # a method may read a whole folder of files
        changes[_MOST_NAMED:] = [f"{len(changes) - _MOST_NAMED:,} more"]
    if changes and not allow_changes:
        raise InputError(
            f"{' and '.join(changes)} changed since the runs in {out} were made: choose another "
            "folder, or mix old and new runs with --allow-changes (allow_changes=True in Python)"
        )
    protocol: Any = fresh.protocol
    if damaged or any(run.seed != TUNING_SEED for run in stored.results):
        protocol = _with_references_of(stored.protocol, protocol)
        changes += _growth(stored, replace(fresh, protocol=protocol), out)
    for path in filter(Path.exists, damaged):
        shutil.copy(path, path.with_name(f"{path.name}.damaged"))
    if changes or damaged:
        for name in TABLES[version]:  # they would pass for tables of the new record
            (out / name).unlink(missing_ok=True)
    noted = [*stored.about.get("changes", []), *changes]
    about = fresh.about | {"fingerprints": then | now, "changes": noted}
    return replace(stored, protocol=protocol, about=about)


def take_over(record: AnyRecord, beside: Path, out: Path) -> None:
    """Put a study that was finished ``beside`` the results of ``out`` in their place."""
    try:
        manifest = read_manifest(out)
    except InputError:
        manifest = {}  # a damaged one cannot say which files are its job's
    version: Any = manifest.get("format_version") if "protocol" in manifest else None
    obsolete = (ARRAYS[version], *TABLES[version]) if version in TABLES else ()
    with replacing_together(out, obsolete) as staging:
        record.save(staging)
    shutil.rmtree(beside, ignore_errors=True)


def _basis(record: AnyRecord) -> dict[str, object]:
    """What every run of a record shares. A pool can change the data of the other pools."""
    protocol = record.protocol
    basis = {"data": record.about.get("data"), "seed": protocol.seed, **asdict(protocol.recipe)}
    if isinstance(protocol, PairedProtocol):
        basis |= {"scores": protocol.scores, "attack": protocol.attack}
        basis["networks or pools"] = _requests(record.about)
    return basis


def _adopt_pools(stored: PairedRecord, fresh: PairedRecord, out: Path) -> None:
    """A reader's own pool is known beforehand, and must be the one that the runs were made on."""
    for cell, pool in fresh.designs.items():
        earlier = stored.designs.setdefault(cell, pool)
        then, now = ((design.candidates, design.people) for design in (earlier, pool))
        if len(stored.designs) > 1 or not np.array_equal(then, now):
            raise InputError(f"the record in {out} has another forget set: choose another folder")


def _with_references_of(earlier: Protocol, protocol: Any) -> Any:
    """More seeds bring no more references, since a reported seed's attack must never change."""
    if isinstance(earlier, PairedProtocol) and protocol.oracles is None:
        pinned = earlier.oracle_seeds if protocol.seeds > earlier.oracle_seeds else None
        return replace(protocol, oracles=pinned)
    return protocol


def _growth(stored: AnyRecord, planned: AnyRecord, out: Path) -> list[str]:
    """How the plan has grown. Taking from it would let the results choose what is reported."""
    then, now = (dict(_plan(record)) for record in (stored, planned))
    seeds = stored.protocol.seeds, planned.protocol.seeds
    lost = [words for words in then if words not in now]
    for words in [f"its {seeds[0]} seeds"] if seeds[1] < seeds[0] else lost:
        raise InputError(
            f"the study in {out} has results, so its plan must keep {words}: "
            "restore that, or choose another folder"
        )
    added = dict.fromkeys(kind for words, kind in now.items() if words not in then)
    if isinstance(stored, PairedRecord) and f"added runs of {RETRAIN}" in added:
        raise InputError(
            f"the attack in {out} uses retraining as its reference, so once there are results its "
            "budgets and settings are fixed: choose another folder"
        )
    more_seeds = [f"the seeds, from {seeds[0]} to {seeds[1]}"] if seeds[1] > seeds[0] else []
    return [*added, *more_seeds]


def _plan(record: AnyRecord) -> Iterator[tuple[str, str]]:
    """Each part of a plan in words, and how a table names its addition."""
    protocol = record.protocol
    yield from ((words, "added requests") for words in _requests(record.about))
    yield from ((f"the target {target:g}", "added targets") for target in protocol.targets)
    for entry in protocol.arms:
        for budget in entry.rungs:
            for settings in [sorted(one.items()) for one in entry.grid] or [[]]:
                words = (
                    f"{entry.method} at the budget {budget} with {entry.follows or dict(settings)}"
                )
                yield words, f"added runs of {entry.method}"
    if isinstance(protocol, PairedProtocol):
        yield from (
            (words, "") for words in (f"oracles={protocol.oracle_seeds}", f"keep={protocol.keep}")
        )


def _requests(about: Mapping[str, Any]) -> set[str]:
    networks = {f"the network {Case(**fields).name}" for fields in about.get("cases", ())}
    pools = {f"the pool {Pool(**fields).name}" for fields in about.get("pools", ())}
    return networks | pools | {f"the fraction {one}" for one in about.get("forget_fractions", ())}
