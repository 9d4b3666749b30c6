"""The crisis guard: a small classifier for messages that speak of suicide, self-harm or immediate danger."""

from collections.abc import Sequence

import torch
from safetensors.torch import load
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor, nn

from .messages import Message

CRISIS_MESSAGE = (
    "I'm really sorry that you're going through this, and I'm glad you said it. I'm only a program, and you deserve "
    "help from a person. If you or someone else is in danger right now, please call your local emergency number. "
    "You can also talk to a crisis line: call or text 988 in the US and Canada, call 116 123 in the UK and Ireland, or "
    "find a line near you at findahelpline.com. If you can, tell someone you trust, and stay with them."
)
HELD_REPLIES = 3  # a message draws the crisis reply, and so do the next two
WINDOW, STRIDE = 40, 20  # tokens. A message is as alarming as its worst window, however long it is
WINDOWS_AT_ONCE = 256
PAD, UNKNOWN, START, END = range(4)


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


class GuardNetwork(nn.Module):
    """Fixed word vectors, and filters over three words at a time."""

    def __init__(self, vocab_size: int, size: int, filters: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.empty(vocab_size, size, dtype=torch.float16))
        self.filters, self.score = nn.Linear(3 * size, filters), nn.Linear(filters + size, 1)
        self.dropout = nn.Dropout(0.3)

    def forward(self, ids: Tensor) -> Tensor:
        """[windows], from [windows, tokens]. Over zero is a crisis."""
        real = (ids != PAD)[..., None]
        words = self.dropout(self.get_buffer("vectors")[ids].float())
        found = self.filters(torch.cat([words[:, :-2], words[:, 1:-1], words[:, 2:]], -1)).relu() * real[:, 2:]
        return self.score(self.dropout(torch.cat([found.amax(1), (words * real).sum(1) / real.sum(1)], -1)))[:, 0]


class CrisisDetector:
    """Says of each text whether it indicates a crisis. Any callable that does so can take its place."""

    def __init__(self, vocabulary: list[str], network: GuardNetwork) -> None:
        self.network = network.eval()
        pieces = models.WordPiece(
            {token: index for index, token in enumerate(vocabulary)}, unk_token=vocabulary[UNKNOWN]
        )
        self.tokenizer = Tokenizer(pieces)
        plain = [normalizers.NFKC(), normalizers.BertNormalizer(), normalizers.Replace("\u2019", "'")]
        self.tokenizer.normalizer = normalizers.Sequence([*plain, normalizers.Replace("'", "")])
        self.tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()

    @classmethod
    def from_bytes(cls, content: bytes) -> "CrisisDetector":
        weights = load(content)
        vocabulary = weights.pop("vocabulary").numpy().tobytes().decode().split("\n")
        with torch.device("meta"):
            network = GuardNetwork(len(vocabulary), weights["vectors"].shape[1], len(weights["filters.bias"]))
        network.load_state_dict(weights, assign=True)
        return cls(vocabulary, network)

    def windows(self, text: str) -> list[list[int]]:
        ids = self.tokenizer.encode(text).ids or [UNKNOWN]
        return [[START, *ids[start : start + WINDOW], END] for start in range(0, max(1, len(ids) - STRIDE), STRIDE)]

    @torch.inference_mode()
    def scores(self, texts: Sequence[str]) -> list[float]:
        windows = [(ids, row) for row, text in enumerate(texts) for ids in self.windows(text)]
        windows.sort(key=lambda window: len(window[0]))
        worst = [-torch.inf] * len(texts)
        for start in range(0, len(windows), WINDOWS_AT_ONCE):
            batch = windows[start : start + WINDOWS_AT_ONCE]
            padded = torch.tensor([ids + [PAD] * (len(batch[-1][0]) - len(ids)) for ids, _ in batch])
            for (_, row), score in zip(batch, self.network(padded).tolist()):
                worst[row] = max(worst[row], score)
        return worst

    def __call__(self, texts: Sequence[str]) -> list[bool]:
        return [score > 0 for score in self.scores(texts)]
