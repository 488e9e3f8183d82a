"""The two things that a measured saving depends on, varied: the baseline and the attack."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from forgetbook.answer import Answer
from forgetbook.networks import KINDS, method_name, speedup_words
from forgetlib.arrays import Floats
from forgetlib.deep.study import BLIND, ORACLE
from forgetlib.measure import paired_audit
from forgetlib.rounding import format_down


def baseline_table(networks: Mapping[str, tuple[Answer | None, Answer]]) -> pd.DataFrame:
    """Each network's quoted settings, against retraining by SGD, if it ran, and by the fastest."""
    rows = []
    for network, (slow, fast) in networks.items():
        for row in {one.name: one for one in fast.quoted().values()}.values():
            low, high = slow.speedup(row["cost"], row["excess"]) if slow else (np.nan, np.nan)
            rows.append(
                {"network": network, "setting": f"{method_name(row['method'])}, {row['trace']}"}
                | {"test_error": row["test_error"], "usual": 1 / row["cost"]}
                | {"slow_low": low, "slow_high": high}
                | {"fast_low": row["speedup_low"], "fast_high": row["speedup"]}
            )
    return pd.DataFrame(rows)


def baseline_page(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of :func:`baseline_table`, worded for a page."""
    return pd.DataFrame(
        {
            "Setting": f"{row['network']}: {row['setting']}",
            "Test error": f"{row['test_error']:.1%}",
            "Against the full schedule": f"{format_down(row['usual'], 2)}×",
            "SGD, to the same error": speedup_words(row["slow_low"], row["slow_high"]),
            "Fast recipe, to the same error": speedup_words(row["fast_low"], row["fast_high"]),
        }
        for row in table.to_dict("records")
    ).replace("none", "—")


def attack_table(answer: Answer) -> pd.DataFrame:
    """Each attack on the originals, for natural images and for canaries."""
    record, cell, runs = answer.record, answer.measurement.cell, answer.measurement.original.runs
    scores = np.array([record.scores(run, cell) for run in runs])
    halves = np.array([record.half(cell, run.seed) for run in runs])
    oracles, retrained = (
        np.array([record.scores(run, cell) for run in record.results if run.method in methods])
        for methods in ([ORACLE], BLIND)
    )
    one, eight = map(record.protocol.scores.index, ("margin", "views"))
    # With one variance for all images, the offline likelihood ratio rises with this difference.
    calibrated = scores - oracles.mean(axis=0)
    attacks = {
        "A threshold on the score": (scores[..., one], None),
        "Likelihood ratio, one view": (calibrated[..., one], None),
        "Likelihood ratio, eight views": (calibrated[..., eight], None),
        "Ours, one view": (scores[..., one], oracles[..., one]),
        "Ours, eight views": (scores[..., eight], oracles[..., eight]),
        "Ours, in full": (scores, retrained),
    }
    rows = []
    for stratum, kind in enumerate(KINDS):
        part = record.designs[cell].strata == stratum
        for attack, (seen, known) in attacks.items():
            if known is None:
                audit = paired_audit(seen[:, part], halves[:, part], attack=_as_given)
            else:
                audit = paired_audit(seen[:, part], halves[:, part], references=known[:, part])
            rows.append({"attack": attack, "kind": kind, "z": audit.z, "auc": audit.auc})
    return pd.DataFrame(rows)


def attack_page(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each attack of :func:`attack_table`."""
    page: dict[str, dict[str, str]] = {}
    for row in table.to_dict("records"):
        cells, kind = page.setdefault(row["attack"], {"Attack": row["attack"]}), KINDS[row["kind"]]
        cells |= {f"{kind}: mean z": f"{row['z']:.1f}", f"{kind}: AUC": f"{row['auc']:.3f}"}
    return pd.DataFrame(page.values())


def _as_given(scores: Floats, references: Floats) -> Floats:
    return scores
