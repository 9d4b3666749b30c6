"""What loading needs beyond the stock loader: a backbone from the Hub, and an adapter merged into it."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForSeq2SeqLM, PreTrainedModel
from transformers.utils import logging
from transformers.utils.hub import resolve_revision

LORA_A, LORA_B = ".lora_A.default.weight", ".lora_B.default.weight"  # as peft names them


@contextmanager
def quiet() -> Iterator[None]:
    """Hides transformers' load report, for callers that check the loaded keys themselves."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity(max(verbosity, logging.ERROR))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def current_commit(name: str) -> str | None:
    """The commit that a Hub id stands for today; None for a folder."""
    return getattr(resolve_revision(name), "resolved", None)


def weights_digest(model: nn.Module) -> str:
    """Depends on the values alone, so it survives a release of transformers that renames or reorders them."""
    arrays = (parameter.detach().float().cpu().contiguous().numpy() for parameter in model.parameters())
    return hashlib.sha256(b"".join(sorted({hashlib.sha256(array).digest() for array in arrays}))).hexdigest()


def load_backbone(name: str, revision: str | None, **hub_options: Any) -> PreTrainedModel:
    try:
        return AutoModelForSeq2SeqLM.from_pretrained(
            name, revision=revision, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, **hub_options
        )
    except OSError as error:
        command = f"hf download {name}" + (f" --revision {revision}" if revision else "")
        raise OSError(
            f"The backbone {name} is not cached, and could not be downloaded. With a network, run `{command}`. "
            f"The model `emphi` works offline. ({str(error).splitlines()[0]})"
        ) from error


def merge_adapter(frozen: Mapping[str, Tensor], trained: Mapping[str, Tensor], scale: float) -> dict[str, Tensor]:
    """The whole model's weights, each low-rank pair added to the matrix that it adapts.

    They are rounded to fp16's values: that is the model which is scored, and which `packed` runs from half the bytes.
    """
    weights = dict(frozen)
    for key, value in trained.items():
        if key.endswith(LORA_A):
            module = key.removesuffix(LORA_A)
            if module + LORA_B not in trained:
                raise OSError(f"The adapter lacks the weight {module + LORA_B}.")
            update = trained[module + LORA_B].float() @ value.float()
            weights[f"{module}.weight"] = update.mul_(scale).add_(frozen[f"{module}.weight"])
        elif not key.endswith(LORA_B):
            weights[key] = value.float()
    for value in {value.data_ptr(): value for value in weights.values()}.values():
        value.copy_(value.half())
    return weights


def adapted_weights(config: Any, trained: Mapping[str, Tensor], hub_options: dict[str, Any]) -> dict[str, Tensor]:
    """The weights of a model whose checkpoint holds only what was trained."""
    backbone = load_backbone(config.backbone, config.backbone_revision, **hub_options)
    if weights_digest(backbone) != config.adapter["backbone_sha256"]:
        raise OSError(f"This adapter was trained on other weights than those that {config.backbone} holds here.")
    adapted = {key.removesuffix(LORA_A) for key in trained if key.endswith(LORA_A)}
    for name, module in backbone.named_modules(prefix="network.backbone"):
        if isinstance(module, nn.Linear) and module is not backbone.get_output_embeddings() and name not in adapted:
            raise OSError(f"The adapter lacks the weight {name + LORA_A}.")
    return merge_adapter(backbone.state_dict(prefix="network.backbone."), trained, config.adapter["scale"])


def weights_checksum(model: nn.Module) -> float:
    """Enough to tell that training has moved the weights, and quick enough to take at every load."""
    rows = (rows for parameter in model.parameters() for rows in parameter.detach().flatten().split(2**18))
    return sum(float(part.cpu().double().square().sum()) for part in rows)
