"""The cost of a run, counted by watching its networks, so that no method reports its own."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from torch import Tensor, nn

from forgetlib.deep.methods.operations import OperationCounter, Prices

FORWARD_COST = 1 / 3


@dataclass
class Ledger:
    """Examples that passed through the watched networks, with and without a gradient.

    Watching sees only ordinary calls. With ``prices``, :meth:`counting` also charges the arithmetic
    that those calls do not explain.
    """

    gradients: int = 0
    forwards: int = 0
    operations: float = 0.0
    prices: Prices | None = None

    @property
    def cost(self) -> float:
        """The total in per-example gradients; three examples without a gradient cost one."""
        watched = self.gradients + FORWARD_COST * self.forwards
        if self.prices is None:
            return watched
        explained = self.gradients * self.prices.gradient + self.forwards * self.prices.forward
        if self.operations <= 1.01 * explained:
            return watched
        return watched + (self.operations - explained) / self.prices.gradient

    def counting(self) -> AbstractContextManager[object]:
        """Count the arithmetic in this block, if there are prices. That slows small networks."""

        def add(operations: float) -> None:
            self.operations += operations

        return OperationCounter(add) if self.prices else nullcontext()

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
        before = self.gradients, self.forwards, self.operations
        yield
        self.gradients, self.forwards, self.operations = before


def stored_bytes(model: nn.Module) -> int:
    """The size of one checkpoint."""
    return sum(tensor.numel() * tensor.element_size() for tensor in model.state_dict().values())
