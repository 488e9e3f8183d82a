"""Figures for the chapter ``setup``: the tight case, the sensitivity bounds, the two starts."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from forgetlib.convex import Problem
from forgetlib.measure import CostCurves
from forgetlib.plots import style
from forgetlib.plots.curves import draw_curves, use_cost_axis


def landscape_figure(problem: Problem) -> Figure:
    """The excess retain risk along the first coordinate, with the two starts and the goal."""
    figure, (axes,) = style.new_figure(height=3.8)
    places = np.linspace(-0.25, 1.25, 121)
    points = problem.radius * np.outer(places, np.eye(1, problem.dim))
    axes.axvspan(1, places[-1], color=style.GREY, alpha=0.15, linewidth=0)
    axes.text(1.125, 1.3, "outside\nthe ball", ha="center", va="center")
    axes.plot(places, problem.excess(points) / problem.e0, color=style.GREY, linewidth=2)
    axes.plot(places[[0, -1]], [1, 1], "--", color=style.INK, linewidth=1)
    axes.text(0.7, 1.03, "bound $e_0$", ha="center", va="bottom")

    marks = (
        (np.zeros(problem.dim), "0: learning starts", style.RETRAIN, (8, 8)),
        (problem.optimum, r"$\theta^\bigstar$: unlearning starts", style.UNLEARN, (4, 9)),
        (problem.retain_optimum, r"$\theta_r^\bigstar$: the goal", style.GREEN, (-8, 11)),
    )
    for theta, label, colour, offset in marks:
        place = (theta[0] / problem.radius, float(problem.excess(theta)) / problem.e0)
        axes.plot(*place, "o", color=colour, markersize=8)
        axes.annotate(label, place, offset, textcoords="offset points", color=colour)

    goal = problem.retain_optimum[0] / problem.radius
    reach = goal - problem.sensitivity / problem.radius
    axes.plot([reach, goal], [-0.1, -0.1], "|--", color=style.INK, linewidth=1, markersize=9)
    axes.text((reach + goal) / 2, -0.14, r"bound $\Delta$", ha="center", va="top")
    axes.set(xlim=places[[0, -1]], ylim=(-0.3, 1.6))
    axes.set(xlabel=r"parameter $\theta_1/R$", ylabel="excess risk / $e_0$")
    return figure


def sensitivity_figure(table: pd.DataFrame) -> Figure:
    """How far the trained model is from the goal, in distance and in excess, under their bounds.

    ``table`` has a row per problem, with the columns ``case``, ``forget_fraction``, ``distance``
    (in units of ``L/mu``) and ``excess`` (in units of ``e0``).
    """
    figure, (left, right) = style.new_figure(2, height=4.1)
    shares = table["forget_fraction"]
    fractions = np.geomspace(shares.min(), shares.max(), 60)
    for axes, column in ((left, "distance"), (right, "excess")):
        for case, rows in table.groupby("case", sort=False):
            axes.loglog(rows["forget_fraction"], rows[column], "o", label=str(case))
        axes.set_xlabel("forget fraction $r_f$")
    left.plot(fractions, fractions, "--", color=style.INK, label="bound")
    right.plot(fractions, 4 * (fractions / (1 - fractions)) ** 2, "--", color=style.INK)
    left.set_ylabel(r"distance from the goal / $(L/\mu)$")
    right.set_ylabel("excess risk / $e_0$")
    handles, labels = left.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    return figure


def starts_figure(curves: Mapping[str, CostCurves]) -> Figure:
    """Mean excess against cost from each start, with 95% bands."""
    figure, (axes,) = style.new_figure(height=3.8)
    colours = (style.RETRAIN, *style.SERIES)
    for (label, runs), colour in zip(curves.items(), colours, strict=False):
        draw_curves(axes, runs, colour=colour, label=label)
        use_cost_axis(axes, runs)
    axes.set(yscale="log", ylabel="mean excess risk")
    axes.legend(frameon=False)
    return figure
