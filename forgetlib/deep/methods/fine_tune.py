"""Fine-tuning on the retain set."""

from torch import nn

from forgetlib.deep.methods.request import Request


def fine_tune(request: Request, *, rate: float) -> nn.Module:
    """Go on training the original, on the retain set."""
    return request.fit(request.original(), rate=rate)
