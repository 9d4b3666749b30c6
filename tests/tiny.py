"""Tiny data and models."""

import subprocess
import sys
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForSeq2SeqLM, BartConfig, T5Config, TokenizersBackend

import empathetic

ROOT = Path(__file__).parents[1]
KINDS = ("emphi", "empdgm", "bart", "t5")
STORIES = {
    "My dog died last night.": "sad",
    "I got the job that I wanted, after a year of trying!": "proud",
    "A storm is coming.": "afraid",
    "I failed my exam and I can not stop crying about it.": "sad",
}
REPLIES = {
    "Questioning": "What happened exactly?",
    "Sympathizing": "So sorry to hear that.",
    "Wishing": "Good luck and best wishes!",
}
CONVERSATIONS = [
    {
        "messages": [{"role": "user", "content": story}, {"role": "assistant", "content": reply, "intent": intent}],
        "emotion": emotion,
    }
    for story, emotion in STORIES.items()
    for intent, reply in REPLIES.items()
]
EXAMPLES = [
    {
        "id": story,
        "messages": [{"role": "user", "content": story}],
        "reply": reply,
        "emotion": emotion,
        "intent": intent,
    }
    for story, emotion in STORIES.items()
    for intent, reply in REPLIES.items()
]
SIZES = {
    "emphi": "hidden_size=16,label_size=8,head_size=8,intent_strength=1",
    "empdgm": "hidden_size=16,intermediate_size=24,num_attention_heads=2,reconstruction_share=1",
    "emphi-base": "label_size=8,head_size=8,copy_strength=1",
}


def arguments(recipe, folder="unused", overrides="", **changes):
    fixed = {"embeddings": "random", "teacher_weight": 0.0, "vocab_size": 400, "bf16": False, "disable_tqdm": True}
    sizes = ",".join(filter(None, [SIZES[recipe], overrides]))
    return empathetic.recipe_arguments(recipe, output_dir=str(folder), config_overrides=sizes, **fixed | changes)


def build(kind, backbone=None, overrides=""):
    """Weights far from their first values, so that every part of the model matters to its output."""
    args = (
        arguments("emphi-base", overrides=overrides, backbone=backbone)
        if backbone
        else arguments(kind, overrides=overrides)
    )
    model, tokenizer = empathetic.new_model(EXAMPLES, args)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.3)
    model.generation_config.max_new_tokens = 12
    return model.eval(), tokenizer


def save_backbone(kind, folder):
    special, texts = ["<pad>", "</s>", "<s>", "<unk>"], [*STORIES, *REPLIES.values()]
    if kind == "bart":
        backend = Tokenizer(models.BPE())
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        backend.train_from_iterator(
            texts, trainers.BpeTrainer(vocab_size=400, special_tokens=special, initial_alphabet=alphabet)
        )
    else:
        words = dict.fromkeys("▁" + word.strip(".,!?") for text in [*texts, "so"] for word in text.split())
        pieces = [*special, *words, "▁", *map(chr, range(33, 127))]
        backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    shared = {"vocab_size": backend.get_vocab_size(), "d_model": 16, "pad_token_id": 0, "eos_token_id": 1}
    if kind == "bart":
        sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
        both = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
        config = BartConfig(**shared, **both, bos_token_id=2, decoder_start_token_id=1, max_position_embeddings=200)
    else:
        config = T5Config(**shared, d_kv=8, d_ff=24, num_layers=2, num_heads=2, decoder_start_token_id=0)
    torch.manual_seed(0)
    AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    TokenizersBackend(tokenizer_object=backend, pad_token="<pad>", eos_token="</s>", unk_token="<unk>").save_pretrained(
        folder
    )
    return str(folder)


def inputs_for(tokenizer, texts=tuple(STORIES), **options):
    conversations = [[{"role": "user", "content": text}] for text in texts]
    return tokenizer.apply_chat_template(conversations, padding=True, return_tensors="pt", **options)


def batch_for(model, tokenizer, examples=EXAMPLES[::2]):
    return empathetic.Collator(tokenizer.pad_token_id)(empathetic.encode_examples(examples, model, tokenizer))


def same_weights(first, second):
    theirs = second.state_dict()
    return all(torch.equal(value, theirs[name]) for name, value in first.state_dict().items())


def python(*args, **options):
    """Runs a fresh interpreter, and gives its standard output."""
    done = subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
