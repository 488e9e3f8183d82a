"""The plan of the year's study, and its record. Nothing here needs PyTorch."""

import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forgetlib.arrays import Bools
from forgetlib.deep import Recipe
from forgetlib.errors import InputError
from forgetlib.measure import random_half
from forgetlib.results import replacing_together, write_text
from forgetlib.seeds import stream

FORMAT_VERSION = 1
RECORD, SCORES = "record.json", "scores.npz"
_FAST = Recipe(
    optimiser="muon",
    epochs=5,
    rate=0.15,
    head_factor=2.67,
    bias_factor=4,
    batch_size=256,
    augment=True,
)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Every choice of the study. The book's record follows the defaults, and nothing is tuned.

    The first ``retained`` images stay all year. The next are candidates, natural ones and then
    mislabelled canaries, and the first month forgets a fresh half of each kind. Every later month
    forgets ``monthly`` more. Each round fine-tunes the last release, for a ``share`` of the full
    schedule, and there is one chain of releases for each of the ``rates``.
    """

    recipe: Recipe = _FAST
    retained: int = 40_909
    natural: int = 4_000
    canaries: int = 1_000
    monthly: int = 370
    months: int = 12
    share: float = 1 / 16
    rates: tuple[float, ...] = (0.03, 0.08)
    audited: tuple[int, ...] = (1, 3, 12)
    """The months whose releases are attacked, as the original is."""
    budgets: tuple[float, ...] = (0.3, 0.45, 0.67, 1.0, 1.5)
    """Retraining's, as shares of the full schedule, which must be among them."""
    seeds: int = 6
    seed: int = 0

    @property
    def strata(self) -> dict[str, slice]:
        """The places of each kind of candidate in the pool."""
        end = self.natural + self.canaries
        return {"natural": slice(0, self.natural), "canaries": slice(self.natural, end)}

    def half(self, seed: int) -> Bools:
        """Which candidates the seed trains on. Each kind is halved on its own."""
        roots = stream(self.seed, "year's halves").integers(2**62, size=2).tolist()
        sizes = zip((self.natural, self.canaries), roots, strict=True)
        return np.concatenate([random_half(size, seed, seed=root) for size, root in sizes])


TINY = Plan(
    recipe=Recipe(optimiser="muon", epochs=16, rate=0.1, batch_size=100),
    retained=500,
    natural=120,
    canaries=120,
    monthly=20,
    months=3,
    share=1 / 8,
    rates=(0.08,),
    audited=(3,),
    budgets=(0.5, 1.0),
    seeds=2,
)
"""A year of three months, for Digits."""


@dataclass(frozen=True, eq=False)
class YearRecord:
    """A row for each network, and for those that are attacked, each candidate's two scores.

    A row's ``method`` is ``retrain``, ``original`` or ``fine_tune``. Its ``budget`` is a share of
    the full schedule, and its ``cost`` counts per-example gradients. ``scores`` holds the margin
    and its mean over eight views, under the row's ``name``.
    """

    plan: Plan
    origin: dict[str, Any]
    rows: list[dict[str, Any]] = field(default_factory=list)
    scores: dict[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def runs(self) -> pd.DataFrame:
        """The rows, if the study is finished."""
        each_seed = 1 + len(self.plan.budgets) + self.plan.months * len(self.plan.rates)
        if len(self.rows) != self.plan.seeds * each_seed:
            raise InputError("the study is not finished: run it again into the same folder")
        return pd.DataFrame(self.rows).sort_values(["seed", "method", "rate", "month", "budget"])


def write_record(record: YearRecord, folder: Path) -> None:
    """Both files, or neither."""
    content = {"format_version": FORMAT_VERSION, "plan": asdict(record.plan)}
    content |= {"origin": record.origin, "runs": sorted(record.rows, key=lambda row: row["name"])}
    arrays: dict[str, Any] = dict(sorted(record.scores.items()))
    with replacing_together(folder) as new:
        np.savez_compressed(new / SCORES, **arrays)
        write_text(new / RECORD, json.dumps(content, indent=1) + "\n")


def read_record(folder: Path) -> YearRecord:
    """What :func:`write_record` wrote."""
    path = Path(folder, RECORD)
    try:
        content = json.loads(path.read_bytes())
        if (version := content["format_version"]) == FORMAT_VERSION:
            plan: dict[str, Any] = {
                name: tuple(value) if isinstance(value, list) else value
                for name, value in content["plan"].items()
            }
            plan["recipe"] = Recipe(**plan["recipe"])
            record = YearRecord(Plan(**plan), content["origin"], content["runs"])
            names = [row["name"] for row in record.rows if row["scored"]]
            with (path := Path(folder, SCORES)).open("rb") as file, np.load(file) as arrays:
                record.scores.update({name: arrays[name] for name in names})
            return record
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or is not a record of this study") from error
    raise InputError(f"{path} has format {version}, and this version reads {FORMAT_VERSION}")
