"""What the year's record shows: the fast retraining, the drift of accuracy, and the traces."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from forgetbook.networks import KINDS, POINTS, RULE, bound_cells, cost_range, share_words
from forgetbook.requests.record import YearRecord, read_record
from forgetlib.arrays import Bools, Floats
from forgetlib.measure import paired_audit
from forgetlib.measure.passage import MeanCurve
from forgetlib.notebooks import book_folder
from forgetlib.plots import style

_RELEASES = {"retrain": "Retrained (control)", "original": "Original"}


@dataclass(frozen=True, eq=False)
class Year:
    """A finished record. Costs count per-example gradients."""

    record: YearRecord

    @classmethod
    def stored(cls) -> "Year":
        """The book's own, on CIFAR-10."""
        return cls(read_record(book_folder() / "results" / "requests"))

    @cached_property
    def runs(self) -> pd.DataFrame:
        return self.record.runs

    @property
    def ladder(self) -> tuple[Floats, list[Floats]]:
        """Retraining's cost at each budget, from the shortest, and its seeds' test errors there."""
        budgets = self.runs[self.runs["method"] == "retrain"].groupby("budget")
        errors = [rows["test_error"].to_numpy() for _, rows in budgets]
        return budgets["cost"].mean().to_numpy(), errors

    @cached_property
    def retraining(self) -> MeanCurve:
        return MeanCurve.of(*self.ladder)

    @cached_property
    def full(self) -> pd.Series:
        """The means of a full retraining."""
        return self.runs.query("method == 'retrain' and budget == 1").mean(numeric_only=True)

    def chain(self, rate: float) -> MeanCurve:
        """The test error against all the rounds' cost so far, from the original onwards."""
        runs = self.runs
        tuned = (runs["method"] == "fine_tune") & (runs["rate"] == rate)
        months = [rows for _, rows in runs[tuned | (runs["method"] == "original")].groupby("month")]
        costs = np.cumsum([0, *(rows["cost"].mean() for rows in months[1:])])
        return MeanCurve.of(costs, [rows["test_error"].to_numpy() for rows in months])

    def _attacked(self, kind: str, rows: pd.DataFrame) -> tuple[Floats, Bools, Floats]:
        """The rows' scores on one kind of candidate, their halves, and the references' scores."""
        part, plan = self.record.plan.strata[kind], self.record.plan
        oracles = self.runs[(self.runs["method"] == "retrain") & self.runs["scored"]]
        ours, theirs = (
            np.array([self.record.scores[name][part, ::-1] for name in side["name"]], dtype=float)
            for side in (rows, oracles[~oracles["name"].isin(rows["name"])])
        )
        return ours, np.array([plan.half(seed)[part] for seed in rows["seed"]]), theirs

    @cached_property
    def traces(self) -> pd.DataFrame:
        """Each kind of candidate of the first month, in each release. The rows hold together."""
        releases = self.runs[self.runs["scored"]].groupby(["method", "rate", "month"])
        confidence, found = 1 - 0.05 / (len(KINDS) * len(releases)), []
        for kind in KINDS:
            for _, rows in releases:
                scores, halves, references = self._attacked(kind, rows)
                audit = paired_audit(scores, halves, references=references, confidence=confidence)
                names = "z", "z_low", "kappa_max", "auc", "epsilon_person"
                found.append(
                    {"kind": kind, **rows.iloc[0][["method", "rate", "month"]]}
                    | {"test_error": rows["test_error"].mean()}
                    | {name: getattr(audit, name) for name in names}
                )
        order = {"retrain": 0, "original": 1, "fine_tune": 2}
        table = pd.DataFrame(found).assign(place=lambda rows: rows["method"].map(order))
        table = table.sort_values(["kind", "place"], ascending=[False, True], kind="stable")
        return table.drop(columns="place").reset_index(drop=True)

    def trace(self, kind: str, month: int, rate: float | None = None) -> pd.Series:
        """One row of :attr:`traces`. Month 0 is the original, which has no rate."""
        rows = self.traces[(self.traces["kind"] == kind) & (self.traces["month"] == month)]
        return rows[(rows["method"] != "retrain") & ((rows["rate"] == rate) | (month == 0))].iloc[0]


def quotations(year: Year) -> dict[str, object]:
    """The numbers of the chapter's prose."""
    plan = year.record.plan
    values = {name: getattr(plan, name) for name in ("natural", "canaries", "monthly", "seeds")}
    values |= {"epochs": plan.recipe.epochs, "share": share_words(plan.share)}
    values["hours"] = round(year.runs["cpu_seconds"].sum() / 3600, 1)
    values["retrained"] = f"{year.full['test_error']:.1%}"
    values["longest"] = f"{year.retraining.mean[-1]:.1%}"
    gentle, strong = map(year.chain, plan.rates)
    for name, chain in (("gentle", gentle), ("strong", strong)):
        values |= {f"{name}_{month}": f"{chain.mean[month]:.1%}" for month in (0, 1, plan.months)}
    full = year.full["cost"]
    needs = (f"{end / full:.2g}" for end in cost_range(year.retraining, strong.mean[-1]))
    values |= {"cost": f"{strong.cost[-1] / full:.2g}", "strong_needs": " and ".join(needs)}
    return {f"year_{name}": value for name, value in values.items()}


def year_figure(year: Year) -> Figure:
    """Month by month: the test error, and the trace of each kind of the first month's people."""
    plan, titles = year.record.plan, ["Accuracy", *KINDS.values()]
    figure, (left, *right) = style.titled_panels(titles, 3, height=3.7)
    for rate, colour in zip(plan.rates, style.SERIES, strict=False):
        chain, months = year.chain(rate), range(plan.months + 1)
        left.plot(months, chain.mean, color=colour, label=f"rate {rate:g}")
        left.fill_between(months, *chain.band(), color=colour, alpha=0.2, linewidth=0)
        for axes, kind in zip(right, KINDS, strict=True):
            found = [year.trace(kind, month, rate)["z"] for month in (0, *plan.audited)]
            axes.plot((0, *plan.audited), found, "o-", color=colour)
    left.axhline(year.full["test_error"], linestyle="--", label="a full retraining", **RULE)
    left.set(xlabel="month", ylabel="test error (%)")
    left.yaxis.set_major_formatter(POINTS)
    threshold = (year.traces["z"] - year.traces["z_low"]).iloc[0]
    for axes in right:
        rule = axes.axhline(threshold, linestyle=":", label="caught above here", **RULE)
        axes.set(
            xlabel="month", ylabel="the audit's mean $z$", ylim=(min(0, axes.get_ylim()[0]), None)
        )
    style.add_legend(figure, [*left.get_legend_handles_labels()[0], rule], 4)
    return figure


def traces_page(year: Year) -> pd.DataFrame:
    """The rows of :attr:`Year.traces`, worded for a page."""
    return pd.DataFrame(
        {
            "Release": _RELEASES.get(row["method"], f"Month {row['month']}, rate {row['rate']:g}"),
            "People": KINDS[row["kind"]],
            "Mean z": f"{row['z']:.1f}".replace("-", "−"),
        }
        | bound_cells(row)
        for row in year.traces.to_dict("records")
    )
