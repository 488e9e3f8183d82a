"""The setting that ``deep_ratio`` quotes as not caught, on seeds that did not choose it."""

import math
from dataclasses import replace

import pandas as pd

from forgetbook.answer import Answer
from forgetbook.audit import seeds_to_see
from forgetbook.deep_ratio import STRONG
from forgetbook.networks import bound_cells, speedup_words
from forgetlib.errors import InputError

_COPIED = "seeds", "test_error", "speedup_low", "speedup"
_BOUNDS = "z", "kappa_max", "epsilon_person", "auc", "blind_from"


def repeat_table(first: Answer, fresh: Answer) -> pd.DataFrame:
    """A row for each study. The fresh one named its setting beforehand, so it has the whole 5%."""
    chosen = first.quoted()["hidden"]
    key = tuple(chosen[["method", "rung", "settings"]])
    if list(fresh.settings[["method", "rung", "settings"]].itertuples(index=False)) != [key]:
        raise InputError("the fresh seeds must repeat the quoted setting, and no other")
    if fresh.record.protocol.seed == first.record.protocol.seed:
        raise InputError("these seeds are not fresh: give their study another root seed")
    alone = replace(fresh.measurement.settings[key].audit, confidence=0.95)
    shared = first.measurement.settings[key].audit
    return pd.DataFrame(
        {"fresh": answer is fresh}
        | answer.control[["oracles", "oracle_test_error"]].to_dict()
        | row[list(_COPIED)].to_dict()
        | {name: getattr(audit, name) for name in _BOUNDS}
        for answer, row, audit in ((first, chosen, shared), (fresh, fresh.settings.iloc[0], alone))
    )


def repeat_page(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of :func:`repeat_table`, worded for a page."""
    return pd.DataFrame(
        {
            "Seeds": f"{row['seeds']} {'fresh' if row['fresh'] else 'that chose it'}",
            "Oracles' error": f"{row['oracle_test_error']:.2%}",
            "Test error": f"{row['test_error']:.1%}",
            "Speed-up": speedup_words(row["speedup_low"], row["speedup"]),
            "Mean z": f"{row['z']:.2f}",
            "κ is at most": bound_cells(row)["κ is at most"],
            "Blind above κ": f"{row['blind_from']:.1f}",
        }
        for row in table.to_dict("records")
    )


def seeds_to_refute(z: float) -> float:
    """The fresh seeds at which a setting with this mean z refutes the strong level half the time.

    >>> seeds_to_refute(1.5), seeds_to_refute(0.2)
    (7, inf)
    """
    return seeds_to_see(1 / (z - 1 / STRONG)) if z > 1 / STRONG else math.inf
