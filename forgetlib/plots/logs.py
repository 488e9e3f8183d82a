"""Figures for a reader's own logs. Method names are drawn as they were written."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from forgetlib.arrays import Floats, Ints
from forgetlib.data.logs import Logs
from forgetlib.measure import REGIMES, RangedDiagram
from forgetlib.measure.comparison import Comparison, Metric
from forgetlib.measure.diagram import UNDECIDED
from forgetlib.plots import style
from forgetlib.plots.phase import cell_edges, cell_rows, phase_figure

_STRIP = 0.07  # the share of a panel's height that shows the regimes
_MOST_MARKERS = 50
_MOST_CORNERS = 2000
_TITLE_WIDTH = 34
_LINEAR_SPAN = 50  # costs that span a larger factor get a logarithmic axis


def ratio_figure(comparison: Comparison) -> Figure:
    """A panel a method: its diagram over leakage or, at one tolerance, its ratio at each target."""
    diagrams, metric, label = comparison.diagrams, comparison.metric, "target excess"
    if metric != Metric():
        side = "below" if metric.higher_is_better else "above"
        label += style.literal(f" ({metric.name} {side} {metric.reference:.4g})")
    if next(iter(diagrams.values())).levels.size > 1:
        figure = phase_figure(diagrams, excess_label=label)
        style.titles_as_written(figure, _TITLE_WIDTH)
        return figure
    figure, panels = _panels(list(diagrams), f"ratio of costs, method / {comparison.baseline}")
    ratios = np.array([_ratios(diagram) for diagram in diagrams.values()])
    drawn = np.append(ratios[np.isfinite(ratios) & (ratios > 0)], [0.5, 2])
    margin = (drawn.max() / drawn.min()) ** _STRIP
    for axes, diagram in zip(panels, diagrams.values(), strict=True):
        _draw_ratio(axes, diagram, drawn.min() / margin**2.5, drawn.max() * margin)
        axes.set_xlabel(label)
    key = [
        Patch(facecolor=style.REGIME_COLOURS[name], edgecolor=style.GREY, linewidth=0.5, label=name)
        for name in (*REGIMES, UNDECIDED)
    ]
    style.add_legend(figure, [*key, *panels[0].get_legend_handles_labels()[0]], 4)
    return figure


def logged_curves_figure(logs: Logs) -> Figure:
    """A panel a method: its mean score and the baseline's, with 95% bands."""
    figure, panels = _panels(list(logs.methods), f"mean {logs.metric.name}")
    every = (logs.retrain, *logs.methods.values())
    costs = np.concatenate([curves.cost for curves in every])
    means = np.concatenate([curves.mean for curves in every])
    logarithmic = logs.metric == Metric() and 0 < means.min() < np.inf
    for axes, method in zip(panels, logs.methods.values(), strict=True):
        for curves, colour, label in (
            (logs.retrain, style.RETRAIN, style.literal(logs.baseline)),
            (method, style.UNLEARN, "the method"),
        ):
            mean, low, high = logs.metric.value_at([curves.mean, *curves.band()])
            rows = None if curves.cost.size <= _MOST_MARKERS else [0]
            at = _visible_rows(mean.size)
            axes.fill_between(curves.cost[at], low[at], high[at], color=colour, alpha=0.2, lw=0)
            axes.plot(curves.cost, mean, "o-", color=colour, label=label, ms=3, markevery=rows)
        if costs.max() > _LINEAR_SPAN * (least := costs[costs > 0].min(initial=np.inf)):
            decade = 10 ** np.floor(np.log10(least))
            axes.set_xscale("symlog", linthresh=decade, linscale=0.5)
            axes.set_xlim(0 if costs.min() == 0 else decade, 1.2 * costs.max())
        axes.set_xlabel(style.literal(f"work done ({logs.cost})"))
        axes.set_yscale("log" if logarithmic else "linear")
    style.add_legend(figure, list(panels[0].lines), 2)
    return figure


def _visible_rows(size: int) -> Ints:
    """Enough for a linear or a log axis. Matplotlib thins a line by itself, but not a band."""
    spaced = [space(1, size, _MOST_CORNERS) for space in (np.linspace, np.geomspace)]
    return np.unique(np.rint(spaced)).astype(np.int64) - 1


def _panels(names: list[str], ylabel: str) -> tuple[Figure, list[Axes]]:
    figure, panels = style.titled_panels(names, sharey=True)
    style.titles_as_written(figure, _TITLE_WIDTH)
    for axes in panels[::2]:
        axes.set_ylabel(style.literal(ylabel))
    return figure, panels[: len(names)]


def _ratios(diagram: RangedDiagram) -> Floats:
    return np.array([diagram.ratio, diagram.ratio_low, diagram.ratio_high, *diagram.ratio_range])


def _draw_ratio(axes: Axes, diagram: RangedDiagram, bottom: float, top: float) -> None:
    """Ratios of 0 and infinity have no place on a log axis, so a strip shows every regime."""
    targets, edges = diagram.targets, cell_edges(diagram.targets)
    ratio, low, high, least, most = _ratios(diagram)[..., 0]
    shown = np.isfinite(ratio) & (ratio > 0) & ((least >= 1) | (most <= 1))
    axes.set(xscale="log" if targets[0] > 0 else "linear", yscale="log")
    top *= (top / bottom) ** 0.2  # room for the notes
    gaps, seeds = np.clip([least, most], bottom, top), np.clip([low, high], bottom, top)[:, shown]
    axes.vlines(targets, *gaps, color=style.SKY, alpha=0.4, linewidth=4, label="range between rows")
    if np.isfinite(seeds).any():
        axes.vlines(
            targets[shown], *seeds, color=style.UNLEARN, linewidth=1, label="95% over seeds"
        )
    (dots,) = axes.plot(targets[shown], ratio[shown], "o", color=style.UNLEARN, markersize=3.5)
    axes.axhline(1, color=style.INK, linewidth=0.8)
    for left, right, regime in zip(edges, edges[1:], diagram.regime[:, 0], strict=False):
        axes.axvspan(left, right, 0, _STRIP, color=style.REGIME_COLOURS[regime], zorder=3)
    notes = ("method", diagram.t_unlearn, 0.95), ("baseline", diagram.t_retrain, 0.87)
    for who, times, height in notes:
        if missed := int(np.isinf(times).sum()):
            text = f"{who}: not reached at {targets[missed - 1]:.3g} or below"
            axes.text(0.98, height, text, transform=axes.transAxes, ha="right", size=9)
    axes.set(xlim=edges[[0, -1]], ylim=(bottom, top))
    style.stands_for(dots, cell_rows(diagram).assign(x=targets, y=ratio), axes.get_children())
