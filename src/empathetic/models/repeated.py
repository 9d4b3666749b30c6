"""Products that each step of a time loop takes with the same matrix.

Autograd would form that matrix's gradient at every step and add them up, which is a third of a GRU's training time.
Here the steps only note their inputs and gradients, and one large product follows the loop.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

Notes = list[tuple[Tensor, Tensor]]


class Shared(torch.autograd.Function):
    """Passes the matrix on. Autograd comes back here only after all the steps that used it."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, bias: Tensor | None, notes: Notes) -> Tensor:
        ctx.notes, ctx.has_bias = notes, bias is not None
        ctx.set_materialize_grads(False)
        return matrix.view_as(matrix)

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor | None, ...]:
        if not ctx.notes:
            return None, None, None
        columns = list(zip(*ctx.notes))
        ctx.notes.clear()
        if columns[0][0].ndim == 3:  # a matrix for each row, and rows leave the batch as they end
            inputs, gradients = (pad_sequence([step[:, 0] for step in steps]) for steps in columns)
            return inputs.mT @ gradients, None, None
        inputs, gradients = map(torch.cat, columns)
        return (gradients.T @ inputs).T, gradients.sum(0) if ctx.has_bias else None, None


class Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, matrix: Tensor, bias: Tensor | None, notes: Notes) -> Tensor:
        matrix, ctx.notes = matrix[: len(inputs)] if matrix.ndim == 3 else matrix, notes
        ctx.save_for_backward(inputs, matrix)
        with torch.autocast(inputs.device.type, enabled=False):
            return inputs @ matrix if bias is None else torch.addmm(bias, inputs, matrix)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, matrix = ctx.saved_tensors
        ctx.notes.append((inputs.detach(), gradient))
        return gradient @ matrix.mT, None, None, None


def repeated_product(matrix: Tensor, bias: Tensor | None = None) -> Callable[[Tensor], Tensor]:
    """[rows, in] @ [in, out] + bias; or [rows, 1, in] @ the first rows of [batch, in, out]."""
    notes: Notes = []
    shared, constant = Shared.apply(matrix, bias, notes), None if bias is None else bias.detach()
    return lambda inputs: Step.apply(inputs.to(matrix.dtype), shared, constant, notes)


def repeated_linear(linear: Any) -> Callable[[Tensor], Tensor]:
    if not torch.is_grad_enabled() or type(linear) is not nn.Linear:
        return linear
    device = linear.weight.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else linear.weight.dtype
    return repeated_product(linear.weight.to(dtype).T, None if linear.bias is None else linear.bias.to(dtype))


def repeated_attention(memory: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
    """Dot-product attention over `memory`, for the states of its first rows."""

    def attend(states: Tensor) -> Tensor:
        keys, mask = (memory, bias) if len(states) == len(memory) else (memory[: len(states)], bias[: len(states)])
        return torch.bmm(torch.baddbmm(mask, states[:, None], keys.mT).softmax(-1), keys)[:, 0]

    if not memory.requires_grad:
        return attend
    wide = memory.to(torch.promote_types(memory.dtype, torch.float32))  # products of one row are slower in bf16
    score, mix = repeated_product(wide.mT), repeated_product(wide)
    return lambda states: mix((score(states[:, None]) + bias[: len(states)]).softmax(-1))[:, 0].to(states.dtype)
