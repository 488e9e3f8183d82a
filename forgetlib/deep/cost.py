"""The cost of a run, counted by watching its arithmetic, so that no method reports its own."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from threading import get_ident
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch._C import _dispatch_has_kernel_for_dispatch_key as has_kernel
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from forgetlib.errors import InputError


def _stored(tensor: Tensor) -> int:
    """How many numbers a tensor really holds, if it is sparse or expanded."""
    if tensor.layout != torch.strided:
        return (tensor._values() if tensor.is_sparse else tensor.values()).numel()
    return math.prod(n for n, step in zip(tensor.shape, tensor.stride(), strict=True) if step)


def _product(left: Tensor, right: Tensor, *_: object) -> float:
    columns = right.shape[-1] if right.dim() > 1 else 1
    sparse = (part for part in (left, right) if part.layout != torch.strided and part.numel())
    return 2.0 * left.numel() * columns * math.prod(_stored(part) / part.numel() for part in sparse)


def _factoring(matrix: Tensor, tall: float, square: float) -> float:
    """``tall * m * n**2 + square * n**3`` for each matrix, whose sides are m >= n."""
    n, m = sorted(matrix.shape[-2:])
    return matrix.shape[:-2].numel() * n**2 * (tall * m + square * n)


def _convolution_backward(gradient: Tensor, inputs: Tensor, weights: Tensor, *more: Any) -> float:
    transposed, wanted = more[4], more[7]
    positions = (inputs if transposed else gradient).numel() / len(weights)
    return 2.0 * positions * weights.numel() * sum(wanted[:2])


def _attention(query: Tensor, key: Tensor, value: Tensor, *_: object) -> float:
    return 2.0 * query.shape[:-1].numel() * key.shape[-2] * (query.shape[-1] + value.shape[-1])


def _recurrence(inputs: Tensor, weights: list[Tensor]) -> float:
    return 2.0 * inputs.shape[:-1].numel() * sum(matrix.numel() for matrix in weights)


# The leading terms of the usual counts, from the arguments x and the results y, where PyTorch has
# no formula or ignores sparsity or groups. A pattern is a name less its outer underscores.
_FORMULAS: dict[str, Callable[[Any, Any], float]] = {
    "v?dot|mv|b?mm|(int|hsp)_?mm|sparse_(sparse_matmul|mm_reduce_impl)": lambda x, y: _product(*x),
    "addmv|b?addb?mm|(sparse_|ssp)addmm|addmm_activation": lambda x, y: _product(*x[1:]),
    "sparse_sampled_addmm": lambda x, y: 2 * _stored(x[0]) * x[1].shape[-1],
    "convolution_backward": lambda x, y: _convolution_backward(*x),
    "addr": lambda x, y: 2 * y.numel(),
    "trilinear": lambda x, y: 2 * len(x[0]) * max(x[1], y, key=Tensor.dim).numel(),
    "[cp]dist_forward|euclidean_dist": lambda x, y: 3 * y.numel() * x[0].shape[-1],
    "[cp]dist_backward": lambda x, y: 3 * x[0].numel() * x[1].shape[-1],
    "fft_[cr]2[cr]": lambda x, y: 5 * y.numel() * sum(math.log2(y.shape[axis]) for axis in x[1]),
    "cholesky|linalg_(cholesky|ldl_factor)_ex": lambda x, y: _factoring(x[0], 0, 1 / 3),
    "linalg_(lu.*_ex|lu|(slog)?det)|cholesky_inverse": lambda x, y: _factoring(x[0], 1, -1 / 3),
    "linalg_inv_ex": lambda x, y: _factoring(x[0], 0, 2),
    "geqrf|linalg_householder_product": lambda x, y: _factoring(x[0], 2, -2 / 3),
    "linalg_qr": lambda x, y: _factoring(x[0], 2, -2 / 3) * (2 if y[0].numel() else 1),
    # While it is watched, PyTorch computes the vectors even if only the values are asked for.
    "linalg_eigh": lambda x, y: _factoring(x[0], 0, 9),
    "linalg_(svd|pinv|eig|eigvals|matrix_exp)": lambda x, y: _factoring(x[0], 6, 15),
    "linalg_solve_ex": lambda x, y: _factoring(x[0], 0, 2 / 3) + 2 * y[0].numel() * x[0].shape[-1],
    "linalg_lstsq": lambda x, y: _factoring(x[0], 2, -2 / 3) + 4 * x[1].numel() * x[0].shape[-1],
    "linalg_(lu|ldl)_solve|cholesky_solve": lambda x, y: 2 * y.numel() * y.shape[-2],
    "linalg_solve_triangular": lambda x, y: y.numel() * x[0].shape[-1],
    "scaled_dot_product_flash_attention_for_cpu": lambda x, y: _attention(*x),
    "scaled_dot_product_flash_attention_for_cpu_backward": lambda x, y: 2 * _attention(*x[1:]),
    "mkldnn_rnn_layer": lambda x, y: _recurrence(x[0], x[1:3]),
    "mkldnn_rnn_layer_backward": lambda x, y: 2 * _recurrence(x[0], x[1:3]),
    "cudnn_rnn": lambda x, y: _recurrence(x[0], x[1]),
    "cudnn_rnn_backward": lambda x, y: 2 * _recurrence(x[0], x[1]),
}
# A cheap operator's work is about the size of its tensors. Tags mark many, and words the others.
_CHEAP_TAGS = ("reduction", "pointwise", "core", "nondeterministic_seeded")
_CHEAP = (
    "norm|pool|loss|entropy|softmax|sigmoid|glu|relu|swish|embed|pad|upsample|grid|shuffle|2col|col2"
    "|foreach|fused|amp_|quantize|index|indices|scatter|gather|mask|put|take|unique|sort|topk|kth"
    "|median|mode|cum|sum|hist|count|bucket|isin|zero|ones|full|fill|eye|range|space|window|freq"
    "|repeat|roll|rot90|flip|tri[lu]$|diag|trace|close|^dist|complex|polar|divide|cross$|segment"
    "|unfold|sparse|dense|coalesce|nnz|unpack|errors|assert|_grad$|flatten"
)
_NEVER_CHEAP = "mm($|_)|matmul|conv(?!ert)|attention|(rnn|lstm|gru)(_mps|_backward|$)|linear($|_)"
_ONLY_MOVES = "copy(?!s)|clone|empty|^set$|cat$|stack|split|view|resize|scalar|^is_|pin_|record"


@cache
def _kind(function: Any) -> Callable[[Any, Any], float] | str:
    """An operator's formula or, if it has none here, a word for how it is counted."""
    if function.namespace != "aten":  # PyTorch's own primitives only work out shapes
        return "move" if re.match("prims?::(?!svd|fft)|profiler::", function.name()) else "unknown"
    packet, name = function.overloadpacket, function.overloadpacket.__name__.strip("_")
    # An operator's other forms, in place or backward, do not always carry its tags.
    plain = getattr(torch.ops.aten, name.removesuffix("_backward"), packet)
    tags = {tag.name for form in plain.overloads() for tag in getattr(plain, form).tags}
    if function.is_view or torch.Tag.inplace_view in function.tags:
        return "move"
    if "pointwise" not in tags and has_kernel(function.name(), "CompositeImplicitAutograd"):
        return "composite"  # in inference mode, linear and its like arrive whole
    for pattern, formula in _FORMULAS.items():
        if re.fullmatch(pattern, name):
            return formula
    if packet in flop_registry or re.search(_NEVER_CHEAP, name):
        return "registered" if packet in flop_registry else "unknown"
    if re.search(_ONLY_MOVES, name):
        return "move"
    by_name = "cheap" if re.search(_CHEAP, name) else "unknown"
    return next(filter(tags.__contains__, _CHEAP_TAGS), by_name)


