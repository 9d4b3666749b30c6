"""The recipes: for each, a model, its config's fields, and defaults for `RunArguments`."""

from typing import Any, NamedTuple

from ..models.labels import label_id
from .arguments import RunArguments

EMBEDDINGS = "facebook/bart-base"


class Recipe(NamedTuple):
    model_type: str
    config: dict[str, Any]
    arguments: dict[str, Any]


COMMON = {
    "train_sampling_strategy": "group_by_length",
    "per_device_eval_batch_size": 64,
    "eval_strategy": "epoch",
    "save_strategy": "epoch",
    "save_total_limit": 2,
    "load_best_model_at_end": True,
    "metric_for_best_model": "perplexity",
    "greater_is_better": False,
    "logging_steps": 50,
}
SMALL = COMMON | {
    "embeddings": EMBEDDINGS,
    "muon": True,
    "per_device_train_batch_size": 128,
    "learning_rate": 3e-3,
    "weight_decay": 0.1,
    "warmup_steps": 0.03,
    "teacher_weight": 0.7,
}
PAPER = COMMON | {
    "embeddings": EMBEDDINGS,
    "vocabulary": "words",
    "vocab_size": 30_000,
    "per_device_train_batch_size": 16,
    "lr_scheduler_type": "constant",
    "num_train_epochs": 100,
    "early_stopping_patience": 5,
}
RECIPES = {
    "emphi": Recipe(
        "emphi", {"dropout": 0.1, "word_dropout": 0.05, "intent_strength": 1.6}, SMALL | {"num_train_epochs": 4}
    ),
    "empdgm": Recipe(
        "empdgm",
        {"dropout": 0.05, "word_dropout": 0.05, "reconstruction_share": 0.125},
        SMALL | {"num_train_epochs": 4, "learning_rate": 2e-3},
    ),
    "emphi-base": Recipe(
        "emphi",
        {
            "label_size": 128,
            "head_size": 256,
            "copy_loss_weight": 0.1,
            "emotion_loss_weight": 0.7,
            "intent_strength": 2.0,
            "copy_strength": 0.3,
        },
        COMMON
        | {
            "backbone": "facebook/bart-base",
            "per_device_train_batch_size": 64,
            "learning_rate": 1e-3,
            "weight_decay": 0.01,
            "warmup_steps": 0.04,
            "num_train_epochs": 1.3,
            "borrowed_share": 0.375,
            "save_strategy": "steps",
            "save_steps": 50,
            "load_best_model_at_end": False,  # the run is too short to overfit, and its last steps matter
        },
    ),
    "emphi-paper": Recipe("emphi", {}, PAPER | {"learning_rate": 1e-4}),
    "empdgm-paper": Recipe("empdgm", {}, PAPER | {"learning_rate": 5e-4}),
    "recogniser": Recipe(
        "recogniser",
        {},
        {
            "train_sampling_strategy": "group_by_length",
            "per_device_train_batch_size": 32,
            "per_device_eval_batch_size": 64,
            "learning_rate": 8e-4,
            "weight_decay": 0.01,
            "warmup_steps": 0.1,
            "label_smoothing_factor": 0.05,
            "num_train_epochs": 7,
            "lora_rank": 48,
            "eval_strategy": "epoch",
            "save_strategy": "no",
        },
    ),
}
# On a model that is trained already, and on data that is a hundredth of the corpus.
FINE_TUNING = {
    "per_device_train_batch_size": 16,
    "learning_rate": 1e-3,
    "num_train_epochs": None,
    "teacher_weight": 0.0,
    "borrowed_share": 0.0,
}
# On a user's data: smaller batches give enough steps, and no teacher has to be downloaded.
OWN_DATA = {"per_device_train_batch_size": 32, "teacher_weight": 0.0, "borrowed_share": 0.0}


def recipe_named(name: str) -> Recipe:
    return list(RECIPES.values())[label_id(name, list(RECIPES), "recipe")]


def recipe_defaults(name: str, own_data: bool = False, fine_tuning: bool = False) -> dict[str, Any]:
    defaults = recipe_named(name).arguments | {"recipe": name.casefold()}
    if recipe_named(name).model_type == "recogniser" or name.casefold().endswith("-paper"):
        return defaults
    return defaults | (FINE_TUNING if fine_tuning else OWN_DATA if own_data else {})


def recipe_arguments(name: str = "emphi", fine_tuning: bool = False, **changes: Any) -> RunArguments:
    """A recipe's settings, with `changes` to any field of `TrainingArguments` or `RunArguments`."""
    return RunArguments(**recipe_defaults(name, fine_tuning=fine_tuning) | changes)
