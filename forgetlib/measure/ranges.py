"""Times that are known only to lie between two measured costs, and the regimes that this allows."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from forgetlib.arrays import Floats, frozen
from forgetlib.measure.diagram import PhaseDiagram, classify
from forgetlib.measure.passage import meeting

UNDECIDED = "undecided"


@dataclass(frozen=True, eq=False)
class RangedDiagram(PhaseDiagram):
    """A diagram from a few budgets, or from the rows of a log.

    Each time lies above the last cost that failed, ``t_retrain_above`` or ``t_unlearn_above``, and
    is at most the first that passed. A cell is ``efficient`` or ``inefficient`` only if these
    ranges and the interval over runs both say so. Otherwise it is ``undecided``.
    """

    t_retrain_above: Floats
    t_unlearn_above: Floats

    @property
    def regime(self) -> NDArray[np.str_]:
        """The name of each cell's regime, or ``undecided``."""
        at_face_value = classify(self.t_retrain, self.t_unlearn)
        faster = (self.t_unlearn <= meeting(self.t_retrain_above)) & ~(self.ratio_high >= 1)
        slower = (self.t_retrain <= meeting(self.t_unlearn_above)) & ~(self.ratio_low < 1)
        doubtful = (at_face_value == "efficient") & ~faster
        doubtful |= (at_face_value == "inefficient") & ~slower
        return np.where(doubtful, UNDECIDED, at_face_value)

    @property
    def ratio_range(self) -> tuple[Floats, Floats]:
        """The least and the greatest ratio that the gaps between the costs allow."""
        with np.errstate(divide="ignore", invalid="ignore"):
            least, most = (
                self.t_unlearn_above / self.t_retrain,
                self.t_unlearn / self.t_retrain_above,
            )
        undefined = np.isnan(self.ratio)
        most = np.where(self.t_unlearn == 0, 0.0, most)
        return np.where(undefined, np.nan, least), np.where(undefined, np.nan, most)

    def counts(self) -> dict[str, int]:
        """The number of cells in each regime, and of those that are undecided."""
        return super().counts() | {UNDECIDED: int((self.regime == UNDECIDED).sum())}

    def table(self) -> pd.DataFrame:
        """The columns of ``phase.csv``, and then the two costs that the times lie above."""
        above = {"t_retrain_above": self.t_retrain_above, "t_unlearn_above": self.t_unlearn_above}
        return super().table().assign(**{name: cells.ravel() for name, cells in above.items()})


def with_ranges(
    diagram: PhaseDiagram, retrain_costs: ArrayLike, unlearn_costs: ArrayLike
) -> RangedDiagram:
    """Allow for the gaps between the rising costs at which each method was measured.

    >>> from forgetlib.measure import CostCurves, phase_diagram
    >>> retrain, mine = CostCurves([0, 100], [[1, 0]]), CostCurves([0, 20], [[1, 0]])
    >>> diagram = phase_diagram(retrain, [mine], kappas=[1], targets=[0.5])
    >>> diagram.regime.item(), with_ranges(diagram, retrain.cost, mine.cost).regime.item()
    ('efficient', 'undecided')
    """
    return RangedDiagram(
        **{field.name: getattr(diagram, field.name) for field in fields(PhaseDiagram)},
        t_retrain_above=_cost_before(diagram.t_retrain, retrain_costs),
        t_unlearn_above=_cost_before(diagram.t_unlearn, unlearn_costs),
    )


def _cost_before(times: Floats, costs: ArrayLike) -> Floats:
    measured = frozen(costs)
    return frozen(np.r_[0.0, measured][measured.searchsorted(times)])
