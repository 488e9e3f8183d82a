"""The chapter ``deep_ratio``: what a paired study saves against retraining to the same error."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtr

from forgetbook.answer import STRONG, Answer, read_answer
from forgetbook.networks import (
    POINTS,
    RULE,
    bound_cells,
    look_of,
    method_name,
    share_words,
    speedup_words,
)
from forgetlib.convex import synthetic_experiment
from forgetlib.deep import PairedRecord, load_record
from forgetlib.deep.study import TUNING_SEED
from forgetlib.notebooks import book_folder
from forgetlib.plots import style
from forgetlib.plots.audit import audit_key, draw_audited
from forgetlib.plots.phase import add_epsilon_axis, add_ratio_bar, draw_phase
from forgetlib.privacy import exact_epsilon
from forgetlib.rounding import format_down, format_up

KAPPAS = np.geomspace(0.03, 5, 46)
TARGETS = np.geomspace(0.003, 0.15, 40)
STRONG_WORDS = format_up(STRONG)
_NARROW = 5.2  # inches, so that the labels can be read on a phone
_COLUMNS = "method", "rung", "settings", "seeds", "cost", "test_error", "speedup_low", "speedup"
_BOUNDS = "z", "kappa_max", "epsilon_person", "auc", "at_budget"


def stored_answer(study: str = "cifar90") -> Answer:
    """That of one of the book's studies, against its own retraining."""
    record = load_record(book_folder() / "results" / study)
    assert isinstance(record, PairedRecord)
    return read_answer(record)


def settings_table(answer: Answer) -> pd.DataFrame:
    """Every reported setting. An approximate one has its speed-up at equal error."""
    rows = answer.rows.join(answer.settings[["speedup_low", "speedup"]])
    return rows[[*_COLUMNS, *_BOUNDS]].rename(columns={"rung": "budget"})


