"""What carries over to a ResNet: two more rows of the ledger, and the transfer table."""

import math

import pandas as pd

from forgetbook.answer import Answer
from forgetbook.claims.checks import PROVED, REPRODUCED, Claim, at_least, chapter, statement
from forgetbook.claims.network import Network, Votes
from forgetbook.networks import speedup_words
from forgetlib.deep.study import NOTHING
from forgetlib.rounding import format_up

MEASURED, UNKNOWN = "measured", "unknown"


def network_claims(found: Network, *, curvature: float) -> list[Claim]:
    """The limits of the paper's scope that only a network can show."""
    return [
        Claim(
            "Strong convexity",
            "Every bound assumes it.",
            r"A tiny ResNet has negative curvature, so it has no $\mu$, $\Delta$ or $e_0$.",
            chapter("what_breaks"),
            REPRODUCED,
            [at_least("ResNets with negative curvature, of one", int(curvature < 0), 1)],
        ),
        Claim(
            "The measure of success",
            "Success is a low excess risk; no attack is run.",
            "Without a guarantee that is not enough: a ResNet can meet the target and still leak.",
            chapter("what_breaks"),
            REPRODUCED,
            [at_least("Originals that meet the target and leak", found.accurate_but_leaky, 1)],
        ),
    ]


def transfer_table(
    found: Network,
    *,
    curvature: float,
    answer: Answer | None = None,
    widths: Votes | None = None,
) -> pd.DataFrame:
    """A row is ``measured`` only if the numbers answer its question.

    With the ``answer`` of a paired study, the rows on the three regimes are on the paper's axes.
    So is the row on the dimension, with ``widths`` from ``compare_widths``.
    """
    loose, strict, baseline = found.loose, found.strict, found.baseline_halves_speedup
    breaks, ratio = chapter("what_breaks"), chapter("deep_ratio")
    method = chapter("reference/studies", "Method")
    tight, access = found.retraining_wins_when_strict, found.access_helps
    size = widths or found.smaller_is_faster
    axes = "On the paper's axes" if widths else "In the per-example studies"
    rows = [
        (
            "The definitions, Lemma 3.1 and the audit",
            "They carry over: their proofs use no convexity.",
            statement("lem-equivalence"),
            PROVED,
        ),
        (
            "SISA forgets exactly",
            "So it does here, by construction. A batch of deletions removes its saving.",
            breaks,
            PROVED,
        ),
        (
            "The loss is strongly convex",
            "It is not convex at all." if curvature < 0 else "No negative curvature was found.",
            breaks,
            _status(curvature < 0),
        ),
        (
            "Calibrated noise certifies unlearning",
            "Without a bound on the sensitivity it needs clipping, and then retraining at the same "
            "cost succeeds nearly as often.",
            statement("prop-clipping-saves"),
            PROVED,
        ),
        (
            "Loose demands cost nothing",
            f"Against our attack, doing nothing passes in {found.trivial_scenarios} of "
            f"{found.scenarios} scenarios.",
            ratio,
            _status(found.trivial_scenarios > 0),
        ),
        (
            "Unlearning can beat retraining",
            f"It is efficient in {loose.efficient} of {loose.total} comparisons at the loose "
            "tolerance, which allows a measurable leak.",
            ratio,
            _status(loose.efficient > 0),
        ),
        (
            "Tight demands erase the advantage",
            f"Of {strict.total} comparisons at the strict tolerance, {strict.inconclusive} are "
            f"undecided, {strict.inefficient} inefficient and {strict.efficient} efficient. "
            f"An attack on the labels alone would overturn {strict.overturned} of those wins.",
            ratio,
            _status(tight.decided),
        ),
        (
            "A fair baseline shrinks the saving",
            "In the per-example studies, stopping retraining at the same quality at least halves "
            f"the speed-up in {baseline.support} of the {baseline.total} efficient comparisons.",
            method,
            _status(baseline.decided),
        ),
        (
            "Reading the forget set can help",
            "In the per-example studies, methods that read it are clearly faster in "
            f"{access.support} of {access.total} scenarios, and clearly slower in {access.oppose}.",
            method,
            _status(access.decided),
        ),
        (
            "The upper bound grows with $d$",
            f"{axes}, and on the same images, the wider network's ratio is clearly higher in "
            f"{size.support} of {size.total} comparisons, and clearly lower in {size.oppose}.",
            ratio,
            _status(size.decided),
        ),
    ]
    if answer is not None:
        regimes = _regimes(answer)
        audited = {name: (name, text, ratio, _status(seen)) for name, text, seen in regimes}
        rows = [audited.get(row[0], row) for row in rows]
    return pd.DataFrame(
        [
            (f"**{convex}.**", f"{deep} {link}", f"**{status}**")
            for convex, deep, link, status in rows
        ],
        columns=["In the convex case", "For a small ResNet", "Status"],
    )


def _regimes(answer: Answer) -> list[tuple[str, str, bool]]:
    target, original = answer.record.protocol.targets[0], answer.original
    savers, fastest = answer.savers(target), answer.cheapest(target).sort_values("excess")
    level, hidden = savers["kappa_max"].max(), answer.cheapest(target, hidden=True)
    idle = answer.rows[answer.rows["method"] == NOTHING]
    within = f"come within {100 * target:g} points of the oracles"
    wins = "no setting clearly costs less than retraining"
    if sure := not fastest.empty and answer.any_is_faster(answer.settings, target):
        factor = speedup_words(*fastest[["speedup_low", "speedup"]].iloc[0])
        wins = f"some setting clearly costs less, and the cheapest saves {factor} at equal error"
    # The advantage is gone only if the methods also fail at a cost near that of retraining.
    untried = answer.speedup(answer.settings["cost"].max(), target)[0] > 1
    caveat = " A longer run might reach a higher level and still save work." if untried else ""
    spared = int((savers["at_budget"] != "refuted").sum())
    refuted = "the audit has nothing to refute"
    if math.isfinite(level):
        refuted = rf"none has a level above $\kappa={format_up(level, 2)}$"
        if spared:
            refuted += (
                rf", but {spared} of them may still meet $(\varepsilon,\delta)=(1,10^{{-5}})$, "
                "which takes more evidence to refute than a level does"
            )
    elif len(hidden):
        least = speedup_words(*hidden[["speedup_low", "speedup"]].iloc[0])
        refuted = (
            f"the audit misses {(~savers['caught']).sum()} of them, the cheapest of which saves "
            f"{least}. Its {answer.control['seeds']} seeds cannot test a level above "
            f"{answer.control['blind_from']:.1f}"
        )
        if "fresh" in savers and savers["fresh"].any():
            bound = format_up(savers.loc[savers["caught"], "kappa_max"].max(), 2)
            refuted += rf". With the fresh seeds, all that it catches have $\kappa\le{bound}$"
    elif len(savers):
        refuted = "each is caught, but some only by the class test, which bounds no level"
    return [
        (
            "Loose demands cost nothing",
            f"The original's excess is ${100 * original['excess']:.1f}$ points, and our attack "
            rf"refutes it only above $\kappa={format_up(original['kappa_max'], 2)}$.",
            answer.any_is_faster(idle, target),
        ),
        ("Unlearning can beat retraining", f"To {within}, {wins}.", sure),
        (
            "Tight demands erase the advantage",
            f"Of the settings that we ran, {len(savers)} save work and {within}, and {refuted}."
            + (caveat if math.isfinite(level) else ""),
            math.isfinite(level) and not (spared or untried),
        ),
    ]


def _status(answered: bool) -> str:
    return MEASURED if answered else UNKNOWN
