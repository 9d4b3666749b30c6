"""Muon for the hidden matrices and AdamW for the rest, as one optimizer."""

from typing import Any

from torch import nn
from torch.optim import AdamW, Muon, Optimizer
from transformers import TrainingArguments

SMALLEST_SIDE = 64  # a narrower matrix is a classifier or an adapter, which orthogonal steps don't suit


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
            self.parts.append(Muon(hidden, args.learning_rate, args.weight_decay, adjust_lr_fn="match_rms_adamw"))
        super().__init__([group for part in self.parts for group in part.param_groups], {})

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        # Loading a checkpoint replaces the groups and the state, so the parts are handed them at each step.
        for part, groups in zip(self.parts, (self.param_groups[:2], self.param_groups[2:])):
            part.param_groups, part.state = groups, self.state
            part.step()
