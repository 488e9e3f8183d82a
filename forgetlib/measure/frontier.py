"""The paper's diagram for a method whose kappa is not set, but only bounded by an audit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from forgetlib.arrays import Floats
from forgetlib.errors import InputError
from forgetlib.measure.curves import CostCurves
from forgetlib.measure.diagram import compare_columns, grid, run_means
from forgetlib.measure.paired import PairedAudit
from forgetlib.measure.ranges import RangedDiagram, with_ranges


@dataclass(frozen=True, eq=False)
class Audited:
    """One setting of a method: its cost, each seed's excess (``inf`` if diverged), its audit."""

    cost: float
    excess: Floats
    audit: PairedAudit


def audit_diagram(
    retrain: CostCurves,
    settings: Sequence[Audited],
    *,
    kappas: ArrayLike,
    targets: ArrayLike,
    seed: int = 0,
) -> RangedDiagram:
    """Compare retraining with the cheapest of a method's settings that each kappa allows.

    A setting is allowed where its audit does not refute that kappa. So ``efficient`` here means
    "cheaper, and not refuted", and never "certified". Include doing nothing, at cost 0, to see the
    trivial regime.
    """
    if not settings:
        raise InputError("a diagram needs at least one setting of the method")
    levels = grid("kappas", kappas)
    costs, column = np.unique([setting.cost for setting in settings], return_inverse=True)
    curves = [CostCurves([one.cost], np.reshape(one.excess, (-1, 1))) for one in settings]
    means = [run_means(each.excess, seed)[:, 0] for each in curves]
    shape = CostCurves(costs, np.zeros((min(each.runs for each in curves), costs.size)))

    def best_allowed(kappa: float) -> Floats:
        best = np.full((len(means[0]), costs.size), np.inf)
        for setting, mean, at in zip(settings, means, column, strict=True):
            if kappa <= setting.audit.kappa_max:
                best[:, at] = np.minimum(best[:, at], mean)
        return best

    columns = ((shape, best_allowed(kappa)) for kappa in levels)
    diagram = compare_columns(retrain, columns, grid("targets", targets), levels, "kappa", seed)
    return with_ranges(diagram, retrain.cost, costs)
