"""NegGrad+: descent on the retain set, with some ascent on the forget set."""

from torch import nn

from forgetlib.deep.methods.request import Request, spendable
from forgetlib.deep.methods.training import (
    affordable_steps,
    classification_loss,
    descend,
    recalibrate,
    schedule,
    sgd,
)
from forgetlib.errors import (
    require_fraction,
)

FORGET_BATCH = 32


def neggrad_plus(request: Request, *, rate: float, beta: float) -> nn.Module:
    """Minimise ``beta CE(retain) - (1 - beta) CE(forget)`` (Kurmanji et al., 2023)."""
    require_fraction(beta=beta)
    model = request.original()
    retain_size = min(request.recipe.batch_size, len(request.retain))
    forget_size = min(FORGET_BATCH, len(request.forget))
    pairs = zip(
        request.retain.batches(retain_size, request.rng),
        request.forget.batches(forget_size, request.rng),
        strict=True,
    )
    losses = (
        beta * classification_loss(model, retain) - (1 - beta) * classification_loss(model, forget)
        for retain, forget in pairs
    )
    steps = affordable_steps(spendable(request), retain_size + forget_size)
    descend(model, sgd(model, rate, request.recipe), losses, schedule(steps))
    return recalibrate(model, request.retain, request.rng)
