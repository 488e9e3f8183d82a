"""The paired audit of a reader's own scores: a bound for each setting, in a table and in words."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forgetlib.arrays import Bools, Floats
from forgetlib.errors import InputError, require_count
from forgetlib.measure.curves import CostCurves
from forgetlib.measure.frontier import Audited, audit_diagram
from forgetlib.measure.methods import spanning_grid
from forgetlib.measure.paired import PairedAudit, paired_audit
from forgetlib.measure.ranges import RangedDiagram
from forgetlib.privacy import exact_epsilon
from forgetlib.rounding import format_down, format_up

UNTAINTED = ("oracle", "retrain")
"""The methods whose models never saw the pool."""

_MOST_REFERENCES = 16  # each is a term in a regression that every model repeats
_DELTA = 1e-5
_SPAN_OF_TARGETS = 100


@dataclass(frozen=True, eq=False)
class Setting:
    """One method at one cost, with a row for each seed. What was not given is NaN."""

    method: str
    cost: float
    excess: Floats
    scores: Floats
    members: Bools | None
    """``None`` for models that never saw the pool and were given no halves."""

    @property
    def label(self) -> str:
        """The method's name, with its cost if that is known."""
        return self.method if math.isnan(self.cost) else f"{self.method} at cost {self.cost:g}"

    @property
    def placed(self) -> bool:
        """Whether it has the cost and the excess that place it on a diagram."""
        return not (math.isnan(self.cost) or np.isnan(self.excess).any())


@dataclass(frozen=True, eq=False)
class Findings:
    """Each setting's audit. As text, it gives the bounds in words."""

    audits: Mapping[Setting, PairedAudit]
    diagrams: Mapping[str, RangedDiagram]
    """Each method's diagram over kappa and excess, if the costs and the excess allow one."""
    notices: tuple[str, ...]

    @property
    def blind_from(self) -> float:
        """The kappa from which the method with the fewest seeds would probably hide a leak."""
        methods = [a for setting, a in self.audits.items() if setting.method not in UNTAINTED]
        return min(audit.blind_from for audit in methods or self.audits.values())

    def table(self) -> pd.DataFrame:
        """The rows of ``audit.csv``."""
        measured = ("seeds", "z", "z_low", "kappa_max", "auc", "forgotten", "blind_from")
        return pd.DataFrame(
            {"method": setting.method, "cost": setting.cost}
            | {name: getattr(audit, name) for name in measured}
            | {"excess": setting.excess.mean(), "verdict": _verdict(setting, audit)}
            for setting, audit in self.audits.items()
        )

    def __str__(self) -> str:
        lines = [_in_words(setting, audit) for setting, audit in self.audits.items()]
        closing = (
            "Each bound holds at 95% confidence for a setting chosen beforehand. An audit can "
            "refute a kappa, but never certify one."
        )
        return "\n".join([*lines, closing])


def audit_settings(settings: Sequence[Setting], *, seed: int = 0) -> Findings:
    """Audit every setting that has halves. Those that never saw the pool serve as references."""
    require_count(0, seed=seed)
    untainted = [each for each in settings if each.method in UNTAINTED]
    best_first = sorted(untainted, key=lambda s: (s.method != "oracle", -np.nan_to_num(s.cost)))
    rows = (row for each in best_first for row in each.scores if not np.isnan(row[0]))
    references = list({row.tobytes(): row for row in rows}.values())[:_MOST_REFERENCES]
    audits, notices = {}, []
    for setting in settings:
        if setting.members is None:
            continue
        is_control = setting.method in UNTAINTED  # no model may be its own reference
        try:
            audits[setting] = paired_audit(
                setting.scores, setting.members, references=None if is_control else references
            )
        except InputError as error:
            raise InputError(f"{setting.label}: {error}") from error
        if is_control and audits[setting].caught:
            notices.append(
                f"The scores of {setting.label} depend on the halves, although its models must "
                "never have seen a candidate. Unless that is a rare false alarm, it is no valid "
                "reference, and the other bounds do not hold: give it another name."
            )
    if not audits:
        raise InputError("there is no method to audit, only models that never saw the pool")
    diagrams = _diagrams(untainted, audits, seed, notices)
    return Findings(audits, diagrams, tuple(notices))


