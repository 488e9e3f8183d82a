"""Figures for the chapter ``definitions``, of calibration and audits, and their numbers."""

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
    """Audits between two forget sets, each ``epsilon`` from one reference, under their bound."""
    figure, (axes,) = style.new_figure(height=3.4)
    span = np.array([0, epsilons.max()])
    axes.plot(span, 2 * span, "--", color=style.INK, label=r"proved: $2\varepsilon$")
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
        axes.set(xlabel=r"privacy budget $\varepsilon$", xlim=(epsilons.min(), epsilons.max()))
    left.legend(frameon=False, loc="lower left")
    right.legend(frameon=False, loc="upper left")
    return figure


def attack_figure(audits: Mapping[str, Audit], *, epsilon: float, delta: float) -> Figure:
    """Each attack's hits against its false alarms, under the most that the claim allows."""
    figure, (axes,) = style.new_figure()
    rarest = _rarest_rate(audits)
    rates = np.geomspace(rarest, 1, 200)
    allowed = _allowed_hits(rates, epsilon, delta)
    axes.fill_between(rates, allowed, 2, color=style.VERMILION, alpha=0.08, linewidth=0)
    for label, result in audits.items():
        alarms, hits = _operating_curve(result, rarest)
        (line,) = axes.loglog(alarms, hits, label=label)
        low, high = _alarm_interval(result, alarms)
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


def attack_table(audits: Mapping[str, Audit], *, epsilon: float, delta: float) -> pd.DataFrame:
    """The points of :func:`attack_figure`. Only at the threshold chosen beforehand is there a test.

    That row alone has ``epsilon_lower`` and ``refutes_claim``.
    """
    parts = []
    for label, result in audits.items():
        alarms, hits = _operating_curve(result, _rarest_rate(audits))
        alarms = np.append(alarms, result.false_positive_rate)
        low, high = _alarm_interval(result, alarms)
        untested = [None] * len(hits)
        columns = {
            "unlearner": label,
            "false_positive_rate": alarms,
            "false_positive_low": low,
            "false_positive_high": high,
            "true_positive_rate": np.append(hits, result.true_positive_rate),
            "most_allowed": np.minimum(_allowed_hits(alarms, epsilon, delta), 1),
            "chosen_beforehand": np.arange(len(alarms)) == len(hits),
            "epsilon_lower": [*untested, result.epsilon_lower],
            "refutes_claim": [*untested, result.epsilon_lower > epsilon],
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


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


def audit_table(
    shares: Sequence[float],
    audits: Mapping[str, Sequence[Audit]],
    *,
    true_epsilons: Sequence[float],
    claimed: float,
) -> pd.DataFrame:
    """The points of :func:`audit_figure`, and whether each refutes the claim."""
    return pd.DataFrame(
        {
            "stage": stage,
            "noise_share": share,
            "epsilon_claimed": claimed,
            "epsilon_proved": proved,
            "epsilon_lower": result.epsilon_lower,
            "refutes_claim": result.epsilon_lower > claimed,
        }
        for stage, results in audits.items()
        for share, proved, result in zip(shares, true_epsilons, results, strict=True)
    )


def _rarest_rate(audits: Mapping[str, Audit]) -> float:
    return min(1.0, 10 / min(len(result.negative_scores) for result in audits.values())) / 2


def _allowed_hits(alarms: Floats, epsilon: float, delta: float) -> Floats:
    return np.asarray(np.minimum(np.exp(epsilon) * alarms, 1) + delta)


def _alarm_interval(result: Audit, alarms: Floats) -> Floats:
    """False positives are the rarer count, so their error is the one worth giving."""
    runs = len(result.negative_scores)
    return np.array([binomtest(round(rate * runs), runs).proportion_ci() for rate in alarms]).T


def _operating_curve(result: Audit, rarest: float) -> tuple[Floats, Floats]:
    positive, negative = result.positive_scores, result.negative_scores
    ranks = np.unique(np.geomspace(max(1, rarest * len(negative)), len(negative), 50).astype(int))
    thresholds = negative[-ranks]
    alarms, hits = (
        1 - np.searchsorted(scores, thresholds) / len(scores) for scores in (negative, positive)
    )
    return alarms, hits
