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


def bayes_risk_figure(setting: Setting, measured: Mapping[float, CostCurves]) -> Figure:
    """The two-point bound and its closed form, over the Bayes rule's excess at several means."""
    figure, (axes,) = style.new_figure(height=4.3)
    costs = next(iter(measured.values())).cost
    points = np.array([curves.mean for curves in measured.values()]) / setting.e0
    bands = np.array([curves.band() for curves in measured.values()]) / setting.e0
    sizes = np.array(list(measured))
    means = np.geomspace(sizes.min() / 1.3, 0.999, 150)
    for column, (cost, colour) in enumerate(zip(costs, style.SERIES, strict=False)):
        steps = int(cost)
        exact = [two_point_risk(steps=steps, mean=mean) for mean in means]
        axes.plot(means, np.round(exact, 12), "--", color=colour)
        axes.plot(means, np.round(means**2 * (1 - means**2) ** steps, 12), ":", color=colour)
        seen = sizes**2 * steps < LARGEST_SIGNAL
        where = sizes[seen]
        axes.plot(where, points[seen, column], "o", color=colour, ms=4, label=f"$T$ = {steps}")
        axes.vlines(where, *bands[seen, :, column].T, color=colour)
    axes.plot([], [], "--", color=style.INK, label="$b(T,m)$")
    axes.plot([], [], ":", color=style.INK, label="$m^2(1-m^2)^T$")
    axes.set(xscale="log", yscale="log", ylim=(means[0] ** 2 / 2, 1))
    axes.set(xlabel="size $m$ of the retain mean", ylabel="mean excess risk / $e_0$")
    axes.legend(frameon=False, loc="upper left")
    return figure


def learners_figure(setting: Setting, learners: Mapping[str, CostCurves]) -> Figure:
    """Each learner's worst excess, between the bounds of Lemma 4.2."""
    figure, (axes,) = style.new_figure(height=4.3)
    for (name, curves), colour in zip(learners.items(), style.SERIES, strict=False):
        draw_curves(axes, curves, colour=colour, label=name)
    steps = curves.cost
    for regularised, dashes, name in ((False, ":", "SGD"), (True, "-.", "dual averaging")):
        upper = retraining_excess(setting, steps=steps, regularised=regularised)
        axes.plot(steps, upper, dashes, color=style.INK, label=f"upper bound, for {name}")
    floor = [retraining_floor(setting, steps=int(t)) for t in steps]
    axes.plot(steps, floor, "--", color=style.INK, label="lower bound, for every learner")
    use_cost_axis(axes, curves)
    axes.set(yscale="log", ylabel="worst mean excess risk")
    axes.legend(frameon=False, loc="lower left", fontsize=9)
    return figure
