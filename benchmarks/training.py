"""Training, through the trainers, and evaluation."""

import os
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from itertools import batched
from typing import Any
from unittest.mock import patch

import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import DataCollatorForSeq2Seq, Trainer, TrainerCallback, TrainingArguments

import empathetic
from empathetic.training.run import prepare

from .peers import stock_bart
from .plain import Plain, context_ids, word_ids
from .timing import Row, compared, race, seconds

EXAMPLES, PLAIN_EXAMPLES, EVALUATED = 1280, 160, 512
CORPUS_SIZES = {"train": 40_256, "test": 5_255}


class LastEpoch(TrainerCallback):
    """The first epoch is a warm-up, in which a CPU compiles its kernels."""

    def on_epoch_begin(self, *args: Any, **kwargs: Any) -> None:
        self.start = time.perf_counter()

    def on_epoch_end(self, *args: Any, **kwargs: Any) -> None:
        self.seconds = time.perf_counter() - self.start


def epoch_seconds(trainer: Trainer) -> float:
    trainer.add_callback(clock := LastEpoch())
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):  # noqa: PTH123
        trainer.train()
    return clock.seconds


def our_trainer(name: str, examples: Sequence[dict[str, Any]], folder: str) -> Any:
    model, tokenizer = empathetic.load(name)
    quiet = {"eval_strategy": "no", "save_strategy": "no", "disable_tqdm": True}
    args = empathetic.recipe_arguments(name, output_dir=folder, num_train_epochs=2, teacher_weight=0.0, **quiet)
    kind = empathetic.AdversarialTrainer if name == "empdgm" else empathetic.ReplyTrainer
    return kind(model, args, train_dataset=prepare(examples, model, tokenizer, args, True), processing_class=tokenizer)


def plain_seconds(examples: Sequence[dict[str, Any]]) -> float:
    model = Plain()
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)

    def step(batch: Sequence[dict[str, Any]]) -> None:
        reply = word_ids([row["reply"] for row in batch], 32)
        model(context_ids(batch), reply.shape[1], reply).backward()
        optimizer.step()
        optimizer.zero_grad()

    batches = list(batched(examples[:PLAIN_EXAMPLES], 16, strict=False))
    return race({"plain": step}, batches, batches[0])["plain"] * len(examples) / 16


def stock_seconds(ours: Any, folder: str) -> float:
    """With our batch size, grouping by length and precision."""
    shared = (
        "per_device_train_batch_size",
        "train_sampling_strategy",
        "bf16",
        "use_cpu",
        "num_train_epochs",
        "disable_tqdm",
    )
    args = TrainingArguments(folder, save_strategy="no", **{name: getattr(ours.args, name) for name in shared})
    rows = [{name: row[name] for name in ("input_ids", "labels")} for row in ours.train_dataset]
    collator = DataCollatorForSeq2Seq(ours.processing_class)
    return epoch_seconds(Trainer(stock_bart(ours.model.config), args, collator, rows))


def counted_flops(trainer: Any) -> int:
    """Of one epoch's forward and backward passes. The optimizer's products are not counted."""
    with FlopCounterMode(display=False) as counter:
        for step, batch in enumerate(trainer.get_train_dataloader()):
            trainer.state.global_step = step
            trainer.compute_loss(trainer.model.train(), batch).backward()
    return counter.get_total_flops()


def machine_rate(dtype: torch.dtype) -> float:
    matrix = torch.randn(1024, 1024, dtype=dtype)
    return 2 * 1024**3 / race({"product": matrix.mm}, [matrix] * 30, matrix)["product"]


def rows(examples: Sequence[dict[str, Any]]) -> Iterator[Row]:
    sample = random.Random(0).sample(list(examples), EXAMPLES)
    with tempfile.TemporaryDirectory() as folder:
        emphi, empdgm = (our_trainer(name, sample, folder) for name in ("emphi", "empdgm"))
        precision = "bf16" if emphi.args.bf16 else "fp32"
        times = {"ours": epoch_seconds(emphi), "Plain": plain_seconds(sample)}
        yield from compared(f"EmpHi training, {precision}", times, EXAMPLES)
        half_epoch = times["ours"] / EXAMPLES * CORPUS_SIZES["train"] / 2
        times = {"ours": epoch_seconds(empdgm), "Stock": stock_seconds(empdgm, folder)}
        yield from compared(f"EmpDGM training, {precision}", times, EXAMPLES)
        rate = counted_flops(empdgm) / times["ours"]
        for name, dtype in ({"fp32": torch.float32} | ({"bf16": torch.bfloat16} if emphi.args.bf16 else {})).items():
            peak = machine_rate(dtype)
            yield Row(
                f"EmpDGM training, {precision}",
                f"{rate / 1e9:.0f} GFLOP/s",
                f"the machine, {name}",
                f"{peak / 1e9:.0f} GFLOP/s",
                f"{rate / peak:.2f}",
            )

    for name in ("emphi", "empdgm"):
        evaluate, loaded = empathetic.evaluate, empathetic.load(name)
        with patch.object(empathetic.Recogniser, "cached_probabilities", empathetic.Recogniser.probabilities):
            whole = seconds(evaluate, *loaded, sample[:EVALUATED]) * CORPUS_SIZES["test"] / EVALUATED
        yield Row(
            f"Evaluating {name}, scaled from {EVALUATED} contexts",
            f"{whole:.0f} s",
            "half an epoch",
            f"{half_epoch:.0f} s",
            f"{half_epoch / whole:.2f}",
        )
        half_epoch = times["ours"] / EXAMPLES * CORPUS_SIZES["train"] / 2
