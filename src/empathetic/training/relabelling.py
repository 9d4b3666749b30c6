"""Fitting a trained model to the labels of new data."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase, set_seed

from ..data.collation import Collator, encode_examples, one_hot
from ..data.conversations import Example
from ..evaluation.predictions import log_likelihoods
from ..intents.keywords import keyword_token_ids
from ..intents.labelling import choose_emotions, choose_intents
from ..models.labels import fold
from .arguments import RunArguments
from .building import own_keywords, parse_overrides, start_keyword_scores

# Modules that have a row for each name in a list of the config's.
LABELLED_ROWS = {
    "emotions": ("emotion_classifier", "emotion_embeddings", "discriminator.classifier"),
    "intents": ("prior", "intent_embeddings"),
}
SAMPLED_REPLIES = 16


def start_new_intents(fitted: Any, model: Any, tokenizer: PreTrainedTokenizerBase, examples: Sequence[Example]) -> None:
    """Moves each new intent's random embedding towards those of the old intents that best explain its replies."""
    was_training, known = model.training, set(map(fold, model.intents))
    for row, name in enumerate(map(fold, fitted.intents)):
        own = [one for one in examples if fold(one.get("intent") or "") == name][:SAMPLED_REPLIES]
        if own and name not in known:
            batch = Collator(model.config.pad_token_id)(encode_examples(own, model.eval(), tokenizer))
            ids, mask, labels = (batch[key].to(model.device) for key in ("input_ids", "attention_mask", "labels"))
            shares = log_likelihoods(model, model.encode(ids, mask), labels).float().softmax(1).mean(0)
            fitted.intent_embeddings.weight[row] += (shares @ model.intent_embeddings.weight.float()).cpu()
    model.train(was_training)


@torch.no_grad()
def fit_labels(model: Any, tokenizer: PreTrainedTokenizerBase, examples: Sequence[Example], args: RunArguments) -> Any:
    """A copy of a trained `model` that has the labels of `examples`. What it knows of a name that stays is kept."""
    examples, old = list(examples), model.config
    changes: dict[str, Any] = {"emotions": choose_emotions(examples, old.emotions)}
    if model.intents and (intents := choose_intents(examples, args.recogniser, old.intents)) != old.intents:
        keywords = own_keywords(examples, intents, args)
        changes |= {
            "intents": intents,
            "keywords": keywords,
            "keyword_token_ids": keyword_token_ids(keywords, tokenizer),
        }
    changes |= parse_overrides(args.config_overrides, old.model_type)
    set_seed(args.seed)
    fitted = type(model)(type(old).from_dict(old.to_dict() | changes))
    weights, known = fitted.state_dict(), model.state_dict()
    changed = [kind for kind in LABELLED_ROWS if getattr(old, kind, None) != getattr(fitted.config, kind, None)]
    new_keywords = getattr(old, "keyword_token_ids", None) != getattr(fitted.config, "keyword_token_ids", None)
    for name, value in weights.items():
        kind = next((kind for kind in changed if name.startswith(LABELLED_ROWS[kind]) and ".inner." not in name), None)
        if name not in known or (new_keywords and name.startswith("copy.")):
            continue
        if kind:
            rows, old_rows = one_hot(getattr(fitted.config, kind), getattr(old, kind)).nonzero().T
            value[rows] = known[name][old_rows].to(value)
        elif value.shape != known[name].shape:
            raise ValueError(f"--config_overrides changes the shape of {name}, which the model has learnt already.")
        else:
            value.copy_(known[name])
    if "intents" in changed and model.intents and fitted.intents:
        start_new_intents(fitted, model, tokenizer, examples)
    if new_keywords:
        start_keyword_scores(fitted)
    fitted.generation_config, fitted.record = copy.deepcopy(model.generation_config), copy.deepcopy(model.record)
    fitted.keep_tokenizer(tokenizer)
    return fitted
