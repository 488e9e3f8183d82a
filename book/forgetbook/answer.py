"""What a paired study says as a whole, for the chapter ``deep_ratio`` and the ledger."""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from forgetbook.networks import cost_range
from forgetlib import deep
from forgetlib.arrays import Floats
from forgetlib.deep.records.paired_audits import VALID, Measurement, measurements
from forgetlib.deep.records.paired_tables import diagrams_of
from forgetlib.deep.study import EXACT, NOTHING
from forgetlib.errors import InputError
from forgetlib.measure import RangedDiagram, audit_diagram
from forgetlib.measure.passage import MeanCurve
from forgetlib.privacy import exact_kappa

STRONG = exact_kappa(epsilon=1, delta=1e-5)


@dataclass(frozen=True, eq=False)
class Answer:
    """One network and pool: its rows of ``control_table`` and ``audit_table``."""

    measurement: Measurement
    control: pd.Series
    rows: pd.DataFrame

    @property
    def record(self) -> deep.PairedRecord:
        return self.measurement.record

    @property
    def valid(self) -> bool:
        return bool(self.control["status"] == VALID)

    @property
    def full_cost(self) -> float:
        """The oracles' cost in per-example gradients. All other costs are shares of it."""
        return float(self.measurement.numbers(self.measurement.oracles, "cost").mean())

    def against(self, costs: Floats, errors: list[Floats]) -> "Answer":
        """With another retraining as the baseline: its rising costs, and its seeds' test errors."""
        measurement = copy.copy(self.measurement)
        oracles = measurement.numbers(measurement.oracles, "test_error")
        excess = [each - oracles.mean() for each in errors]
        measurement.retraining = MeanCurve.of(costs / self.full_cost, excess)
        return replace(self, measurement=measurement)

    @property
    def original(self) -> pd.Series:
        return self.rows[self.rows["method"] == NOTHING].iloc[0]

    @cached_property
    def settings(self) -> pd.DataFrame:
        """The approximate methods' rows.

        One ``saves`` work if it costs less than an oracle, and on average is more accurate than a
        retraining that costs at least as much, and than every cheaper one. It is ``caught`` by the
        audit or by the class test. Its speed-up is at equal error.
        """
        rows = self.rows[~self.rows["method"].isin([NOTHING, *EXACT])]
        low, high = np.transpose(list(map(self.speedup, rows["cost"], rows["excess"])))
        found = {"speedup_low": low, "speedup": high, "saves": (low >= 1) & (rows["cost"] < 1)}
        return rows.assign(**found, caught=rows["trace"] == "caught")

    def savers(self, target: float = math.inf, *, hidden: bool = False) -> pd.DataFrame:
        """The settings that save work within ``target``; with ``hidden``, those not caught."""
        settings = self.settings.query("~caught") if hidden else self.settings
        return settings[settings["saves"] & (settings["excess"] <= target)]

    def cheapest(self, target: float, *, hidden: bool = False) -> pd.DataFrame:
        """The savers of least cost."""
        return self.savers(target, hidden=hidden).nsmallest(1, "cost", keep="all")

    def quoted(self) -> dict[str, pd.Series]:
        """The greatest sure saving of three kinds. Of equals, the cheapest is taken.

        The ``fastest`` is within the tightest target. Within the next, the bound of the ``open``
        one does not refute the strong level, and the ``hidden`` one is not caught at all.
        """
        tight, loose, *_ = self.record.protocol.targets
        found = {
            "fastest": self.savers(tight),
            "open": self.savers(loose).query(f"kappa_max >= {STRONG}"),
            "hidden": self.savers(loose, hidden=True),
        }
        best = {
            name: rows.sort_values(["cost", "excess"]).nlargest(1, "speedup_low").iloc[0]
            for name, rows in found.items()
            if len(rows)
        }
        if len(best) < len(found) or not best["fastest"]["caught"]:
            raise InputError("the chapter's answer does not describe this record")
        return best

    def any_is_faster(self, rows: pd.DataFrame, target: float) -> bool:
        """At 95% confidence, than retraining to the target."""
        if rows.empty:
            return False
        keys = zip(rows["method"], rows["rung"], rows["settings"], strict=True)
        settings = [self.measurement.settings[key] for key in keys]
        cell = audit_diagram(self.measurement.retraining, settings, kappas=[0], targets=[target])
        return cell.regime.item() in ("trivial", "efficient")

    def speedup(self, cost: float, target: float) -> tuple[float, float]:
        """Retraining meets the target between two of its budgets, so this is a range."""
        low, high = cost_range(self.measurement.retraining, target)
        return low / cost, high / cost

    def diagram(self, kappas: ArrayLike, targets: ArrayLike) -> RangedDiagram:
        """Each cell takes the cheapest of all the methods."""
        return diagrams_of(self.measurement, kappas, targets, together=True)["any"]


def read_answers(record: deep.PairedRecord) -> list[Answer]:
    """One for each network and pool, void ones included."""
    controls, table = deep.control_table(record), deep.audit_table(record)
    return [
        Answer(one, control, _rows_of(control, table))
        for one, (_, control) in zip(measurements(record), controls.iterrows(), strict=True)
    ]


def read_answer(record: deep.PairedRecord, *, allow_void: bool = False) -> Answer:
    """A void measurement has no answer, though its rows can be shown."""
    answer, *others = read_answers(record)
    if others:
        raise InputError(f"an answer is for one network and pool, not {1 + len(others)}")
    if not (answer.valid or allow_void):
        status = answer.control["status"]
        raise InputError(f"there is no answer, since this measurement is {status}")
    return answer


def _rows_of(control: pd.Series, table: pd.DataFrame) -> pd.DataFrame:
    own: pd.Series = (table["case"] == control["case"]) & (table["pool"] == control["pool"])
    return table[own].reset_index(drop=True)
