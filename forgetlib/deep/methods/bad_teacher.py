"""Bad-T: a student with an incompetent teacher for the forget set."""

import torch
from torch import Tensor, nn

from forgetlib.deep.methods.distillation import TAUGHT_COST, softened_divergence, teach
from forgetlib.deep.methods.request import Request, spendable
from forgetlib.deep.methods.training import (
    Examples,
    affordable_steps,
    descend,
    recalibrate,
    schedule,
)
from forgetlib.errors import (
    require_fraction,
    require_nonnegative,
    require_positive,
)


def bad_teacher(
    request: Request, *, rate: float, retain_share: float = 0.3, temperature: float = 1.0
) -> nn.Module:
    """Distil a random network on the forget set, else the original (Chundawat et al., 2023)."""
    require_nonnegative(rate=rate)
    require_fraction(retain_share=retain_share)
    require_positive(temperature=temperature)
    model, good, bad = request.original(), request.original(), request.untrained()
    kept = max(1, round(retain_share * len(request.retain)))
    sample = request.retain[request.rng.permutation(len(request.retain))[:kept]]
    inputs = torch.cat([request.forget.inputs, sample.inputs])
    # The pool's labels say which teacher to follow.
    forgotten = torch.arange(len(inputs), device=inputs.device) < len(request.forget)
    pool = Examples(inputs, forgotten, request.train.augment)

    def loss(batch: Examples) -> Tensor:
        logits = model(batch.inputs)
        taught = torch.empty_like(logits)
        for teacher, pupils in ((bad, batch.labels), (good, ~batch.labels)):
            if pupils.any():
                taught[pupils] = teach(teacher, batch.inputs[pupils])
        return softened_divergence(taught, logits, temperature)

    size = min(request.recipe.batch_size, len(pool))
    steps = affordable_steps(spendable(request), TAUGHT_COST * size)
    losses = map(loss, pool.batches(size, request.rng))
    descend(model, torch.optim.Adam(model.parameters(), rate), losses, schedule(steps))
    return recalibrate(model, request.retain, request.rng)
