"""Figures for the dependence on the number of parameters and of rows."""

from collections.abc import Mapping

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from forgetlib.arrays import Floats
from forgetlib.convex.scaling import Boundary, Ratios
from forgetlib.plots import style

_MARKERS = "osD^vPX"
_BLUES = (style.REGIME_COLOURS["efficient"], style.BLUE, style.REGIME_COLOURS["trivial"])


def boundaries_figure(dims: Floats, boundaries: Mapping[str, Boundary]) -> Figure:
    """Up to three boundaries against the dimension, with 95% bands and a dashed slope of -1/2.

    As in a phase diagram, the blues darken towards the trivial regime, so give that one last.
    """
    figure, (axes,) = style.new_figure()
    for (name, boundary), colour, marker in zip(boundaries.items(), _BLUES, _MARKERS, strict=False):
        axes.fill_between(dims, boundary.low, boundary.high, color=colour, alpha=0.2, linewidth=0)
        axes.plot(dims, boundary.kappa, marker, color=colour, markersize=5, label=name)
        for last in np.flatnonzero(np.isfinite(boundary.kappa))[-1:]:
            guide = boundary.kappa[last] * np.sqrt(dims[last] / dims)
            axes.plot(dims, guide, "--", color=colour, linewidth=1.2)
    axes.plot([], [], "--", color=style.GREY, label="slope $-1/2$")
    axes.set(xscale="log", yscale="log", xlabel="number of parameters $d$")
    axes.set_xticks(dims, [f"{dim:g}" for dim in dims])
    axes.set_xticks([], minor=True)
    axes.set_ylabel(f"largest {style.KAPPA_LABEL}")
    axes.legend(frameon=False)
    return figure


def collapse_figure(studies: Mapping[str, Ratios]) -> Figure:
    """A row for each named study: its ratios against ``d/n`` and against ``d/n^2``."""
    figure, panels = style.new_figure(2, len(studies), sharey=True, height=0.6 + 3 * len(studies))
    for row, (title, study) in enumerate(studies.items()):
        dims = np.unique(study.dims)
        colours = mpl.colormaps["viridis"](np.linspace(0.1, 0.75, len(dims)))
        for axes, power, label in zip(
            panels[2 * row :], (1, 2), ("$d/n$", "$d/n^2$"), strict=False
        ):
            for index, (dim, colour) in enumerate(zip(dims, colours, strict=True)):
                shown = np.flatnonzero(study.dims == dim)
                shown = shown[np.argsort(study.rows[shown])]
                x, marker = dim / study.rows[shown] ** power, _MARKERS[index % len(_MARKERS)]
                axes.vlines(x, study.low[shown], study.high[shown], color=colour, linewidth=1)
                name = f"$d$ = {dim:,.0f}"
                axes.plot(x, study.ratio[shown], marker=marker, ms=5, color=colour, label=name)
            axes.axhline(1, color=style.GREY, linewidth=0.8)
            axes.set(xscale="log", xlabel=label)
            axes.set_title(f"{title}: scatter {study.scatter(power):.2f}", fontsize=11)
        panels[2 * row].set_ylabel(style.RATIO_LABEL)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False)
    return figure
