"""Faster CPU inference at no loss: weights that fp16 holds exactly are multiplied straight from fp16."""

import copy
from itertools import chain
from typing import TypeVar

import torch
from torch import Tensor, nn

Model = TypeVar("Model", bound=nn.Module)


class PackedLinear(nn.Module):
    """A linear map that reads half the bytes of `nn.Linear`. Inputs, sums and outputs stay in fp32."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.packed = torch.ops.quantized.linear_prepack_fp16(linear.weight, linear.bias)
        self.multiply = torch.ops.quantized.linear_dynamic_fp16.default

    def forward(self, inputs: Tensor) -> Tensor:
        return self.multiply(inputs, self.packed)

    # Decoding makes hundreds of these small calls for one reply, and the dispatch of hooks costs as much as they do.
    __call__ = forward


def is_fp16_exact(weight: Tensor) -> bool:
    return all(torch.equal(rows, rows.half().to(rows.dtype)) for rows in weight.split(2048))


def round_to_fp16(model: Model) -> Model:
    """Rounds the weights in place to the values that an fp16 file would hold, keeping their type."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(parameter.half())
    return model


def packed(model: Model) -> Model:
    """A twin of `model` for inference, which shares its tensors. It does not follow later changes to them."""
    twin = copy.deepcopy(model, {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())}).eval()
    if torch.backends.quantized.engine not in ("x86", "fbgemm"):
        return twin
    for parent in list(twin.modules()):
        for name, child in parent.named_children():
            if (
                type(child) is nn.Linear
                and child.weight.is_cpu
                and child.weight.dtype == torch.float32
                and is_fp16_exact(child.weight)
            ):
                setattr(parent, name, PackedLinear(child))
    return twin