def settings_page(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of :func:`settings_table`, worded for a page."""
    return pd.DataFrame(
        {
            "Method": method_name(row["method"]),
            "Options": _options(row["settings"]),
            "Cost": share_words(row["cost"]),
            "Test error": f"{row['test_error']:.1%}" if math.isfinite(row["test_error"]) else "—",
            "Speed-up": speedup_words(row["speedup_low"], row["speedup"]).replace("none", "—"),
        }
        | bound_cells(row)
        for row in table.to_dict("records")
    )


def speedup_figure(answer: Answer) -> Figure:
    """A point for each setting, at its bound on kappa. Those that are not caught stand apart.

    A ring marks a bound that comes from fresh seeds.
    """
    rows = answer.settings[np.isfinite(answer.settings["excess"])]
    figure, (left, right) = style.new_figure(2, height=4.8, sharey=True, width_ratios=[4, 1.3])
    figure.set_figwidth(_NARROW)
    places = rows["kappa_max"].where(np.isfinite(rows["kappa_max"]))
    places = places.fillna(places.isna().cumsum())
    low, high = rows["speedup_low"], rows["speedup"]
    closed = (low > 0) & np.isfinite(high)
    heights = np.sqrt(low * high).where(closed, np.fmax(low, high.where(low == 0)))
    for method in rows["method"].unique():
        look, own = look_of(str(method), size=7), rows["method"] == method
        hollow: dict[str, Any] = look | {"label": "_", "markerfacecolor": "white"}
        for axes, shown in ((left, own & rows["caught"]), (right, own & ~rows["caught"])):
            bars, ends = shown & closed, shown & ~closed
            axes.vlines(places[bars], low[bars], high[bars], color=look["color"], linewidth=1.2)
            axes.plot(places[bars], heights[bars], linestyle="", **look)
            axes.plot(places[ends], heights[ends], linestyle="", **hollow)
    if "fresh" in rows:
        fresh = rows["fresh"]
        ring: dict[str, Any] = {"color": RULE["color"], "markersize": 15, "fillstyle": "none"}
        left.plot(places[fresh], heights[fresh], "o", label="κ from fresh seeds", **ring)
    for axes in (left, right):
        axes.axhline(1, **RULE)
    left.axvline(STRONG, linestyle=":", label="Gaussian noise, ε = 1", **RULE)
    left.set(xscale="log", yscale="log", xlabel=r"the level $\kappa$ is at most")
    left.set_ylabel("speed-up over retraining to the same error")
    left.set(xticks=[0.05, 0.1, 0.2, 0.5, 1, 2, 5], yticks=[0.5, 1, 2, 5, 10, 20])
    for axis in (left.xaxis, left.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    right.set(xticks=[], xlabel="not caught")
    right.margins(x=0.2)
    style.add_legend(figure, left.get_legend_handles_labels()[0], 2)
    return figure


def paper_figure() -> Figure:
    """The diagram of the chapter ``synthetic``, cut to the levels that an audit can reach."""
    targets = np.geomspace(1e-3, 3, TARGETS.size)
    sweep = synthetic_experiment().run(kappas=KAPPAS, targets=targets, max_steps=100_000)
    figure, (axes,) = style.new_figure(height=4.4)
    figure.set_figwidth(_NARROW)
    draw_phase(axes, sweep.diagram)
    axes.set(xlabel=r"level $\kappa$, certified by noise", title="The paper's problem, rebuilt")
    add_epsilon_axis(axes, 1e-5)
    add_ratio_bar(figure, [axes])
    return figure


def network_figure(answer: Answer) -> Figure:
    """The network's diagram, over the same levels as the paper's."""
    figure, (axes,) = style.new_figure(height=4.6)
    figure.set_figwidth(_NARROW)
    draw_audited(axes, answer.diagram(KAPPAS, TARGETS))
    axes.set(xlabel=r"level $\kappa$, not refuted by the audit", title="A ResNet on CIFAR-10")
    axes.set(ylabel="target excess test error (points)", yticks=[0.005, 0.01, 0.02, 0.05, 0.1])
    axes.yaxis.set_major_formatter(POINTS)
    style.add_legend(figure, audit_key()[::2], 2)
    add_ratio_bar(figure, [axes])
    return figure


def both_bounds(answer: Answer, fresh: pd.Series) -> pd.DataFrame:
    """The set's epsilon beside a person's: for doing nothing, the fastest setting and ``fresh``."""
    rows = pd.DataFrame([answer.original, answer.quoted()["fastest"], fresh])
    levels = rows["kappa_max"]
    whole = [exact_epsilon(kappa=one, delta=1e-5) if math.isfinite(one) else 0.0 for one in levels]
    return rows[["method", "cost", "kappa_max", "epsilon_person"]].assign(epsilon_set=whole)


def bounds_page(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of :func:`both_bounds`, worded for a page."""
    return pd.DataFrame(
        {
            "Method": method_name(row["method"]),
            "Cost": share_words(row["cost"]),
            "The set's ε, if the leak is Gaussian": format_down(row["epsilon_set"], 2),
            "A person's ε is at least": format_down(row["epsilon_person"], 2),
        }
        for row in table.to_dict("records")
    )


def quotations(answer: Answer) -> dict[str, object]:
    """The numbers of the chapter's prose. Each bound is rounded against itself."""
    control, record, quoted = answer.control, answer.record, answer.quoted()
    runs, threshold = record.runs, 1 / control["blind_from"]
    tuning = runs[(runs["seed"] == TUNING_SEED) & runs["method"].isin(answer.settings["method"])]
    tuning_costs = tuning.groupby("method")["cost"].sum() / answer.full_cost
    values = {
        "parameters": control["parameters"],
        "retained": control["train_size"] - control["forgotten"],
        "forgotten": control["forgotten"],
        "canaries": record.about["pools"][0]["canaries"],
        "epochs": record.protocol.recipe.epochs,
        "seeds": control["seeds"],
        "threshold": round(threshold, 2),
        "faint_auc": f"{ndtr(threshold / math.sqrt(control['forgotten'])):.3f}",
        "faint_auc_of_45": f"{ndtr(threshold / math.sqrt(45)):.2f}",
        "oracle_error": f"{control['oracle_test_error']:.1%}",
        "original_level": format_up(answer.original["kappa_max"], 2),
        "original_auc": round(answer.original["auc"], 2),
        "original_person": format_down(answer.original["epsilon_person"], 2),
        "strong": STRONG_WORDS,
        "strong_z": round(1 / STRONG, 2),
        "tuning": f"{tuning_costs.min():.0%} to {tuning_costs.max():.0%}",
        "fastest_level": format_up(quoted["fastest"]["kappa_max"], 2),
    }
    for name, row in quoted.items():
        values[name] = speedup_words(row["speedup_low"], row["speedup"]).removesuffix("×")
        values[f"{name}_error"] = f"{row['test_error']:.1%}"
    return {f"deep_{name}": value for name, value in values.items()}


def _options(encoded: str) -> str:
    options: Mapping[str, Any] = json.loads(encoded)
    return ", ".join(key if value is True else f"{key} {value:g}" for key, value in options.items())
