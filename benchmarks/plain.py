"""EmpHi as research code is written: transcribed from the paper, with nothing hoisted, sorted or skipped."""

import re
import zlib
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

WORDS, SIZE, STEPS, INTENTS, EMOTIONS, KEYWORDS = 18_573, 300, 32, 9, 32, 30


def word_ids(texts: Sequence[str], limit: int | None = None) -> Tensor:
    rows = [
        [2 + zlib.crc32(word.encode()) % (WORDS - 2) for word in re.findall(r"\w+|\S", text.lower())] for text in texts
    ]
    return pad_sequence([torch.tensor([*row, 1][:limit]) for row in rows], batch_first=True)


def context_ids(examples: Sequence[dict[str, Any]]) -> Tensor:
    return word_ids([" ".join(turn["content"] for turn in row["messages"]) for row in examples])


class Plain(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.intents, self.emotions = (nn.Embedding(count, SIZE) for count in (WORDS, INTENTS, EMOTIONS))
        self.encoder = nn.GRU(SIZE, SIZE, 2, batch_first=True, bidirectional=True)
        self.decoder = nn.GRU(4 * SIZE, SIZE, 2, batch_first=True)
        self.prior, self.classifier = (
            nn.Sequential(nn.Linear(SIZE, SIZE), nn.ReLU(), nn.Linear(SIZE, count)) for count in (INTENTS, EMOTIONS)
        )
        self.intent_gate, self.emotion_gate = nn.Linear(3 * SIZE, SIZE), nn.Linear(3 * SIZE, SIZE)
        self.copy_rate, self.copy_scores = nn.Linear(SIZE, 1), nn.Linear(SIZE, KEYWORDS)
        self.keywords = torch.randint(WORDS, (INTENTS, KEYWORDS))
        nn.init.normal_(self.words.weight, std=0.1)

    def forward(self, context: Tensor, steps: int = STEPS, reply: Tensor | None = None) -> Tensor:
        """The greedy reply; or given the `reply`, the loss. The labels are arbitrary, which costs the same."""
        packed = pack_padded_sequence(self.words(context), (context > 0).sum(1), batch_first=True, enforce_sorted=False)
        outputs, state = self.encoder(packed)
        memory = pad_packed_sequence(outputs, batch_first=True)[0].unflatten(2, (2, SIZE)).mean(2)
        state = state.unflatten(0, (2, 2)).mean(1)
        prior, feelings = self.prior(state[-1]), self.classifier(state[-1])
        intent, token, written = prior.softmax(1).multinomial(1)[:, 0], torch.ones(len(context), dtype=torch.long), []
        emotion, keywords = feelings.softmax(1) @ self.emotions.weight, self.keywords[intent]
        loss = (F.cross_entropy(prior, intent) + F.cross_entropy(feelings, intent)) / 2
        for step in range(steps):
            scores = (memory @ state[-1][..., None])[..., 0].masked_fill(context == 0, -torch.inf)
            word, attended = self.words(token), (scores.softmax(1)[:, None] @ memory)[:, 0]
            seen = torch.cat([word, attended, state[-1]], 1)
            gated = [
                self.emotion_gate(seen).sigmoid() * emotion,
                self.intent_gate(seen).sigmoid() * self.intents(intent),
            ]
            _, state = self.decoder(torch.cat([word, attended, *gated], 1)[:, None], state)
            rate, generic = self.copy_rate(state[-1]).sigmoid(), (state[-1] @ self.words.weight.T).softmax(1)
            mixed = ((1 - rate) * generic).scatter_add(1, keywords, rate * self.copy_scores(state[-1]).softmax(1))
            token = mixed.argmax(1) if reply is None else reply[:, step]
            written.append(token)
            if reply is not None:
                copied = F.binary_cross_entropy(rate[:, 0], (keywords == token[:, None]).any(1).float())
                loss = (
                    loss
                    + (F.nll_loss((mixed + 1e-12).log(), token, ignore_index=0, reduction="sum") / len(token) + copied)
                    / steps
                )
        return torch.stack(written, 1) if reply is None else loss
