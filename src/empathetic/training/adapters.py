"""LoRA on EmpHi's backbone. `peft` is needed to train one, and not to load it."""

import copy
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers.utils import SAFE_WEIGHTS_NAME
lazy from peft import LoraConfig, inject_adapter_in_model

from ..models.companions import remote_code_fields
from ..models.loading import LORA_A, merge_adapter, weights_digest

SCALE = 2.0


def has_adapter(model: Any) -> bool:
    return any(name.endswith(LORA_A) for name, _ in model.named_parameters())


def with_adapter(model: Any, rank: int, bf16: bool) -> Any:
    """A copy of `model` to train, whose backbone is frozen under an adapter."""
    adapted = copy.deepcopy(model)
    backbone = adapted.network.backbone
    if weights_digest(backbone) == model.record.get("backbone_sha256"):  # as on the Hub, so it need not be saved
        adapted.config.adapter = {"scale": SCALE, "backbone_sha256": model.record["backbone_sha256"]}
    if bf16:  # or else autocast converts each frozen matrix at every step
        backbone.to(torch.bfloat16)
        if not torch.cuda.is_available():  # whose backward pass in bf16 is four times as fast as the fused kernel's
            backbone.set_attn_implementation("eager")
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=int(SCALE * rank), target_modules="all-linear"), backbone)
    for module in backbone.modules():
        if hasattr(module, "cast_input_dtype_enabled"):
            module.cast_input_dtype_enabled = False
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()
    return adapted


def trained_weights(adapted: Any) -> dict[str, Tensor]:
    return {name: value.detach().cpu() for name, value in adapted.named_parameters() if value.requires_grad}


def save_trained(adapted: Any, folder: Path, dtype: torch.dtype = torch.float32) -> None:
    """Writes the adapter and EmpHi's own parts, with the config that says what they go on."""
    adapted.config.update(remote_code_fields(adapted.config.model_type) | {"dtype": "float32"})
    adapted.config.save_pretrained(folder)
    adapted.generation_config.save_pretrained(folder)
    weights = {name: value.to(dtype) for name, value in trained_weights(adapted).items()}
    save_file(weights, folder / SAFE_WEIGHTS_NAME, {"format": "pt"})


def merge_into(model: Any, adapted: Any) -> None:
    """Gives `model` what its copy learnt, at the precision in which that is saved."""
    trained = {name: value.half() for name, value in trained_weights(adapted).items()}
    model.load_state_dict(merge_adapter(model.cpu().state_dict(), trained, SCALE))
