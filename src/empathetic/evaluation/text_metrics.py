"""Metrics of the replies' words."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
lazy from rouge_score.rouge_scorer import RougeScorer
lazy from sacrebleu import BLEU

from ..data.words import normalised_words, word_tokens
from .metric import TEXT, TEXTS, Scores, Statistics, SummedMetric, averaged


def distinct(replies: Iterable[Sequence[str]], size: int) -> float:
    grams = [tuple(words[start : start + size]) for words in replies for start in range(len(words) - size + 1)]
    return 100 * len(set(grams)) / max(1, len(grams))


class Distinct(SummedMetric):
    """Distinct n-grams as a percentage of all n-grams in the set. It falls as the set grows."""

    columns = {"predictions": TEXT}

    def of_whole_set(self, predictions: Sequence[str]) -> Scores:
        kinds: dict[str, Any] = {"": normalised_words, "_tokens": word_tokens}
        return {
            f"distinct_{n}{kind}": distinct(map(split, predictions), n) for kind, split in kinds.items() for n in (1, 2)
        }

    def signature_of(self, key: str) -> str:
        return "words:tokens" if key.endswith("_tokens") else "words:normalised"


class Nltk35Smoothing(SmoothingFunction):
    """The fault that the EmpHi paper's BLEU rests on. It inflates short replies."""

    def method4(self, p_n: list[Any], references: Any, hypothesis: Any, hyp_len: int, *_: Any) -> list[Any]:
        return [p if p.numerator else (i + self.k / math.log(hyp_len)) / p.denominator for i, p in enumerate(p_n)]


SMOOTHINGS = {"": SmoothingFunction().method7, "_nltk35": Nltk35Smoothing().method7}


@lru_cache(64)
def reply_bleu(reply: str, reference: str, smoothing: str) -> float:
    words, target = normalised_words(reply), normalised_words(reference)
    return sentence_bleu([target], words, smoothing_function=SMOOTHINGS[smoothing]) if len(words) > 1 else 0.0


class Bleu(SummedMetric):
    """Sentence BLEU-4 of several replies to each context: precision is their mean, and recall their maximum."""

    columns = {"predictions": TEXTS, "references": TEXT}

    def statistics(self, predictions: Sequence[Sequence[str]], references: Sequence[str]) -> Statistics:
        columns = {}
        for kind in SMOOTHINGS:
            rows = [
                [reply_bleu(one, target, kind) for one in replies] for replies, target in zip(predictions, references)
            ]
            columns[f"bleu_precision{kind}"] = [sum(row) / len(row) for row in rows]
            columns[f"bleu_recall{kind}"] = [max(row) for row in rows]
        return averaged(**columns)

    def from_sums(self, sums: Statistics) -> Scores:
        scores = super().from_sums(sums)
        for kind in SMOOTHINGS:
            precision, recall = scores[f"bleu_precision{kind}"], scores[f"bleu_recall{kind}"]
            scores[f"bleu_f1{kind}"] = 2 * precision * recall / (precision + recall or 1)
        return scores

    def signature_of(self, key: str) -> str:
        return f"words:normalised|smoothing:7|nltk:{'3.5' if key.endswith('_nltk35') else version('nltk')}"


class CorpusBleu(SummedMetric):
    """Cumulative corpus BLEU-1 to 4 on word tokens, from 0 to 100."""

    signature = f"words:tokens|smoothing:none|sacrebleu:{version('sacrebleu')}"

    def statistics(self, predictions: Sequence[str], references: Sequence[str]) -> Statistics:
        bleu = BLEU(tokenize="none", effective_order=True)
        pairs = [[" ".join(word_tokens(text)) for text in pair] for pair in zip(predictions, references)]
        scores = [bleu.sentence_score(reply, [reference]) for reply, reference in pairs]
        names = ("counts", "totals", "sys_len", "ref_len")
        return {name: np.array([getattr(score, name) for score in scores]) for name in names}

    def from_sums(self, sums: Statistics) -> Scores:
        counts, totals, *lengths = (values.astype(int).tolist() for values in sums.values())
        return {
            f"corpus_bleu_{n}": BLEU.compute_bleu(counts[:n], totals[:n], *lengths, max_ngram_order=n).score  # type: ignore[misc]
            for n in range(1, 5)
        }


class Rouge(SummedMetric):
    """The mean ROUGE-L F1 on word tokens, from 0 to 100."""

    signature = f"words:tokens|stemming:no|rouge-score:{version('rouge-score')}"

    def tokenize(self, text: str) -> tuple[str, ...]:
        return word_tokens(text)

    def statistics(self, predictions: Sequence[str], references: Sequence[str]) -> Statistics:
        scorer = RougeScorer(["rougeL"], tokenizer=self)
        return averaged(rouge_l=[100 * scorer.score(*pair)["rougeL"].fmeasure for pair in zip(references, predictions)])
