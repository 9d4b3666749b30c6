"""The settings of a training run."""

from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import TrainingArguments


def option(default: Any, description: str) -> Any:
    return field(default=default, metadata={"help": description})


def has_fast_bf16(use_cpu: bool) -> bool:
    if not use_cpu:
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


@dataclass
class RunArguments(TrainingArguments):
    """`TrainingArguments`, and what these models add to them. A recipe is a set of values for these fields."""

    recipe: str = option("emphi", "The recipe that these settings started from.")
    num_train_epochs: float | None = option(3.0, "How many epochs. None is 4, or as many more as 100 steps take.")
    bf16: bool | None = option(None, "Multiply in bf16. The default is to do so where the hardware can.")
    overwrite: bool = option(False, "Replace the model or the checkpoints that --output_dir already holds.")
    early_stopping_patience: int = option(3, "Stop after this many validations with no better perplexity.")
    muon: bool = option(False, "Train the hidden matrices with Muon, and only the rest with AdamW.")
    generator_period: int = option(1, "EmpDGM: optimizer steps from one update of the generator to the next.")
    discriminator_period: int = option(5, "EmpDGM: the same for the discriminator.")

    config_overrides: str | None = option(None, 'Config fields, as "name=value,name=value" or a JSON object.')
    vocabulary: str = option("bpe", "The tokens of a model trained from scratch: bpe or words.")
    vocab_size: int = option(8000, "The most tokens that it may have.")
    embeddings: str | None = option(None, "What its embeddings start from: a Hub model, a GloVe file, or 'random'.")
    backbone: str | None = option(None, "A pretrained encoder-decoder for EmpHi; or the recogniser's encoder.")
    lora_rank: int = option(16, "The rank of a pretrained model's adapter.")
    full_finetuning: bool = option(False, "Train all of the backbone, in place of an adapter.")
    recogniser: str | None = option(None, "The recogniser that labels replies which have no intent.")
    teacher_weight: float = option(0.0, "The share of each emotion label that comes from a fine-tuned Hub encoder.")
    borrowed_share: float = option(0.0, "EmpHi: the share of contexts that also learn another conversation's reply.")
    borrowing_epochs: float = option(1.0, "For how long they do. Training on without it makes replies less canned.")

    def __post_init__(self) -> None:
        self.use_cpu: bool = self.use_cpu or not torch.accelerator.is_available()
        if self.bf16 is None:
            self.bf16 = not self.fp16 and has_fast_bf16(self.use_cpu)
        for name in ("generator_period", "discriminator_period", "early_stopping_patience", "lora_rank"):
            if getattr(self, name) < 1:
                raise ValueError(f"--{name} must be at least 1, not {getattr(self, name)}.")
        for name in ("teacher_weight", "borrowed_share"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"--{name} must be between 0 and 1, not {getattr(self, name)}.")
        if not self.borrowing_epochs >= 0:
            raise ValueError(f"--borrowing_epochs must be at least 0, not {self.borrowing_epochs}.")
        if self.resume_from_checkpoint in ("true", "True", "last"):  # type: ignore[has-type]
            self.resume_from_checkpoint = True
        if self.eval_strategy == "no" or self.save_strategy == "no":
            self.load_best_model_at_end = False
        super().__post_init__()
