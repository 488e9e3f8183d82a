"""The complexity ratio of a deep network (:doc:`/book/deep_ratio`). Nothing here is certified.

Training needs PyTorch, the extra ``deep``. Reading and summarising a record does not, so the names
that need it are imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from forgetlib.deep.recipe import Recipe
from forgetlib.deep.records import load_record
from forgetlib.deep.records.fixed import Record
from forgetlib.deep.records.fixed_tables import (
    case_table,
    ladder_table,
    method_diagrams,
    speedup_table,
)
from forgetlib.deep.records.paired import PairedRecord
from forgetlib.deep.records.paired_tables import (
    audit_diagrams,
    audit_table,
    control_table,
    headline_table,
)
from forgetlib.deep.records.report import Report, report
from forgetlib.deep.studies import load_study
from forgetlib.deep.study import Arm, Case, PairedProtocol, PairedStudy, Pool, Protocol, Study
from forgetlib.errors import require_extra

if TYPE_CHECKING:
    from forgetlib.deep.engine.runner import run_study
    from forgetlib.deep.examples import Examples
    from forgetlib.deep.images import noisy_digits
    from forgetlib.deep.methods.request import Request
    from forgetlib.deep.networks import ResNet, tiny_resnet
    from forgetlib.deep.own_code import audit_unlearning
    from forgetlib.deep.own_set import measure_unlearning

__all__ = [
    "Arm",
    "Case",
    "Examples",
    "PairedProtocol",
    "PairedRecord",
    "PairedStudy",
    "Pool",
    "Protocol",
    "Recipe",
    "Record",
    "Report",
    "Request",
    "ResNet",
    "Study",
    "audit_diagrams",
    "audit_table",
    "audit_unlearning",
    "case_table",
    "control_table",
    "headline_table",
    "ladder_table",
    "load_record",
    "load_study",
    "measure_unlearning",
    "method_diagrams",
    "noisy_digits",
    "report",
    "run_study",
    "speedup_table",
    "tiny_resnet",
]

_NEEDING_TORCH = {
    "Examples": "examples",
    "Request": "methods.request",
    "ResNet": "networks",
    "audit_unlearning": "own_code",
    "measure_unlearning": "own_set",
    "noisy_digits": "images",
    "run_study": "engine.runner",
    "tiny_resnet": "networks",
}


def __getattr__(name: str) -> object:
    if name not in _NEEDING_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra("deep", "torch")
    return getattr(import_module(f"{__name__}.{_NEEDING_TORCH[name]}"), name)


def __dir__() -> list[str]:
    return __all__
