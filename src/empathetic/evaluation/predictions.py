"""Predictions: a row for each example, holding all that the metrics read. A model makes them, or a file holds them."""

import json
import random
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm
from transformers import PreTrainedTokenizerBase

from ..data.collation import Collator, encode_examples
from ..data.conversations import Example, at
from ..data.records import json_records, read_lines
from ..data.storage import staged
from ..intents.labelling import intent_distributions
from ..intents.recogniser import Recogniser
from ..models.batch import Batch, Job
from ..models.context import Context
from ..models.labels import NO_LABEL
from ..models.packing import packed
from ..models.reply_options import SAMPLE, ReplyOptions

BLEU_REPLIES = 5
CONTEXTS_ON_CPU, CONTEXTS_ON_GPU = 32, 256  # at once
READ_NO_REPLY = {"perplexity", "emotion"}

type Prediction = dict[str, Any]


def log_likelihoods(model: Any, context: Context, labels: Tensor) -> Tensor:
    """[contexts, intents]: each reference's, under every intent. A model with no intents gives one column."""
    count = max(1, len(model.intents))
    rows = torch.arange(len(labels), device=labels.device).repeat_interleave(count)
    intents = torch.arange(count, device=labels.device).repeat(len(labels)) if model.intents else None
    conditioning, labels = model.condition(context.select(rows), intents, None), labels[rows]
    return model.score_labels(model.decode_labels(labels, conditioning), labels, conditioning).view(-1, count)


def believed(model: Any, context: Context, batch: dict[str, Tensor], perplexity: bool) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for kind, names in (("emotion", model.config.emotions), ("intent", model.intents)):
        if f"{kind}_logits" in context:
            columns[f"predicted_{kind}"] = [names[index] for index in context[f"{kind}_logits"].argmax(-1).tolist()]
    if perplexity:
        each = log_likelihoods(model, context, batch["labels"])
        prior = context["intent_logits"].float().log_softmax(-1) if model.intents else 0
        columns["log_likelihood"] = (each + prior).logsumexp(-1).tolist()
        columns["tokens"] = (batch["labels"] != NO_LABEL).sum(1).tolist()
        if model.intents:
            given = each.gather(1, batch["intent_labels"].argmax(1, keepdim=True))[:, 0].tolist()
            known = batch["intent_labels"].any(1).tolist()
            columns["log_likelihood_given_intent"] = [value if flag else None for value, flag in zip(given, known)]
    return columns


def written(batch: Batch, controlled: Sequence[bool]) -> dict[str, list[Any]]:
    """The raw model's replies: no guard, and no second try. A greedy reply that is needed twice is written once."""
    names, varies = batch.model.intents, bool(batch.settings.get("do_sample"))
    plans = [batch.plan(row)[0][: None if names or varies else 1] for row in range(len(controlled))]
    drawn = [[(row, intent, turn * varies) for turn, intent in enumerate(plan)] for row, plan in enumerate(plans)]
    asked = [[(row, intent, -varies) for intent in range(len(names) * flag)] for row, flag in enumerate(controlled)]
    needed = list(dict.fromkeys(key for keys in drawn + asked for key in keys))
    texts = {key: batch.text(ids[0]) for key, ids in zip(needed, batch.write([key[:2] for key in needed]))}
    return {
        "replies": [[texts[key] for key in keys] for keys in drawn],
        "steered": [dict(zip(names, map(texts.get, keys))) or None for keys in asked],
    }


@torch.inference_mode()
def predict(
    model: Any,
    tokenizer: PreTrainedTokenizerBase,
    examples: Sequence[Example],
    groups: Collection[str],
    seed: int,
    recogniser: Recogniser | None,
    control_contexts: int | None,
    options: ReplyOptions,
) -> list[Prediction]:
    labels = {}
    if model.intents and "perplexity" in groups:
        labels["intent_labels"] = intent_distributions(examples, model.intents, recogniser)
    encoded, model = encode_examples(examples, model, tokenizer, **labels), packed(model)
    seeds = random.Random(seed)
    jobs = [Job(row["messages"], SAMPLE, None, seeds.getrandbits(62)) for row in examples]
    count = min(control_contexts or len(examples), len(examples)) if "intent" in groups else 0
    controlled = set(seeds.sample(range(len(examples)), count))
    unit = {"word_level": True} if type(tokenizer.backend_tokenizer.model).__name__ == "WordLevel" else {}
    rows = [
        {name: row.get(name) for name in ("messages", "emotion", "intent")} | {"reference": row["reply"]} | unit
        for row in examples
    ]
    order = torch.tensor([len(row["input_ids"]) for row in encoded]).argsort(stable=True)
    size = CONTEXTS_ON_CPU if model.device.type == "cpu" else CONTEXTS_ON_GPU
    for part in tqdm(order.split(size), desc="Predicting", disable=None, leave=False):
        indices = part.tolist()
        tensors = Collator(model.config.pad_token_id)([encoded[index] for index in indices])
        tensors = {name: tensor.to(model.device) for name, tensor in tensors.items()}
        context = model.encode(tensors["input_ids"], tensors["attention_mask"])
        columns = believed(model, context, tensors, "perplexity" in groups)
        if set(groups) - READ_NO_REPLY:
            batch = Batch(model, tokenizer, context, [jobs[index] for index in indices], options)
            batch.draws = BLEU_REPLIES if "bleu" in groups else 1
            columns |= written(batch, [index in controlled for index in indices])
        for name, values in columns.items():
            for index, value in zip(indices, values):
                rows[index] |= {} if value is None else {name: value}
    return rows


def read_predictions(path: str | Path) -> list[Prediction]:
    rows = []
    for where, row in json_records(enumerate(read_lines(path), 1), str(path)):
        with at(where):
            if not isinstance(row, dict) or not isinstance(row.get("reference"), str):
                raise ValueError('expected an object with a "reference" text and a list of "replies".')
            replies = [row["replies"]] if isinstance(row.get("replies"), str) else row.get("replies")
            if not (isinstance(replies, list) and replies and all(isinstance(reply, str) for reply in replies)):
                raise ValueError('"replies" must be a list of one or more texts.')
            if not isinstance(row.get("emotion"), str | None):
                raise ValueError('"emotion" must be a name.')
        rows.append(row | {"replies": replies})
    if not rows:
        raise ValueError(f"{path} holds no predictions.")
    return rows


def write_predictions(rows: Sequence[Prediction], path: Path) -> None:
    with staged(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
