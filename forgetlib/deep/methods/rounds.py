"""Rounds of a forget pass and a retain pass, cut to fit a budget."""

from collections.abc import Callable, Iterator
from itertools import islice

from torch import Tensor

from forgetlib.deep.methods.request import Request, spendable
from forgetlib.deep.methods.training import Examples, affordable_steps

Loss = Callable[[Examples], Tensor]
FORGET_SHARE = 1 / 6  # the most that passes over the forget set may take of a budget


def alternate(
    request: Request,
    on_forget: Loss,
    on_retain: Loss,
    *,
    rounds: int,
    forget_rounds: int,
    example_cost: float,
    forget_steps: int | None = None,
    between_rounds: Callable[[], None] = lambda: None,
) -> tuple[Iterator[Tensor], int]:
    """The losses of rounds of a forget pass and a retain pass, and how many there are.

    A forget pass is whole if the budget allows, and is cut into ``forget_steps`` batches, by
    default of about the usual size. The retain passes share what is left.
    """
    retain_size = min(request.recipe.batch_size, len(request.retain))
    examples = spendable(request) / example_cost
    one_pass = min(len(request.forget), FORGET_SHARE * examples / forget_rounds)
    forget_steps = forget_steps or max(1, round(one_pass / retain_size))
    forget_size = max(2, int(one_pass // forget_steps))
    left = examples - forget_rounds * forget_steps * forget_size
    retain_steps = max(rounds, affordable_steps(left, retain_size))
    forget = request.forget.batches(forget_size, request.rng)
    retain = request.retain.batches(retain_size, request.rng)

    def losses() -> Iterator[Tensor]:
        for index in range(rounds):
            if index:
                between_rounds()
            if index < forget_rounds:
                yield from map(on_forget, islice(forget, forget_steps))
            yield from map(on_retain, islice(retain, (retain_steps + index) // rounds))

    return losses(), forget_rounds * forget_steps + retain_steps