def _diagrams(
    untainted: list[Setting], audits: Mapping[Setting, PairedAudit], seed: int, notices: list[str]
) -> dict[str, RangedDiagram]:
    methods = defaultdict(list)
    for setting, audit in audits.items():
        if setting.method not in UNTAINTED and setting.placed:
            methods[setting.method].append(Audited(setting.cost, setting.excess, audit))
    retraining = [each for each in untainted if each.placed]
    if not (methods and retraining):
        if any(np.isfinite(each.excess).any() for each in (*untainted, *audits)):
            notices.append(
                "No diagram is drawn: it needs a cost and an excess for a method, and for rows of "
                "retrain or oracle."
            )
        return {}
    if left_out := [each.label for each in audits if not (each.placed or each in untainted)]:
        notices.append(
            f"The diagram leaves out, for lack of a cost or excess: {', '.join(left_out)}."
        )
    retrain = _retraining_curves(retraining)
    drawn = [one for each in methods.values() for one in each]
    means = np.array([one.excess.mean() for one in drawn])
    means = np.r_[retrain.mean, means]
    # An excess that is zero but for noise must not stretch the axis.
    smallest = means[np.isfinite(means)].max(initial=0) / _SPAN_OF_TARGETS
    targets = spanning_grid([np.maximum(means, smallest)], points=30)
    least = min(0.1, *(one.audit.kappa_max / 2 for one in drawn))
    most = max(10, *(2 * one.audit.blind_from for one in drawn))
    kappas = spanning_grid([np.array([least, most])], points=30)
    return {
        name: audit_diagram(retrain, each, kappas=kappas, targets=targets, seed=seed)
        for name, each in methods.items()
    }


def _retraining_curves(settings: list[Setting]) -> CostCurves:
    costs = sorted({each.cost for each in settings})
    columns = [np.concatenate([s.excess for s in settings if s.cost == cost]) for cost in costs]
    runs = max(map(len, columns))
    return CostCurves(costs, np.transpose([_stretched(column, runs) for column in columns]))


def _stretched(values: Floats, runs: int) -> Floats:
    """``runs`` values whose mean, and its variance under the bootstrap, are those of ``values``."""
    if len(values) == runs or not np.isfinite(values).all():
        return np.resize(values, runs)
    deviations = (values - values.mean()) * runs / len(values)
    return np.asarray(values.mean() + np.pad(deviations, (0, runs - len(values))))


def _verdict(setting: Setting, audit: PairedAudit) -> str:
    if audit.caught:
        return "caught"
    return "cannot tell" if audit.powerless or np.isnan(setting.scores).all() else "not caught"


def _in_words(setting: Setting, audit: PairedAudit) -> str:
    verdict = _verdict(setting, audit)
    seeds = f"{audit.seeds} seed{'s' * (audit.seeds > 1)}"
    if verdict == "caught":
        epsilon = exact_epsilon(kappa=audit.kappa_max, delta=_DELTA)
        meaning = (
            f"Its models still show what they were to forget: kappa is at most "
            f"{format_up(audit.kappa_max)}, which on the Gaussian curve is an epsilon of "
            f"{format_down(epsilon)} or more at delta {_DELTA:g}."
        )
    elif verdict == "not caught":
        meaning = (
            f"This attack found no leak, but with {seeds} it would probably miss one at any kappa "
            f"above {audit.blind_from:.2g}."
        )
    elif audit.powerless:
        meaning = "So few candidates and seeds could not show even a total leak: use more."
    else:
        meaning = "Every seed diverged."
    evidence = f"z = {audit.z:.2f}, AUC {audit.auc:.3f}, {audit.forgotten:,} forgotten, {seeds}"
    return f"{setting.label}: {verdict} ({evidence}).\n  {meaning}"
