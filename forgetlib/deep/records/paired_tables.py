"""Tables and diagrams from a paired record. None of this needs PyTorch."""

import math
from dataclasses import replace
from functools import partial
from itertools import chain, product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from forgetlib.arrays import frozen
from forgetlib.deep.records.paired import PairedRecord, kept_trials
from forgetlib.deep.records.paired_audits import VALID, Measurement, ReportedSetting, measurements
from forgetlib.deep.records.runs import select
from forgetlib.deep.study import EXACT, NOTHING, RETRAIN
from forgetlib.errors import InputError
from forgetlib.measure import RangedDiagram, audit_diagram
from forgetlib.measure.attacks import Attack
from forgetlib.measure.passage import cost_before, meeting

Row = dict[str, object]


def control_table(record: PairedRecord, *, attack: Attack | None = None) -> pd.DataFrame:
    """A row for each network and pool: its size, its two controls, and whether it is ``valid``.

    It is void if the audit cannot tell the original from an oracle, or if it catches an oracle.
    ``blind_from`` is the kappa above which these seeds would probably miss a leak. The methods ran
    on ``seeds`` seeds, and the oracles and retraining on ``oracles``. Each forgets ``forgotten``
    candidates, who hold ``forgotten_rows`` rows on average.
    """
    return pd.DataFrame(_labelled(one, _controls(one)) for one in measurements(record, attack))


def audit_table(
    record: PairedRecord,
    *,
    attack: Attack | None = None,
    epsilon: float = 1.0,
    delta: float = 1e-5,
) -> pd.DataFrame:
    """A row for each method, budget and setting that was reported, with its audit.

    The rows of one network and pool hold together at 95%, at any number of seeds. ``cost`` is a
    share of the oracles'. ``trace`` says whether any sign of the forget set was ``caught``, and
    ``at_budget`` whether that refutes the privacy budget ``epsilon``, ``delta``. Some person's
    epsilon is at least ``epsilon_person``; those bounds hold together at a 95% of their own.
    """
    return pd.DataFrame(
        _labelled(one, _setting_row(one, setting, epsilon, delta))
        for one in measurements(record, attack)
        for setting in sorted(one.settings.values(), key=lambda each: each is not one.original)
    )


def headline_table(
    record: PairedRecord,
    *,
    attack: Attack | None = None,
    epsilon: float = 1.0,
    delta: float = 1e-5,
) -> pd.DataFrame:
    """For each method and target, the row of :func:`audit_table` that the tuning seed chose.

    Of the settings that met the target there, it is the least detectable one that surely saved
    work, or else the cheapest. ``speedup`` divides the first budget at which retraining meets the
    target by the setting's cost, and ``speedup_low`` the budget before. ``verdict`` joins
    ``faster`` or ``no faster``, at 95% over the seeds, or else ``undecided``, to ``trace``. It may
    instead say that the target was missed, or that the measurement is void.
    """
    methods, rows = [NOTHING, *record.unlearners], []
    goals = record.protocol.targets
    for one, target, method in product(measurements(record, attack), goals, methods):
        row: Row = {"verdict": "missed the target in tuning"}
        if setting := _chosen(one, method, target):
            row = _setting_row(one, setting, epsilon, delta) | _compared(one, setting, target)
        if one.status != VALID:
            row["verdict"] = one.status
        rows.append(_labelled(one, {"target": target, "method": method} | row))
    return pd.DataFrame(rows)


def audit_diagrams(
    record: PairedRecord,
    *,
    case: str | None = None,
    pool: str | None = None,
    kappas: ArrayLike | None = None,
    targets: ArrayLike | None = None,
    together: bool = False,
    attack: Attack | None = None,
) -> dict[str, RangedDiagram]:
    """Each method's diagram over kappa and excess, from the rows of :func:`audit_table`.

    ``case`` and ``pool`` may be left out where the record has only one. With ``together`` there is
    one diagram, named ``any``, in which each cell takes the cheapest of all the methods, and is
    inefficient only if they all ran long enough to show it. A void measurement has no diagram. The
    class test bounds no kappa, so it has no part in one.
    """
    one = measurements(record, attack)[select(record.cells, (case, pool), "case and pool")]
    return diagrams_of(one, kappas, targets, together=together)


