"""EmpDGM's Transformer layers. Each normalises after its residual sum."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import Cache

from .configuration_empdgm import EmpDGMConfig
from .layers import Dropout, FeedForward


class Attention(nn.Module):
    def __init__(self, config: EmpDGMConfig) -> None:
        super().__init__()
        size, self.heads = config.hidden_size, config.num_attention_heads
        self.query, self.key_value, self.output = (
            nn.Linear(size, size),
            nn.Linear(size, 2 * size),
            nn.Linear(size, size),
        )

    def keys_and_values(self, states: Tensor) -> tuple[Tensor, ...]:
        """Both [batch, heads, tokens, head size]."""
        return self.key_value(states).view(*states.shape[:2], 2, self.heads, -1).permute(2, 0, 3, 1, 4).unbind()

    def forward(self, states: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        queries = self.query(states).view(*states.shape[:2], self.heads, -1).transpose(1, 2)
        if queries.requires_grad and queries.is_cpu and queries.dtype == torch.bfloat16:
            # Here the fused kernel's backward pass takes three times as long as plain products.
            scores = queries * queries.shape[-1] ** -0.5 @ keys.mT
            attended = (scores if mask is None else scores.masked_fill_(~mask, -torch.inf)).softmax(-1) @ values
        else:
            attended = F.scaled_dot_product_attention(queries, keys, values, mask)
        return self.output(attended.transpose(1, 2).flatten(2))


class AddAndNorm(nn.LayerNorm):
    def __init__(self, config: EmpDGMConfig) -> None:
        super().__init__(config.hidden_size)
        self.dropout = Dropout(config.dropout)

    def forward(self, residual: Tensor, update: Tensor) -> Tensor:  # type: ignore[override]
        return torch.layer_norm(residual + self.dropout(update), self.normalized_shape, self.weight, self.bias)


class Layer(nn.Module):
    def __init__(self, config: EmpDGMConfig) -> None:
        super().__init__()
        self.attention, self.attention_norm = Attention(config), AddAndNorm(config)
        self.feed_forward = FeedForward(config.hidden_size, config.intermediate_size, config.hidden_size, 0.0)
        self.feed_forward_norm = AddAndNorm(config)


class EncoderLayer(Layer):
    def forward(self, states: Tensor, mask: Tensor, wanted: Tensor | slice | None) -> Tensor:
        keys, values = self.attention.keys_and_values(states)
        if wanted is not None:
            states = states[:, wanted]
        states = self.attention_norm(states, self.attention(states, keys, values, mask))  # equation 2
        return self.feed_forward_norm(states, self.feed_forward(states))  # equation 3


class Encoder(nn.Module):
    def __init__(self, config: EmpDGMConfig, layers: int) -> None:
        super().__init__()
        self.layers: Iterable[nn.Module] = nn.ModuleList(EncoderLayer(config) for _ in range(layers))

    def forward(self, states: Tensor, mask: Tensor, wanted: Tensor | slice | None = None) -> Tensor:
        """The outputs at the `wanted` positions, which are all that the last layer computes."""
        *lower, top = self.layers
        for layer in lower:
            states = layer(states, mask[:, None, None], None)
        return top(states, mask[:, None, None], wanted)


class GatedFusion(nn.Module):
    """Equations 17 to 20. Equation 19's map is held in two parts, so that the emotion's is computed once."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.content, self.emotion = nn.Linear(size, size), nn.Linear(size, size)
        self.gate_from_content = nn.Linear(size, size, bias=False)
        self.gate_from_emotion = nn.Linear(size, size, bias=False)

    def prepare(self, emotion_embedding: Tensor) -> tuple[Tensor, Tensor]:
        emotion = self.emotion(emotion_embedding).tanh()  # equation 18
        return emotion, self.gate_from_emotion(emotion)

    def forward(self, attended: Tensor, emotion: Tensor, emotion_gate: Tensor) -> tuple[Tensor, Tensor]:
        content = self.content(attended).tanh()  # equation 17
        gate = (self.gate_from_content(content) + emotion_gate).sigmoid()  # equation 19
        return emotion.lerp(content, gate), gate  # equation 20


class DecoderLayer(Layer):
    def __init__(self, config: EmpDGMConfig, index: int) -> None:
        super().__init__(config)
        self.index = index
        self.cross_attention, self.fusion_norm = Attention(config), AddAndNorm(config)
        self.fusion = GatedFusion(config.hidden_size) if config.emotion_fusion == "gated" else None
        self.names = [f"{name}_{index}" for name in ("keys", "values", "emotion", "emotion_gate")]

    def condition(self, content_semantics: Tensor, emotion_embedding: Tensor | None) -> dict[str, Tensor]:
        parts = [part.contiguous() for part in self.cross_attention.keys_and_values(content_semantics)]
        if self.fusion and emotion_embedding is not None:
            parts += self.fusion.prepare(emotion_embedding)
        return dict(zip(self.names, parts))

    def forward(
        self, states: Tensor, causal_mask: Tensor | None, conditioning: dict[str, Tensor], cache: Cache | None
    ) -> tuple[Tensor, Tensor | None]:
        keys, values = self.attention.keys_and_values(states)
        if cache is not None:
            keys, values = cache.update(keys, values, self.index)
        states = self.attention_norm(states, self.attention(states, keys, values, causal_mask))  # equation 15
        content_keys, content_values, emotion, emotion_gate = map(conditioning.get, self.names)
        update, gate = self.cross_attention(states, content_keys, content_values, conditioning["mask"]), None  # 16
        if self.fusion:
            update, gate = self.fusion(update, emotion, emotion_gate)
        states = self.fusion_norm(states, update)  # equation 21: the residual is the self-attention's output
        return self.feed_forward_norm(states, self.feed_forward(states)), gate  # equation 22
