"""Metrics that a recogniser judges."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.collation import one_hot
from ..data.words import normalised_words
from ..intents.recogniser import Recogniser
from ..models.labels import fold
from .metric import TEXT, TEXTS, Scores, Statistics, SummedMetric
from .text_metrics import distinct

PAPER_EMOTION = "sad"


def intent_kl(human: np.ndarray, system: np.ndarray) -> float:
    """KL(human ‖ system), from counts. An intent that only humans use counts half, or the result would be infinite."""
    used = human > 0
    system = np.where(used, np.maximum(system, 0.5), system)
    p, q = human[used] / human.sum(), system[used] / system.sum()
    return float((p * np.log(p / q)).sum())


class RecognisedMetric(SummedMetric):
    def __init__(self, recogniser: Recogniser | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.recogniser = recogniser or Recogniser()
        self.signature = f"recogniser:{self.recogniser.digest[:8]}"

    def recognised(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, intents], one-hot."""
        return np.eye(len(self.recogniser.labels))[self.recogniser.cached_probabilities(texts).argmax(-1).numpy()]


class Intent(RecognisedMetric):
    """How often a reply has the human reply's intent, and how far the two distributions of intents lie apart."""

    columns = {"predictions": TEXT, "references": TEXT, "emotions": TEXT}

    def statistics(self, predictions: Sequence[str], references: Sequence[str], emotions: Sequence[str]) -> Statistics:
        system, human = self.recognised(predictions), self.recognised(references)
        sad = one_hot(emotions, [PAPER_EMOTION]).numpy()
        same = (system * human).sum(1)
        return {"same": same, "system": system, "human": human, "system_sad": system * sad, "human_sad": human * sad}

    def from_sums(self, sums: Statistics) -> Scores:
        scores = {"intent_accuracy": float(100 * sums["same"] / sums["human"].sum())}
        kinds = [kind for kind in ("", "_sad") if sums[f"human{kind}"].any()]
        return scores | {f"intent_kl{kind}": intent_kl(sums[f"human{kind}"], sums[f"system{kind}"]) for kind in kinds}


class IntentControl(RecognisedMetric):
    """The percentage of replies that are recognised as the intent that was asked for.

    A prediction is one reply for each of the recogniser's intents, in its order; or none, to leave the context out.
    """

    columns = {"predictions": TEXTS}

    def statistics(self, predictions: Sequence[Sequence[str]]) -> Statistics:
        size, rows = len(self.recogniser.labels), [row for row, replies in enumerate(predictions) if replies]
        if any(len(predictions[row]) != size for row in rows):
            raise ValueError(f"Each context needs one reply for each of the recogniser's {size} intents.")
        confusion = np.zeros((len(predictions), size, size))  # asked, recognised
        confusion[rows] = self.recognised([text for row in rows for text in predictions[row]]).reshape(-1, size, size)
        return {"confusion": confusion}

    def from_sums(self, sums: Statistics) -> Scores:
        shares = 100 * sums["confusion"].diagonal() / sums["confusion"].sum(1)
        each = {f"intent_control_{fold(name)}": float(share) for name, share in zip(self.recogniser.labels, shares)}
        return each | {"intent_control": float(shares.mean()), "intent_control_lowest": float(shares.min())}

    def of_whole_set(self, predictions: Sequence[Sequence[str]]) -> Scores:
        """Canned replies would be obeyed perfectly, so their variety stands beside the score."""
        by_intent = zip(*filter(None, predictions))
        variety = np.mean([distinct(map(normalised_words, replies), 2) for replies in by_intent])
        return {"intent_control_distinct_2": float(variety), "intent_control_contexts": sum(map(bool, predictions))}