def diagrams_of(
    one: Measurement, kappas: ArrayLike | None, targets: ArrayLike | None, *, together: bool
) -> dict[str, RangedDiagram]:
    """Those of :func:`audit_diagrams`."""
    wanted, methods = one.record.protocol.targets, one.record.unlearners
    if one.status != VALID:
        raise InputError(f"there is no diagram, since this measurement is {one.status}")
    if not one.original.audit.caught:
        raise InputError("there is no diagram, since only the class test catches the original")
    # An approximate method may also do nothing.
    options = {m: one.of(m) if m in EXACT else one.of(NOTHING, m) for m in methods}
    draw = partial(
        audit_diagram,
        one.retraining,
        kappas=np.geomspace(0.01, 10, 31) if kappas is None else kappas,
        targets=np.geomspace(wanted[0] / 4, 3 * wanted[-1], 25) if targets is None else targets,
    )
    if not together:
        return {method: draw(settings) for method, settings in options.items()}
    joint = draw(list(dict.fromkeys(chain(*options.values()))))
    # One method's failure at a long budget says nothing of another that stopped sooner.
    failed = [cost_before(joint.t_unlearn, [s.cost for s in own]) for own in options.values()]
    return {"any": replace(joint, t_unlearn_above=frozen(np.min(failed, axis=0)))}


def _compared(one: Measurement, setting: ReportedSetting, target: float) -> Row:
    times = audit_diagram(one.retraining, [setting], kappas=[0], targets=[target])
    if math.isinf(times.t_unlearn.item()):
        return {"speedup_low": math.nan, "speedup": math.nan, "verdict": "missed the target"}
    speed = "no faster" if meeting(times.ratio_low.item()) >= 1 else "undecided"
    if times.regime.item() in ("trivial", "efficient"):
        speed = "faster"
    costs = times.t_retrain_above.item(), times.t_retrain.item()
    low, high = (cost / setting.cost if setting.cost else math.inf for cost in costs)
    return {"speedup_low": low, "speedup": high, "verdict": f"{speed}, {setting.trace}"}


def _labelled(one: Measurement, row: Row) -> Row:
    return {"case": one.cell[0], "pool": one.cell[1], **row, "changes": one.record.changes}


def _controls(one: Measurement) -> Row:
    audit, parameters = one.original.audit, int(one.numbers(one.oracles, "parameters")[0])
    design = one.record.designs[one.cell]
    size = len(design.retained) + len(design.candidates) // 2
    return {
        "parameters": parameters,
        "train_size": size,
        "d_over_n": parameters / size,
        "forgotten": audit.forgotten,
        "forgotten_rows": len(design.candidates) // 2,
        "seeds": audit.seeds,
        "oracles": len(one.oracles),
        "oracle_test_error": one.numbers(one.oracles, "test_error").mean(),
        "oracle_spread": np.ptp(one.oracle.excess),
        "original_z": audit.z,
        "oracle_z": one.oracle.audit.z,
        "blind_from": audit.blind_from,
        "status": one.status,
    }


def _setting_row(one: Measurement, setting: ReportedSetting, epsilon: float, delta: float) -> Row:
    runs, audit = setting.runs, setting.audit
    loss, oracle_loss = (one.numbers(side, "test_loss").mean() for side in (runs, one.oracles))
    at_budget = audit.at_budget(epsilon=epsilon, delta=delta)
    return {
        "method": runs[0].method,
        "rung": runs[0].rung,
        "settings": runs[0].settings,
        "cost": setting.cost,
        "excess": round(setting.excess.mean(), 12) + 0.0,  # the oracles average exactly zero
        "excess_loss": loss - oracle_loss,
        "test_error": one.numbers(runs, "test_error").mean(),
        "seeds": audit.seeds,
        "diverged_seeds": int(np.isinf(setting.excess).sum()),
        **{name: getattr(audit, name) for name in ("z", "z_low", "kappa_max", "auc", "blind_from")},
        "epsilon_person": audit.epsilon_person,
        **setting.class_columns,
        "trace": setting.trace,
        "at_budget": one.status if one.oracle.audit.caught else at_budget,
    }


def _chosen(one: Measurement, method: str, target: float) -> ReportedSetting | None:
    if method == NOTHING:  # it is reported whether or not it passed
        return one.original
    kept = kept_trials(one.record, one.cell)
    passed = [trial for trial in kept if trial.excess <= meeting(target)]
    enough = min([1.0, *(trial.run.rung for trial in passed if trial.run.method == RETRAIN)])
    too_few = max(
        (t.run.rung for t in kept if t.run.method == RETRAIN and t.run.rung < enough), default=0.0
    )
    own = [trial for trial in passed if trial.run.method == method]
    best = min(own, key=lambda trial: (trial.run.rung, trial.trace), default=None)
    if saving := [trial for trial in own if trial.run.rung <= too_few and method not in EXACT]:
        best = min(saving, key=lambda trial: (trial.trace, trial.run.rung))
    return one.settings[best.run.choice] if best else None
