"""The tables of :mod:`forgetlib.deep`, cut down and worded for a page."""

import math

import pandas as pd

_NAMES = {
    "nothing": "Do nothing",
    "oracle": "Oracle",
    "retrain": "Retrain",
    "fine_tune": "Fine-tune",
    "noise_fine_tune": "Noise and fine-tune",
    "noise_control": "Noise, random start",
    "neggrad_plus": "NegGrad+",
    "scrub": "SCRUB",
    "bad_teacher": "Bad-T",
    "salun": "SalUn",
    "sisa": "SISA",
}


def method_name(method: str) -> str:
    """The name in the literature; a reader's own method keeps its own."""
    return _NAMES.get(method, method)


def request_words(case: pd.Series) -> str:
    """What a row of the table of cases forgets, for a caption.

    >>> request_words(pd.Series({"forget_fraction": 0.1, "train_size": 2500}))
    '10% of 2,500'
    """
    return f"{case['forget_fraction']:.0%} of {case['train_size']:,.0f}"


def cases_page(cases: pd.DataFrame) -> pd.DataFrame:
    """Each network and forget set, with the floors of both axes, in Markdown."""
    return pd.DataFrame(
        {
            "$d$": cases["parameters"],
            "$n$": cases["train_size"],
            "$r_f$": cases["forget_fraction"],
            "Oracle test error (%)": 100 * cases["oracle_test_error"],
            "Oracles' spread (points)": 100 * cases["oracle_spread"],
            "Leakage floor": cases["leakage_floor"].round(3),
            "Leakage: oracle": cases["oracle_leakage"].round(3),
            "Leakage: original": cases["original_leakage"].round(3),
        }
    ).reset_index(drop=True)


def ladder_page(ladder: pd.DataFrame) -> pd.DataFrame:
    """The scores of some rows of a ladder."""
    return pd.DataFrame(
        {
            "Method": ladder["method"].map(method_name),
            "Cost (gradients)": ladder["cost"].round().astype(int),
            "Excess (points)": (100 * ladder["excess"]).round(2),
            "Forget-set error (%)": 100 * ladder["forget_error"],
            "Leakage": ladder["leakage"].round(3),
            "Attack AUC": ladder["auc"].round(3),
        }
    ).reset_index(drop=True)


def speedups_page(speedups: pd.DataFrame) -> pd.DataFrame:
    """Matched against usual speed-ups. A dagger marks a rung above the one that tuning chose."""
    rows = [
        {
            "Method": method_name(row["method"]),
            "Usual": _times(row["usual_speedup"]),
            "Matched": _times(row["speedup"])
            + ("" if row["confirmed"] or not row["speedup"] else " †"),
            "Interval (seeds)": _span(row["speedup_low"], row["speedup_high"])
            if row["speedup"]
            else "—",
            "Bracket (rungs)": _span(row["bracket_low"], row["bracket_high"]),
            "Verdict": row["verdict"],
            "Forget-set error (%)": 100 * row["forget_error"],
        }
        for row in speedups.to_dict("records")
    ]
    return pd.DataFrame(rows)


def verdicts_page(speedups: pd.DataFrame) -> pd.DataFrame:
    """Every matched speed-up: a column for each tolerance and target, in Markdown."""
    marks = {
        "efficient": "**{}**",
        "trivial": "**{}**",
        "inefficient": "({})",
        "inconclusive": "{}",
    }
    table: dict[str, dict[str, str]] = {}
    for row in speedups.sort_values("tolerance", kind="stable").to_dict("records"):
        column = f"{row['tolerance']}, {100 * row['target']:g} points"
        text = marks[row["verdict"]].format(_times(row["speedup"]))
        table.setdefault(column, {})[method_name(row["method"])] = text
    return pd.DataFrame(table).rename_axis("Method")


def overheads_page(ladder: pd.DataFrame, full_cost: float) -> pd.DataFrame:
    """What the ratio leaves out: tuning, storage, and the time that a unit of cost took."""
    groups = ladder[ladder["diverged_seeds"] == 0].groupby("method", sort=False)
    totals = groups[["cost", "cpu_seconds", "wall_seconds"]].sum()
    schedules = totals["cost"].where(totals["cost"] > 0) / full_cost
    table = {
        "Tuning (full schedules)": groups["tuning_cost"].first() / full_cost,
        "Stored (MB)": groups["stored_bytes"].max() / 1e6,
        "CPU seconds per full schedule": totals["cpu_seconds"] / schedules,
        "Wall seconds per full schedule": totals["wall_seconds"] / schedules,
    }
    return pd.DataFrame(table).rename(index=method_name).rename_axis("Method")


def _times(speedup: float) -> str:
    if speedup == 0:
        return "—"
    return "free" if math.isinf(speedup) else f"{speedup:.3g}×"


def _span(low: float, high: float) -> str:
    if math.isinf(low) or high == 0:
        return "—"
    if math.isinf(high):
        return f"{low:.3g} or more" if low else "any"
    return f"{low:.3g} to {high:.3g}" if low < high else f"{low:.3g}"
