"""A lean greedy loop for the pipeline. It writes what `generate()` writes, which does every other kind of decoding."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import DynamicCache, EncoderDecoderCache

from .context import Conditioning
from .modeling_base import EmpatheticModel

# Settings that the loop follows, that have no effect on a reply, or that it can follow at one value.
FOLLOWED = {"max_new_tokens", "no_repeat_ngram_size", "begin_suppress_tokens", "eos_token_id", "decoder_start_token_id"}
IGNORED = {"bos_token_id", "pad_token_id", "use_cache"}
ONLY = {
    "do_sample": False,
    "num_beams": 1,
    "num_return_sequences": 1,
    "output_attentions": False,
    "output_hidden_states": False,
}
FINISHED_SHARE = 0.2  # of the rows, at which removing the finished ones is worth copying the rest


def is_greedy(settings: dict[str, Any]) -> bool:
    return (
        all(name in FOLLOWED or name in IGNORED or ONLY.get(name, ...) == value for name, value in settings.items())
        and all(
            isinstance(settings.get(name), int) for name in ("max_new_tokens", "eos_token_id", "decoder_start_token_id")
        )
        and settings["max_new_tokens"] > 0
    )


def repeating(tokens: list[int], size: int) -> list[int]:
    """The tokens that would complete an n-gram of `size` which `tokens` holds already."""
    prefix = tokens[len(tokens) - size + 1 :]
    return [tokens[end] for end in range(size - 1, len(tokens)) if tokens[end - size + 1 : end] == prefix]


def greedy(
    model: EmpatheticModel,
    conditioning: Conditioning,
    settings: dict[str, Any],
    on_step: Callable[[list[int]], None] | None = None,
) -> list[list[int]]:
    """Each row's reply, without its start and end tokens. `on_step` sees the first one grow."""
    end, size, first = settings["eos_token_id"], settings.get("no_repeat_ngram_size"), next(iter(conditioning.values()))
    replies = batch = [[settings["decoder_start_token_id"]] for _ in range(len(first))]
    is_open, tokens = [True] * len(batch), torch.tensor(batch, device=first.device)
    cache = EncoderDecoderCache(DynamicCache(config=model.config), DynamicCache())
    for step in range(min(settings["max_new_tokens"], (model.max_reply_length or torch.inf) - 1)):  # type: ignore[arg-type]
        logits = model.next_token_logits(model.decode(tokens, conditioning, cache)[:, -1], conditioning)
        if not step and settings.get("begin_suppress_tokens"):
            logits[:, settings["begin_suppress_tokens"]] = -torch.inf
        # On a CPU numpy finds the arg max ten times as fast as torch.
        best = logits.float().numpy().argmax(-1)[:, None] if logits.is_cpu else logits.argmax(-1, keepdim=True)
        tokens = torch.as_tensor(best)
        for row, (reply, [token]) in enumerate(zip(batch, best.tolist())):
            if not is_open[row]:
                continue
            if size and token in reply and token in (banned := repeating(reply, size)):
                logits[row, banned] = -torch.inf
                tokens[row] = token = int(logits[row].argmax())
            if token == end:
                is_open[row] = False
            else:
                reply.append(token)
        if on_step:
            on_step(replies[0][1:])
        if not any(is_open):
            break
        if is_open.count(False) >= FINISHED_SHARE * len(batch):
            kept = [row for row, flag in enumerate(is_open) if flag]
            rows = torch.tensor(kept, device=tokens.device)
            cache.reorder_cache(rows)
            conditioning = {name: tensor.index_select(0, rows) for name, tensor in conditioning.items()}
            tokens, batch, is_open = tokens[rows], [batch[row] for row in kept], [True] * len(kept)
    return [reply[1:] for reply in replies]
