"""The contenders that are other people's code. Each writes as many tokens as it is told to."""

import tempfile
from collections.abc import Callable, Sequence
from itertools import batched, groupby
from pathlib import Path
from typing import Any

import ctranslate2
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, BartConfig, BartForConditionalGeneration

BATCH = 64
LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = {"role": "system", "content": "Reply briefly, as an empathetic listener."}

type Work = Sequence[tuple[list[dict[str, str]], int]]  # conversations, and the length of our reply to each
type Contender = Callable[[Work], Any]


def stock_bart(config: Any) -> BartForConditionalGeneration:
    """Of the size that EmpDGM generates with."""
    sizes = {
        "layers": config.num_hidden_layers,
        "attention_heads": config.num_attention_heads,
        "ffn_dim": config.intermediate_size,
    }
    both = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "decoder_start_token_id": 1, "eos_token_id": 2}
    return BartForConditionalGeneration(
        BartConfig(
            vocab_size=config.vocab_size, d_model=config.hidden_size, activation_function="relu", **both, **tokens
        )
    )


def generating(model: Any, tokenizer: Any, ids_of: Callable[[Any], list[int]]) -> Contender:
    """Stock `generate()`, on batches sorted by length. A batch runs until its longest reply is written."""

    def reply(work: Work) -> None:
        rows = sorted(((ids_of(messages), length) for messages, length in work), key=lambda row: len(row[0]))
        for batch in batched(rows, BATCH, strict=False):
            inputs, length = (
                tokenizer.pad({"input_ids": [ids for ids, _ in batch]}, return_tensors="pt"),
                max(n for _, n in batch),
            )
            options = {"min_new_tokens": length, "max_new_tokens": length, "no_repeat_ngram_size": 3}
            tokenizer.batch_decode(model.generate(**inputs, **options, num_beams=1, do_sample=False))

    return reply


def stock(model: Any, tokenizer: Any) -> Contender:
    return generating(
        model.eval(), tokenizer, lambda messages: tokenizer.apply_chat_template(messages, truncation=True)["input_ids"]
    )


def bart_base() -> Contender:
    name = "facebook/bart-base"
    model, tokenizer = BartForConditionalGeneration.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    return generating(
        model, tokenizer, lambda messages: tokenizer(" ".join(turn["content"] for turn in messages))["input_ids"]
    )


def small_llm() -> Contender:
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(LLM, dtype=torch.float32),
        AutoTokenizer.from_pretrained(LLM),
    )
    return generating(
        model,
        tokenizer,
        lambda turns: tokenizer.apply_chat_template([PROMPT, *turns], add_generation_prompt=True)["input_ids"],
    )


def converted(model: Any, tokenizer: Any) -> Contender:
    class Converter(ctranslate2.converters.TransformersConverter):
        def load_model(self, *args: Any, **options: Any) -> Any:
            return model

    with tempfile.TemporaryDirectory() as folder:
        model.config.normalize_before = False
        model.config.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        AutoTokenizer.from_pretrained(folder, unk_token=tokenizer.pad_token).save_pretrained(folder)
        translator = ctranslate2.Translator(
            Converter(folder).convert(str(Path(folder) / "ct2")), intra_threads=torch.get_num_threads()
        )

    def reply(work: Work) -> None:
        for length, rows in groupby(sorted(work, key=lambda row: row[1]), lambda row: row[1]):
            ids = tokenizer.apply_chat_template([messages for messages, _ in rows], truncation=True)["input_ids"]
            options = {"min_decoding_length": length, "max_decoding_length": length, "no_repeat_ngram_size": 3}
            results = translator.translate_batch(
                list(map(tokenizer.convert_ids_to_tokens, ids)), beam_size=1, max_batch_size=BATCH, **options
            )
            tokenizer.batch_decode([tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results])

    return reply
