"""Figures of the chapter on the inefficient regime."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from forgetlib.arrays import Floats
from forgetlib.convex import HardPair
from forgetlib.measure import CostCurves
from forgetlib.plots import style
from forgetlib.plots.curves import draw_curves, use_cost_axis
from forgetlib.theory import Bounds, Setting, retraining_floor, two_point_risk, unlearning_floor
from forgetlib.theory.regimes import LARGEST_INEFFICIENT_SAVING


def worlds_figure(pair: Sequence[HardPair]) -> Figure:
    """The retain risks of two worlds along the first axis, and the full risk that they share."""
    figure, (axes,) = style.new_figure(height=3.8)
    world = pair[-1]
    positions = np.linspace(-2.2, 2.2, 101) * world.retain_mean
    theta = np.outer(positions * world.radius, np.eye(world.dim)[0])
    for one, colour, sign in zip(pair, (style.VERMILION, style.BLUE), "-+", strict=True):
        label = f"retain risk, world ${sign}$"
        axes.plot(positions, one.excess(theta) / one.e0, color=colour, label=label)
        axes.plot(one.retain_mean, 0, "o", color=colour, clip_on=False, zorder=3)
    axes.plot(positions, positions**2, color=style.INK, label="full risk, both worlds")
    axes.plot(0, 0, "*", color=style.INK, ms=13, clip_on=False, zorder=3)
    height = world.retain_mean**2
    axes.annotate(r"$\theta^\bigstar$", (0, 0.2 * height), ha="center", fontsize=12)
    axes.set(xlabel=r"parameter $\theta_1/R$", ylabel="risk above its minimum / $e_0$")
    axes.set(xlim=positions[[0, -1]], ylim=(0, 4 * height))
    figure.legend(loc="outside upper center", ncols=3, frameon=False, columnspacing=1)
    return figure


def chain_figure(worlds: Sequence[HardPair]) -> Figure:
    """A chain of worlds in the plane of their retain and forget means."""
    figure, (axes,) = style.new_figure(height=3.4)
    points = np.array([(world.retain_mean, world.forget_mean) for world in worlds])
    moves = (
        (0, style.BLUE, "link: same trained model"),
        (1, style.VERMILION, "reset: same retain set"),
    )
    for first, colour, label in moves:
        for start in range(first, len(points) - 1, 2):
            name = label if start == first else None
            axes.plot(*points[start : start + 2].T, color=colour, linewidth=2, label=name)
    axes.plot(*points.T, "o", color=style.GREY)
    axes.plot(*points[[0, -1]].T, "o", color=style.INK, ms=9, label="the two ends")
    axes.set(xlabel="retain mean $m$", ylabel="forget mean $a$")
    figure.legend(loc="outside upper center", ncols=3, frameon=False, columnspacing=1)
    return figure


def floors_figure(
    setting: Setting, unlearners: Mapping[float, CostCurves], retrain: CostCurves, *, delta: float
) -> Figure:
    """For each epsilon, the lower bounds under the worst excess of unlearning and retraining."""
    figure, panels = style.new_figure(len(unlearners), height=4.6, sharey=True, sharex=True)
    for axes, (epsilon, curves) in zip(panels, unlearners.items(), strict=True):
        draw_curves(axes, curves, colour=style.UNLEARN, label="noise and fine-tune")
        draw_curves(axes, retrain, colour=style.RETRAIN, label="retraining")
        _draw_lower_bounds(axes, setting, curves.cost.astype(int).tolist(), epsilon, delta)
        use_cost_axis(axes, curves)
        axes.set(yscale="log", title=rf"$\varepsilon = {style.tex_number(epsilon)}$")
    panels[0].set_ylabel("worst mean excess risk")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    return figure


def ratio_floor_figure(targets: Floats, ratios: Mapping[float, Sequence[float]]) -> Figure:
    """For each epsilon, the proved lower bound on the ratio against the target over ``e0``."""
    figure, (axes,) = style.new_figure(height=4.2)
    # The curves coincide on the left, so each is thinner than the one beneath it.
    widths = np.linspace(6, 1.2, len(ratios))
    for (epsilon, values), width in zip(ratios.items(), widths, strict=True):
        label = rf"$\varepsilon = {style.tex_number(epsilon)}$"
        axes.plot(targets, values, linewidth=width, label=label)
    threshold = 1 / LARGEST_INEFFICIENT_SAVING
    axes.axhline(threshold, color=style.GREY, linewidth=1)
    label = f"proved inefficient above 1/{LARGEST_INEFFICIENT_SAVING}"
    axes.annotate(label, (targets[0], threshold), (2, 4), textcoords="offset points")
    axes.set(xscale="log", xlim=targets[[0, -1]], xlabel="target $e/e_0$")
    axes.set_ylabel("lower bound on $T^U/T^S$")
    figure.legend(loc="outside upper center", ncols=len(ratios), frameon=False)
    return figure


def ratio_table(targets: Floats, proved: Mapping[float, Sequence[Bounds]]) -> pd.DataFrame:
    """The points of :func:`ratio_floor_figure`, with the calculator's regime at each."""
    return pd.DataFrame(
        {
            "epsilon": epsilon,
            "target_over_e0": target,
            "unlearn_lower": found.unlearn_lower,
            "retrain_upper": found.retrain_upper,
            "ratio_lower": found.unlearn_lower / found.retrain_upper,
            "proved_regime": found.regime,
        }
        for epsilon, row in proved.items()
        for target, found in zip(targets, row, strict=True)
    )


def _draw_lower_bounds(
    axes: Axes, setting: Setting, steps: list[int], epsilon: float, delta: float
) -> None:
    learner = [retraining_floor(setting, steps=t) for t in steps]
    axes.plot(steps, learner, "--", color=style.GREY, label="lower bound for learners")
    chains = [unlearning_floor(setting, steps=t, epsilon=epsilon, delta=delta) for t in steps]
    axes.plot(steps, chains, "--", color=style.VERMILION, label="lower bound for unlearners")
    mean = min(setting.rho, 1)
    two_worlds = [setting.e0 * two_point_risk(steps=t, mean=mean) for t in steps]
    # Late on, a smaller mean is harder, and this curve would only stretch the axis.
    shown = np.where(np.array(two_worlds) > chains[-1] / 2, two_worlds, np.nan)
    axes.plot(steps, shown, ":", color=style.GREEN, lw=2, label=r"two worlds, $m=\rho$")
