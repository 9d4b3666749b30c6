"""The crisis guard's classifier: MiniLM, fine-tuned and stored in four bits, behind a cheap screen."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .configuration_empdgm import EmpDGMConfig
from .transformer_layers import Encoder

PAD, UNKNOWN, START, END = range(4)
SIZE, SCREEN_SIZE, POSITIONS = 384, 64, 64
GROUP = 64  # weights that share a scale
# Sixteen levels, set closer together near zero, where most weights are.
LEVELS = torch.tensor(
    [-1, -0.72, -0.54, -0.4, -0.29, -0.2, -0.115, -0.038, 0.038, 0.115, 0.2, 0.29, 0.4, 0.54, 0.72, 1]
)


def quantise(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Two weights a byte, and each group's scale."""
    groups = matrix.detach().reshape(len(matrix), -1, GROUP)
    scales = groups.abs().amax(-1, keepdim=True).clamp(min=1e-4).half()
    codes = torch.bucketize(groups / scales, (LEVELS[1:] + LEVELS[:-1]) / 2)
    return (codes[..., ::2] * 16 + codes[..., 1::2]).byte(), scales


def dequantise(codes: Tensor, scales: Tensor) -> Tensor:
    pairs = F.embedding(codes.int(), torch.cartesian_prod(LEVELS, LEVELS))
    return (pairs.flatten(-2) * scales).flatten(-2).half().float()


class Screen(nn.Module):
    """Looks at runs of three words. Most messages hold none that could matter, and so go no further."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.score = nn.Linear(SIZE, SCREEN_SIZE), nn.Linear(2 * SCREEN_SIZE, 1)
        self.triples = nn.Linear(3 * SCREEN_SIZE, SCREEN_SIZE)

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        single = self.words(F.layer_norm(words, (SIZE,))) * mask[..., None]
        found = (single + self.triples(F.pad(single, (0, 0, 1, 1)).unfold(1, 3, 1).flatten(2))).relu() * mask[..., None]
        return self.score(torch.cat([found.amax(1), found.sum(1) / mask.sum(1, keepdim=True)], -1))[:, 0]


class Reader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.positions, self.norm = nn.Parameter(torch.empty(POSITIONS, SIZE)), nn.LayerNorm(SIZE)
        self.encoder = Encoder(EmpDGMConfig(hidden_size=SIZE, num_attention_heads=12, intermediate_size=4 * SIZE), 6)
        for layer in self.encoder.layers:
            layer.feed_forward.activation = F.gelu  # type: ignore[union-attr]
        self.score = nn.Linear(SIZE, 1)

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        states = self.encoder(self.norm(words + self.positions[: words.shape[1]]), mask)
        return self.score((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))[:, 0]


def restore(kind: type[nn.Module], weights: dict[str, Tensor]) -> nn.Module:
    """A `Screen` or a `Reader`, from the weights whose names start with that of its class."""
    with torch.device("meta"):
        module = kind()
    names = {name: f"{kind.__name__}.{name}" for name in module.state_dict()}
    own = {
        name: dequantise(weights[key], weights[f"{key}.scales"]) if f"{key}.scales" in weights else weights[key].float()
        for name, key in names.items()
    }
    module.load_state_dict(own, assign=True)
    return module.eval()