class _Counter(TorchDispatchMode):
    """While it is entered, it charges each operator to a ledger, or refuses it."""

    supports_higher_order_operators = True  # so that they too are refused by name

    def __init__(self, ledger: "Ledger") -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._ledger, self.collating = ledger, False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs, kind, ledger = kwargs or {}, _kind(func), self._ledger
        if kind == "unknown":
            raise InputError(f"the operator {func.name()} has no known cost: do without it")
        if kind == "composite":
            with _Counter(ledger):
                return func.decompose(*args, **kwargs)
        result = func(*args, **kwargs)
        ledger.saw_work |= kind != "move"
        self.collating &= not (callable(kind) or kind == "registered")
        if (
            func is torch.ops.aten.lift_fresh.default
            and ledger.sent_to_numpy
            and not self.collating
            and result.dtype != torch.uint8  # the bytes of a checkpoint
        ):
            ledger.sizes_from_numpy |= {result.numel()} - {1}
        elif callable(kind):
            ledger.operations += kind(args, result)
        elif kind == "registered":
            ledger.operations += flop_registry[func.overloadpacket](*args, **kwargs, out_val=result)
        elif kind == "reduction":
            ledger.broadcasts_and_sums += _stored(args[0])
        elif kind == "pointwise" and isinstance(result, Tensor):
            size = _stored(result)
            if any(isinstance(part, Tensor) and 1 < _stored(part) < size for part in args):
                ledger.broadcasts_and_sums += size
        return result


