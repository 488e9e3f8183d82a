"""The figures and tables of the chapter ``dimension``."""

from collections.abc import Mapping

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from forgetbook.dimension import Boundary, Exponent, Ratios
from forgetlib.arrays import Floats
from forgetlib.plots import style

_MARKERS = "osD^vPX"


def exponent_columns(name: str, fitted: Exponent, *, predicted: float) -> dict[str, object]:
    """An exponent as part of a table's row. One that could not be fitted gets no verdict."""
    return {
        name: fitted.value,
        f"{name}_low": fitted.low,
        f"{name}_high": fitted.high,
        f"{name}_predicted": predicted,
        f"{name}_interval_holds_prediction": (
            None if np.isnan(fitted.value) else fitted.allows(predicted)
        ),
    }


def gap_table(
    dims: Floats, measured: Boundary, *, saving: Floats, inefficient: Floats, one_coordinate: float
) -> pd.DataFrame:
    """The curves of :func:`gap_figure`, and whether the measured one lies between the others."""
    return pd.DataFrame(
        {
            "dim": dims.astype(int),
            "kappa_measured": measured.kappa,
            "kappa_low": measured.low,
            "kappa_high": measured.high,
            "proved_saving_up_to": saving,
            "proved_inefficient_from": inefficient,
            "proved_inefficient_from_at_dim_1": one_coordinate,
            "measured_between_proved": (saving < measured.kappa) & (measured.kappa < inefficient),
        }
    )


def gap_figure(
    dims: Floats, measured: Boundary, *, saving: Floats, inefficient: Floats, one_coordinate: float
) -> Figure:
    """The two proved boundaries against the dimension, and a measured one."""
    figure, (axes,) = style.new_figure(height=4.8)
    bottom, top = np.nanmin(saving) / 2, one_coordinate * 2
    for edge, limit, regime, label in (
        (inefficient, top, "inefficient", "proved inefficient"),
        (saving, bottom, "efficient", "proved saving"),
    ):
        axes.fill_between(dims, edge, limit, color=style.REGIME_COLOURS[regime], lw=0, label=label)
        axes.plot(dims, edge, "--", color=style.INK, linewidth=1.2)
    flat = np.full(len(dims), one_coordinate)
    axes.plot(dims, flat, ":", color=style.INK, label="the lower bound at $d=1$")
    axes.vlines(dims, measured.low, measured.high, color=style.BLUE)
    axes.plot(
        dims, measured.kappa, "o-", color=style.BLUE, ms=5, label="measured end of the saving"
    )
    _use_dimension_axis(axes, dims)
    axes.set(xlim=dims[[0, -1]] * [0.95, 1.05], ylim=(bottom, top), ylabel=style.KAPPA_LABEL)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def _use_dimension_axis(axes: Axes, dims: Floats) -> None:
    axes.set(xscale="log", yscale="log", xlabel="number of parameters $d$")
    axes.set_xticks(dims, [f"{dim:g}" for dim in dims])
    axes.set_xticks([], minor=True)


def boundaries_figure(dims: Floats, boundaries: Mapping[str, Boundary]) -> Figure:
    """A panel per boundary, against the dimension, with a 95% band and a dashed slope of -1/2."""
    figure, panels = style.new_figure(len(boundaries), height=3.8, sharey=True)
    for axes, (name, boundary) in zip(panels, boundaries.items(), strict=True):
        axes.fill_between(dims, boundary.low, boundary.high, color=style.BLUE, alpha=0.2, lw=0)
        axes.plot(dims, boundary.kappa, "o", color=style.BLUE, markersize=5)
        for last in np.flatnonzero(np.isfinite(boundary.kappa))[-1:]:
            guide = boundary.kappa[last] * np.sqrt(dims[last] / dims)
            axes.plot(dims, guide, "--", color=style.INK, linewidth=1.2)
        _use_dimension_axis(axes, dims[::2])
        axes.set_title(name, fontsize=11)
    panels[0].set_ylabel(f"largest {style.KAPPA_LABEL}")
    keys = [
        Line2D([], [], color=style.BLUE, marker="o", markersize=5, ls="", label="measured"),
        Line2D([], [], color=style.INK, ls="--", label="slope $-1/2$"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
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
