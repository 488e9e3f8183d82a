"""The settings that may reach the strong level, on seeds that did not choose them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from forgetbook.answer import STRONG, Answer
from forgetbook.audit import seeds_to_see
from forgetbook.deep_ratio import STRONG_WORDS, stored_answer
from forgetbook.networks import bound_cells, method_name, share_words, speedup_words
from forgetlib.errors import InputError
from forgetlib.rounding import format_up

_COPIED = "method", "cost", "seeds", "test_error", "speedup_low", "speedup"
_BOUNDS = "z", "kappa_max", "epsilon_person", "auc", "blind_from"


def stored_repeat(first: Answer) -> pd.DataFrame:
    """The :func:`repeat_table` of the book's answer and its stored fresh seeds."""
    return repeat_table(first, stored_answer("cifar90_fresh"))


def repeat_table(first: Answer, fresh: Answer) -> pd.DataFrame:
    """Two rows for each setting, under its index in ``first``: the first seeds, then the fresh.

    The fresh study named its settings beforehand, so they share the 5% among themselves alone.
    """
    quoted = first.quoted()
    chosen = {_key(row): row for row in (quoted["open"], quoted["hidden"])}
    again = {_key(row): row for _, row in fresh.settings.iterrows()}
    if set(again) != set(chosen):
        raise InputError("the fresh seeds must repeat the quoted settings, and no other")
    if fresh.record.protocol.seed == first.record.protocol.seed:
        raise InputError("these seeds are not fresh: give their study another root seed")
    rows = []
    for key, before in chosen.items():
        shared = first.measurement.settings[key].audit
        apart = replace(fresh.measurement.settings[key].audit, confidence=1 - 0.05 / len(chosen))
        rows += [
            pd.Series(
                {"fresh": answer is fresh}
                | answer.control[["oracles", "oracle_test_error"]].to_dict()
                | row[list(_COPIED)].to_dict()
                | {name: getattr(audit, name) for name in _BOUNDS},
                name=before.name,
            )
            for answer, row, audit in ((first, before, shared), (fresh, again[key], apart))
        ]
    return pd.DataFrame(rows)


def with_fresh_bounds(first: Answer, table: pd.DataFrame) -> Answer:
    """Each setting that the fresh seeds of :func:`repeat_table` catch takes their bounds."""
    caught = table[table["fresh"] & np.isfinite(table["kappa_max"])]
    rows = first.rows.assign(fresh=first.rows.index.isin(caught.index))
    rows.update(caught[list(_BOUNDS)].assign(trace="caught"))
    return replace(first, rows=rows)


def repeat_page(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of :func:`repeat_table`, worded for a page."""
    return pd.DataFrame(
        {
            "Setting": f"{method_name(row['method'])} at {share_words(row['cost'])}",
            "Seeds": f"{row['seeds']} {'fresh' if row['fresh'] else 'first'}",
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
    """The numbers of the chapter's prose, in which one setting is refuted and the other missed."""
    fresh = table[table["fresh"]]
    caught, missed = fresh.iloc[0], fresh.iloc[-1]
    excess = missed["z"] - 1 / STRONG
    if caught["kappa_max"] >= STRONG or np.isfinite(missed["kappa_max"]) or excess <= 0:
        raise InputError("the chapter's answer does not describe these fresh seeds")
    return {
        "deep_fresh_seeds": caught["seeds"],
        "deep_fresh_level": format_up(caught["kappa_max"], 2),
        "deep_fresh_needed": seeds_to_see(1 / excess),
    }


def _key(row: pd.Series) -> tuple[str, float, str]:
    return row["method"], row["rung"], row["settings"]