@contextmanager
def uncounted(*, reading: bool = False) -> Iterator[None]:
    """Suspend every counter, which also spares each operator a call into Python.

    After ``reading`` examples, the arrays that come in before the next product are their batch.
    """
    with _disable_current_modes() as suspended:
        for counter in (mode for mode in suspended if isinstance(mode, _Counter)):
            counter.collating |= reading
        yield


@dataclass(frozen=True)
class Prices:
    """The arithmetic of one example: its forward pass alone, and its whole gradient."""

    forward: float
    gradient: float


def measure_prices(
    model: nn.Module, outputs: Callable[[nn.Module], Tensor], *, differentiable: bool = True
) -> Prices:
    """``outputs(model)`` must give a row for each of a few examples."""
    ledger = Ledger(prices=Prices(1.0, 1.0))  # its cost is then the arithmetic itself
    with ledger.counting(), torch.set_grad_enabled(differentiable):
        values = outputs(model)
        forward = ledger.cost
        if not ledger.operations:
            raise InputError(
                "the model's cost cannot be counted: it has no matrix product or convolution"
            )
        if values.requires_grad:
            values.backward(torch.ones_like(values))  # type: ignore[no-untyped-call]
    gradient = ledger.cost if ledger.cost > forward else 3 * forward
    return Prices(forward / len(values), gradient / len(values))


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
    stepping: float = 0.0
    """The optimiser's own work, in per-example gradients, where there are no prices."""
    broadcasts_and_sums: float = 0.0
    """A product may be written with these. They are charged if they exceed ``operations``."""
    saw_work: bool = False
    """Whether PyTorch did more than copy, even if at no cost, as when it adds noise."""
    sent_to_numpy: bool = False
    sizes_from_numpy: frozenset[int] = frozenset()
    """Those of the arrays that came in after some had left. Unseen work may lie between."""

    @property
    def cost(self) -> float:
        """The total in per-example gradients; three examples without a gradient cost one."""
        watched = self.gradients + FORWARD_COST * self.forwards
        if self.prices is None:
            return watched + self.stepping
        explained = self.gradients * self.prices.gradient + self.forwards * self.prices.forward
        counted = max(self.operations, self.broadcasts_and_sums)
        if counted <= 1.01 * explained:
            return watched
        return watched + (counted - explained) / self.prices.gradient

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Count the arithmetic in this block, if there are prices. That slows small networks."""
        if not self.prices:
            yield
            return

        def refuse_other_threads(module: nn.Module, _: object, caller: int = get_ident()) -> None:
            if get_ident() != caller and any(True for _ in module.parameters()):
                raise InputError("a network ran in another thread, where no cost can be seen")

        def noting_numpy(tensor: Tensor, **options: bool) -> Any:
            self.sent_to_numpy |= tensor.is_floating_point() and tensor.numel() > 1
            return torch._C.TensorBase.numpy(tensor, **options)

        # The fused path of a Transformer in evaluation would hide its products in one operator.
        fused = torch.backends.mha.get_fastpath_enabled()
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            watching_threads = register_module_forward_pre_hook(refuse_other_threads)
            with watching_threads, _Counter(self), patch.object(Tensor, "numpy", noting_numpy):
                yield
        finally:
            torch.backends.mha.set_fastpath_enabled(fused)

    def watch(self, model: nn.Module) -> nn.Module:
        """Charge every later call of ``model``, and of its deep copies, to this ledger."""

        # A closure, because deepcopy would give a bound method a ledger of its own.
        def charge(_model: nn.Module, _inputs: object, output: Any) -> None:
            parts = output if isinstance(output, Mapping) else getattr(output, "__dict__", {})
            leaves = tree_leaves([parts.get("logits"), output, list(parts.values())])
            rows = next((leaf for leaf in leaves if isinstance(leaf, Tensor) and leaf.dim()), None)
            if rows is None:
                raise InputError("the model must return a tensor with a row for each example")
            self.saw_work = True
            if rows.requires_grad:
                self.gradients += len(rows)
            else:
                self.forwards += len(rows)

        model.register_forward_hook(charge)
        return model

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave out work that was done before the request to forget arrived."""
        before = dict(vars(self))
        with uncounted():
            yield
        vars(self).update(before)


def stored_bytes(model: nn.Module) -> int:
    """The size of one checkpoint."""
    return sum(tensor.numel() * tensor.element_size() for tensor in model.state_dict().values())
