"""EmpDGM: Improving Empathetic Dialogue Generation with Semantics Decoupling (Pan, Zou, Zhang, Yu and Feng)."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import EncoderDecoderCache
from transformers import initialization as init

from .configuration_empdgm import EmpDGMConfig
from .context import Conditioning, Context, drop_words, speaker_ids
from .labels import NO_LABEL
from .layers import Dropout, label_loss, target_log_probs
from .modeling_base import Choice, EmpatheticModel, ReplyOutput, decode_in_groups
from .transformer_layers import DecoderLayer, Encoder

LISTENER = 1


@dataclass
class EmpDGMOutput(ReplyOutput):
    emotion_semantics: Tensor | None = None  # [batch, hidden]
    content_semantics: Tensor | None = None  # [batch, context tokens, hidden], the real tokens first
    content_mask: Tensor | None = None  # [batch, context tokens]
    gates: Tensor | None = None  # [batch, layers, reply tokens, hidden]: equation 19, with `output_gates=True`
    discriminator_logits: Tensor | None = None


class Embeddings(nn.Module):
    """Equations 1 and 14. The words' table is also the output's, so inputs are scaled up as Vaswani et al. do."""

    def __init__(self, config: EmpDGMConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.words = nn.Embedding(config.vocab_size, size)
        self.positions = nn.Embedding(config.max_position_embeddings, size)
        self.speakers = nn.Embedding(2, size)
        self.cls = nn.Embedding(1, size)
        self.scale = math.sqrt(size)

    def forward(self, input_ids: Tensor, speakers: Tensor | int, first: int) -> Tensor:
        positions = self.positions.weight[first : first + input_ids.shape[1]]
        return (self.words(input_ids) + positions + self.speakers.weight[speakers]) * self.scale

    def cls_token(self, batch: int) -> Tensor:
        return ((self.cls.weight + self.positions.weight[0]) * self.scale).expand(batch, 1, -1)


class Discriminator(nn.Module):
    """Equations 8 and 9."""

    def __init__(self, config: EmpDGMConfig) -> None:
        super().__init__()
        self.encoder = Encoder(config, config.num_auxiliary_layers)
        self.classifier = nn.Linear(config.hidden_size, len(config.emotions))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return self.classifier(self.encoder(states, mask, slice(1))[:, 0]).float()


class EmpDGMForConditionalGeneration(EmpatheticModel):
    config_class = EmpDGMConfig

    def __init__(self, config: EmpDGMConfig) -> None:
        super().__init__(config)
        size, emotions = config.hidden_size, len(config.emotions)
        self.embeddings, self.dropout = Embeddings(config), Dropout(config.dropout)
        self.decoupler = Encoder(config, config.num_hidden_layers)
        self.generator = nn.ModuleList(DecoderLayer(config, index) for index in range(config.num_hidden_layers))
        self.lm_head = nn.Linear(size, config.vocab_size)  # equation 23
        self._tied_weights_keys = {"lm_head.weight": "embeddings.words.weight"}
        if config.use_emotion:
            self.emotion_classifier = nn.Linear(size, emotions)  # equation 4
        if config.use_decoupling or config.emotion_fusion != "none":
            self.emotion_embeddings = nn.Embedding(emotions, size)
        if config.use_decoupling:
            self.discriminator = Discriminator(config)
            self.reconstructor = Encoder(config, config.num_auxiliary_layers)
            self.reconstructor_head = nn.Linear(size, config.vocab_size)  # equation 12
            self._tied_weights_keys["reconstructor_head.weight"] = "embeddings.words.weight"
        self.max_reply_length = config.max_position_embeddings
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            init.normal_(module.weight, std=(3 * module.in_features) ** -0.5)
            if module.bias is not None:
                init.zeros_(module.bias)
        elif isinstance(module, nn.Embedding):
            init.normal_(module.weight, std=0.5 * module.embedding_dim**-0.5)
        elif isinstance(module, nn.LayerNorm):
            init.ones_(module.weight)
            init.zeros_(module.bias)

    def get_input_embeddings(self) -> nn.Module:
        return self.embeddings.words

    def get_output_embeddings(self) -> nn.Module:
        return self.lm_head

    def read(self, input_ids: Tensor, mask: Tensor) -> Context:
        config, speakers = self.config, speaker_ids(input_ids, self.config)
        if self.training:
            input_ids = drop_words(input_ids, config.word_dropout, config, config.pad_token_id)
        states = torch.cat([self.embeddings.cls_token(len(mask)), self.embeddings(input_ids, speakers, 1)], 1)
        states = self.decoupler(self.dropout(states), F.pad(mask, (1, 0), value=True))
        emotion_semantics, content_semantics = states[:, 0], states[:, 1:]
        logits = self.emotion_classifier(emotion_semantics) if config.use_emotion else None
        return Context(content_semantics, summary=emotion_semantics, emotion_logits=logits)

    @property
    def max_context_length(self) -> int:
        return min(self.config.max_context_length, self.config.max_position_embeddings - 1)  # [CLS] takes one

    def intent_ids(self, intent: Choice, context: Context, inputs: int, draw: bool = False, beams: int = 1) -> None:
        if intent is not None:
            raise ValueError("EmpDGM has no intents: steer it with `emotion`, or use the model `emphi`, which has.")

    def emotion_ids(self, emotion: Choice, context: Context, inputs: int) -> Tensor | None:
        if emotion is not None and self.config.emotion_fusion == "none":
            raise ValueError('This model has `emotion_fusion="none"`, so no `emotion` can change its reply.')
        return super().emotion_ids(emotion, context, inputs)

    def emotion_embedding(self, context: Context, emotion: Tensor | None = None) -> Tensor:
        """[batch, 1, hidden]: that of the predicted emotion (equation 5), unless another is given."""
        chosen = context["emotion_logits"].argmax(-1) if emotion is None else emotion
        return self.emotion_embeddings(chosen)[:, None] * self.embeddings.scale

    def condition(self, context: Context, intent: Tensor | None, emotion: Tensor | None) -> Conditioning:
        fusion = self.config.emotion_fusion
        embedding = None if fusion == "none" else self.emotion_embedding(context, emotion)
        conditioning = {"mask": context["mask"][:, None, None]}
        if embedding is not None and fusion == "input":
            conditioning["emotion"] = embedding
        for layer in self.generator:
            conditioning |= layer.condition(context.last_hidden_state, embedding)  # type: ignore[operator]
        return conditioning

    def decode(
        self,
        input_ids: Tensor,
        conditioning: Conditioning,
        cache: EncoderDecoderCache | None = None,
        lengths: list[int] | None = None,
        gates: list[Tensor] | None = None,
    ) -> Tensor:
        if lengths:
            return decode_in_groups(self.decode, input_ids, conditioning, lengths)
        own_cache, tokens = None if cache is None else cache.self_attention_cache, input_ids.shape[1]
        first = 0 if own_cache is None else int(own_cache.get_seq_length())
        if first + tokens > self.config.max_position_embeddings:
            raise ValueError(f"A reply can have {self.config.max_position_embeddings} tokens, not {first + tokens}.")
        states = self.embeddings(input_ids, LISTENER, first)
        states = self.dropout(states + conditioning["emotion"] if "emotion" in conditioning else states)
        seen = tokens if own_cache is None else own_cache.get_mask_sizes(tokens, 0)[0]  # a static cache has spare slots
        causal = None if seen == first + 1 else states.new_ones(tokens, seen, dtype=torch.bool).tril(first)
        for layer in self.generator:
            states, gate = layer(states, causal, conditioning, own_cache)
            if gates is not None and gate is not None:
                gates.append(gate)
        return states

    def reconstruction_loss(self, context: Context) -> Tensor:
        """Equations 11 to 13. Training estimates the mean from a random share of the positions."""
        mask, tokens = context["mask"], context["mask"].shape[1]
        positions = torch.arange(tokens, device=mask.device)
        if self.training and self.config.reconstruction_share < 1:
            tokens = int(mask.sum(1).max())  # so that each drawn position is real in some row
            positions = positions[torch.randperm(tokens)[: math.ceil(tokens * self.config.reconstruction_share)]]
        states = self.reconstructor(context.last_hidden_state + self.emotion_embedding(context), mask, positions)
        real = mask[:, positions]
        return -target_log_probs(self.reconstructor_head, states[real], context["input_ids"][:, positions][real]).mean()

    def decoupling_losses(self, context: Context, emotion_labels: Tensor | None) -> tuple[dict[str, Tensor], Tensor]:
        """The three losses that decoupling adds, and the discriminator's logits."""
        mask = F.pad(context["mask"], (1, 0), value=True)
        states = torch.cat([self.embeddings.cls_token(len(mask)).detach(), context.last_hidden_state], 1)
        # Each side's loss sees the other side as constants, so one backward pass serves both.
        frozen = {name: parameter.detach() for name, parameter in self.discriminator.named_parameters()}
        logits = torch.func.functional_call(self.discriminator, frozen, (states, mask))
        negative_entropy = (logits.softmax(-1) * logits.log_softmax(-1)).sum(-1).mean()  # equation 7
        losses = {"adversarial": negative_entropy, "reconstruction": self.reconstruction_loss(context)}
        if emotion_labels is not None:
            losses["discriminator"] = label_loss(self.discriminator(states.detach(), mask), emotion_labels)  # 10
        return losses, logits

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        encoder_outputs: Context | None = None,
        intent: Choice = None,
        emotion: Choice = None,
        labels: Tensor | None = None,
        emotion_labels: Tensor | None = None,
        cache: EncoderDecoderCache | None = None,
        return_logits: bool | None = None,
        output_gates: bool = False,
        train_generator: bool = True,
        train_discriminator: bool = True,
        conditioning: Conditioning | None = None,
        **unused: Any,
    ) -> EmpDGMOutput:
        """
        Args:
            emotion: Replaces the predicted emotion in the generator: a name or an id, or one for each input.
            labels: The reply's tokens and the end token, padded with -100. Without them neither the discriminator nor
                the reconstructor runs.
            emotion_labels: Probabilities or ids. A row of zeros, or -100, is left out of the losses.
            return_logits: The default is to, except when training on `labels`, where it would be most of the work.
            train_generator, train_discriminator: Whether `loss` holds equation 25, and equation 10.
            conditioning: Set by `generate()`.
        """
        config, context = self.config, encoder_outputs or self.encode(input_ids, attention_mask)
        labels = self.as_targets(labels)
        if conditioning is None:
            inputs = len(context.last_hidden_state)
            self.intent_ids(intent, context, inputs)
            conditioning = self.condition(context, None, self.emotion_ids(emotion, context, inputs))
        if return_logits is None:
            return_logits = labels is None or not self.training
        gates: list[Tensor] = []
        if labels is not None and not (return_logits or output_gates):
            states = self.decode_labels(labels, conditioning, decoder_input_ids)
        else:
            ids = self.decoder_inputs(decoder_input_ids, labels, context)
            states = self.decode(ids, conditioning, cache, gates=gates if output_gates else None)

        output: dict[str, Any] = {"logits": self.lm_head(states)} if return_logits else {}
        if labels is not None:
            output["reply_log_likelihood"] = likelihood = self.score_labels(states, labels, conditioning)
            output["losses"] = losses = {"reply": -likelihood.sum() / (labels != NO_LABEL).sum().clamp(min=1)}  # 24
            weights = {"reply": 1, "emotion": 1} if train_generator else {}
            if config.use_emotion and emotion_labels is not None:
                losses["emotion"] = label_loss(context["emotion_logits"], emotion_labels)  # equation 6
            if config.use_decoupling:
                targets = emotion_labels if train_discriminator else None
                terms, output["discriminator_logits"] = self.decoupling_losses(context, targets)
                losses |= terms
                if train_generator:  # equation 25
                    weights |= {
                        "adversarial": config.adversarial_loss_weight,
                        "reconstruction": config.reconstruction_loss_weight,
                    }
            # A term is left out, not weighted by zero: a gradient of zero would still let Adam move its weights.
            weights["discriminator"] = 1
            nothing = likelihood.new_zeros((), requires_grad=self.training)  # for a step that is neither side's
            output["loss"] = sum((weights[name] * term for name, term in losses.items() if name in weights), nothing)
        return EmpDGMOutput(
            **output,
            cache=cache,
            last_hidden_state=states,
            encoder_last_hidden_state=context.last_hidden_state,
            emotion_logits=context.emotion_logits,
            emotion_semantics=context.summary,
            content_semantics=context.last_hidden_state,
            content_mask=context.mask,
            gates=torch.stack(gates, 1) if gates else None,
        )
