"""The setting that ``deep_ratio`` quotes as not caught, on seeds that did not choose it."""

from dataclasses import replace

import pandas as pd

from forgetbook.answer import Answer
from forgetbook.deep_ratio import STRONG, STRONG_WORDS, stored_answer
from forgetbook.networks import bound_cells, speedup_words
from forgetlib.errors import InputError
from forgetlib.rounding import format_up

_COPIED = "method", "cost", "seeds", "test_error", "speedup_low", "speedup"
_BOUNDS = "z", "kappa_max", "epsilon_person", "auc", "blind_from"


def stored_repeat(first: Answer) -> pd.DataFrame:
    """The :func:`repeat_table` of the book's answer and its stored fresh seeds."""
    return repeat_table(first, stored_answer("cifar90_fresh"))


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
            "Margin": f"{1 / row['blind_from']:.2f}",
            "κ is at most": bound_cells(row)["κ is at most"],
            f"κ = {STRONG_WORDS}": "refuted" if row["kappa_max"] < STRONG else "undecided",
        }
        for row in table.to_dict("records")
    )


def repeat_quotations(table: pd.DataFrame) -> dict[str, object]:
    """The numbers of the chapter's prose, which says that the strong level is refuted."""
    fresh = table.iloc[-1]
    if fresh["kappa_max"] >= STRONG:
        raise InputError("the chapter's answer does not describe these fresh seeds")
    return {
        "deep_fresh_seeds": fresh["seeds"],
        "deep_fresh_level": format_up(fresh["kappa_max"], 2),
    }
