"""Scoring predictions: which metric reads which fields, bootstrap intervals, and the paired test."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..data.words import normalised_words
from ..intents.recogniser import Recogniser
from ..models.labels import fold
from .bertscore import BertScore
from .intent_metrics import Intent, IntentControl
from .metric import Scores, Statistics, SummedMetric
from .model_metrics import Accuracy, Perplexity
from .predictions import Prediction
from .text_metrics import Bleu, CorpusBleu, Distinct, Rouge
from .tone import Tone

RESAMPLES = 1000
RESAMPLES_AT_ONCE = 50
MOST_MISMATCHES = 0.001  # of the references: published files differ from the corpus in a stray one


@dataclass
class Judges:
    """What some metrics need besides the predictions."""

    recogniser: Recogniser | None
    bertscore: BertScore


def metrics_of(
    group: str, rows: Sequence[Prediction], judges: Judges
) -> Iterator[tuple[SummedMetric, tuple[Any, ...]]]:
    """The group's metrics that the rows have fields for, each with its columns."""

    def column(name: str) -> list[Any]:
        return [row.get(name) for row in rows]

    def has(name: str) -> bool:
        return None not in column(name)

    references, emotions = column("reference"), column("emotion")
    replies = [row["replies"][0] for row in rows] if has("replies") else []
    match group:
        case "perplexity":
            word_level = all(column("word_level"))
            for suffix in ("", "_given_intent"):
                if has(name := f"log_likelihood{suffix}"):
                    yield Perplexity(bool(suffix), word_level), (column(name), references, column("tokens"))
        case "emotion" if has("predicted_emotion") and any(emotions):
            yield Accuracy("emotion_accuracy"), (column("predicted_emotion"), emotions)
        case "distinct":
            yield Distinct(), (replies,)
        case "bleu":
            yield Bleu(), (column("replies"), references)
        case "corpus_bleu" | "rouge":
            yield (Rouge if group == "rouge" else CorpusBleu)(), (replies, references)
        case "bertscore":
            yield judges.bertscore, (replies, references)
        case "tone":
            yield Tone("wrong_tone"), (replies, emotions)
            yield Tone("wrong_tone_human"), (references, emotions)
        case "intent":
            if has("predicted_intent") and any(column("intent")):
                yield Accuracy("prior_accuracy"), (column("predicted_intent"), column("intent"))
            if recogniser := judges.recogniser:
                yield Intent(recogniser), (replies, references, emotions)
                steered = [{fold(name): text for name, text in (row or {}).items()} for row in column("steered")]
                if any(steered):
                    ordered = [[row[fold(name)] for name in recogniser.labels] if row else [] for row in steered]
                    yield IntentControl(recogniser), (ordered,)


@dataclass
class Evaluation:
    """One system's predictions and scores. A score's signature says how it was computed."""

    name: str
    predictions: list[Prediction] = field(repr=False)
    scores: Scores = field(default_factory=dict)
    signatures: dict[str, str] = field(default_factory=dict, repr=False)
    statistics: list[tuple[SummedMetric, Statistics]] = field(default_factory=list, repr=False)

    def add(self, group: str, judges: Judges, protocol: str = "") -> bool:
        """Scores a group. Returns whether the predictions allowed it."""
        before = len(self.scores)
        for metric, columns in metrics_of(group, self.predictions, judges):
            statistics = metric.statistics(*columns)
            scores = metric.from_sums({name: rows.sum(0) for name, rows in statistics.items()})
            self.statistics += [(metric, statistics)] if scores else []
            for key, score in (scores | metric.of_whole_set(*columns)).items():
                parts = (metric.signature_of(key), protocol, f"n:{len(self.predictions)}")
                self.scores[key], self.signatures[key] = score, "|".join(filter(None, parts))
        return len(self.scores) > before

    @cached_property
    def resampled(self) -> dict[str, np.ndarray]:
        """Each score on each resample of the examples. Systems with as many examples get the same resamples."""
        random, size = np.random.default_rng(0), len(self.predictions)
        draws: list[Scores] = []
        for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
            weights = random.multinomial(size, np.full(size, 1 / size), RESAMPLES_AT_ONCE).astype(float)
            sums = [
                {name: np.tensordot(weights, rows, 1) for name, rows in part.items()} for _, part in self.statistics
            ]
            with np.errstate(invalid="ignore", divide="ignore"):  # a resample may hold no labelled example
                for index in range(RESAMPLES_AT_ONCE):
                    draws.append({})
                    for (metric, _), totals in zip(self.statistics, sums):
                        draws[-1] |= metric.from_sums({name: rows[index] for name, rows in totals.items()})
        return {key: np.array([draw.get(key, np.nan) for draw in draws]) for key in set().union(*draws)}

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """95% percentile-bootstrap intervals."""
        keys = [key for key in self.scores if key in self.resampled]
        return {key: tuple(np.nanpercentile(self.resampled[key], [2.5, 97.5]).tolist()) for key in keys}


def check_aligned(first: Evaluation, second: Evaluation) -> None:
    problem = f"{first.name} and {second.name} do not line up"
    if len(first.predictions) != len(second.predictions):
        raise ValueError(f"{problem}: they have {len(first.predictions)} and {len(second.predictions)} examples.")
    pairs = enumerate(zip(first.predictions, second.predictions), 1)
    differing = [n for n, (a, b) in pairs if normalised_words(a["reference"]) != normalised_words(b["reference"])]
    if len(differing) > MOST_MISMATCHES * len(first.predictions):
        raise ValueError(f"{problem}: {len(differing)} references differ, first that of example {differing[0]}.")


def paired_test(first: Evaluation, second: Evaluation) -> Scores:
    """For each score that both have, the two-sided paired-bootstrap p-value of their difference."""
    check_aligned(first, second)
    p_values = {}
    for key in shared_keys([first.intervals, second.intervals]):
        observed, differences = first.scores[key] - second.scores[key], first.resampled[key] - second.resampled[key]
        differences = differences[~np.isnan(differences)]
        p_values[key] = float((1 + (abs(differences - observed) >= abs(observed)).sum()) / (1 + len(differences)))
    return p_values


def shared_keys(tables: Iterable[dict[str, Any]]) -> list[str]:
    first, *others = tables
    return [key for key in first if all(key in other for other in others)]
