"""The ledger's rows for the paper's experiments, its remarks and the limits of its scope."""

import math

from forgetbook.claims.checks import (
    CAVEAT,
    REPRODUCED,
    Check,
    Claim,
    at_least,
    at_most,
    chapter,
    exponent,
)
from forgetbook.claims.experiments import (
    LESS_FORGOTTEN,
    MORE_FORGOTTEN,
    SHARDS,
    TARGET_TIMES_ROWS,
    Cells,
    Experiments,
)
from forgetbook.claims.statements import Statements


def experiment_claims(found: Experiments) -> list[Claim]:
    """The two phase diagrams, and what the paper says of its algorithm."""
    less, usual, more = found.less_forgotten, found.synthetic, found.more_forgotten
    return [
        Claim(
            "Synthetic experiment",
            "It shows all three regimes.",
            "Rebuilds the loss, and uses the constant step. "
            f"Of the efficient cells, {found.proved_efficient} are also proved efficient.",
            chapter("synthetic"),
            CAVEAT,
            _three_regimes(found.synthetic),
        ),
        Claim(
            "Digits experiment",
            "So does real data.",
            f"{_strongest(found.digits_epsilon)} The chapter also tunes the step of both methods.",
            chapter("digits"),
            CAVEAT,
            _three_regimes(found.digits),
        ),
        Claim(
            "The decreasing step",
            r"Algorithm 2 uses $2/(\mu(t+1))$, as our summary has it.",
            f"Finds {found.decreasing_step.efficient} efficient cells on the synthetic problem "
            "with that step, which erases the warm start.",
            chapter("synthetic"),
            REPRODUCED,
            [at_least("Efficient cells, decreasing step", found.decreasing_step.efficient, 1)],
        ),
        Claim(
            "The slower rate",
            r"The saving comes from the convex rate, $1/\sqrt T$.",
            "Sees that rate, against $1/T$ for retraining. The saving is a head start.",
            chapter("efficient"),
            REPRODUCED,
            [
                exponent("Exponent of $T$, unlearning", found.unlearning_slope, -0.5),
                exponent("Exponent of $T$, retraining", found.retraining_slope, -1),
                at_least("Efficient cells, constant step", usual.efficient, 1),
            ],
        ),
        Claim(
            "Other forget fractions",
            "The theory covers all; the experiments use 0.01.",
            f"Adds {LESS_FORGOTTEN:g} and {MORE_FORGOTTEN:g}. "
            "The less is forgotten, the more cells save.",
            chapter("synthetic"),
            REPRODUCED,
            [
                at_least("Cells in their rarest regime", min(less.fewest, more.fewest), 1),
                at_least(
                    "Saving cells lost at each larger $r_f$",
                    min(less.saving - usual.saving, usual.saving - more.saving),
                    1,
                ),
            ],
        ),
        Claim(
            "Dimension",
            r"The upper bound grows with $\sqrt d$.",
            "So does the cost of noise for this algorithm: it is no slack in the proof.",
            chapter("dimension"),
            REPRODUCED,
            [exponent("Exponent of $d$ in the largest κ that saves", found.synthetic_in_dim, -0.5)],
        ),
        Claim(
            "The $d/n$ rule",
            r"If $r_f\propto1/n$, the ratio is of order $d/n$, so unlearning can be very efficient "
            r"when $d\ll n$.",
            "Our bound gives $d/n$ at a target of order $1/n$, and $d/n^2$ at a fixed one. On "
            "Digits the powers of $n$ fit; the chapter's finer fit finds a weaker power of $d$. "
            r"Most networks have $d\gg n$.",
            chapter("dimension"),
            CAVEAT,
            [
                exponent("Exponent of $d$ in the κ that halves the cost", found.table_in_dim, -0.5),
                exponent(
                    f"Exponent of $n$, target ${TARGET_TIMES_ROWS}/n$", found.table_in_rows, 0.5
                ),
                exponent("Exponent of $n$, fixed target", found.table_in_rows_fixed_target, 1),
            ],
        ),
    ]


def scope_claims(statements: Statements, found: Experiments) -> list[Claim]:
    """What the paper's model leaves out. Each is reproduced if we can show that it matters."""
    return [
        Claim(
            "Retain set only",
            "Methods that read the forget set might do better.",
            "One forget gradient defeats the lower bounds' losses. That need not mean a saving on "
            "real data: the chapter makes that comparison.",
            chapter("outside_the_class"),
            CAVEAT,
            [at_most("Hard losses that resist one forget gradient", statements.worlds_unsolved, 0)],
        ),
        Claim(
            "Unchanged training",
            "Exact methods that modify the training set are not covered.",
            "SISA is exact, and one deletion costs a fraction of retraining its ensemble. That "
            "need not beat the cheapest retraining: the chapter makes that comparison too.",
            chapter("outside_the_class"),
            REPRODUCED,
            [
                at_most("Weights that keep a trace of the row", found.sisa_weights_changed, 0),
                at_most(f"One deletion / retraining {SHARDS} shards", found.sisa_cost_share, 0.5),
            ],
        ),
    ]


def _three_regimes(cells: Cells) -> list[Check]:
    return [
        at_least("Trivial cells", cells.trivial, 1),
        at_least("Efficient cells", cells.efficient, 1),
        at_least("Inefficient cells", cells.inefficient, 1),
    ]


def _strongest(epsilon: float) -> str:
    if math.isnan(epsilon):
        return "Finds no clear saving."
    return (
        rf"On this page's coarse grid, a clear saving needs $\varepsilon\ge{math.floor(epsilon)}$."
    )
