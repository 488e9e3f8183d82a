"""The lower bound that grows with the dimension (:doc:`/book/dimension`).

Retraining to a target ``e`` needs ``sqrt(T)`` of about ``N = sqrt(e0 / e)``. Each row of the
theorem says how much of that the warm start can pay under one kind of guarantee.
"""

import math
from dataclasses import dataclass

from forgetlib.errors import InputError, require_positive
from forgetlib.theory.hard_instances import require_budget
from forgetlib.theory.setting import Setting, in_units_of_e0

_ROUNDING = 1e-12  # N gives it up and K and h gain it; far above the error of computing them
_MOST_DIMENSIONS = 10**100  # a smaller d only weakens the bound, and this one cannot underflow K


@dataclass(frozen=True)
class Row:
    """One row of the theorem: the warm start pays at most ``K + h N``."""

    head_start: float
    """``K``."""
    leak: float = 0.0
    """``h``."""

    def steps(self, target: float) -> float:
        """Gradients needed for ``target``, in units of ``e0``, before rounding to whole steps."""
        accuracy = (1 - _ROUNDING) / math.sqrt(target)
        paid = (self.head_start + self.leak * accuracy) * (1 + _ROUNDING)
        if paid >= accuracy - 1:
            return 0.0
        unpaid_share = 1 - paid / (accuracy - 1)
        return max(0.0, (accuracy - 1) * (accuracy * unpaid_share**2 - 1))

    def floor(self, steps: int) -> float:
        """The largest target, in units of ``e0``, that is out of reach of ``steps`` gradients."""
        ruled_out, possible = 1e-300, 1.0
        if self.steps(ruled_out) <= steps:
            return 0.0
        while possible > ruled_out * (1 + 1e-14):
            middle = math.sqrt(ruled_out) * math.sqrt(possible)
            if self.steps(middle) > steps:
                ruled_out = middle
            else:
                possible = middle
        return ruled_out


def rows(
    setting: Setting,
    *,
    kappa: float | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
) -> dict[str, Row]:
    """The rows that bind an unlearner with these guarantees, by their names in the theorem."""
    rho, root_dim = setting.rho, math.sqrt(min(setting.dim, _MOST_DIMENSIONS))
    found = {"none": Row(1 / rho)}
    if kappa is not None:
        require_positive(kappa=kappa)
        found["G"] = Row(1 / rho / float(kappa) / root_dim)
    if epsilon is not None and delta is not None:
        require_budget(epsilon, delta)
        divergence = float(epsilon) * math.tanh(epsilon / 2) + float(delta)
        revealed = math.sqrt(2 * divergence) / root_dim
        found["A"] = Row(revealed / rho, leak=2 * float(delta) / rho)
        found["B"] = Row(math.hypot(revealed, math.sqrt(delta)) / rho)
    elif epsilon is not None or delta is not None:
        raise InputError("give both epsilon and delta, or neither")
    return found


def dimension_bound(
    setting: Setting,
    *,
    excess: float,
    kappa: float | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
) -> dict[str, float]:
    """Lower bounds on the gradients that unlearning to ``excess`` takes: one for each row.

    Row ``none`` asks for no guarantee. Row ``G`` asks for every ``(epsilon, delta)`` that Gaussian
    noise of level ``kappa`` earns, and rows ``A`` and ``B`` for the one pair given. They hold under
    either definition of unlearning, for the worst loss of the linear family, and so for the
    regularised losses and for the whole class. Under Definition 1, row ``G`` needs one reference
    for every epsilon. See :doc:`/book/dimension`.

    >>> setting = Setting(lipschitz=4, mu=2, dim=650, forget_fraction=0.01)
    >>> found = dimension_bound(setting, excess=1e-3, epsilon=1, delta=1e-5)
    >>> {row: int(steps) for row, steps in found.items()}
    {'none': 0, 'A': 712, 'B': 715}
    """
    target = float(in_units_of_e0(setting, excess))
    binding = rows(setting, kappa=kappa, epsilon=epsilon, delta=delta)
    return {name: row.steps(target) for name, row in binding.items()}
