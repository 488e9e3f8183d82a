"""The paper's Algorithm 2 on a network, and its control."""

import numpy as np
import torch
from torch import nn

from forgetlib.deep.methods.request import Request
from forgetlib.errors import (
    require_nonnegative,
)


def noise_fine_tune(request: Request, *, rate: float, noise: float) -> nn.Module:
    """Add Gaussian noise of standard deviation ``noise`` to every weight, then fine-tune."""
    return request.fit(add_noise(request.original(), noise, request.rng), rate=rate)


def noise_control(request: Request, *, rate: float, noise: float) -> nn.Module:
    """Noise and fine-tune from random weights: what is left when the original is no help."""
    return request.fit(add_noise(request.untrained(), noise, request.rng), rate=rate)


@torch.no_grad()
def add_noise(model: nn.Module, noise: float, rng: np.random.Generator) -> nn.Module:
    """Add independent Gaussian noise to every trainable weight, in place."""
    require_nonnegative(noise=noise)
    for weights in model.parameters():
        if weights.requires_grad:
            weights.add_(torch.as_tensor(rng.normal(0, noise, tuple(weights.shape))).to(weights))
    return model
