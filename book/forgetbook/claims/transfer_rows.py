"""What carries over to a ResNet: two more rows of the ledger, and the transfer table."""

import pandas as pd

from forgetbook.claims.checks import PROVED, REPRODUCED, Claim, at_least, chapter, statement
from forgetbook.claims.network import Network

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
            "The currency",
            "Success is a low excess risk; no attack is run.",
            "Without a guarantee that is not enough: a ResNet can meet the target and still leak.",
            chapter("what_breaks"),
            REPRODUCED,
            [at_least("Originals that meet the target and leak", found.accurate_but_leaky, 1)],
        ),
    ]


def transfer_table(found: Network, *, curvature: float) -> pd.DataFrame:
    """A row is ``measured`` only if the numbers answer its question."""
    loose, strict, baseline = found.loose, found.strict, found.baseline_halves_speedup
    breaks, ratio = chapter("what_breaks"), chapter("deep_ratio")
    tight, access, size = (
        found.retraining_wins_when_strict,
        found.access_helps,
        found.smaller_is_faster,
    )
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
            "We have no bound on the sensitivity, so we certify no such method.",
            breaks,
            UNKNOWN,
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
            f"It is efficient in {loose.efficient} of {loose.total} races at the loose tolerance, "
            "which allows a measurable leak.",
            ratio,
            _status(loose.efficient > 0),
        ),
        (
            "Tight demands erase the advantage",
            f"Of {strict.total} races at the strict tolerance, {strict.inconclusive} are "
            f"inconclusive, {strict.inefficient} inefficient and {strict.efficient} efficient. "
            f"An attack on the labels alone would overturn {strict.overturned} of those wins.",
            ratio,
            _status(tight.decided),
        ),
        (
            "A fair baseline shrinks the saving",
            "Stopping retraining at the same quality at least halves the speed-up in "
            f"{baseline.support} of the {baseline.total} efficient races.",
            ratio,
            _status(baseline.decided),
        ),
        (
            "Reading the forget set can help",
            f"Methods that read it are clearly faster in {access.support} of {access.total} "
            f"scenarios, and clearly slower in {access.oppose}.",
            ratio,
            _status(access.decided),
        ),
        (
            "The upper bound grows with $d$",
            f"On the same images, the wider network's ratio is clearly higher in {size.support} of "
            f"{size.total} races, and clearly lower in {size.oppose}.",
            ratio,
            _status(size.decided),
        ),
    ]
    return pd.DataFrame(
        [
            (f"**{convex}.**", f"{deep} {link}", f"**{status}**")
            for convex, deep, link, status in rows
        ],
        columns=["In the convex case", "For a small ResNet", "Status"],
    )


def _status(answered: bool) -> str:
    return MEASURED if answered else UNKNOWN
