"""BERTScore, from its library."""

from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
lazy from bert_score import BERTScorer

from ..data.words import word_tokens
from .metric import Statistics, SummedMetric, averaged

BERTSCORE_MODEL = "roberta-large"


class BertScore(SummedMetric):
    """BERTScore on word tokens, rescaled with the baseline. With roberta-large the layer is 17.

    It remembers each pair's scores. One call encodes each distinct text once, so give it all systems' pairs first.
    """

    def __init__(self, model: str = BERTSCORE_MODEL, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.model = model
        self.signature = f"model:{model}|words:tokens|space:no|rescaled:yes|bert-score:{version('bert-score')}"
        self.known: dict[tuple[str, str], np.ndarray] = {}

    @cached_property
    def scorer(self) -> Any:
        # The fast tokenizer puts no space before a text's first word, which is what gives the EmpDGM paper's figure.
        return BERTScorer(self.model, lang="en", rescale_with_baseline=True, use_fast_tokenizer=True)

    def statistics(self, predictions: Sequence[str], references: Sequence[str]) -> Statistics:
        pairs = list(zip(predictions, references))
        if new := [pair for pair in dict.fromkeys(pairs) if pair not in self.known]:
            # The library fails on an empty text.
            texts = ([" ".join(word_tokens(text)) or "." for text in column] for column in zip(*new))
            self.known |= zip(new, np.stack(self.scorer.score(*texts), 1))
        precision, recall, f1 = np.transpose([self.known[pair] for pair in pairs])
        return averaged(bertscore_precision=precision, bertscore_recall=recall, bertscore_f1=f1)
