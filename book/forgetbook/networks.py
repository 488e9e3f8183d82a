"""The names and the looks that the chapters on networks share."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter

from forgetlib.measure.passage import MeanCurve
from forgetlib.plots import style
from forgetlib.rounding import format_down, format_up

_NAMES = {
    "nothing": "Do nothing",
    "oracle": "Oracle",
    "retrain": "Retrain",
    "fine_tune": "Fine-tune",
    "noise_fine_tune": "Noise and fine-tune",
    "noise_control": "Noise, random start",
    "neggrad_plus": "NegGrad+",
    "scrub": "SCRUB",
    "bad_teacher": "Bad-T",
    "salun": "SalUn",
    "clip_and_noise": "Clip and noise",
    "clip_control": "Clip and noise, from zero",
    "sisa": "SISA",
    "npo": "NPO",
}
_LOOKS = {
    "nothing": (style.INK, "*"),
    "oracle": (style.INK, "P"),
    "retrain": (style.RETRAIN, "o"),
    "fine_tune": (style.BLUE, "o"),
    "noise_fine_tune": (style.GREEN, "s"),
    "noise_control": (style.GREY, "x"),
    "neggrad_plus": (style.VERMILION, "^"),
    "scrub": (style.PURPLE, "v"),
    "bad_teacher": (style.ORANGE, "D"),
    "salun": (style.SKY, "<"),
    "clip_and_noise": (style.INK, "D"),
    "sisa": (style.GREY, "h"),
}
_OWN_LOOK = (style.VERMILION, "X")
KINDS = {"natural": "Natural images", "canaries": "Canaries"}  # the strata of a pool, in order
RULE: dict[str, Any] = {"color": style.INK, "linewidth": 1}
POINTS = FuncFormatter(lambda value, _: f"{100 * value:g}".replace("-", "−"))


def method_name(method: str) -> str:
    """The name in the literature; a reader's own method keeps its own."""
    return _NAMES.get(method, method)


def share_words(share: float) -> str:
    """A share of the full schedule.

    >>> share_words(0.125), share_words(0.3), share_words(0), share_words(1)
    ('1/8', '0.3', '0', '1')
    """
    return f"1/{1 / share:.0f}" if 0 < share < 1 and (1 / share).is_integer() else f"{share:.2g}"


def speedup_words(low: float, high: float) -> str:
    """A range of speed-ups, rounded outwards."""
    if math.isnan(high):
        return "none"
    if math.isinf(high):
        return f"at least {format_down(low, 2)}×"
    most = format_up(high, 2)
    return f"{format_down(low, 2)} to {most}×" if low else f"at most {most}×"


def bound_cells(row: Mapping[Any, Any]) -> dict[str, str]:
    """An audit's two bounds, each rounded against itself, and its AUC."""
    level = format_up(row["kappa_max"], 2) if math.isfinite(row["kappa_max"]) else "not caught"
    person = format_down(row["epsilon_person"], 2)
    return {"κ is at most": level, "A person's ε is at least": person, "AUC": f"{row['auc']:.3f}"}


def cost_range(retraining: MeanCurve, error: float) -> tuple[float, float]:
    """On average, retraining reaches the error after the first of these costs, and by the other."""
    costs = np.r_[0, retraining.cost, math.inf]
    first = int(np.append(retraining.mean <= error, True).argmax())
    return float(costs[first]), float(costs[first + 1])


def look_of(method: str, *, size: float = 4.5) -> dict[str, Any]:
    colour, marker = _LOOKS.get(method, _OWN_LOOK)
    label = style.literal(method_name(method))
    return {"color": colour, "marker": marker, "markersize": size, "label": label}
