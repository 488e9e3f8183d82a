"""From cost curves to times, ratios and regimes. Every experiment in the book goes through here."""

from forgetlib.measure.curves import CostCurves, worst_case
from forgetlib.measure.diagram import REGIMES, PhaseDiagram, leakage_diagram, phase_diagram
from forgetlib.measure.passage import first_passage

__all__ = [
    "REGIMES",
    "CostCurves",
    "PhaseDiagram",
    "first_passage",
    "leakage_diagram",
    "phase_diagram",
    "worst_case",
]
