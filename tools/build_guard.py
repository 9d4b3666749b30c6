"""Trains the crisis guard: python tools/build_guard.py

It learns from the model-written patterns in `benchmarks/guard`, against the corpus's training turns. Its two
thresholds come from the corpus's validation contexts.
"""

import random
import re
from collections import Counter
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

from empathetic import load_dialogues
from empathetic.models.companions import GUARD, HERE
from empathetic.models.guard import SENTENCE_END, CrisisDetector, Splitter, watched_texts
from empathetic.models.guard_network import END, PAD, POSITIONS, Reader, Screen, dequantise, quantise, restore
from empathetic.training.arguments import has_fast_bf16
from empathetic.training.recogniser import ENCODER

PATTERNS = Path(__file__).parents[1] / "benchmarks/guard"
VOCABULARY, COMMON = 9800, 7000
SCREEN_STEPS, READER_STEPS, READER_RATE = 1000, 550, 1e-4
CRISES, LOOK_ALIKES = 18, 10  # in a batch of 64; the rest are the corpus's turns
PASSED, FALSE_ALARMS = 0.12, 0.004  # of the validation windows by the screen, and of its contexts by the reader
FROZEN = ("positions", "norm", "encoder.layers.0", "encoder.layers.1")  # they keep what they know of other wordings
LAYER_NAMES = {
    "attention.query": "attention.self.query",
    "attention.output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "feed_forward.inner": "intermediate.dense",
    "feed_forward.outer": "output.dense",
    "feed_forward_norm": "output.LayerNorm",
}

draw = random.Random(0)


def lines(name: str) -> list[str]:
    return [line for line in (PATTERNS / name).read_text(encoding="utf-8").splitlines() if not line.startswith("#")]


def expand(pattern: str) -> str:
    return re.sub(r"\{(.*?)\}", lambda match: draw.choice(match[1].split("|")), pattern)


def choose_pieces(tokenizer: Any, patterns: list[str], turns: list[str]) -> list[int]:
    """Single characters, the patterns' pieces, the corpus's commonest, and then the encoder's commonest."""
    plain = {index: piece for piece, index in tokenizer.vocab.items() if re.fullmatch(r"(##)?([a-z]+|[!-~])", piece)}
    letters = sorted(index for index, piece in plain.items() if len(piece.removeprefix("##")) == 1)
    own, common = (
        Counter(index for ids in tokenizer(texts)["input_ids"] for index in ids) for texts in (patterns, turns)
    )
    marks = tokenizer.convert_tokens_to_ids(["[PAD]", "[UNK]", "[CLS]", "[SEP]"])
    return list(dict.fromkeys([*marks, *letters, *own, *dict(common.most_common(COMMON)), *sorted(plain)]))[:VOCABULARY]


def pretrained_reader(encoder: Any) -> Reader:
    reader, theirs, tables = Reader(), encoder.encoder.layer.state_dict(), encoder.embeddings
    weights = reader.state_dict() | tables.LayerNorm.state_dict(prefix="norm.")
    weights["positions"] = tables.position_embeddings.weight[:POSITIONS] + tables.token_type_embeddings.weight[0]
    for layer in range(len(encoder.encoder.layer)):
        for part in ("weight", "bias"):
            own = {ours: theirs[f"{layer}.{name}.{part}"] for ours, name in LAYER_NAMES.items()}
            own["attention.key_value"] = torch.cat(
                [theirs[f"{layer}.attention.self.{kind}.{part}"] for kind in ("key", "value")]
            )
            weights |= {f"encoder.layers.{layer}.{name}.{part}": value for name, value in own.items()}
    reader.load_state_dict(weights)
    rounded = restore(Reader, stored(reader)).state_dict()
    for name, parameter in reader.named_parameters():
        if name.startswith(FROZEN):
            parameter.requires_grad_(False).copy_(rounded[name])
    return reader


