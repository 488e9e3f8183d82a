"""Figures for the methods outside the paper's class."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from forgetlib.convex.sisa import SisaSaving
from forgetlib.measure.bootstrap import interval, resampled_means
from forgetlib.plots import style


def saving_figure(savings: Sequence[SisaSaving]) -> Figure:
    """The cost of a batch of deletions, with 95% intervals, and its prediction dashed."""
    figure, (axes,) = style.new_figure()
    for saving, colour in zip(savings, style.SERIES, strict=False):
        mean = saving.shares.mean(axis=0)
        errors = np.abs(np.array(interval(resampled_means(saving.shares, 0))) - mean)
        label = f"{saving.shards} shards"
        axes.errorbar(saving.deletions, mean, errors, fmt="o", ms=4, color=colour, label=label)
        axes.plot(saving.deletions, saving.predicted, "--", color=colour, linewidth=1.2)
    axes.plot([], [], "--", color=style.GREY, label="$1-(1-1/S)^{n_f}$")
    axes.set(xscale="log", xlabel="rows deleted at once, $n_f$", ylim=(0, 1.04))
    axes.set_ylabel("cost, as a share of retraining every shard")
    axes.legend(frameon=False, loc="lower right")
    return figure
