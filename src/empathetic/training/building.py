"""A new model for a recipe and its data."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerBase, set_seed

from ..data.conversations import Example
from ..data.corpora import load_intents
from ..data.tokenization import ASSISTANT, USER, backbone_tokenizer, train_tokenizer
from ..intents.keywords import find_keywords, keyword_token_ids
from ..intents.labelling import choose_emotions, choose_intents, intent_distributions, recogniser_for
from ..models.labels import label_id
from ..models.loading import current_commit, load_backbone, weights_digest
from .arguments import RunArguments
from .embeddings import fill_embeddings
from .recipes import recipe_named

NO_REPEAT_NGRAM_SIZE = 3


def parse_overrides(text: str | None, model_type: str) -> dict[str, Any]:
    """`name=value,name=value` or a JSON object. A value that is not JSON is a string."""
    if not text:
        return {}
    overrides, rest = {}, text.strip()
    if rest.startswith("{"):
        overrides, rest = json.loads(rest), ""
    while rest:
        name, equals, rest = (part.strip() for part in rest.partition("="))
        if not equals:
            raise ValueError(f"--config_overrides takes name=value pairs, and {name!r} has no value.")
        if rest.startswith(("[", "{", '"')):
            overrides[name], end = json.JSONDecoder().raw_decode(rest)
            rest = rest[end:].lstrip(", ")
            continue
        word, _, rest = (part.strip() for part in rest.partition(","))
        try:
            overrides[name] = json.loads("null" if word == "None" else word.lower())
        except ValueError:
            overrides[name] = word
    known = [field.name for field in fields(AutoConfig.for_model(model_type))]
    return {known[label_id(name, known, "config field")]: value for name, value in overrides.items()}


def own_keywords(examples: Sequence[Example], intents: list[str], args: RunArguments) -> dict[str, list[str]]:
    labels = intent_distributions(examples, intents, recogniser_for(intents, args.recogniser))
    labelled = [(row["reply"], intents[int(label.argmax())]) for row, label in zip(examples, labels) if label.any()]
    return find_keywords(labelled, intents)


@torch.no_grad()
def start_keyword_scores(model: Any) -> None:
    """Copying starts rare, and in the order that the vocabulary's projection gives the keywords."""
    if copying := getattr(model, "copy", None):
        rows = model.get_output_embeddings().weight[torch.tensor(copying.table).flatten()]
        copying.keyword_scores.weight.copy_(rows)
        copying.copy_rate.weight.zero_()
        copying.copy_rate.bias.fill_(-3)


def backbone_fields(name: str, revision: str | None, backbone: Any, adapter: bool) -> dict[str, Any]:
    settings = {key: value for key, value in backbone.config.to_diff_dict().items() if not key.startswith("_")}
    if adapter:  # so few weights don't overfit in two epochs, and on a CPU dropout takes a third of each step
        settings |= {key: 0.0 for key, value in settings.items() if "dropout" in key and isinstance(value, float)}
    start = getattr(backbone.config, "bos_token_id", None)
    return {
        "backbone": Path(name).name if Path(name).exists() else name,
        "backbone_revision": revision,
        "backbone_config": settings,
        "hidden_size": backbone.config.hidden_size,
        "num_layers": backbone.config.get_text_config(decoder=True).num_hidden_layers,
        "vocab_size": backbone.config.vocab_size,
        "decoder_start_token_id": backbone.config.decoder_start_token_id if start is None else start,
        "decoder_prefix_ids": [] if start is None else [backbone.config.decoder_start_token_id, start],
    }


def new_model(
    examples: Sequence[Example], args: RunArguments, model_class: Any = None, corpus_keywords: bool = False
) -> tuple[Any, PreTrainedTokenizerBase]:
    """An untrained model of `args.recipe` and its tokenizer, with the labels and the words of `examples`.

    Args:
        model_class: A subclass to build, in place of the recipe's class.
        corpus_keywords: Take the keywords from EmpatheticIntents, as the paper does, and not from `examples`.
    """
    examples, recipe = list(examples), recipe_named(args.recipe)
    settings: dict[str, Any] = {"emotions": choose_emotions(examples)} | recipe.config
    settings |= parse_overrides(args.config_overrides, recipe.model_type)
    name = settings.pop("backbone", args.backbone)
    if name and recipe.model_type != "emphi":
        raise ValueError("Only EmpHi takes a --backbone.")
    if recipe.model_type == "emphi":
        intents = settings.setdefault("intents", choose_intents(examples, args.recogniser))
        if "keywords" not in settings and corpus_keywords and not args.recogniser:
            sentences = load_intents()["train"]
            settings["keywords"] = find_keywords(zip(sentences["reply"], sentences["intent"]), intents)
        elif "keywords" not in settings:
            settings["keywords"] = own_keywords(examples, intents, args)
    keywords = {intent: settings["keywords"].get(intent, []) for intent in settings.get("intents", ())}
    if name:
        revision = settings.get("backbone_revision") or current_commit(name)
        backbone, tokenizer = load_backbone(name, revision), backbone_tokenizer(name, revision)
        settings |= backbone_fields(name, revision, backbone, not args.full_finetuning)
    else:
        turns = dict.fromkeys(turn["content"] for row in examples for turn in row["messages"])
        texts = turns | dict.fromkeys(row["reply"] for row in examples)
        words = [word for listed in keywords.values() for word in listed]
        tokenizer = train_tokenizer(texts, settings.get("vocab_size", args.vocab_size), args.vocabulary, words)
        settings["vocab_size"] = len(tokenizer)
    settings |= {name: getattr(tokenizer, name) for name in ("pad_token_id", "bos_token_id", "eos_token_id")}
    settings["user_role_id"], settings["assistant_role_id"] = tokenizer.convert_tokens_to_ids([USER, ASSISTANT])
    if keywords:
        settings.setdefault("keyword_token_ids", keyword_token_ids(keywords, tokenizer))

    set_seed(args.seed)
    model = (model_class or AutoModel.from_config)(AutoConfig.for_model(recipe.model_type, **settings))
    if name:
        model.network.backbone.load_state_dict(backbone.state_dict())
        model.network.check_supported()
        model.record |= {"backbone_sha256": weights_digest(backbone)} if revision else {}
    elif args.embeddings not in (None, "random"):
        fill_embeddings(model.get_input_embeddings().weight, str(args.embeddings), tokenizer)
    start_keyword_scores(model)
    if args.vocabulary == "bpe":  # the papers decode with no ban
        model.generation_config.no_repeat_ngram_size = NO_REPEAT_NGRAM_SIZE
    tokenizer.model_max_length = model.max_context_length
    model.keep_tokenizer(tokenizer)
    return model, tokenizer
