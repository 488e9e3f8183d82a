"""From cost curves to times, ratios and regimes. Every experiment in the book goes through here."""

from forgetlib.measure.classes import ClassTest, class_test
from forgetlib.measure.curves import CostCurves, worst_case
from forgetlib.measure.diagram import (
    REGIMES,
    Audited,
    PhaseDiagram,
    RangedDiagram,
    audit_diagram,
    leakage_diagram,
    phase_diagram,
)
from forgetlib.measure.paired import PairedAudit, paired_audit, random_half
from forgetlib.measure.passage import first_passage

__all__ = [
    "REGIMES",
    "Audited",
    "ClassTest",
    "CostCurves",
    "PairedAudit",
    "PhaseDiagram",
    "RangedDiagram",
    "audit_diagram",
    "class_test",
    "first_passage",
    "leakage_diagram",
    "paired_audit",
    "phase_diagram",
    "random_half",
    "worst_case",
]
