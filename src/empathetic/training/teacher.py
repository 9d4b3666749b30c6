"""Soft emotion labels from a fine-tuned Hub encoder. They keep a small model's emotion head from overfitting."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ..data.storage import cache_folder
from ..intents.recogniser import SETTINGS, Recogniser
from .arguments import RunArguments
from .recogniser import ENCODER, fit_recogniser

SCHEDULE: dict[str, Any] = {
    "learning_rate": 1.5e-3,
    "num_train_epochs": 1,
    "per_device_train_batch_size": 64,
    "warmup_steps": 0.05,
    "train_sampling_strategy": "group_by_length",
    "save_strategy": "no",
}


def teacher_labels(examples: Sequence[dict[str, Any]], emotions: Sequence[str]) -> Tensor:
    """[examples, emotions], from a teacher that has learnt on these examples alone. Both are cached."""
    texts = [" ".join(turn["content"] for turn in row["messages"] if turn["role"] == "user") for row in examples]
    labelled = [(text, row["emotion"]) for text, row in zip(texts, examples) if row["emotion"]]
    key = hashlib.sha256(json.dumps([ENCODER, SCHEDULE, list(emotions), labelled]).encode()).hexdigest()
    folder = cache_folder("teachers") / key
    if not (folder / SETTINGS).exists():  # the last file that training writes
        fit_recogniser({"train": labelled}, list(emotions), RunArguments(str(folder), **SCHEDULE))
    return Recogniser(folder).cached_probabilities(texts)
