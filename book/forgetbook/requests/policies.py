"""Each way of meeting deletion requests: its yearly cost, its accuracy and its promise."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from scipy.integrate import quad

from forgetbook.frozen_resnet.record import read_record
from forgetbook.networks import POINTS
from forgetbook.requests.year import Year
from forgetlib import deep
from forgetlib.deep.cost import measure_prices
from forgetlib.errors import InputError, require_count, require_fraction, require_positive
from forgetlib.notebooks import book_folder
from forgetlib.plots import style
from forgetlib.privacy import exact_epsilon, exact_kappa
from forgetlib.rounding import format_down
from forgetlib.text import printed

SHARDS = 4  # as in the study `memorising`, which measured what they cost in accuracy
PRIVATE_ERROR, PRIVATE_EPSILON = 0.186, 8  # De et al. (2022), at delta 1e-5 for each image
_MOST_ROWS = 25_000  # half of CIFAR-10
_MARKS = {
    "exact": (style.INK, "o"),
    "certified": (style.GREEN, "s"),
    "none": (style.VERMILION, "X"),
}


@dataclass(frozen=True, kw_only=True)
class Demand:
    """``requests`` a year, each for a person's ``rows``, to be met within ``deadline`` days."""

    requests: float
    rows: int
    deadline: float
    epsilon: float
    delta: float

    def __post_init__(self) -> None:
        require_positive(requests=self.requests, deadline=self.deadline, epsilon=self.epsilon)
        require_count(1, rows=self.rows)
        require_fraction(delta=self.delta)
        if (total := self.requests * self.rows) > _MOST_ROWS:
            raise InputError(
                f"{self.requests:,g} requests of {self.rows:,} rows would remove {total:,.0f} rows "
                f"in a year, but these measurements describe at most {_MOST_ROWS:,}, half the data"
            )

    @property
    def others(self) -> float:
        """How many more requests arrive, on average, while the first of a round waits."""
        return self.requests * self.deadline / 365

    @property
    def rounds(self) -> float:
        """How often a year the model must change."""
        return self.requests / (1 + self.others)

    @property
    def row_epsilon(self) -> float:
        """What private training must give each row, if its curve is Gaussian noise's."""
        kappa = exact_kappa(epsilon=self.epsilon, delta=self.delta)
        return exact_epsilon(kappa=self.rows * kappa, delta=self.delta)


def repeated_share(others: float, shards: int) -> float:
    """The share of a training with many checkpoints that one round repeats.

    >>> round(repeated_share(0, 1), 4)
    0.6667
    """
    rate = others / shards
    end = min(1.0, 50 / rate) if rate else 1.0  # beyond it the integrand is zero to rounding
    return 1 - quad(lambda t: 2 * t * (1 - t / shards) * math.exp(-rate * t), 0, end)[0]


def policy_table(demand: Demand, year: Year) -> pd.DataFrame:
    """A row for each policy. The yearly cost counts full retrainings of the ResNet-8."""
    plan, full, rounds = year.record.plan, year.full["cost"], demand.rounds
    retrained, chain = year.full["test_error"], year.chain(plan.rates[0])
    month = _last_round(demand, year)
    head_work, head_error = _certified_head(demand.rows * (1 + demand.others))
    sharded = rounds * repeated_share(demand.others, SHARDS)
    rows = [
        ("Do nothing", 0, chain.mean[0], "measured", "none"),
        ("Retrain at each deadline", rounds, retrained, "measured", "exact"),
        ("Fine-tune", rounds * chain.cost[1] / full, chain.mean[month], "measured", "none"),
        ("Checkpoints and shards", sharded, retrained + _loss_to_shards(), "derived", "exact"),
        (
            "Frozen backbone, certified head",
            rounds * head_work / full,
            head_error,
            "measured",
            "certified",
        ),
        ("Private training", 0, PRIVATE_ERROR, "cited", "certified"),
    ]
    return pd.DataFrame(rows, columns=["policy", "yearly_cost", "test_error", "source", "promise"])


def policy_page(table: pd.DataFrame, demand: Demand, year: Year) -> pd.DataFrame:
    """The table in words, with the source of each entry and the conditions of each error."""
    plan, month = year.record.plan, _last_round(demand, year)
    exposed = [
        max(year.trace(kind, at, plan.rates[0])["epsilon_person"] for kind in plan.strata)
        for at in (0, 1)
    ]
    none = [
        f"None; some person's ε is at least {format_down(least, 2)}{when} (measured)"
        if least
        else f"None, although no ε is refuted{when} (measured)"
        for least, when in zip(exposed, ("", " after one round"), strict=True)
    ]
    certified = f"Certified at ({demand.epsilon:g}, {demand.delta:g})"
    words = [
        ("", none[0]),
        ("", "Exact (derived)"),
        (f" after round {month}", none[1]),
        ("", "Exact (derived)"),
        (" at ε = 1", f"{certified} (derived)"),
        (
            f" at ε = {PRIVATE_EPSILON} for a row",
            f"{certified} if a row has ε = {format_down(demand.row_epsilon, 2)} (derived)",
        ),
    ]
    return pd.DataFrame(
        {
            "Policy": row["policy"],
            "Retrainings a year": f"{printed(float(row['yearly_cost']))} (derived)",
            "Test error": f"{row['test_error']:.1%}{condition} ({row['source']})",
            "Promise to a person": promise,
        }
        for row, (condition, promise) in zip(table.to_dict("records"), words, strict=True)
    )


