"""Figures for the chapter ``definitions``: calibration curves and audits."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter
from scipy.stats import binomtest

from forgetlib.arrays import Floats
from forgetlib.audit import Audit
from forgetlib.plots import style

_FOUND_LABEL = r"$\varepsilon$ between the two forget sets"


def equivalence_figure(epsilons: Floats, audits: Sequence[Audit]) -> Figure:
    """Audits between two forget sets, each ``epsilon`` from one reference, under Lemma 3.1."""
    figure, (axes,) = style.new_figure(height=3.4)
    span = np.array([0, epsilons.max()])
    axes.plot(span, 2 * span, "--", color=style.INK, label=r"Lemma 3.1: $2\varepsilon$")
    found = [result.epsilon_lower for result in audits]
    axes.plot(epsilons, found, "o", label="measured (lower confidence bound)")
    axes.plot(span, span, ":", color=style.GREY, label=r"without the factor 2: $\varepsilon$")
    axes.set(xlabel=r"$\varepsilon$ against the reference", ylabel=_FOUND_LABEL)
    axes.legend(frameon=False)
    return figure


def calibration_figure(table: pd.DataFrame, *, delta: float) -> Figure:
    """The two noise levels, and the ``delta`` that the classical one really earns.

    ``table`` has the columns ``epsilon``, ``classical``, ``exact`` and ``earned``.
    """
    figure, (left, right) = style.new_figure(2, height=3.6, sharex=True)
    epsilons = table["epsilon"]
    left.loglog(epsilons, table["exact"], color=style.BLUE, label="exact")
    left.loglog(epsilons, table["classical"], color=style.VERMILION, label="classical")
    left.set_ylabel(style.KAPPA_LABEL)
    right.loglog(epsilons, table["earned"], color=style.VERMILION, label="classical noise")
    right.plot(epsilons, np.full(len(table), delta), "--", color=style.INK, label="claimed")
    right.set_ylabel(r"true $\delta$")
    unsafe = epsilons[table["earned"] > delta]
    span = (unsafe.min(), unsafe.max())
    for axes in (left, right):
        axes.axvspan(*span, label="claim is false", color=style.VERMILION, alpha=0.1, lw=0)
        axes.set(xlabel=r"budget $\varepsilon$", xlim=(epsilons.min(), epsilons.max()))
    left.legend(frameon=False, loc="lower left")
    right.legend(frameon=False, loc="upper left")
    return figure


def attack_figure(audits: Mapping[str, Audit], *, epsilon: float, delta: float) -> Figure:
    """Each attack's hits against its false alarms, under the most that the budget allows."""
    figure, (axes,) = style.new_figure()
    rarest = min(1.0, 10 / min(len(result.negative_scores) for result in audits.values())) / 2
    rates = np.geomspace(rarest, 1, 200)
    allowed = np.exp(np.minimum(epsilon + np.log(rates), 0)) + delta
    axes.fill_between(rates, allowed, 2, color=style.VERMILION, alpha=0.08, linewidth=0)
    for label, result in audits.items():
        alarms, hits = _operating_curve(result, rarest)
        (line,) = axes.loglog(alarms, hits, label=label)
        # False positives are the rarer count, so their error is the one worth drawing.
        runs = len(result.negative_scores)
        low, high = zip(
            *(binomtest(round(a * runs), runs).proportion_ci() for a in alarms), strict=True
        )
        axes.fill_betweenx(hits, low, high, color=line.get_color(), alpha=0.25, linewidth=0)
        if result.false_positive_rate > 0:
            chosen = (result.false_positive_rate, result.true_positive_rate)
            axes.plot(*chosen, "o", color=line.get_color())
    axes.plot(rates, np.minimum(allowed, 1), "--", color=style.INK, label="most the claim allows")
    axes.plot(rates, rates, ":", color=style.GREY, label="guessing")
    axes.set(xlim=(rarest, 1), ylim=(rarest, 1.1))
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    axes.legend(frameon=False, loc="lower right")
    return figure


def audit_figure(
    shares: Sequence[float],
    audits: Mapping[str, Sequence[Audit]],
    *,
    true_epsilons: Sequence[float],
    claimed: float,
) -> Figure:
    """The audit's bound against the share of the calibrated noise that each unlearner adds."""
    figure, (axes,) = style.new_figure()
    axes.plot(shares, true_epsilons, "--", color=style.INK, label="proved for this much noise")
    for (label, results), marker in zip(audits.items(), "os^v", strict=False):
        found = [result.epsilon_lower for result in results]
        axes.plot(shares, found, marker=marker, label=f"audit: {label}")
    axes.plot(shares, np.full(len(shares), claimed), ":", color=style.INK, label="claimed")
    axes.set(xscale="log", xlabel="share of the calibrated noise", ylabel=_FOUND_LABEL)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(FixedLocator(shares))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:.3g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.legend(frameon=False)
    return figure


def _operating_curve(result: Audit, rarest: float) -> tuple[Floats, Floats]:
    positive, negative = result.positive_scores, result.negative_scores
    ranks = np.unique(np.geomspace(max(1, rarest * len(negative)), len(negative), 50).astype(int))
    thresholds = negative[-ranks]
    alarms, hits = (
        1 - np.searchsorted(scores, thresholds) / len(scores) for scores in (negative, positive)
    )
    return alarms, hits
