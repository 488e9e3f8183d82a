"""Doing nothing: the row that every other method must improve on."""

from torch import nn

from forgetlib.deep.methods.request import Request


def nothing(request: Request) -> nn.Module:
    """Release the original."""
    return request.original()
