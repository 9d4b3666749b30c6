"""The crisis guard: a small classifier for messages that speak of suicide, self-harm or immediate danger."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor, nn

from .guard_network import END, PAD, START, UNKNOWN, Reader, Screen, dequantise, restore
from .messages import Message
from .packing import packed

CRISIS_MESSAGE = (
    "I'm really sorry that you're going through this, and I'm glad you said it. I'm only a program, and you deserve "
    "help from a person. If you or someone else is in danger right now, please call your local emergency number. "
    "You can also talk to a crisis line: call or text 988 in the US and Canada, call 116 123 in the UK and Ireland, or "
    "find a line near you at findahelpline.com. If you can, tell someone you trust, and stay with them."
)
HELD_REPLIES = 3  # a message draws the crisis reply, and so do the next two
WINDOW, STRIDE = 34, 18  # tokens. A message is as alarming as its worst window, however long it is
SHORT, SENTENCE_END = 24, re.compile(r"(?<=[.!?])\s+|\n")
WINDOWS_AT_ONCE = 32


def watched_texts(messages: Sequence[Message]) -> list[str]:
    """What the user has said since the assistant's last few replies. Messages in a row are read as one."""
    turns: list[list[str]] = [[]]
    for message in reversed(messages):
        if message["role"] == "user":
            turns[-1].append(message["content"])
        elif turns[-1]:
            if len(turns) == HELD_REPLIES:
                break
            turns.append([])
    joined = [" ".join(reversed(texts)) for texts in turns if len(texts) > 1]
    return [text for texts in turns for text in texts] + joined


class Splitter:
    """Texts as windows of word pieces."""

    def __init__(self, vocabulary: list[str]) -> None:
        ids = {piece: index for index, piece in enumerate(vocabulary)}
        self.tokenizer = Tokenizer(models.WordPiece(ids, unk_token=vocabulary[UNKNOWN]))
        plain = [normalizers.NFKC(), normalizers.BertNormalizer(), normalizers.Replace("\u2019", "'")]
        self.tokenizer.normalizer = normalizers.Sequence(plain)
        self.tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()

    def __call__(self, text: str) -> list[tuple[int, ...]]:
        """A longer message is also read a sentence at a time, so that calm words can't drown an alarming one."""
        windows = self.windows(text)
        sentences = SENTENCE_END.split(text) if len(windows[0]) > SHORT else []
        return windows + [window for part in sentences if len(part.split()) > 2 for window in self.windows(part)]

    def windows(self, text: str) -> list[tuple[int, ...]]:
        ids = self.tokenizer.encode(text).ids
        return [
            (START, *ids[start : start + WINDOW], END) for start in range(0, max(1, len(ids) - WINDOW + STRIDE), STRIDE)
        ]


class CrisisDetector:
    """Says of each text whether it indicates a crisis. Any callable that does so can take its place."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self.weights, self.screen = weights, restore(Screen, weights)
        self.windows = Splitter(weights["vocabulary"].numpy().tobytes().decode().split("\n"))

    @cached_property
    def reader(self) -> nn.Module:
        return packed(restore(Reader, self.weights))

    @torch.inference_mode()
    def run(self, network: nn.Module, windows: Iterable[tuple[int, ...]]) -> dict[tuple[int, ...], float]:
        ordered, scores = sorted(windows, key=len), []
        for start in range(0, len(ordered), WINDOWS_AT_ONCE):
            batch = ordered[start : start + WINDOWS_AT_ONCE]
            ids = torch.tensor([window + (PAD,) * (len(batch[-1]) - len(window)) for window in batch])
            scores += network(
                dequantise(self.weights["words"][ids], self.weights["words.scales"][ids]), ids != PAD
            ).tolist()
        return dict(zip(ordered, scores))

    def scores(self, texts: Sequence[str]) -> list[float]:
        """Over zero is a crisis. A text that the screen clears has minus infinity."""
        windows = [self.windows(text) for text in texts]
        screened = self.run(self.screen, dict.fromkeys(window for own in windows for window in own))
        suspect = [window for window, score in screened.items() if score > 0]
        read = self.run(self.reader, suspect) if suspect else {}
        return [max(screened[window] + read.get(window, -torch.inf) for window in own) for own in windows]

    def __call__(self, texts: Sequence[str]) -> list[bool]:
        return [score > 0 for score in self.scores(texts)]
