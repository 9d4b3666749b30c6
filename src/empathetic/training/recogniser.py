"""Fine-tuning a Hub encoder to label texts: the intent recogniser, and the teacher of the emotion head."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import EvalPrediction, set_seed

from ..intents.recogniser import MAX_TOKENS, SETTINGS, Recogniser, load_encoder
from ..models.loading import current_commit
from .arguments import RunArguments
from .sampling import LengthGroupedTrainer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

type Labelled = Sequence[tuple[str, str]]  # text, label


def accuracy(predictions: EvalPrediction) -> dict[str, float]:
    return {"accuracy": 100 * float((predictions.predictions.argmax(-1) == predictions.label_ids).mean())}


def fit_recogniser(splits: Mapping[str, Labelled], labels: Sequence[str], args: RunArguments) -> Recogniser:
    """Trains on `splits["train"]`, and leaves the adapter and its head in `args.output_dir`."""
    set_seed(args.seed)
    name = args.backbone or ENCODER
    revision = current_commit(name)
    encoder, tokenizer = load_encoder(name, revision, len(labels))
    lora = LoraConfig(task_type="SEQ_CLS", r=args.lora_rank, lora_alpha=2 * args.lora_rank, target_modules="all-linear")

    def encode(rows: Labelled) -> list[dict[str, Any]]:
        ids = tokenizer([text for text, _ in rows], truncation=True, max_length=MAX_TOKENS)["input_ids"]
        return [{"input_ids": row, "labels": labels.index(label)} for row, (_, label) in zip(ids, rows)]

    trainer = LengthGroupedTrainer(
        get_peft_model(encoder, lora),
        args,
        train_dataset=encode(splits["train"]),
        eval_dataset=encode(splits["validation"]) if "validation" in splits else None,
        processing_class=tokenizer,
        compute_metrics=accuracy,
    )
    trainer.train(args.resume_from_checkpoint)
    folder = Path(args.output_dir)
    if args.should_save:
        trainer.model.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # peft's blank form
        weights = folder / "adapter_model.safetensors"
        save_file({key: value.to(torch.float16, copy=True) for key, value in load_file(weights).items()}, weights)
        settings = {"format_version": 1, "encoder": name, "revision": revision, "labels": labels}
        (folder / SETTINGS).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
    trainer.accelerator.wait_for_everyone()
    return Recogniser(folder.resolve())


def measure(recogniser: Recogniser, rows: Labelled, trained_on: Labelled) -> dict[str, float]:
    """Accuracy on `rows`, and on those of them whose text is not among the training texts."""
    seen = {text for text, _ in trained_on}
    right = [found == label for found, (_, label) in zip(recogniser([text for text, _ in rows]), rows)]
    unseen = [is_right for is_right, (text, _) in zip(right, rows) if text not in seen]
    scores = {"accuracy": right, "accuracy_unseen": unseen}
    return {name: 100 * sum(values) / len(values) for name, values in scores.items() if values}
