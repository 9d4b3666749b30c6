"""`empathetic train`, which `examples/train.py` also calls."""

import json
from argparse import Namespace
from typing import Any

from huggingface_hub.errors import StrictDataclassError
from transformers import HfArgumentParser

from empathetic import RunArguments, fit_labels, load, load_dialogues, load_intents, new_model, train
from empathetic.intents.labelling import names_in
from empathetic.models.labels import INTENTS, fold
from empathetic.models.publishing import require_token
from empathetic.training.recipes import recipe_defaults, recipe_named
from empathetic.training.recogniser import fit_recogniser, measure
from empathetic.training.run import check_output

from .opening import hide_loading_bars


def settings_of(recipe: str, args: Namespace, flags: list[str]) -> RunArguments:
    parser = HfArgumentParser(RunArguments, prog=f"empathetic train {recipe}", allow_abbrev=False)
    defaults = recipe_defaults(recipe, own_data=args.data is not None, fine_tuning=args.start is not None)
    parser.set_defaults(**defaults, output_dir=f"runs/{recipe}")
    parser.usage = "%(prog)s [setting ...]"
    return RunArguments(**vars(parser.parse_args(["--help"] if args.help_all else flags)))


def train_recogniser(data: dict[str, list[Any]], settings: RunArguments, is_corpus: bool) -> None:
    labels = list(INTENTS) if is_corpus else names_in(data.get("train", []), "intent")
    if len(labels) < 2:
        raise ValueError("A recogniser needs training turns of two intents or more, in a field called intent.")
    known = {fold(name): name for name in labels}
    splits = {
        name: [(row["reply"], known[fold(row["intent"])]) for row in rows if fold(row["intent"] or "") in known]
        for name, rows in data.items()
    }
    splits = {name: rows for name, rows in splits.items() if rows}
    if "validation" not in splits:
        settings.eval_strategy = "no"
    recogniser = fit_recogniser(splits, labels, settings)
    print(
        json.dumps(
            {name: measure(recogniser, rows, splits["train"]) for name, rows in splits.items() if name != "train"}
        )
    )


def own_recipe(model: Any) -> str:
    return "emphi-base" if getattr(model.config, "backbone", None) else model.config.model_type


def run(args: Namespace) -> None:
    hide_loading_bars()
    flags = list(args.settings)
    recipe = flags.pop(0) if flags and not flags[0].startswith("-") else None
    model, tokenizer = load(args.start) if args.start else (None, None)
    recipe = recipe or (own_recipe(model) if model else "emphi")
    kind = recipe_named(recipe).model_type
    if model and (kind != model.config.model_type or (recipe == "emphi-base") != (own_recipe(model) == "emphi-base")):
        raise ValueError(f"The recipe {recipe} does not fit {args.start}. Leave it out, or give {own_recipe(model)}.")
    settings = settings_of(recipe, args, flags)
    check_output(settings)
    if settings.push_to_hub:
        require_token(settings.hub_token)

    is_corpus = args.data is None
    splits = ("train", "validation", "test") if kind == "recogniser" else ("train", "validation")
    if kind == "recogniser" and is_corpus:
        loaded = load_intents()
    else:
        loaded = load_dialogues(args.data, args.columns, args.roles, splits)
    data = {name: rows.to_list()[: args.limit] for name, rows in loaded.items()}
    if "train" not in data:
        raise ValueError(f"{args.data} has no train split.")
    if kind == "recogniser":
        train_recogniser(data, settings, is_corpus)
    else:
        try:
            with settings.main_process_first():
                if model:
                    model = fit_labels(model, tokenizer, data["train"], settings)
                else:
                    model, tokenizer = new_model(data["train"], settings, corpus_keywords=is_corpus)
        except StrictDataclassError as error:
            raise ValueError(f"--config_overrides: {error}") from error
        train(model, tokenizer, data, settings, corpus=is_corpus)
    if settings.should_save:
        print(f"Saved in {settings.output_dir}.")
