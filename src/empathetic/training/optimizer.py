"""Muon for the hidden matrices and AdamW for the rest, as one optimizer."""

from typing import Any

import torch
from torch import nn
from torch.optim import AdamW, Muon, Optimizer
from transformers import TrainingArguments

from .arguments import has_fast_bf16

SMALLEST_SIDE = 64  # a narrower matrix is a classifier or an adapter, which orthogonal steps don't suit


class Fp32Muon(Muon):
    """The stock step orthogonalises in bf16, which a CPU that lacks it multiplies over twenty times more slowly."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            (a, b, c), momentum = group["ns_coefficients"], group["momentum"]
            for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
                mean = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
                update = matrix.grad.lerp(mean.lerp_(matrix.grad, 1 - momentum), momentum)
                is_tall = len(matrix) > matrix.shape[1]
                wide = (update.T if is_tall else update) / update.norm().clamp(min=group["eps"])
                for _ in range(group["ns_steps"]):
                    gram = wide @ wide.T
                    wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
                rate = group["lr"] * 0.2 * max(matrix.shape) ** 0.5  # "match_rms_adamw"
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(wide.T if is_tall else wide, alpha=rate)


class MuonAndAdamW(Optimizer):
    def __init__(self, model: nn.Module, args: TrainingArguments) -> None:
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        tables = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
        hidden = [p for p in trained if p.ndim == 2 and min(p.shape) >= SMALLEST_SIDE and p not in tables]
        rest = [p for p in trained if not any(p is matrix for matrix in hidden)]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in rest if p.ndim > 1], "weight_decay": args.weight_decay},
            {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
        ]
        betas = (args.adam_beta1, args.adam_beta2)
        self.parts: list[Optimizer] = [AdamW(groups, args.learning_rate, betas, args.adam_epsilon, fused=True)]
        if hidden:
            kind = Muon if has_fast_bf16(args.use_cpu) else Fp32Muon
            self.parts.append(kind(hidden, args.learning_rate, args.weight_decay, adjust_lr_fn="match_rms_adamw"))
        super().__init__([group for part in self.parts for group in part.param_groups], {})

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        # Loading a checkpoint replaces the groups and the state, so the parts are handed them at each step.
        for part, groups in zip(self.parts, (self.param_groups[:2], self.param_groups[2:])):
            part.param_groups, part.state = groups, self.state
            part.step()
