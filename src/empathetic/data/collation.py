"""Examples as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..models.context import conversation_ids
from ..models.labels import NO_LABEL, fold
from ..models.modeling_base import EmpatheticModel
from .conversations import Example

MAX_REPLY_TOKENS = 255  # a longer reply is cut there, and has no end token

type Encoded = dict[str, Any]


def one_hot(names: Sequence[str | None], known: Sequence[str]) -> Tensor:
    """[names, known]. A name that is missing, or is not among those known, has a row of zeros."""
    positions = {fold(name): index for index, name in enumerate(known)}
    indices = torch.tensor([positions.get(fold(name or ""), -1) for name in names])
    return (indices[:, None] == torch.arange(len(known))).float()


def encode_examples(
    examples: Sequence[Example], model: EmpatheticModel, tokenizer: PreTrainedTokenizerBase, **labels: Tensor
) -> list[Encoded]:
    """Rows for `Collator`. `emotion_labels` or `intent_labels`, as [examples, classes], replace the examples' own."""
    contexts = conversation_ids(tokenizer, [row["messages"] for row in examples], model.max_context_length)
    replies = tokenizer([row["reply"] for row in examples], add_special_tokens=False)["input_ids"]
    limit = min(MAX_REPLY_TOKENS, model.max_reply_length or MAX_REPLY_TOKENS)
    own = {"emotion_labels": one_hot([row.get("emotion") for row in examples], model.config.emotions)}
    if model.intents:
        own["intent_labels"] = one_hot([row.get("intent") for row in examples], model.intents)
    columns = {name: rows.tolist() for name, rows in (own | labels).items()}
    columns |= {"input_ids": contexts, "labels": [[*ids, model.config.eos_token_id][:limit] for ids in replies]}
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


@dataclass
class Collator:
    """Pads the rows of `encode_examples` into a batch for either model's `forward`."""

    pad_token_id: int

    def __call__(self, rows: Sequence[Encoded]) -> dict[str, Tensor]:
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        columns["attention_mask"] = [[1] * len(ids) for ids in columns["input_ids"]]
        for name, fill in (("input_ids", self.pad_token_id), ("attention_mask", 0), ("labels", NO_LABEL)):
            width = max(map(len, columns[name]))
            columns[name] = [ids + [fill] * (width - len(ids)) for ids in columns[name]]
        return {name: torch.tensor(values) for name, values in columns.items()}
