"""Running or resuming a study of either kind."""

import json
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path

from forgetlib.deep.methods import METHODS
from forgetlib.deep.methods.request import Request
from forgetlib.deep.models import ResNet
from forgetlib.deep.records.format1 import Outcome, Record, make_record
from forgetlib.deep.records.format2 import PairedRecord
from forgetlib.deep.records.reading import stored_format
from forgetlib.deep.study.campaign import Campaign, Store
from forgetlib.deep.study.checks import check_arms
from forgetlib.deep.study.datasets import check_device, load_examples, study_bench
from forgetlib.deep.study.design import TRAIN_SIZES, Run, Study
from forgetlib.deep.study.execution import Weights, one_thread
from forgetlib.deep.study.fingerprints import changes_since, code_fingerprint, data_fingerprint
from forgetlib.deep.study.paired.design import PairedStudy
from forgetlib.deep.study.paired.images import run_paired_study
from forgetlib.deep.study.workers import open_workers
from forgetlib.errors import InputError, require_count
from forgetlib.files import output_folder, package_versions, write_text


def run_study(
    study: Study | PairedStudy,
    out: str | Path,
    *,
    jobs: int = 1,
    device: str = "cpu",
    scheduler: str | None = None,
    progress: bool = False,
    allow_changes: bool = False,
) -> Record | PairedRecord:
    """Run or resume ``study``, and write its record to ``out``.

    Finished work is saved as it ends, and is never repeated. Runs go to ``jobs`` local workers or,
    if ``scheduler`` is the address of one, to every worker of a dask cluster. Resuming is refused
    if the data or a method's code has changed, unless ``allow_changes`` is set.
    """
    require_count(1, jobs=jobs)
    check_arms(study.protocol, METHODS, min(case.train_size for case in study.cases))
    out = output_folder(Path(out))
    if scheduler is None:
        check_device(device)
    with open_workers(jobs, scheduler) as workers:
        # On a worker, which has the data. Any download, or refusal, happens once and at once.
        (made_with,) = workers(_fingerprints, [(study,)])
        if isinstance(study, PairedStudy):
            return run_paired_study(
                study,
                out,
                workers,
                made_with,
                device=device,
                allow_changes=allow_changes,
                progress=progress,
            )
        if stored_format(out) == 2:
            raise InputError(f"{out} holds a paired study: choose another folder")
        store = study_store(study, output_folder(out / "runs"))
        _note_fingerprints(store.folder, made_with, allow_changes)
        execute = partial(execute_in_study, study, device)
        campaign = Campaign(study.protocol, execute, store, workers, progress)
        outcomes = campaign.complete([case.name for case in study.cases], study.forget_fractions)
    about = {key: value for key, value in asdict(study).items() if key != "protocol"}
    about |= {"device": device, "versions": package_versions("torch")}
    record = make_record(study.protocol, about, outcomes)
    record.save(out)
    return record


def study_store(study: Study, folder: Path) -> Store:
    """Arms are left out of the key, so that a study can gain one and keep its finished runs."""
    recipe = {name: float(value) for name, value in asdict(study.protocol.recipe).items()}
    if not recipe["augment"]:
        del recipe["augment"]  # so that runs saved before it was an option are still found
    context = {"data": study.data, "recipe": recipe, "seed": int(study.protocol.seed)}
    return Store(folder, context | {"forgetlib": version("forgetlib")})


def execute_in_study(study: Study, device: str, run: Run, original: Weights | None) -> Outcome:
    """One run of a study."""
    case = next(case for case in study.cases if case.name == run.case)
    with one_thread():
        bench = study_bench(study.data, case, study.forget_fractions, study.protocol.seed, device)
        return bench.execute(run, study.protocol, original)


def _fingerprints(study: Study | PairedStudy) -> dict[str, str]:
    train, unseen = load_examples(study.data, TRAIN_SIZES[study.data])
    found = {
        "the data": data_fingerprint(c.batch for part in (train, unseen) for c in part.chunks()),
        "the code of the network or of training": code_fingerprint(ResNet, Request),
    }
    names = [arm.method for arm in study.protocol.arms]
    return found | {f"the code of {name}": code_fingerprint(METHODS[name]) for name in names}


def _note_fingerprints(folder: Path, now: dict[str, str], allow_changes: bool) -> None:
    path = folder / "fingerprints.json"
    then = json.loads(path.read_text(encoding="utf-8"))["fingerprints"] if path.exists() else {}
    changes_since(then, now, allowed=allow_changes, folder=folder)
    write_text(path, json.dumps({"format_version": 1, "fingerprints": then | now}, indent=2) + "\n")
