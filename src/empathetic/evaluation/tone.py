"""Wrong tone: celebrating bad news, or commiserating over good. Fixed patterns, new to every model, judge it."""

import re
from collections.abc import Sequence

import numpy as np

from ..data.words import normalised_words
from ..models.labels import fold
from .metric import Scores, Statistics, SummedMetric

# The corpus's other emotions, such as surprised, nostalgic and caring, come with news of either kind.
NEGATIVE = {
    "afraid", "angry", "annoyed", "anxious", "ashamed", "devastated", "disappointed", "disgusted", "embarrassed",
    "furious", "guilty", "lonely", "sad", "terrified",
}  # fmt: skip
POSITIVE = {"confident", "content", "excited", "grateful", "impressed", "joyful", "prepared", "proud"}
THAT_IS = r"(?:(?:that|this|it) (?:is|s|must be|must have been)|thats|sounds(?: like)?|how|what)"
VERY = r"(?: (?:so|very|really|such|pretty|just|quite|absolutely|lot of))*"
CELEBRATES = re.compile(
    rf"\b(?:congrat\w*|good for you|well done|happy for you|way to go|{THAT_IS}{VERY} "
    r"(?:great|awesome|amazing|wonderful|fantastic|exciting|cool|fun|lovely|excellent))\b"
)
COMMISERATES = re.compile(
    rf"\b(?:sorry (?:to hear|for your|about|that)|i am{VERY} sorry|oh no|condolences|that (?:sucks|stinks)|"
    rf"{THAT_IS}{VERY} "
    r"(?:terrible|awful|horrible|sad|too bad|shame|bummer|tough|rough|unfortunate|frustrating|annoying))\b"
)


def is_wrong_tone(reply: str, emotion: str) -> bool:
    pattern = CELEBRATES if emotion in NEGATIVE else COMMISERATES if emotion in POSITIVE else None
    return bool(pattern and pattern.search(" ".join(normalised_words(reply))))


class Tone(SummedMetric):
    """The percentage of replies in the wrong tone, among those to a plainly good or bad emotion, in `references`."""

    signature = "judge:patterns-1"

    def __init__(self, key: str = "wrong_tone", **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.key = key

    def statistics(self, predictions: Sequence[str], references: Sequence[str | None]) -> Statistics:
        emotions = [fold(name or "") for name in references]
        wrong = [100 * is_wrong_tone(*pair) for pair in zip(predictions, emotions)]
        return {
            self.key: np.array(wrong),
            "count": np.array([name in NEGATIVE or name in POSITIVE for name in emotions]),
        }

    def from_sums(self, sums: Statistics) -> Scores:
        return super().from_sums(sums) if sums["count"] else {}
