"""Metrics of what a model believes: the likelihood of the human reply, and the emotion."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.words import word_tokens
from ..models.labels import fold
from .metric import NUMBER, TEXT, Scores, Statistics, SummedMetric


class Perplexity(SummedMetric):
    """From each reference's log-likelihood, in `predictions`, and the model's count of its `tokens`, with the end.

    Per word is the one that compares across tokenizers. Per reply is the protocol of MoEL, MIME and EmpDGM, which
    averages each reply's mean loss and reads lower. It means something only for a model whose tokens are words.
    """

    columns = {"predictions": NUMBER, "references": TEXT, "tokens": NUMBER}

    def __init__(self, given_intent: bool = False, word_level: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.suffix, self.word_level = "_given_intent" * given_intent, word_level
        self.signature = f"intent:{'given' if given_intent else 'unseen'}|end-token:counted"

    def statistics(self, predictions: Sequence[float], references: Sequence[str], tokens: Sequence[int]) -> Statistics:
        loss, counts = -np.array(predictions), np.array(tokens)
        words = np.array([len(word_tokens(text)) + 1 for text in references])
        return {"loss": loss, "token": counts, "word": words, "mean_loss": loss / counts, "reply": np.ones(len(loss))}

    def from_sums(self, sums: Statistics) -> Scores:
        losses = {"word": "loss", "token": "loss"} | ({"reply": "mean_loss"} if self.word_level else {})
        return {
            f"perplexity_per_{unit}{self.suffix}": float(np.exp(sums[loss] / sums[unit]))
            for unit, loss in losses.items()
        }


class Accuracy(SummedMetric):
    """The percentage of predicted labels that are right. An example whose reference is empty is left out."""

    signature = "from:context"

    def __init__(self, key: str = "emotion_accuracy", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.key = key

    def statistics(self, predictions: Sequence[str], references: Sequence[str | None]) -> Statistics:
        right = [100 * (bool(gold) and fold(found) == fold(gold or "")) for found, gold in zip(predictions, references)]
        return {self.key: np.array(right), "count": np.array([bool(gold) for gold in references])}
