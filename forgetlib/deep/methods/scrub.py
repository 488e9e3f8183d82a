"""SCRUB: a student that leaves its teacher on the forget set."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from forgetlib.deep.methods.distillation import TAUGHT_COST, softened_divergence, teach
from forgetlib.deep.methods.request import Request
from forgetlib.deep.methods.rounds import alternate
from forgetlib.deep.methods.training import (
    Examples,
    descend,
    recalibrate,
    schedule,
    sgd,
)
from forgetlib.errors import (
    require_count,
    require_nonnegative,
    require_positive,
)

# SCRUB's ascent is unbounded, so the rates that it survives depend on the length of a pass.
ASCENT_STEPS = 4


def scrub(
    request: Request,
    *,
    rate: float,
    alpha: float = 0.5,
    gamma: float = 1.0,
    temperature: float = 4.0,
    rounds: int = 5,
    ascent_rounds: int = 3,
) -> nn.Module:
    """Leave the original on the forget set and follow it elsewhere (Kurmanji et al., 2023)."""
    require_nonnegative(alpha=alpha, gamma=gamma)
    require_positive(temperature=temperature)
    require_count(1, ascent_rounds=ascent_rounds)
    require_count(ascent_rounds, rounds=rounds)
    model, teacher = request.original(), request.original()

    def ascent(batch: Examples) -> Tensor:
        return -softened_divergence(teach(teacher, batch.inputs), model(batch.inputs), temperature)

    def repair(batch: Examples) -> Tensor:
        logits = model(batch.inputs)
        divergence = softened_divergence(teach(teacher, batch.inputs), logits, temperature)
        return gamma * cross_entropy(logits, batch.labels) + alpha * divergence

    losses, steps = alternate(
        request,
        ascent,
        repair,
        rounds=rounds,
        forget_rounds=ascent_rounds,
        example_cost=TAUGHT_COST,
        forget_steps=ASCENT_STEPS,
    )
    descend(model, sgd(model, rate, request.recipe), losses, schedule(steps))
    return recalibrate(model, request.retain, request.rng)