def policy_figure(table: pd.DataFrame) -> Figure:
    """Each policy's error against its yearly cost, marked by its promise."""
    figure, (axes,) = style.new_figure(height=4.0)
    for promise, (colour, marker) in _MARKS.items():
        rows = table[table["promise"] == promise]
        label = "no promise" if promise == "none" else promise
        axes.plot(rows["yearly_cost"], rows["test_error"], marker, color=colour, ms=9, label=label)
    most = table["yearly_cost"].max()
    for row in table.to_dict("records"):
        dear, place = row["yearly_cost"] > most / 2, (row["yearly_cost"], row["test_error"])
        name = row["policy"] + f", at ε = {PRIVATE_EPSILON} for a row" * (row["source"] == "cited")
        offset = 5 if dear else -5, -17 if row["promise"] == "none" else 9
        axes.annotate(
            name, place, offset, textcoords="offset points", ha="right" if dear else "left"
        )
    least = table["yearly_cost"][table["yearly_cost"] > 0].min()
    axes.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(least)))
    axes.set(xlabel="cost of a year's requests (full retrainings)", ylabel="test error (%)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter(POINTS)
    axes.margins(0.05, 0.15)
    style.add_legend(figure, axes.get_legend_handles_labels()[0], 3)
    return figure


def recommendation(table: pd.DataFrame, demand: Demand, year: Year) -> str:
    """Retraining, unless it is needed more than weekly; and what each rival would offer."""
    _, retrain, tune, shards, head, _ = table.to_dict("records")
    full = year.full["cpu_seconds"] / 3600
    saved = 1 - shards["yearly_cost"] / retrain["yearly_cost"]
    lost = head["test_error"] - retrain["test_error"]
    facts = (
        f"With {demand.requests:,g} requests a year and a deadline of {demand.deadline:g} days, "
        f"retraining takes {demand.rounds:.3g} rounds, which for our ResNet-8 is "
        f"{demand.rounds * full:.2g} core-hours."
    )
    frozen = (
        f"A certified head does {retrain['yearly_cost'] / head['yearly_cost']:,.0f} times less "
        f"arithmetic, and ours has {100 * lost:.0f} points more error."
    )
    rivals = (
        f"Checkpoints and {SHARDS} shards would save {saved:.0%} of the work. Fine-tuning costs "
        f"{retrain['yearly_cost'] / tune['yearly_cost']:.0f} times less, but allows no promise. "
        f"Private training would need an ε of {format_down(demand.row_epsilon, 2)} for each row."
    )
    if demand.rounds <= 52:
        return f"**Retrain at each deadline.** {facts} {frozen} {rivals}"
    advice = "**Freeze the backbone and keep only a head, or ask for a longer deadline.**"
    return f"{advice} {facts} {frozen} {rivals}"


def _last_round(demand: Demand, year: Year) -> int:
    """The measured round that is nearest to the demand's last."""
    return int(np.clip(round(demand.rounds), 1, year.record.plan.months))


def _certified_head(forgotten: float) -> tuple[float, float]:
    """A round's work in the ResNet-8's gradients, and the error, for the nearest measured size."""
    record = read_record(book_folder() / "results" / "frozen_resnet")
    head = record.heads.sort_values("target").iloc[-1]
    runs = record.runs[
        (record.runs["mu"] == head["mu"]) & (record.runs["method"] == "verify_release")
    ]
    run = runs.iloc[int(np.abs(np.log(runs["forgotten"].to_numpy() / forgotten)).argmin())]
    # A row's gradient is two products with the head's weights, of two operations for each weight.
    operations = run["passes"] * head["images"] * 4 * head["dim"]
    return operations / _operations_per_gradient(), 1 - run["accuracy"]


@cache
def _operations_per_gradient() -> float:
    blank = torch.zeros(2, 3, 32, 32)
    return measure_prices(deep.ResNet(width=32), lambda network: network(blank)).gradient


@cache
def _loss_to_shards() -> float:
    """In test error, for the smaller ResNet-8 that forgets a tenth."""
    runs = deep.load_record(book_folder() / "results" / "memorising").runs
    errors = runs[runs["pool"] != "random-91"].groupby("method")["test_error"].mean()
    return float(errors["sisa"] - errors["oracle"])
