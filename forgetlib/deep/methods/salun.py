"""SalUn: random labels, learnt by the salient weights alone."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from forgetlib.deep.methods.request import Request
from forgetlib.deep.methods.rounds import alternate
from forgetlib.deep.methods.training import (
    Examples,
    classification_loss,
    descend,
    recalibrate,
    schedule,
    sgd,
)
from forgetlib.errors import (
    require_count,
    require_fraction,
)


def salun(request: Request, *, rate: float, share: float = 0.5, rounds: int = 5) -> nn.Module:
    """Train the salient weights alone, with random labels on the forget set (Fan et al., 2024)."""
    require_fraction(share=share)
    require_count(1, rounds=rounds)
    model = request.original()
    masks = saliency_masks(model, request.forget, share)
    anchors = [weights.detach().clone() for weights in model.parameters()]

    # Masking the gradient is not enough: weight decay and momentum would move the other weights.
    @torch.no_grad()
    def restore(*_: object) -> None:
        for weights, mask, anchor in zip(model.parameters(), masks, anchors, strict=True):
            weights.copy_(torch.where(mask, weights, anchor))

    def confuse(batch: Examples) -> Tensor:
        logits = model(batch.inputs)
        labels = request.rng.integers(logits.shape[1], size=len(batch))
        return cross_entropy(logits, torch.as_tensor(labels, device=logits.device))

    def repair(batch: Examples) -> Tensor:
        return classification_loss(model, batch)

    optimiser = sgd(model, rate, request.recipe)
    optimiser.register_step_post_hook(restore)
    losses, steps = alternate(
        request, confuse, repair, rounds=rounds, forget_rounds=rounds, example_cost=1.0
    )
    descend(model, optimiser, losses, schedule(steps))
    return recalibrate(model, request.retain, request.rng)


def saliency_masks(model: nn.Module, forget: Examples, share: float) -> list[Tensor]:
    """Mark the ``share`` of the weights with the largest absolute summed forget gradient."""
    model.eval().zero_grad()
    for chunk in forget.chunks():
        torch.autograd.backward(len(chunk) * classification_loss(model, chunk))
    gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in model.parameters()]
    saliency = torch.cat([gradient.abs().flatten() for gradient in gradients])
    chosen = torch.zeros_like(saliency, dtype=torch.bool)
    chosen[saliency.topk(round(share * len(saliency))).indices] = True
    pieces = torch.split(chosen, [gradient.numel() for gradient in gradients])
    return [piece.view(like.shape) for piece, like in zip(pieces, gradients, strict=True)]
