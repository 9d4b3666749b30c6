"""EmpHi: Generating Empathetic Responses with Human-like Intents (Chen, Li and Yang, 2022)."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import EncoderDecoderCache, LogitsProcessorList
from transformers import initialization as init

from .backbone import PretrainedNetwork
from .configuration_emphi import EmpHiConfig
from .context import Conditioning, Context
from .labels import NO_LABEL, fold
from .layers import Copying, Dropout, FeedForward, KeywordCopy, as_distribution, label_loss
from .logits_processors import IntentCopyLogitsProcessor
from .modeling_base import Choice, EmpatheticModel, ReplyOutput, label_ids
from .recurrent import RecurrentNetwork


@dataclass
class EmpHiOutput(ReplyOutput):
    """`logits` are log-probabilities, with the keywords mixed in."""

    intent_logits: Tensor | None = None  # the prior's
    copy_rate: Tensor | None = None  # [batch, tokens]


class EmpHiForConditionalGeneration(EmpatheticModel):
    config_class = EmpHiConfig

    def __init__(self, config: EmpHiConfig) -> None:
        super().__init__(config)
        size, head, intents = config.hidden_size, config.head_size, len(config.intents)
        self.dropout = Dropout(config.dropout)
        self.emotion_classifier = FeedForward(size, head, len(config.emotions), config.dropout)  # equation 6
        self.emotion_embeddings = nn.Embedding(len(config.emotions), config.label_size)
        if config.use_intent:
            self.prior = FeedForward(size, head, intents, config.dropout)  # equation 4
            self.intent_embeddings = nn.Embedding(intents, config.label_size)
        keywords = config.keyword_token_ids if config.use_intent and config.use_copy else None
        self.copy = KeywordCopy(size, keywords, config.pad_token_id) if keywords and any(keywords) else None
        steering_size = config.label_size * (1 + config.use_intent)
        self.network = (PretrainedNetwork if config.backbone_config else RecurrentNetwork)(config, steering_size)
        if isinstance(self.network, PretrainedNetwork):  # transformers looks for tied weights only one level down
            tied, prefix = self.network.backbone.all_tied_weights_keys, "network.backbone."
            self._tied_weights_keys = {prefix + name: prefix + source for name, source in tied.items()}
        else:
            self._tied_weights_keys = {"network.lm_head.weight": "network.embeddings.weight"}
        self.max_reply_length = self.network.max_reply_length
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        network = self.network
        if isinstance(network, PretrainedNetwork) and module in (network.from_steering, network.speaker_embeddings):
            init.zeros_(module.weight)  # so that training starts from the backbone as it is
        elif isinstance(module, nn.Linear):
            init.normal_(module.weight, std=(3 * module.in_features) ** -0.5)
            if module.bias is not None:
                init.zeros_(module.bias)
        elif isinstance(module, nn.Embedding):
            init.normal_(module.weight, std=0.2)

    @property
    def intents(self) -> list[str]:
        return self.config.intents if self.config.use_intent else []

    def get_input_embeddings(self) -> nn.Module:
        return self.network.embeddings

    def get_output_embeddings(self) -> nn.Module:
        return self.network.lm_head

    def read(self, input_ids: Tensor, mask: Tensor) -> Context:
        context = self.network.encode(input_ids, mask)
        summary = self.dropout(context["summary"])
        context["emotion_logits"] = self.emotion_classifier(summary)
        if self.intents:
            context["intent_logits"] = self.prior(summary)
        return context

    def intent_ids(
        self, intent: Choice, context: Context, inputs: int, draw: bool = False, beams: int = 1
    ) -> Tensor | None:
        if not self.intents:
            if intent is not None:
                raise ValueError("This EmpHi model has `use_intent=False`, so it takes no `intent`.")
            return None
        logits = context["intent_logits"]
        word = fold(intent) if isinstance(intent, str) else None
        if word == "all":
            raise ValueError('`intent="all"` is for the pipeline and the command line. Give `generate()` a list.')
        if word == "sample" or (intent is None and draw):  # all beams of one input share their intent
            return logits[::beams].float().softmax(-1).multinomial(1)[:, 0].repeat_interleave(beams)
        if intent is None:
            return logits.argmax(-1)
        return label_ids(intent, self.intents, "intent", len(logits), inputs).to(logits.device)

    def condition(self, context: Context, intent: Tensor | None, emotion: Tensor | None) -> Conditioning:
        if emotion is None:
            steering = context["emotion_logits"].softmax(-1) @ self.emotion_embeddings.weight
        else:
            steering = self.emotion_embeddings(emotion)
        conditioning = self.network.condition(context)
        if intent is not None:
            chosen = self.intent_embeddings(intent)
            if not self.training and self.config.intent_strength != 1:
                chosen = self.intent_embeddings.weight.mean(0).lerp(chosen, self.config.intent_strength)
            steering = torch.cat([steering, chosen], -1)
            conditioning |= self.copy.condition(intent) if self.copy else {}
        return conditioning | {"steering": steering}

    def decode(
        self,
        input_ids: Tensor,
        conditioning: Conditioning,
        cache: EncoderDecoderCache | None = None,
        lengths: list[int] | None = None,
    ) -> Tensor:
        return self.network.decode(input_ids, conditioning, cache, lengths)

    def copying(self, states: Tensor, conditioning: Conditioning) -> Copying:
        """Equation 10 when writing a reply, which `copy_strength` scales."""
        return self.copy(states, conditioning).scaled(self.config.copy_strength)  # type: ignore[misc]

    def next_token_logits(self, states: Tensor, conditioning: Conditioning) -> Tensor:
        logits = self.network.lm_head(states)
        return self.copying(states, conditioning).mix(logits) if self.copy else logits

    def token_log_probs(self, states: Tensor, targets: Tensor, conditioning: Conditioning, rows: Tensor) -> Tensor:
        generic = super().token_log_probs(states, targets, conditioning, rows)
        return self.copy(states, conditioning, rows).mix_at(targets, generic) if self.copy else generic

    def borrowed_loss(self, context: Context, labels: Tensor, intents: Tensor | None) -> Tensor:
        """Summed over tokens. These replies say nothing of the context, so the encoder does not learn from them."""
        first = Context(**{name: tensor[: len(labels)].detach() for name, tensor in context.items()})
        conditioning = self.condition(first, intents, None)
        return -self.score_labels(self.decode_labels(labels, conditioning), labels, conditioning).sum()

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        encoder_outputs: Context | None = None,
        intent: Choice = None,
        emotion: Choice = None,
        labels: Tensor | None = None,
        intent_labels: Tensor | None = None,
        emotion_labels: Tensor | None = None,
        cache: EncoderDecoderCache | None = None,
        return_logits: bool | None = None,
        conditioning: Conditioning | None = None,
        copy_processor: IntentCopyLogitsProcessor | None = None,
        borrowed_labels: Tensor | None = None,
        borrowed_intents: Tensor | None = None,
        **unused: Any,
    ) -> EmpHiOutput:
        """
        Args:
            intent, emotion: What to condition on: a name or an id, or one for each input.
            labels: The reply's tokens and the end token, padded with -100.
            intent_labels: q(z|X), as probabilities or ids. Its most likely intent conditions the reply (equation 2).
            emotion_labels: Probabilities or ids. A row of zeros, or -100, is left out of the loss.
            return_logits: The default is to, except when training on `labels`, where it would be most of the work.
            conditioning, copy_processor: Set by `generate()`.
            borrowed_labels, borrowed_intents: A second reply for each of the first few inputs, and its intent's id.
        """
        context = encoder_outputs or self.encode(input_ids, attention_mask)
        labels = self.as_targets(labels)
        if conditioning is None:
            inputs = len(context.last_hidden_state)
            if intent is None and intent_labels is not None and self.intents:
                recognised = as_distribution(intent_labels, len(self.intents))
                intent = torch.where(recognised.any(1), recognised.argmax(1), context["intent_logits"].argmax(1))
            ids = self.intent_ids(intent, context, inputs), self.emotion_ids(emotion, context, inputs)
            conditioning = self.condition(context, *ids)
        if return_logits is None:
            return_logits = labels is None or not self.training
        if labels is not None and not return_logits:
            states = self.decode_labels(labels, conditioning, decoder_input_ids)
        else:
            states = self.decode(self.decoder_inputs(decoder_input_ids, labels, context), conditioning, cache)

        output: dict[str, Any] = {}
        if copy_processor and self.copy:
            copy_processor.copying = self.copying(states[:, -1], conditioning)
            output["logits"] = self.network.lm_head(states[:, -1:])
        elif return_logits and self.copy:
            rows = torch.arange(len(states), device=states.device).repeat_interleave(states.shape[1])
            copying = self.copy(states.flatten(0, 1), conditioning, rows)
            output["logits"] = copying.mix(self.network.lm_head(states).flatten(0, 1)).unflatten(0, states.shape[:2])
            output["copy_rate"] = copying.rate_logit.sigmoid().view(states.shape[:2])
        elif return_logits:
            output["logits"] = self.network.lm_head(states).log_softmax(-1, dtype=torch.float32)

        if labels is not None:
            real = labels != NO_LABEL
            tokens = real.sum().clamp(min=1)
            output["reply_log_likelihood"] = likelihood = self.score_labels(states, labels, conditioning)
            output["losses"] = losses = {"reply": -likelihood.sum() / tokens}  # equation 2
            if intent_labels is not None and self.intents:
                losses["intent"] = label_loss(context["intent_logits"], intent_labels)  # equation 5
            if emotion_labels is not None:
                losses["emotion"] = label_loss(context["emotion_logits"], emotion_labels)  # equation 7
            if self.copy:  # equation 11
                is_keyword = (labels[..., None] == conditioning["keyword_ids"][:, None]).any(-1)
                rate_logit = self.copy.copy_rate(states[real])[:, 0].float()
                losses["copy"] = F.binary_cross_entropy_with_logits(rate_logit, is_keyword[real].float())
            output["loss"] = sum(getattr(self.config, f"{name}_loss_weight") * term for name, term in losses.items())
            if borrowed_labels is not None:  # each of their tokens weighs as much as one of a true reply
                losses["borrowed"] = self.borrowed_loss(context, borrowed_labels, borrowed_intents) / tokens
                output["loss"] = output["loss"] + self.config.reply_loss_weight * losses["borrowed"]
        return EmpHiOutput(
            **output,
            cache=cache,
            last_hidden_state=states,
            encoder_last_hidden_state=context.last_hidden_state,
            emotion_logits=context.emotion_logits,
            intent_logits=context.intent_logits,
        )

    def _get_logits_processor(self, *args: Any, **kwargs: Any) -> LogitsProcessorList:
        processors = super()._get_logits_processor(*args, **kwargs)
        if self.copy:
            kwargs["model_kwargs"]["copy_processor"] = processor = IntentCopyLogitsProcessor()
            processors.insert(0, processor)
        return processors

    def _prepare_cache_for_generation(
        self, generation_config: Any, model_kwargs: dict, generation_mode: Any, batch_size: int, max_cache_length: int
    ) -> bool:
        length = max_cache_length + len(self.config.decoder_prefix_ids)  # a static cache holds those too
        return super()._prepare_cache_for_generation(
            generation_config, model_kwargs, generation_mode, batch_size, length
        )
