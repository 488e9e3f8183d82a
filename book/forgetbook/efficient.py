"""Figures of the chapter on the efficient regime, and the proved phase diagram."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

from forgetlib.arrays import Floats
from forgetlib.convex import Sweep
from forgetlib.measure import PhaseDiagram
from forgetlib.plots import phase, style
from forgetlib.plots.curves import draw_curves, use_cost_axis
from forgetlib.plots.regime_labels import label_regimes
from forgetlib.theory import Bounds, ProvedDiagram, Setting, finetune_excess
from forgetlib.theory.regimes import REGIMES


def finetune_figure(setting: Setting, result: Sweep, levels: Sequence[int]) -> Figure:
    """Noise and fine-tune under its bound, in a panel for each ``result.kappas[levels]``."""
    figure, panels = style.new_figure(len(levels), height=3.9, sharey=True)
    for axes, level in zip(panels, levels, strict=True):
        kappa, curves = result.kappas[level], result.unlearn[level]
        draw_curves(axes, curves, colour=style.UNLEARN, label="noise and fine-tune")
        bound = finetune_excess(setting, kappa=kappa, steps=curves.cost)
        axes.plot(curves.cost, bound, "--", color=style.UNLEARN, label="its proved bound")
        draw_curves(axes, result.retrain, colour=style.RETRAIN, label="retraining")
        use_cost_axis(axes, result.retrain)
        axes.set(yscale="log", title=rf"$\kappa = {style.tex_number(kappa)}$")
    panels[0].set_ylabel("mean excess risk")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    return figure


def times_figure(measured: PhaseDiagram, level: int, proved: Sequence[Bounds]) -> Figure:
    """The two bounds that prove a saving, over the times measured at ``measured.levels[level]``."""
    figure, (axes,) = style.new_figure(height=4.6)
    targets = measured.targets
    upper = np.array([found.unlearn_upper for found in proved], dtype=float)
    lower = np.array([found.retrain_lower for found in proved], dtype=float)
    axes.plot(targets, upper, "--", color=style.UNLEARN, label="upper bound on $T^U$")
    axes.plot(targets, lower, "--", color=style.RETRAIN, label="lower bound on $T^S$")
    shade = style.REGIME_COLOURS["efficient"]
    axes.fill_between(
        targets, np.minimum(upper, lower), lower, color=shade, alpha=0.4, label="proved saving"
    )
    for times, colour, label in (
        (measured.t_unlearn, style.UNLEARN, "unlearning, measured"),
        (measured.t_retrain, style.RETRAIN, "retraining, measured"),
    ):
        reached = np.isfinite(times[:, level])
        axes.plot(targets[reached], times[reached, level], ".-", color=colour, ms=4, label=label)
    axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    axes.set(xscale="log", xlabel=style.EXCESS_LABEL, ylabel="time (gradients)", ylim=(-0.1, None))
    axes.legend(frameon=False, loc="upper right")
    return figure


def times_table(measured: PhaseDiagram, level: int, proved: Sequence[Bounds]) -> pd.DataFrame:
    """The points of :func:`times_figure`, with the measured and the proved regime of each."""
    table = measured.table().iloc[level :: len(measured.levels)]
    return table.rename(columns={"regime": "measured_regime"}).assign(
        unlearn_upper=[found.unlearn_upper for found in proved],
        retrain_lower=[found.retrain_lower for found in proved],
        proved_regime=[found.regime for found in proved],
    )


def regime_table(diagrams: Iterable[ProvedDiagram]) -> pd.DataFrame:
    """A row for each cell of each proved diagram."""
    return pd.DataFrame(
        {
            "forget_fraction": diagram.setting.forget_fraction,
            "dim": diagram.setting.dim,
            "excess": diagram.targets[row],
            "kappa": diagram.kappas[column],
            "proved_regime": str(regime),
        }
        for diagram in diagrams
        for (row, column), regime in np.ndenumerate(diagram.regime)
    )


def overlay_table(proved: ProvedDiagram, measured: PhaseDiagram) -> pd.DataFrame:
    """A row for each cell of :func:`overlay_figure`, with both of its regimes and its dot."""
    table = measured.table().rename(columns={"regime": "measured_regime"})
    return table.assign(
        interval_spans_1=measured.uncertain.ravel(), proved_regime=proved.regime.ravel()
    )


def proved_figure(diagrams: Mapping[str, ProvedDiagram]) -> Figure:
    """Proved diagrams side by side, under their titles. Their axes must increase."""
    figure, panels = style.new_figure(len(diagrams), height=4.8, sharey=True)
    for axes, (title, diagram) in zip(panels, diagrams.items(), strict=True):
        _draw_regimes(axes, diagram.kappas, diagram.targets, diagram.regime)
        axes.set_xlabel(style.KAPPA_LABEL)
        axes.set_title(title, fontsize=11, fontweight="bold")
        phase.add_epsilon_axis(axes, diagram.delta)
    panels[0].set_ylabel(style.EXCESS_LABEL)
    figure.set_layout_engine("constrained", wspace=0.05)  # keeps the end ticks apart
    return figure


def overlay_figure(proved: ProvedDiagram, measured: PhaseDiagram) -> Figure:
    """The outlines and names of the proved regimes, over a measured diagram on the same grid."""
    figure, (axes,) = style.new_figure(height=5.2)
    phase.draw_phase(axes, measured, labels=False)
    x, y = phase.cell_edges(proved.kappas), phase.cell_edges(proved.targets)
    phase.outline_regimes(axes, x, y, proved.regime)
    # A white halo keeps the dashes visible on the darkest cells.
    axes.collections[-1].set(color="white", linewidth=3.5, capstyle="projecting")
    phase.outline_regimes(axes, x, y, proved.regime)
    axes.collections[-1].set(linestyle=(0, (2, 1)), linewidth=1.6)
    decided = proved.regime != "undecided"
    names = np.where(decided, np.strings.add("proved ", proved.regime), proved.regime)
    label_regimes(axes, proved.kappas, proved.targets, names, busy=measured.uncertain)
    phase.add_epsilon_axis(axes, proved.delta)
    phase.add_ratio_bar(figure, [axes])
    return figure


def dimension_figure(diagrams: Sequence[ProvedDiagram]) -> Figure:
    """The proved regimes against the dimension, from diagrams that have one kappa each."""
    figure, (axes,) = style.new_figure(height=4.2)
    dims = np.array([diagram.setting.dim for diagram in diagrams], dtype=float)
    regime = np.hstack([diagram.regime for diagram in diagrams])
    _draw_regimes(axes, dims, diagrams[0].targets, regime)
    axes.set(xlabel="number of parameters $d$", ylabel=style.EXCESS_LABEL)
    return figure


def _draw_regimes(axes: Axes, levels: Floats, targets: Floats, regime: NDArray[np.str_]) -> None:
    x, y = phase.cell_edges(levels), phase.cell_edges(targets)
    shade = np.select([regime == name for name in REGIMES], range(len(REGIMES)))
    colours = ListedColormap([style.REGIME_COLOURS[name] for name in REGIMES])
    axes.pcolormesh(
        x, y, shade, cmap=colours, edgecolor="face", linewidth=0.4, vmin=-0.5, vmax=colours.N - 0.5
    )
    axes.set(xscale="log", yscale="log", xlim=x[[0, -1]], ylim=y[[0, -1]])
    axes.spines[["top", "right"]].set_visible(True)
    axes.grid(visible=False)
    phase.outline_regimes(axes, x, y, regime)
    label_regimes(axes, levels, targets, regime)
