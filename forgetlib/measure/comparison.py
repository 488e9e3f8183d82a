"""What logs show of each method against the baseline, as a table and in words."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from forgetlib.arrays import Floats
from forgetlib.measure.ranges import UNDECIDED, RangedDiagram

_MOST_CELLS_PRINTED = 12
_SAMPLE_OF_CELLS = 6


@dataclass(frozen=True)
class Metric:
    """A logged score. Its excess is how far it falls short of ``reference``."""

    name: str = "excess"
    reference: float = 0.0
    higher_is_better: bool = False

    def excess_of(self, values: ArrayLike) -> Floats:
        """The excess of each score.

        >>> Metric("accuracy", 0.75, higher_is_better=True).excess_of([0.5]).tolist()
        [0.25]
        """
        above = np.asarray(values, dtype=np.float64) - self.reference
        return 0.0 - above if self.higher_is_better else above

    def value_at(self, excess: ArrayLike) -> Floats:
        """The score that has each excess."""
        sign = -1 if self.higher_is_better else 1
        return self.reference + sign * np.asarray(excess, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each method's diagram against the baseline. As text, it gives the verdicts in words."""

    diagrams: Mapping[str, RangedDiagram]
    metric: Metric
    baseline: str
    ends: Mapping[str, float]
    """The last cost in each method's log."""
    baseline_end: float

    def table(self) -> pd.DataFrame:
        """The rows of ``ratio.csv``. What was not judged, or is not known, is left empty."""
        tables = {name: self._table(diagram) for name, diagram in self.diagrams.items()}
        return by_method(tables).replace({"leakage": {np.inf: np.nan}})

    def __str__(self) -> str:
        return "\n".join(line for name in self.diagrams for line in self._lines(name))

    def _table(self, diagram: RangedDiagram) -> pd.DataFrame:
        table = ranged_table(diagram)
        table["target"] = self.metric.value_at(table["excess"])
        if self.metric != Metric():  # hide the rounding error of the subtraction
            table[["excess", "target"]] = table[["excess", "target"]].map(
                lambda x: float(f"{x:.12g}")
            )
        return table

    def _lines(self, name: str) -> Iterator[str]:
        diagram = self.diagrams[name]
        counts = (f"{count} {regime}" for regime, count in diagram.counts().items() if count)
        table = self._table(diagram)
        if len(table) <= _MOST_CELLS_PRINTED:
            yield f"{name}: {', '.join(counts)}"
        else:
            yield f"{name}: {', '.join(counts)}. Among them:"
            table = table[table["leakage"] == diagram.levels[diagram.levels.size // 2]]
            picked = np.linspace(0, len(table) - 1, _SAMPLE_OF_CELLS).round().astype(int)
            table = table.iloc[np.unique(picked)]
        for cell in table.to_dict("records"):
            yield f"  {self._aim(cell)}: {cell['regime']}; {self._times(cell)}{_ratio(cell)}"
            if cell["regime"] == UNDECIDED:
                yield f"    {self._advice(name, cell)}"

    def _aim(self, cell: Mapping[Any, Any]) -> str:
        aim = f"excess {cell['excess']:g}"
        if self.metric != Metric():
            aim = f"{self.metric.name} {cell['target']:g} (excess {cell['excess']:.3g})"
        return aim + (f", leakage {cell['leakage']:g}" if cell["leakage"] < math.inf else "")

    def _times(self, cell: Mapping[Any, Any]) -> str:
        method, baseline = (
            f"{cell[time]:,.10g}"
            if cell[time] < math.inf
            else f"not reached by {cell[time + '_above']:,.10g}"
            for time in ("t_unlearn", "t_retrain")
        )
        return f"cost {method}, {self.baseline} {baseline}"

    def _advice(self, name: str, cell: Mapping[Any, Any]) -> str:
        if not math.isnan(cell["ratio"]):
            return "The seeds disagree on which is cheaper: run more of them."
        sides = (
            (self.baseline, "t_retrain", self.baseline_end),
            (name, "t_unlearn", self.ends[name]),
        )
        for who, time, end in sides:
            if cell[time] == math.inf and cell[f"{time}_above"] == end:
                return f"The log of {who} ends at {end:,.10g}, too early to tell: run it longer."
        # The wider range is the one to narrow.
        who, time, _ = max(sides, key=lambda side: cell[side[1]] - cell[f"{side[1]}_above"])
        above = f"{cell[time + '_above']:,.10g}"
        if cell[time] == math.inf:
            return f"The runs of {who} could have passed unseen after {above}: log each more fully."
        return (
            f"The log of {who} puts its time anywhere from {above} to {cell[time]:,.10g}: "
            "log it more often."
        )


def ranged_table(diagram: RangedDiagram) -> pd.DataFrame:
    """The diagram's table, with the least and the greatest ratio that its gaps allow."""
    table = diagram.table()
    least, most = (end.ravel() for end in diagram.ratio_range)
    # Where the gaps allow either verdict, a ratio would only show where the rows happen to be.
    either = (table["regime"] == UNDECIDED) & (least < 1) & (most > 1)
    table.loc[either, ["ratio", "ratio_low", "ratio_high"]] = np.nan
    return table.assign(ratio_least=least, ratio_most=most)


def by_method(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables one below another, after a first column that names each one's method."""
    return pd.concat(tables, names=["method"]).reset_index("method").reset_index(drop=True)


def _ratio(cell: Mapping[Any, Any]) -> str:
    if cell["ratio_most"] == 0 or math.isnan(cell["ratio_least"]):
        return ""
    span = "{ratio_least:.3g} to {ratio_most:.3g}"
    if not 0 < cell["ratio"] < math.inf:
        return f"; ratio from {span}".format_map(cell)
    seeds = (
        ""
        if math.isnan(cell["ratio_low"])
        else "; 95% over seeds, {ratio_low:.3g} to {ratio_high:.3g}"
    )
    return f"; ratio {{ratio:.3g}} (between rows, {span}{seeds})".format_map(cell)
