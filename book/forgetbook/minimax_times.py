"""Figures of the chapter on minimax times."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from forgetlib.measure import CostCurves
from forgetlib.plots import style
from forgetlib.plots.curves import draw_curves, use_cost_axis
from forgetlib.theory import Setting, retraining_excess, retraining_floor, two_point_risk

# Beyond this T m^2, the risk comes from mistakes too rare for a simulation to meet.
LARGEST_SIGNAL = 5
_COLUMNS = 3


def bayes_risk_figure(setting: Setting, measured: Mapping[float, CostCurves]) -> Figure:
    """A panel per horizon: the two-point bound and its closed form, and the Bayes rule's excess."""
    costs = next(iter(measured.values())).cost
    figure, panels = style.new_figure(len(costs), height=3.8, sharex=True, sharey=True)
    points = np.array([curves.mean for curves in measured.values()]) / setting.e0
    bands = np.array([curves.band() for curves in measured.values()]) / setting.e0
    sizes = np.array(list(measured))
    means = np.geomspace(sizes.min() / 1.3, 0.999, 150)
    for column, (axes, cost) in enumerate(zip(panels, costs, strict=True)):
        steps = int(cost)
        exact = [two_point_risk(steps=steps, mean=mean) for mean in means]
        closed = means**2 * (1 - means**2) ** steps
        axes.plot(means, np.round(exact, 12), "--", color=style.INK, label="$b(T,m)$", zorder=2.1)
        axes.plot(means, np.round(closed, 12), ":", color=style.VERMILION, label="$m^2(1-m^2)^T$")
        seen = sizes**2 * steps < LARGEST_SIGNAL
        where, label = sizes[seen], "Bayes rule, measured"
        axes.plot(where, points[seen, column], "o", color=style.BLUE, ms=5, label=label, zorder=3)
        axes.vlines(where, *bands[seen, :, column].T, color=style.BLUE)
        axes.set(xscale="log", yscale="log", ylim=(means[0] ** 2 / 2, 1))
        axes.set(xlabel="size $m$ of the retain mean", title=f"$T$ = {steps}")
    panels[0].set_ylabel("mean excess risk / $e_0$")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    return figure


def learners_figure(setting: Setting, learners: Mapping[str, CostCurves]) -> Figure:
    """A panel per learner: its worst excess, between the bounds on retraining."""
    rows = len(learners) // _COLUMNS + 1  # leaves a panel free for the legend
    figure, panels = style.new_figure(_COLUMNS, rows, height=2.8 * rows, sharey=True)
    for axes, (name, curves) in zip(panels, learners.items(), strict=False):
        draw_curves(axes, curves, colour=style.BLUE, label="measured")
        steps = curves.cost
        for regularised, dashes, rule in ((False, ":", "SGD"), (True, "-.", "dual averaging")):
            upper = retraining_excess(setting, steps=steps, regularised=regularised)
            axes.plot(steps, upper, dashes, color=style.INK, label=f"upper bound,\nfor {rule}")
        lower = [retraining_floor(setting, steps=int(t)) for t in steps]
        axes.plot(steps, lower, "--", color=style.INK, label="lower bound,\nfor every learner")
        use_cost_axis(axes, curves)
        axes.set(yscale="log", title=name)
    for axes in panels[::_COLUMNS]:
        axes.set_ylabel("worst mean excess risk")
    for axes in panels[len(learners) :]:
        axes.set_axis_off()
    panels[-1].legend(*panels[0].get_legend_handles_labels(), frameon=False, loc="center")
    return figure
