"""A conversation's tokens as an encoder needs them, and what the encoder makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase
from transformers.utils import ModelOutput

from .configuration_base import EmpatheticConfig
from .messages import Message

Conditioning = dict[str, Tensor]  # all that a decoder reads and that is the same at every step; batch first


@dataclass
class Context(ModelOutput):
    """What the encoder made of the conversations."""

    last_hidden_state: Tensor  # [batch, tokens, hidden]: what the decoder attends to
    mask: Tensor | None = None  # [batch, tokens]: true at real tokens, which come first
    input_ids: Tensor | None = None  # [batch, tokens]: the latest tokens, which are those that were read
    summary: Tensor | None = None  # [batch, hidden]
    state: Tensor | None = None  # [batch, layers, hidden]: starts a recurrent decoder
    emotion_logits: Tensor | None = None
    intent_logits: Tensor | None = None

    def select(self, rows: Tensor) -> "Context":
        return Context(**{name: tensor[rows] for name, tensor in self.items()})


def conversation_ids(
    tokenizer: PreTrainedTokenizerBase, conversations: Sequence[Sequence[Message]], limit: int
) -> list[list[int]]:
    """Each conversation's last `limit` tokens."""
    # A turn is at least two tokens, so earlier ones can't be among them.
    texts = tokenizer.apply_chat_template([turns[-limit // 2 :] for turns in conversations], tokenize=False)
    encoded = tokenizer(texts, add_special_tokens=False, return_attention_mask=False, verbose=False)
    return [ids[-limit:] for ids in encoded["input_ids"]]


def latest_tokens(input_ids: Tensor, mask: Tensor, limit: int, pad_token_id: int) -> tuple[Tensor, Tensor]:
    """Each row's last `limit` real tokens, padded on the right, wherever its padding was."""
    if mask.numel() and mask.all():
        return input_ids[:, -limit:], mask[:, -limit:]
    lengths = mask.sum(1, keepdim=True).clamp(max=limit)
    if not lengths.all():
        raise ValueError("An input has no tokens.")
    kept = mask & (mask.flip(1).cumsum(1).flip(1) <= limit)
    mask = torch.arange(int(lengths.max()), device=mask.device) < lengths
    return input_ids.new_full(mask.shape, pad_token_id).masked_scatter(mask, input_ids[kept]), mask


def speaker_ids(input_ids: Tensor, config: EmpatheticConfig) -> Tensor:
    """0 in the user's turns and 1 in the assistant's. A role's token ends its turn, so a cut turn keeps it."""
    is_assistant = input_ids == config.assistant_role_id
    is_end = is_assistant | (input_ids == config.user_role_id)
    last = input_ids.shape[1] - 1
    ends = torch.where(is_end, torch.arange(last + 1, device=input_ids.device), last)
    return is_assistant.gather(1, ends.flip(1).cummin(1).values.flip(1)).long()


def drop_words(input_ids: Tensor, share: float, config: EmpatheticConfig, blank: int) -> Tensor:
    """Replaces a random `share` of the tokens with `blank`, sparing the ends of turns."""
    if not share:
        return input_ids
    is_word = (input_ids != config.user_role_id) & (input_ids != config.assistant_role_id)
    return input_ids.masked_fill(is_word & (torch.rand(input_ids.shape, device=input_ids.device) < share), blank)
