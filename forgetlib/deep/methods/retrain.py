"""Retraining from scratch: the baseline."""

from torch import nn

from forgetlib.deep.methods.request import Request


def retrain(request: Request, *, rate: float) -> nn.Module:
    """Train a new network on the retain set."""
    return request.fit(request.untrained(), rate=rate)
