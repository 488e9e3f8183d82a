"""The complexity ratio of a deep network (:doc:`/book/deep_ratio`). Nothing here is certified.

Training needs PyTorch, the extra ``deep``. Reading and summarising a record does not, so the names
that need it are imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from forgetlib.deep.records.audit_tables import (
    audit_diagrams,
    audit_table,
    control_table,
    headline_table,
)
from forgetlib.deep.records.format1 import Record
from forgetlib.deep.records.format2 import PairedRecord
from forgetlib.deep.records.reading import load_record
from forgetlib.deep.records.summary import case_table, ladder_table, method_diagrams, speedup_table
from forgetlib.deep.study.design import Arm, Case, Protocol, Recipe, Study
from forgetlib.deep.study.paired.design import PairedProtocol, PairedStudy, Pool
from forgetlib.deep.study.studies import load_study
from forgetlib.errors import require_extra
from forgetlib.moved import look_up

if TYPE_CHECKING:
    from forgetlib.deep.methods.request import Request
    from forgetlib.deep.methods.training import Examples
    from forgetlib.deep.models import ResNet, tiny_resnet
    from forgetlib.deep.study.datasets import noisy_digits
    from forgetlib.deep.study.own_model import measure_unlearning
    from forgetlib.deep.study.paired.own_code import audit_unlearning
    from forgetlib.deep.study.runner import run_study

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
    "run_study",
    "speedup_table",
    "tiny_resnet",
]

_NEEDING_TORCH = {
    "Examples": "methods.training",
    "Request": "methods.request",
    "ResNet": "models",
    "audit_unlearning": "study.paired.own_code",
    "measure_unlearning": "study.own_model",
    "noisy_digits": "study.datasets",
    "run_study": "study.runner",
    "tiny_resnet": "models",
}


def __getattr__(name: str) -> object:
    if name not in _NEEDING_TORCH:
        return look_up(__name__, name)
    require_extra("deep", "torch")
    return getattr(import_module(f"{__name__}.{_NEEDING_TORCH[name]}"), name)


def __dir__() -> list[str]:
    return __all__
