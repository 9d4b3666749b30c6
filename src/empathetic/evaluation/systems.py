"""Evaluating a model, or a file of any system's replies."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerBase

from ..data.conversations import Example
from ..intents.labelling import recogniser_for
from ..intents.recogniser import Recogniser
from ..models.labels import INTENTS, label_id
from ..models.reply_options import ReplyOptions
from .bertscore import BERTSCORE_MODEL, BertScore
from .predictions import READ_NO_REPLY, predict, read_predictions
from .scoring import Evaluation, Judges

DEFAULT_GROUPS = ("perplexity", "emotion", "distinct", "bleu", "intent", "tone")
GROUPS = (*DEFAULT_GROUPS, "corpus_bleu", "rouge", "bertscore")
NEEDS = {
    "perplexity": "a model",
    "emotion": "a model that predicts emotions, and examples that have them",
    "intent": "a --recogniser for the model's own intents, or examples with gold intents",
    "tone": "examples whose emotions are plainly good or bad ones of EmpatheticDialogues",
}
DECODING = ("do_sample", "num_beams", "temperature", "top_k", "top_p", "repetition_penalty", "no_repeat_ngram_size")

type Groups = str | Sequence[str] | None


def group_names(metrics: Groups) -> list[str]:
    names = metrics.split(",") if isinstance(metrics, str) else metrics or DEFAULT_GROUPS
    return list(dict.fromkeys(GROUPS[label_id(name, GROUPS, "metric group")] for name in names))


def judge_for(intents: Sequence[str], recogniser: Recogniser | str | Path | None) -> Recogniser | None:
    """A system with no intents is judged on the paper's nine, unless a recogniser is given."""
    return recogniser_for(intents or (() if recogniser else INTENTS), recogniser)


def scored(evaluation: Evaluation, metrics: Groups, judges: Judges, decoding: str = "", dtype: str = "") -> Evaluation:
    """By default, the groups that the predictions allow. A group that was asked for by name must be possible."""
    for group in group_names(metrics):
        protocol = "|".join(filter(None, ["" if group in READ_NO_REPLY else decoding, dtype]))
        if not evaluation.add(group, judges, protocol) and metrics:
            raise ValueError(f"The metric group {group!r} needs {NEEDS[group]}.")
    return evaluation


def evaluate(
    model: Any,
    tokenizer: PreTrainedTokenizerBase,
    examples: Sequence[Example],
    metrics: Groups = None,
    seed: int = 0,
    recogniser: Recogniser | str | Path | None = None,
    control_contexts: int | None = None,
    bertscore_model: str = BERTSCORE_MODEL,
    name: str = "model",
    **decoding: Any,
) -> Evaluation:
    """Scores the raw model, decoding as its generation config says, or as `decoding` does.

    Args:
        metrics: Names among `GROUPS`.
        seed: Fixes the drawn intents, and sampling.
        control_contexts: Measure intent control on a random sample of this many contexts, and not on all.
    """
    examples, groups = list(examples), group_names(metrics)
    if not examples:
        raise ValueError("There are no examples to evaluate on.")
    judge = judge_for(model.intents, recogniser)
    options = ReplyOptions.of(decoding, model.generation_config)
    rows = predict(model, tokenizer, examples, groups, seed, judge, control_contexts, options)
    settings = [f"{key}={options.decoding[key]}" for key in DECODING if key in options.decoding]
    is_greedy = not options.decoding.get("do_sample") and options.decoding.get("num_beams", 1) == 1
    protocol = f"decoding:{','.join(['greedy'] * is_greedy + settings)}|seed:{seed}"
    dtype = str(model.dtype).removeprefix("torch.")
    judges = Judges(judge, BertScore(bertscore_model))
    return scored(Evaluation(name, rows), metrics, judges, protocol, "" if dtype == "float32" else f"dtype:{dtype}")


def evaluate_files(
    paths: Sequence[str | Path],
    metrics: Groups = None,
    limit: int | None = None,
    recogniser: Recogniser | str | Path | None = None,
    bertscore_model: str = BERTSCORE_MODEL,
) -> list[Evaluation]:
    systems = [Evaluation(Path(path).stem, read_predictions(path)[:limit]) for path in paths]
    bertscore = BertScore(bertscore_model)
    if "bertscore" in group_names(metrics) and (rows := [row for system in systems for row in system.predictions]):
        bertscore.statistics([row["replies"][0] for row in rows], [row["reference"] for row in rows])
    for system in systems:
        intents = next((list(row["steered"]) for row in system.predictions if row.get("steered")), [])
        scored(system, metrics, Judges(judge_for(intents, recogniser), bertscore))
    return systems
