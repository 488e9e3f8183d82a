"""The cost of a run, counted by watching its networks, so that no method reports its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from torch import Tensor, nn

FORWARD_COST = 1 / 3


@dataclass
class Ledger:
    """Examples that passed through the watched networks, with and without a gradient."""

    gradients: int = 0
    forwards: int = 0

    @property
    def cost(self) -> float:
        """The total in per-example gradients; three examples without a gradient cost one."""
        return self.gradients + FORWARD_COST * self.forwards

    def watch(self, model: nn.Module) -> nn.Module:
        """Charge every later call of ``model``, and of its deep copies, to this ledger."""

        # A closure, because deepcopy would give a bound method a ledger of its own.
        def charge(_model: nn.Module, _inputs: object, logits: Tensor) -> None:
            if logits.requires_grad:
                self.gradients += len(logits)
            else:
                self.forwards += len(logits)

        model.register_forward_hook(charge)
        return model

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave out work that was done before the request to forget arrived."""
        before = self.gradients, self.forwards
        yield
        self.gradients, self.forwards = before


def stored_bytes(model: nn.Module) -> int:
    """The size of one checkpoint."""
    return sum(tensor.numel() * tensor.element_size() for tensor in model.state_dict().values())