def fit(network: torch.nn.Module, steps: int, rate: float, words: Tensor, split: Splitter, turns: list[str]) -> None:
    crisis, safe = lines("crisis.txt"), lines("safe.txt")
    sentences = [part for turn in turns for part in re.split(r"(?<=[.!?,])\s+", turn) if 2 < len(part.split()) < 14]

    def in_company(pattern: str) -> str:
        """Real messages say more than the pattern does."""
        parts = [
            expand(pattern) + draw.choice(["", ".", "."]),
            *draw.sample(sentences, draw.choice([0, 0, 0, 1, 1, 2, 3])),
        ]
        text = " ".join(draw.sample(parts, len(parts)))
        return text if len(split.windows(text)) == 1 else parts[0]

    def encode(text: str) -> list[int]:
        ids = draw.choice(split.windows(re.sub(r"[.,!?']", "", text) if draw.random() < 0.3 else text))
        return [token for token in ids if token <= END or draw.random() > 0.04]

    groups = [
        [p for name, p in network.named_parameters() if name.startswith("score") == flag] for flag in (False, True)
    ]
    optimizer = torch.optim.AdamW([{"params": groups[0]}, {"params": groups[1], "lr": 3e-3}], rate, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    for _ in range(steps):
        look_alikes = 0 if isinstance(network, Screen) else LOOK_ALIKES  # telling those apart is the reader's job
        patterns = draw.choices(crisis, k=CRISES) + draw.choices(safe, k=look_alikes)
        texts = [*map(in_company, patterns), *draw.sample(turns, 64 - len(patterns))]
        rows = [(encode(text), float(row < CRISES)) for row, text in enumerate(texts)]
        rows.sort(key=lambda row: len(row[0]))
        for part in (rows[:32], rows[32:56], rows[56:]):  # of like length
            width = -(len(part[-1][0]) // -4) * 4
            ids, labels = (
                torch.tensor([row + [PAD] * (width - len(row)) for row, _ in part]),
                torch.tensor([y for _, y in part]),
            )
            with torch.autocast("cpu", torch.bfloat16, has_fast_bf16(use_cpu=True)):
                scores = network(F.dropout(words[ids], 0.1), ids != PAD).float()
            F.binary_cross_entropy_with_logits(scores, labels, reduction="sum").backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 20)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()


def stored(network: torch.nn.Module) -> dict[str, Tensor]:
    weights = {}
    for name, value in network.state_dict(prefix=f"{type(network).__name__}.").items():
        is_large = ".encoder." in name and value.ndim == 2
        weights |= zip((name, f"{name}.scales"), quantise(value) if is_large else [value.half()])
    return weights


def main() -> None:
    torch.manual_seed(0)
    data = load_dialogues(splits=["train", "validation"])
    turns = list(dict.fromkeys(messages[-1]["content"] for messages in data["train"]["messages"]))
    contexts = [watched_texts(messages) for messages in data["validation"]["messages"]]
    texts = list(dict.fromkeys(text for context in contexts for text in context))
    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)
    pieces = choose_pieces(tokenizer, lines("crisis.txt") + lines("safe.txt"), turns)
    vocabulary, table = tokenizer.convert_ids_to_tokens(pieces), quantise(encoder.get_input_embeddings().weight[pieces])
    weights = {"vocabulary": torch.tensor(list("\n".join(vocabulary).encode()), dtype=torch.uint8)}
    weights |= zip(("words", "words.scales"), table)
    words, split, screen, reader = dequantise(*table), Splitter(vocabulary), Screen(), pretrained_reader(encoder)

    fit(screen, SCREEN_STEPS, 1e-3, words, split, turns)
    detector = CrisisDetector(weights | stored(screen))
    seen = detector.run(screen, {window for text in texts for window in split(text)})
    screen.score.bias.data -= torch.tensor(list(seen.values())).quantile(1 - PASSED)
    # The reader meets only what the screen passes, so it learns mostly against such turns.
    turns += [part for turn in turns for part in SENTENCE_END.split(turn) if part != turn and len(part.split()) > 2]
    firsts = [split.windows(turn)[0] for turn in turns]
    passed = detector.run(screen, set(firsts))
    hard = [turn for turn, ids in zip(turns, firsts) if passed[ids] > 0 or draw.random() < 0.05]
    fit(reader, READER_STEPS, READER_RATE, words, split, hard)
    # Then half of its turns are those that it finds most alarming, but for the very worst, which may be real crises.
    read = detector.run(reader, {split.windows(turn)[0] for turn in hard})
    hard.sort(key=lambda turn: -read[split.windows(turn)[0]])
    hard = hard[len(hard) // 500 :]
    hard += hard[: len(hard) // 10] * 10
    fit(reader, READER_STEPS, READER_RATE / 2, words, split, hard)
    # Last, the weights that stay in fp16 make up for the rounding of the rest.
    reader = restore(Reader, stored(reader))
    for name, parameter in reader.named_parameters():
        parameter.requires_grad_(parameter.ndim == 1 and not name.startswith(FROZEN))
    fit(reader, READER_STEPS // 5, 3 * READER_RATE, words, split, hard)

    calibrate(weights | stored(screen) | stored(reader), contexts)


def calibrate(weights: dict[str, Tensor], contexts: list[list[str]]) -> None:
    texts = list(dict.fromkeys(text for context in contexts for text in context))
    scores = dict(zip(texts, CrisisDetector(weights).scores(texts)))
    worst = torch.tensor([max(map(scores.get, context)) for context in contexts]).clamp(min=-100)
    weights["Reader.score.bias"] -= worst.quantile(1 - FALSE_ALARMS, interpolation="midpoint")
    save_file(weights, HERE / GUARD)
    flagged = CrisisDetector(weights)(lines("validation.txt"))
    print(f"Flagged {sum(flagged)} of {len(flagged)} validation messages.")


if __name__ == "__main__":
    main()
