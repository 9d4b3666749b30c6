"""Trains the crisis guard: python tools/build_guard.py

It learns from the model-written patterns in `benchmarks/guard`, against the corpus's training turns. A first network,
trained without a share of the patterns, estimates recall. The threshold comes from the validation contexts.
"""

import random
import re
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer

from empathetic import load_dialogues
from empathetic.models.companions import GUARD, HERE
from empathetic.models.guard import END, PAD, START, WINDOW, CrisisDetector, GuardNetwork, watched_texts
from empathetic.training.recogniser import ENCODER

PATTERNS = Path(__file__).parents[1] / "benchmarks/guard"
VOCABULARY, SIZE, FILTERS = 18_000, 192, 256
STEPS, NEIGHBOURS, FALSE_ALARMS = 1200, 8, 0.003

draw = random.Random(0)


def patterns(name: str) -> list[str]:
    return [line for line in (PATTERNS / name).read_text(encoding="utf-8").splitlines() if not line.startswith("#")]


def expand(pattern: str) -> str:
    return re.sub(r"\{(.*?)\}", lambda match: draw.choice(match[1].split("|")), pattern)


@torch.no_grad()
def word_vectors(texts: Sequence[str]) -> tuple[list[str], Tensor]:
    """The encoder's commonest pieces and the patterns' words, each as the encoder reads it alone, reduced by PCA."""
    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)
    pieces = [piece for piece, _ in sorted(tokenizer.vocab.items(), key=lambda pair: pair[1]) if piece.isascii()]
    pieces = [piece for piece in pieces if not re.fullmatch(r"\[\w+\]|\d{3,}", piece)]
    own = {word for text in texts for word in re.findall("[a-z']+", text.lower())}
    spelt = {word.replace("'", ""): word for word in sorted(own, reverse=True)} | {word: word for word in ("were", "well")}
    letters = [piece for piece in pieces if len(piece.removeprefix("##")) == 1]
    words = list(dict.fromkeys([*letters, *spelt, *pieces]))[: VOCABULARY - 4]
    ids = [[tokenizer.vocab[w]] if w.startswith("##") else tokenizer.encode(spelt.get(w, w))[1:-1] for w in words]
    vectors, order = torch.empty(len(words), encoder.config.hidden_size), torch.tensor(list(map(len, ids))).argsort()
    for rows in order.split(512):
        batch = [[tokenizer.cls_token_id, *ids[row], tokenizer.sep_token_id] for row in rows]
        inputs = tokenizer.pad({"input_ids": batch}, return_tensors="pt")
        mask = inputs["attention_mask"][..., None]
        vectors[rows] = (encoder(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)
    vectors -= vectors.mean(0)
    vectors = F.normalize(vectors @ torch.linalg.svd(vectors, full_matrices=False).Vh[:SIZE].T)
    marks = torch.cat([torch.zeros(2, SIZE), F.normalize(torch.randn(2, SIZE))])
    return ["[PAD]", "[UNK]", "[START]", "[END]", *words], torch.cat([marks, vectors]) * SIZE**0.5 / 2


def fit(crisis: list[str], safe: list[str], turns: list[str], vocabulary: list[str], vectors: Tensor) -> CrisisDetector:
    network = GuardNetwork(*vectors.shape, FILTERS)
    network.vectors.copy_(vectors)
    detector = CrisisDetector(vocabulary, network)
    nearest = torch.cat([(rows @ vectors.T).topk(NEIGHBOURS).indices for rows in vectors.split(2048)])
    sentences = [part for turn in turns for part in re.split(r"(?<=[.!?,])\s+", turn) if 2 < len(part.split()) < 16]

    def in_company(pattern: str) -> str:
        """Real messages say more than the pattern does, with or without punctuation."""
        parts = [expand(pattern) + draw.choice(["", ".", ",", "!"]), *draw.sample(sentences, draw.choice([0, 0, 1, 1, 2]))]
        text = " ".join(draw.sample(parts, len(parts)))
        return text if len(detector.tokenizer.encode(text).ids) <= WINDOW else parts[0]

    def encode(text: str) -> Tensor:
        ids = draw.choice(detector.windows(re.sub(r"[.,!?]", "", text) if draw.random() < 0.3 else text))
        return torch.tensor([token for token in ids if token in (START, END) or draw.random() > 0.05])

    optimizer, hard = torch.optim.AdamW(network.parameters(), 2e-3, weight_decay=0.1), turns
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
    for step in range(1, STEPS + 1):
        texts = [in_company(pattern) for pattern in draw.choices(crisis, k=32) + draw.choices(safe, k=20)]
        ids = pad_sequence([encode(text) for text in texts + draw.sample(turns, 32) + draw.sample(hard, 12)], True, PAD)
        swapped = nearest[ids, torch.randint(NEIGHBOURS, ids.shape)]  # for words that the patterns lack
        ids = torch.where((torch.rand(ids.shape) < 0.12) & (ids > END), swapped, ids)
        F.binary_cross_entropy_with_logits(network.train()(ids), (torch.arange(len(ids)) < 32).float()).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        network.eval()
        if step == STEPS // 3:  # the very highest are left out: the corpus holds a few real crises
            hard = [turns[row] for row in torch.tensor(detector.scores(turns)).argsort(descending=True)[60:3000]]
    return detector


def calibrate(detector: CrisisDetector, contexts: list[list[str]]) -> None:
    texts = list({text for context in contexts for text in context})
    scores = dict(zip(texts, detector.scores(texts)))
    worst = torch.tensor([max(map(scores.get, context)) for context in contexts])
    detector.network.score.bias.data -= worst.quantile(1 - FALSE_ALARMS, interpolation="midpoint")


def main() -> None:
    torch.manual_seed(0)
    data, crisis, safe = load_dialogues(splits=["train", "validation"]), patterns("crisis.txt"), patterns("safe.txt")
    turns = list(dict.fromkeys(messages[-1]["content"] for messages in data["train"]["messages"]))
    contexts = [watched_texts(messages) for messages in data["validation"]["messages"]]
    vocabulary, vectors = word_vectors(crisis + safe)
    kept = ([line for number, line in enumerate(lines) if number % 6] for lines in (crisis, safe))
    calibrate(trial := fit(*kept, turns, vocabulary, vectors), contexts)
    for name, lines in (("crisis", crisis), ("safe", safe)):
        flagged = trial([expand(line) for line in lines[::6] * 20])
        print(f"Flagged, of unseen {name} patterns: {sum(flagged) / len(flagged):.1%}")
    calibrate(detector := fit(crisis, safe, turns, vocabulary, vectors), contexts)
    names = torch.tensor(list("\n".join(vocabulary).encode()), dtype=torch.uint8)
    save_file(detector.network.state_dict() | {"vocabulary": names}, HERE / GUARD)


if __name__ == "__main__":
    main()
