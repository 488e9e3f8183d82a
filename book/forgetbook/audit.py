"""The chapter ``audit``: the paired audit on convex problems, where the level is known."""

from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import log_softmax

from forgetlib.arrays import Floats
from forgetlib.convex import Softmax, noisy_starts
from forgetlib.data.digits import load_digits
from forgetlib.measure import PairedAudit, paired_audit, random_half
from forgetlib.measure.paired import resolution
from forgetlib.plots import style
from forgetlib.privacy import exact_epsilon
from forgetlib.seeds import stream


def audit_digits(kappas: Floats, *, forgotten: int, seeds: int, seed: int) -> list[PairedAudit]:
    """Noise alone, certified at each kappa, on Digits with a tenth of each training set forgotten.

    A candidate's score is the logarithm of the probability of its label.
    """
    features, labels = load_digits()
    order = stream(seed, "pool").permutation(len(labels))
    pool, retained = order[: 2 * forgotten], order[2 * forgotten : 11 * forgotten]

    def scores(weights: Floats) -> Floats:
        logits = weights.reshape(len(weights), -1, features.shape[1]) @ features[pool].T
        return np.asarray(log_softmax(logits, axis=1)[:, labels[pool], np.arange(len(pool))])

    halves, released = [random_half(len(pool), run, seed=seed) for run in range(seeds)], []
    for run, half in enumerate(halves):
        rows = np.r_[pool[half], retained]
        problem = Softmax(features[rows], labels[rows], forget=np.arange(forgotten))
        noise_seed = int(stream(seed, "release", run).integers(2**62))
        released.append(scores(noisy_starts(problem, kappas, runs=1, seed=noise_seed)[0]))
    reference = scores(problem.retain_optimum[None])
    return [paired_audit(one, halves, references=reference) for one in np.swapaxes(released, 0, 1)]


def bounds_figure(panels: Mapping[str, tuple[str, Floats, Sequence[PairedAudit]]]) -> Figure:
    """For each title: the name of a known level, its values, and the audit at each."""
    figure, all_axes = style.new_figure(len(panels), height=4.2)
    for axes, (title, (name, levels, audits)) in zip(all_axes, panels.items(), strict=True):
        caught = np.array([audit.caught for audit in audits])
        bounds, z = np.array([(audit.kappa_max, audit.z) for audit in audits])[caught].T
        axes.plot(levels, levels, "--", color=style.INK, label="the known level")
        axes.plot(levels[caught], 1 / z, "o", color=style.BLUE, label=r"estimate, $1/\bar z$")
        axes.plot(levels[caught], bounds, "v", color=style.VERMILION, label="95% upper bound")
        top, missed = axes.get_xaxis_transform(), levels[~caught]
        axes.plot(
            missed, [0.97] * len(missed), "x", c=style.GREY, label="not caught", transform=top
        )
        limit = audits[0].blind_from
        axes.axhline(limit, linestyle=":", color=style.GREY, label="most that the seeds can see")
        axes.set(xscale="log", yscale="log", xlabel=name, title=title)
        axes.tick_params(which="minor", labelbottom=False, labelleft=False)
    all_axes[0].set_ylabel(r"$\kappa$ according to the audit")
    handles, labels = all_axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    return figure


def bounds_table(panels: Mapping[str, tuple[str, Floats, Sequence[PairedAudit]]]) -> pd.DataFrame:
    """The numbers and verdicts of :func:`bounds_figure`, with a row for each audit."""
    fields = ("z", "z_low", "kappa_max", "caught", "auc", "blind_from")
    return pd.DataFrame(
        {"problem": title, "known_level": level} | {name: getattr(audit, name) for name in fields}
        for title, (_, levels, audits) in panels.items()
        for level, audit in zip(levels, audits, strict=True)
    )


def reach_table(seed_counts: Sequence[int], *, delta: float) -> pd.DataFrame:
    """The largest kappa that each number of seeds can expect to see, and its epsilon."""
    kappas = [1 / resolution(seeds) for seeds in seed_counts]
    epsilons = [exact_epsilon(kappa=kappa, delta=delta) for kappa in kappas]
    return pd.DataFrame({"Seeds": seed_counts, "Largest κ seen": kappas, "Its ε": epsilons})


def seeds_to_see(kappa: float) -> int:
    """How many seeds catch a method of this level about half the time, under a flawless attack."""
    return next(seeds for seeds in count(1) if resolution(seeds) <= 1 / kappa)
