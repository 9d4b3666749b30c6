"""EmpHi's own parts, which know nothing of the network beneath them, and the losses that both models use."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .context import Conditioning
from .labels import NO_LABEL

IMPOSSIBLE = -1e4  # a logit whose exponential is zero, but which gives no NaN when a whole row has it
LOGITS_AT_ONCE, WORDS_AT_ONCE = 2**23, 1024
# A CPU compiles a bf16 kernel for each new shape, which can cost more than the product. So training rounds sizes up.
ROW_STEP, TOKEN_STEP, POSITION_STEP = 16, 4, 64


def round_up(size: Any, step: int) -> Any:
    return -(-size // step) * step


class Dropout(nn.Module):
    """Dropout at several times the speed of `nn.Dropout` on a CPU, where drawing the mask is most of the cost."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, states: Tensor) -> Tensor:
        if not (self.training and self.share):
            return states
        if not states.is_cpu:
            return F.dropout(states, self.share)
        # One 64-bit draw decides four elements.
        draws = torch.empty((states.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = draws[: states.numel()].view(states.shape).to(states.dtype).ge_(round((self.share - 0.5) * 2**16))
        return states * kept.div_(1 - self.share)

    __call__ = forward  # no hooks: decoding passes through here many times a token


class FeedForward(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.inner, self.outer, self.dropout = nn.Linear(inputs, hidden), nn.Linear(hidden, outputs), Dropout(dropout)
        self.activation = torch.relu

    def forward(self, states: Tensor) -> Tensor:
        return self.outer(self.dropout(self.activation(self.inner(states))))


class Gates(nn.Module):
    """Equation 9, for the emotion's and the intent's embeddings side by side.

    It is one linear map of [word; surroundings], held in two parts so that the words' part can leave a time loop.
    """

    def __init__(self, word_size: int, surroundings_size: int, size: int) -> None:
        super().__init__()
        self.from_word = nn.Linear(word_size, size)
        self.from_surroundings = nn.Linear(surroundings_size, size, bias=False)

    def forward(self, embeddings: Tensor, word_part: Tensor, surroundings_part: Tensor) -> Tensor:
        return (word_part + surroundings_part).sigmoid() * embeddings


class Copying(NamedTuple):
    """Equation 10 at some positions: how much to copy, and what."""

    rate_logit: Tensor  # [positions, 1]; its sigmoid is the copy rate, alpha
    keyword_log_probs: Tensor  # [positions, keywords]
    keyword_ids: Tensor  # [positions, keywords]

    def scaled(self, strength: float) -> "Copying":
        """With the odds of copying multiplied by `strength`."""
        return self if strength == 1 else self._replace(rate_logit=self.rate_logit + math.log(strength))

    def mix(self, logits: Tensor) -> Tensor:
        """Log-probabilities over the vocabulary, from the generic words' logits."""
        log_probs = logits.log_softmax(-1, dtype=torch.float32) + F.logsigmoid(-self.rate_logit)
        keywords = log_probs.gather(-1, self.keyword_ids).logaddexp(self.copied())
        in_place = not log_probs.requires_grad
        return (log_probs.scatter_ if in_place else log_probs.scatter)(-1, self.keyword_ids, keywords)

    def mix_at(self, targets: Tensor, generic_log_probs: Tensor) -> Tensor:
        """The same at one target a position, which spares training several passes over the vocabulary."""
        copied = self.copied().masked_fill(self.keyword_ids != targets[:, None], IMPOSSIBLE).amax(-1)
        return (generic_log_probs + F.logsigmoid(-self.rate_logit[:, 0])).logaddexp(copied)

    def copied(self) -> Tensor:
        return self.keyword_log_probs + F.logsigmoid(self.rate_logit)


class KeywordCopy(nn.Module):
    """Equation 10's copy rate, and its softmax over one intent's keywords."""

    def __init__(self, hidden_size: int, keyword_ids: list[list[int]], pad_token_id: int) -> None:
        super().__init__()
        self.width = max(map(len, keyword_ids))
        self.table = [ids + [pad_token_id] * (self.width - len(ids)) for ids in keyword_ids]
        self.pad_token_id = pad_token_id
        self.copy_rate = nn.Linear(hidden_size, 1)
        self.keyword_scores = nn.Linear(hidden_size, len(keyword_ids) * self.width)

    def condition(self, intent: Tensor) -> Conditioning:
        ids = torch.tensor([self.table[index] for index in intent.tolist()], device=intent.device)
        return {
            "keyword_ids": ids,
            "keyword_slots": intent[:, None] * self.width + torch.arange(self.width, device=intent.device),
            "keyword_bias": (ids == self.pad_token_id) * IMPOSSIBLE,
        }

    def forward(self, states: Tensor, conditioning: Conditioning, rows: Tensor | None = None) -> Copying:
        """`states` is [positions, hidden], and `rows` gives each one's row in the batch if it is not its own."""
        ids, slots, bias = conditioning["keyword_ids"], conditioning["keyword_slots"], conditioning["keyword_bias"]
        if rows is not None:
            ids, slots, bias = ids[rows], slots[rows], bias[rows]
        scores = self.keyword_scores(states).gather(1, slots) + bias
        # An intent with no keywords has padding in its first slot, and so never copies.
        return Copying(self.copy_rate(states) + bias[:, :1], scores.log_softmax(-1), ids)


def log_probs_by_blocks(head: nn.Linear, states: Tensor, targets: Tensor) -> Tensor:
    """A block of the vocabulary at a time: in fp32, a CPU multiplies by a large one at little over half speed."""
    bias = states.new_zeros(head.out_features) if head.bias is None else head.bias
    blocks = zip(head.weight.split(WORDS_AT_ONCE), bias.split(WORDS_AT_ONCE))
    total = torch.stack([F.linear(states, *block).logsumexp(1) for block in blocks]).logsumexp(0)
    return (states * F.embedding(targets, head.weight)).sum(1) + bias.gather(0, targets) - total


def target_log_probs(head: nn.Module, states: Tensor, targets: Tensor) -> Tensor:
    """log softmax(head(state))[target] for each state, a few rows at a time so that the logits stay in the cache."""
    is_fp32_on_cpu = states.is_cpu and states.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if head.training and type(head) is nn.Linear and is_fp32_on_cpu:
        return log_probs_by_blocks(head, states, targets)
    count, rows = len(targets), round_up(1 + LOGITS_AT_ONCE // head.get_parameter("weight").shape[0], 4 * POSITION_STEP)
    spare = round_up(count, POSITION_STEP) - count if head.training else 0
    states, targets = F.pad(states, (0, 0, 0, spare)), F.pad(targets, (0, spare))
    dtype = None if head.training else torch.float32  # a gradient bears bf16; a reported perplexity does not
    parts = [
        head(part).log_softmax(-1, dtype=dtype).gather(1, wanted[:, None])
        for part, wanted in zip(states.split(rows), targets.split(rows))
    ]
    return torch.cat(parts)[:count, 0].float()


def as_distribution(labels: Tensor, classes: int) -> Tensor:
    """Ids, with -100 for none, as rows of probabilities, with zeros for none. Such rows pass as they are."""
    if labels.is_floating_point():
        return labels.float()
    return F.one_hot(labels.clamp(min=0), classes).float() * (labels != NO_LABEL)[:, None]


def label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """KL(labels ‖ softmax(logits)) over the rows that have a label. For ids, that is the cross-entropy."""
    target = as_distribution(labels, logits.shape[-1])
    return F.kl_div(logits.float().log_softmax(-1), target, reduction="sum") / target.sum().clamp(min=1)
