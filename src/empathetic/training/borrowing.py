"""Replies borrowed from other conversations, which teach EmpHi to follow an intent where people seldom choose it.

In the corpus the situation nearly gives the intent away: people console after bad news and encourage after good. A
model that understands the situation so learns to ignore the difference between those two intents.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..data.collation import Encoded
from ..models.labels import NO_LABEL

CONFIDENCE = 0.8  # in a reply's intent, below which it is not lent
PLAINEST_SHARE = 0.3  # of an intent's replies are short enough to lend, and of those as many have common enough words
SMOOTHING = 0.1  # added to each count of a token under an emotion


class ReplyLender:
    """Draws an intent, a rare one more often, and then a plainly worded reply of it that suits the emotion."""

    def __init__(self, rows: Sequence[Encoded], vocab_size: int) -> None:
        replies = [torch.tensor(row["labels"]) for row in rows]
        tokens, lengths = torch.cat(replies), torch.tensor([len(reply) for reply in replies])
        owners = torch.arange(len(rows)).repeat_interleave(lengths)
        confidence, intents = torch.tensor([row["intent_labels"] for row in rows]).max(1)
        emotions = torch.tensor([row["emotion_labels"] for row in rows])

        rarest = torch.segment_reduce(tokens.bincount()[tokens].float(), "min", lengths=lengths)
        is_clear = confidence >= CONFIDENCE
        self.intents = intents[is_clear].unique()
        self.intent_weights = 1 / intents[is_clear].bincount()[self.intents]

        # Naive Bayes gives each reply's fit to each emotion, so that bad news seldom borrows "Congratulations!".
        counts = torch.full((vocab_size, emotions.shape[1]), SMOOTHING).index_add(0, tokens, emotions[owners])
        evidence = (counts / counts.sum(0)).log()
        fit = torch.zeros_like(emotions).index_add(0, owners, evidence[tokens]).softmax(1)
        # A closer fit than chance only shows a particular topic, so it gains nothing.
        fit = fit.clamp(max=1 / fit.shape[1])
        self.pools: list[tuple[list[Tensor], Tensor]] = []  # each intent's replies, and their fit
        for intent in self.intents:
            own = (is_clear & (intents == intent)).nonzero()[:, 0]
            short = own[lengths[own] <= lengths[own].float().quantile(PLAINEST_SHARE)]
            plain = short[rarest[short] >= rarest[short].quantile(1 - PLAINEST_SHARE)]
            self.pools.append(([replies[row] for row in plain], fit[plain]))

    def __call__(self, emotion_labels: Tensor) -> dict[str, Tensor]:
        """EmpHi's `borrowed_labels` and `borrowed_intents`, for contexts with these [contexts, emotions]."""
        if not self.pools:  # no reply has a clear intent
            return {}
        drawn = self.intent_weights.multinomial(len(emotion_labels), replacement=True)
        chosen = []
        for pool, emotion in zip(drawn.tolist(), emotion_labels.cpu()):
            replies, fit = self.pools[pool]
            chosen.append(replies[int((fit @ emotion + 1e-9).multinomial(1))])  # all alike, with no emotion
        labels = pad_sequence(chosen, batch_first=True, padding_value=NO_LABEL)
        return {"borrowed_labels": labels, "borrowed_intents": self.intents[drawn]}
