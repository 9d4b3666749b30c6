"""A training run, from a model and its data to a finished folder."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint
from transformers.utils import SAFE_WEIGHTS_NAME

from ..data.collation import Encoded, encode_examples, one_hot
from ..data.conversations import Example
from ..intents.labelling import covers, intent_distributions, names_in, recogniser_for
from ..intents.recogniser import SETTINGS
from ..models.packing import round_to_fp16
from .adapters import merge_into, save_trained, with_adapter
from .arguments import RunArguments
from .teacher import teacher_labels
from .trainers import AdversarialTrainer, ReplyTrainer

# What a card states of a run. None of these can hold a path, a token or a text.
RECORDED = (
    "num_train_epochs", "max_steps", "per_device_train_batch_size", "gradient_accumulation_steps", "learning_rate",
    "weight_decay", "warmup_steps", "muon", "bf16", "teacher_weight", "borrowed_share", "borrowing_epochs", "seed",
)  # fmt: skip


def check_output(args: RunArguments) -> None:
    """Refuses to write over a finished model, or over checkpoints that the run does not resume from."""
    folder = Path(args.output_dir)
    if folder.is_file():
        raise FileExistsError(f"--output_dir {folder} is a file.")
    checkpoint = folder.is_dir() and get_last_checkpoint(folder)
    if not args.overwrite and any((folder / name).exists() for name in (SAFE_WEIGHTS_NAME, "config.json", SETTINGS)):
        raise FileExistsError(f"{folder} holds a finished model. Choose another --output_dir, or give --overwrite.")
    if checkpoint and not (args.overwrite or args.resume_from_checkpoint):
        raise FileExistsError(f"{folder} holds checkpoints. Give --resume_from_checkpoint last, or --overwrite.")
    if args.resume_from_checkpoint is True and not checkpoint:
        raise FileNotFoundError(f"{folder} holds no checkpoint to resume from.")


def prepare(
    examples: Sequence[Example], model: Any, tokenizer: PreTrainedTokenizerBase, args: RunArguments, is_training: bool
) -> list[Encoded]:
    emotions, labels = model.config.emotions, {}
    for kind, known in (("emotion", emotions), ("intent", model.intents)):
        if is_training and known and not covers(known, names := names_in(examples, kind)):
            raise ValueError(f"The data's {kind}s are {names}, and the model's are {known}. `fit_labels` adapts it.")
    if model.intents:
        recogniser = recogniser_for(model.intents, args.recogniser)
        labels["intent_labels"] = intent_distributions(examples, model.intents, recogniser)
    if is_training and args.teacher_weight and len(names_in(examples, "emotion")) > 1:
        gold = one_hot([row.get("emotion") for row in examples], emotions)
        labels["emotion_labels"] = gold.lerp(teacher_labels(examples, emotions), args.teacher_weight) * gold.sum(
            1, True
        )
    return encode_examples(examples, model, tokenizer, **labels)


def run_record(trainer: ReplyTrainer, earlier: dict[str, Any], corpus: bool) -> dict[str, Any]:
    args, state = trainer.args, trainer.state
    validations = [entry for entry in state.log_history if "eval_perplexity" in entry]
    kept = [entry for entry in validations if args.load_best_model_at_end and entry["step"] == state.best_global_step]
    recognised = bool(trainer.model.intents) and args.recogniser is None and recogniser_for(trainer.model.intents)
    corpora = ["EmpatheticDialogues"] * corpus + ["EmpatheticIntents"] * bool(recognised)
    return {
        "recipe": args.recipe,
        "corpora": list(dict.fromkeys(earlier.get("corpora", []) + corpora)),
        "own_data": not corpus or earlier.get("own_data", False),
        "fine_tuned": "recipe" in earlier,
        "examples": len(trainer.train_dataset),
        "steps": state.global_step,
        "settings": {name: getattr(args, name) for name in RECORDED},
        "validation_perplexity": round((kept or validations)[-1]["eval_perplexity"], 2) if validations else None,
    }


def train(
    model: Any,
    tokenizer: PreTrainedTokenizerBase,
    data: Mapping[str, Sequence[Example]],
    args: RunArguments,
    corpus: bool = False,
    **trainer_options: Any,
) -> ReplyTrainer:
    """Trains `model` in place on `data["train"]`, and saves it whole in `args.output_dir`.

    Args:
        corpus: Whether `data` is EmpatheticDialogues, for the card to say so.
        trainer_options: For the trainer, such as `callbacks`.
    """
    if not isinstance(args, RunArguments):
        raise TypeError(f"`args` must be RunArguments, which extends {TrainingArguments.__name__}.")
    check_output(args)
    if "train" not in data:
        raise ValueError(f"The data has no train split, only: {', '.join(data)}.")
    if "validation" not in data and args.eval_strategy != "no":
        raise ValueError("There is nothing to validate on. Give two conversations or more, or --eval_strategy no.")
    folder = Path(args.output_dir)
    with args.main_process_first():  # the others then find the labels cached
        rows = {
            name: prepare(list(data[name]), model, tokenizer, args, name == "train")
            for name in ("train", "validation")
            if name in data
        }
    if args.overwrite and not args.resume_from_checkpoint and args.should_save:
        for old in folder.glob("checkpoint-[0-9]*"):
            shutil.rmtree(old)

    torch.manual_seed(args.seed)
    uses_adapter = bool(getattr(model.config, "backbone_config", None)) and not args.full_finetuning
    learner = with_adapter(model, args.lora_rank, bool(args.bf16)) if uses_adapter else model
    trainer = (AdversarialTrainer if hasattr(model, "discriminator") else ReplyTrainer)(
        learner,
        args,
        train_dataset=rows["train"],
        eval_dataset=rows.get("validation"),
        processing_class=tokenizer,
        **trainer_options,
    )
    trainer.train(args.resume_from_checkpoint)
    trainer.accelerator.unwrap_model(learner, keep_fp32_wrapper=False)  # and so out of autocast
    if uses_adapter:
        merge_into(model, learner)
    round_to_fp16(model).eval().keep_record(run_record(trainer, model.record, corpus))
    if args.should_save:
        if uses_adapter and learner.config.adapter:
            save_trained(learner, folder, torch.float16)
            model.save_companions(folder, tokenizer)
        else:
            model.save_pretrained(folder, tokenizer=tokenizer)
    if args.push_to_hub:
        trainer.push_to_hub(model=model)
    trainer.accelerator.wait_for_everyone()
    return trainer
