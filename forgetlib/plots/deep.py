"""Figures from the tables and diagrams of :mod:`forgetlib.deep`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullFormatter

from forgetlib.deep.tuning import TOLERANCES
from forgetlib.measure import PhaseDiagram
from forgetlib.plots import style
from forgetlib.plots.deep_tables import method_name
from forgetlib.plots.phase import add_ratio_bar, draw_phase

_LOOKS = {
    "nothing": (style.INK, "*"),
    "oracle": (style.INK, "P"),
    "retrain": (style.RETRAIN, "o"),
    "fine_tune": (style.BLUE, "o"),
    "noise_fine_tune": (style.GREEN, "s"),
    "noise_control": (style.GREY, "x"),
    "neggrad_plus": (style.VERMILION, "^"),
    "scrub": (style.PURPLE, "v"),
    "bad_teacher": (style.ORANGE, "D"),
    "salun": (style.SKY, "<"),
    "sisa": (style.GREY, "h"),
}
_OWN_LOOK = (style.VERMILION, "X")
_RULE: dict[str, Any] = {"color": style.INK, "linewidth": 1}
_EXCESS = "excess test error (points)"
_LINEAR_UP_TO = 0.1  # where the targets lie; the ruined networks above get a log scale
_POINTS = FuncFormatter(lambda value, _: f"{100 * value:g}".replace("-", "−"))
_PLAIN = FuncFormatter(lambda value, _: f"{value:g}")
_RATIO_ENDS = (1 / 64, 8.0)  # where a ratio of zero and one that was not reached are drawn


def diagrams_figure(
    diagrams: Mapping[str, PhaseDiagram], case: pd.Series, ladder: pd.DataFrame
) -> Figure:
    """Each method's diagram, with the floors of ``case``, a row of the table of cases.

    A cell is grey if the method's ladder ended, unsuccessful, below the cost of retraining.
    """
    columns = min(len(diagrams), 4)
    rows = -(-len(diagrams) // columns)
    figure, panels = style.new_figure(columns, rows, height=1.5 + 2.3 * rows, sharey=True)
    for index, (axes, (method, diagram)) in enumerate(zip(panels, diagrams.items(), strict=False)):
        longest = ladder.loc[ladder["method"] == method, "cost"].max()
        cut_short = np.isinf(diagram.t_unlearn) & (diagram.t_retrain > longest)
        shown = replace(
            diagram,
            t_retrain=np.where(cut_short, np.inf, diagram.t_retrain),
            ratio_low=np.where(cut_short, np.nan, diagram.ratio_low),
        )
        draw_phase(axes, shown, labels=False)
        axes.axvspan(axes.get_xlim()[0], case["leakage_floor"], color="white", alpha=0.65, zorder=3)
        floor = axes.axvline(case["leakage_floor"], linestyle="--", zorder=4, **_RULE)
        spread = axes.axhline(case["oracle_spread"], linestyle="-.", zorder=4, **_RULE)
        axes.set_title(method_name(method), fontsize=10, fontweight="bold")
        axes.set_xticks([0.03, 0.1, 0.3])
        axes.set_yticks([0.01, 0.02, 0.05, 0.1, 0.2])
        for axis, formatter in ((axes.xaxis, _PLAIN), (axes.yaxis, _POINTS)):
            axis.set_major_formatter(formatter)
            axis.set_minor_formatter(NullFormatter())
        axes.set_ylabel("target excess (points)" if index % columns == 0 else "")
    key = [Patch(color=style.REGIME_COLOURS["unreached"]), floor, spread]
    names = ["ladder too short", "leakage floor", "oracles' spread"]
    for unused in panels[len(diagrams) :]:
        unused.set_axis_off()
    figure.legend(key, names, loc="outside upper center", ncols=3, frameon=False)
    add_ratio_bar(figure, panels)
    return figure


def ladder_figure(ladder: pd.DataFrame, case: pd.Series) -> Figure:
    """Excess and leakage against cost, for the settings tuned for the strict tolerance.

    Bars span the seeds. The oracle is the last point of retraining.
    """
    figure, (excess, leakage) = style.new_figure(2, height=4.8, sharex=True)
    rows = ladder[ladder["strict"]].replace({"method": {"oracle": "retrain"}})
    nothing = rows[rows["method"] == "nothing"].iloc[0]
    for axes, name in ((excess, "excess"), (leakage, "leakage")):
        axes.axhline(nothing[name], linestyle="-.", label=method_name("nothing"), **_RULE)
        for method, group in rows[rows["method"] != "nothing"].groupby("method", sort=False):
            points = group[np.isfinite(group[name])].sort_values("cost")
            cost, look = points["cost"] / case["full_cost"], _look(str(method))
            axes.plot(cost, points[name], linewidth=1.2, **look)
            least, most = points[f"{name}_min"], points[f"{name}_max"]
            axes.vlines(cost, least, most, look["color"], linewidth=0.8)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(lambda x, _: f"1/{1 / x:g}" if x < 1 else f"{x:g}")
        axes.set_xlabel("cost (share of the full schedule)")
    _shade_floor(leakage, case)
    levels = [floors * case["one_seed_floor"] for floors in TOLERANCES.values()]
    for level in levels:
        leakage.axhline(level, linestyle=":", **_RULE)
    leakage.secondary_yaxis("right").set_ticks(levels, list(TOLERANCES))
    leakage.set(ylabel="leakage", ylim=(0, None))
    excess.set_yscale("symlog", linthresh=_LINEAR_UP_TO, linscale=1.5)
    excess.autoscale_view()
    low, high = excess.get_ylim()
    ticks = [tick for tick in (-0.05, 0, 0.02, 0.05, 0.1, 0.2, 0.4) if low <= tick <= high]
    excess.set_yticks(ticks)
    excess.set_yticks([], minor=True)
    excess.set_ylabel(f"{_EXCESS},\non a log scale above {100 * _LINEAR_UP_TO:g}")
    excess.yaxis.set_major_formatter(_POINTS)
    _legend_below(figure, leakage)
    return figure


def currency_figure(ladder: pd.DataFrame, case: pd.Series) -> Figure:
    """Leakage against the two scores that are usually reported; a point for each row."""
    figure, (by_excess, by_forget) = style.new_figure(2, height=4.5, sharey=True)
    rows = ladder[ladder["diverged_seeds"] == 0]
    for axes, name in ((by_excess, "excess"), (by_forget, "forget_error")):
        for method, points in rows.groupby("method", sort=False):
            look = _look(str(method), size=11 if len(points) == 1 else 5)
            axes.plot(points[name], points["leakage"], linestyle="", **look)
        _shade_floor(axes, case)
        oracle = rows.loc[rows["method"] == "oracle", name].item()
        axes.axvline(oracle, linestyle=":", **_RULE)
        axes.xaxis.set_major_formatter(_POINTS)
    by_excess.set(xlabel=_EXCESS, ylabel="leakage", ylim=(0, None))
    by_forget.set_xlabel("error on the forget set (%)")
    _legend_below(figure, by_excess)
    return figure


def scaling_figure(speedups: pd.DataFrame) -> Figure:
    """The ratio against d/n, with a row for each tolerance and a column for each target.

    A bar spans both the bootstrap interval and the ladder's bracket.
    """
    columns, cells = speedups["target"].nunique(), speedups.groupby(["tolerance", "target"])
    figure, panels = style.new_figure(columns, 2, height=6.0, sharex=True, sharey=True)
    for axes, (_, cell) in zip(panels, cells, strict=True):
        groups = cell.groupby("method", sort=False)
        for index, (method, rows) in enumerate(groups):
            _draw_ratios(axes, str(method), rows, shift=1.25 ** (index - (len(groups) - 1) / 2))
        axes.axhline(1, linestyle="--", **_RULE)
        axes.set(xscale="log", yscale="log", ylim=(_RATIO_ENDS[0] / 1.4, _RATIO_ENDS[1] * 1.4))
        ticks = [_RATIO_ENDS[0], 1 / 16, 1 / 4, 1, _RATIO_ENDS[1]]
        axes.set_yticks(ticks, ["0", "1/16", "1/4", "1", "not\nreached"])
        axes.set_yticks([], minor=True)
        axes.xaxis.set_major_formatter(_PLAIN)
        first = cell.iloc[0]
        axes.set_title(f"{first['tolerance']}, {100 * first['target']:g} points", fontsize=10)
    for axes in panels[::columns]:
        axes.set_ylabel(style.RATIO_LABEL)
    for axes in panels[-columns:]:
        axes.set_xlabel("parameters per image, $d/n$")
    _legend_below(figure, panels[0])
    return figure


def _draw_ratios(axes: Axes, method: str, rows: pd.DataFrame, *, shift: float) -> None:
    def placed(speedup: pd.Series) -> pd.Series:
        return 1 / speedup.clip(1 / _RATIO_ENDS[1], 1 / _RATIO_ENDS[0])

    x, look = shift * rows["d_over_n"], _look(method, size=7)
    least, most = rows[["speedup_low", "bracket_low"]], rows[["speedup_high", "bracket_high"]]
    axes.vlines(x, placed(most.max(axis=1)), placed(least.min(axis=1)), look["color"], alpha=0.45)
    axes.plot(x, placed(rows["speedup"]), linestyle="", **look)


def _shade_floor(axes: Axes, case: pd.Series) -> None:
    axes.axhspan(0, case["leakage_floor"], color="#E6E6E6", zorder=0, label="under the floor")


def _look(method: str, *, size: float = 4.5) -> dict[str, Any]:
    colour, marker = _LOOKS.get(method, _OWN_LOOK)
    label = style.literal(method_name(method))
    return {"color": colour, "marker": marker, "markersize": size, "label": label}


def _legend_below(figure: Figure, axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    columns = 4 if len(labels) > 5 else 5
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
