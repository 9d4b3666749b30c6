"""What the two models share: reading a conversation, scoring a reply, and the hooks into `generate()`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from transformers import EncoderDecoderCache, GenerationConfig, GenerationMixin, LogitsProcessorList
from transformers.utils import ModelOutput

from .checkpoints import CheckpointedModel
from .context import Conditioning, Context, latest_tokens
from .labels import NO_LABEL, label_id
from .layers import ROW_STEP, TOKEN_STEP, round_up, target_log_probs

Choice = str | int | Sequence[str | int] | Tensor | None  # one label for all inputs, or one for each
MAX_NEW_TOKENS = 60
GROUP_OVERHEAD = 200  # what one more pass of a decoder costs, in padded tokens


@dataclass
class ReplyOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None
    cache: EncoderDecoderCache | None = None
    losses: dict[str, Tensor] | None = None  # each term of the loss, unweighted
    reply_log_likelihood: Tensor | None = None  # [batch]
    last_hidden_state: Tensor | None = None  # the decoder's
    encoder_last_hidden_state: Tensor | None = None
    emotion_logits: Tensor | None = None


def label_ids(choice: Choice, names: Sequence[str], kind: str, rows: int, inputs: int) -> Tensor:
    """One id for each of `rows`, which are `inputs` repeated for their beams or returned sequences."""
    repeats = rows // inputs
    if isinstance(choice, Tensor):  # `generate()` has repeated these already
        choice = choice.tolist() if choice.ndim == 0 else choice[::repeats].tolist()
    given = [choice] * inputs if isinstance(choice, str | int) else list(choice or ())
    if len(given) != inputs:
        raise ValueError(f"`{kind}` has {len(given)} entries for {inputs} input(s). Give one name, or one for each.")
    ids = [name if type(name) is int and 0 <= name < len(names) else label_id(str(name), names, kind) for name in given]
    return torch.tensor(ids).repeat_interleave(repeats)


def decode_in_groups(
    decode: Callable[..., Tensor], input_ids: Tensor, conditioning: Conditioning, lengths: list[int]
) -> Tensor:
    """Decodes rows of falling `lengths` in the groups that waste least on padding."""
    step = max(1, min(ROW_STEP, len(lengths) // 8))
    best = {0: (0, [0])}  # the cost of the first n rows, and the bounds of their groups
    for end in [*range(step, len(lengths), step), len(lengths)]:
        cost, start = min((cost + (end - start) * lengths[start], start) for start, (cost, _) in best.items())
        best[end] = (cost + GROUP_OVERHEAD, [*best[start][1], end])
    parts = []
    for start, end in pairwise(best[len(lengths)][1]):
        group = {name: tensor[start:end] for name, tensor in conditioning.items()}
        states = decode(input_ids[start:end, : lengths[start]], group, None, None)
        parts.append(nn.functional.pad(states, (0, 0, 0, lengths[0] - lengths[start])))
    return torch.cat(parts)


class ContextEncoder(nn.Module):
    """A model's `encode`, in the form that `generate()` asks for."""

    main_input_name = "input_ids"

    def __init__(self, encode: Callable[..., Context]) -> None:
        super().__init__()
        self.encode = encode

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **unused: Any) -> Context:
        return self.encode(input_ids, attention_mask)


class EmpatheticModel(CheckpointedModel, GenerationMixin):
    """A reply is made in four steps, which `forward`, `generate()` and the pipeline all call.

    `encode` reads the conversation, `condition` prepares all that is the same for each token of the reply, `decode`
    gives the decoder's states, and `next_token_logits` turns those into a distribution.
    """

    main_input_name = "input_ids"
    accepts_loss_kwargs = False  # the losses are means, so Trainer must divide them among accumulation steps
    max_reply_length: int | None = None

    def post_init(self) -> None:
        super().post_init()
        self.generation_config.max_new_tokens = MAX_NEW_TOKENS

    @property
    def intents(self) -> list[str]:
        """The names that `intent=` takes: none, if the model has no intents."""
        return []

    @property
    def max_context_length(self) -> int:
        return self.config.max_context_length

    def read(self, input_ids: Tensor, mask: Tensor) -> Context:
        raise NotImplementedError

    def condition(self, context: Context, intent: Tensor | None, emotion: Tensor | None) -> Conditioning:
        raise NotImplementedError

    def decode(
        self,
        input_ids: Tensor,
        conditioning: Conditioning,
        cache: EncoderDecoderCache | None = None,
        lengths: list[int] | None = None,
    ) -> Tensor:
        raise NotImplementedError

    def intent_ids(self, intent: Choice, context: Context, inputs: int, draw: bool = False, beams: int = 1) -> Any:
        raise NotImplementedError

    def next_token_logits(self, states: Tensor, conditioning: Conditioning) -> Tensor:
        """[batch, vocabulary], from [batch, hidden]."""
        return self.get_output_embeddings()(states)

    def token_log_probs(self, states: Tensor, targets: Tensor, conditioning: Conditioning, rows: Tensor) -> Tensor:
        """The log-probability of each target, from [tokens, hidden] and each token's row in the batch."""
        return target_log_probs(self.get_output_embeddings(), states, targets)

    def encode(self, input_ids: Tensor | None, attention_mask: Tensor | None = None) -> Context:
        if input_ids is None:
            raise ValueError("Give `input_ids` or `encoder_outputs`.")
        pad = self.config.pad_token_id
        mask = input_ids != pad if attention_mask is None else attention_mask.bool()
        input_ids, mask = latest_tokens(input_ids, mask, self.max_context_length, pad)
        if self.training:
            spare = min(round_up(mask.shape[1], TOKEN_STEP), self.max_context_length) - mask.shape[1]
            input_ids, mask = nn.functional.pad(input_ids, (0, spare), value=pad), nn.functional.pad(mask, (0, spare))
        return Context(**{"input_ids": input_ids, "mask": mask, **self.read(input_ids, mask)})

    def get_encoder(self, modality: str | None = None) -> nn.Module:
        return ContextEncoder(self.encode)

    def emotion_ids(self, emotion: Choice, context: Context, inputs: int) -> Tensor | None:
        if emotion is None:
            return None
        states = context.last_hidden_state
        return label_ids(emotion, self.config.emotions, "emotion", len(states), inputs).to(states.device)

    def as_targets(self, labels: Tensor | None) -> Any:
        """The plain tokenizer ends a text as a user's turn. As a target, that text is a reply."""
        return (
            None if labels is None else labels.masked_fill(labels == self.config.user_role_id, self.config.eos_token_id)
        )

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        shifted = nn.functional.pad(self.as_targets(labels)[:, :-1], (1, 0), value=self.config.decoder_start_token_id)
        return shifted.masked_fill(shifted == NO_LABEL, self.config.pad_token_id)

    def decode_labels(self, labels: Tensor, conditioning: Conditioning, input_ids: Tensor | None = None) -> Tensor:
        """The decoder's states under teacher forcing, skipping what it can of the padding after each reply."""
        if input_ids is None:
            input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        positions = torch.arange(1, labels.shape[1] + 1, device=labels.device)
        lengths, order = ((labels != NO_LABEL) * positions).amax(1).clamp(min=1).sort(descending=True, stable=True)
        lengths = (round_up(lengths, TOKEN_STEP // 2) if self.training else lengths).clamp(max=labels.shape[1])
        in_order = {name: tensor.index_select(0, order) for name, tensor in conditioning.items()}
        states = self.decode(input_ids[order, : int(lengths[0])], in_order, None, lengths.tolist())
        states = states.index_select(0, order.argsort())
        return nn.functional.pad(states, (0, 0, 0, labels.shape[1] - states.shape[1]))

    def score_labels(self, states: Tensor, labels: Tensor, conditioning: Conditioning) -> Tensor:
        """Each reply's log-likelihood. Only real tokens are projected onto the vocabulary."""
        real = labels != NO_LABEL
        rows = real.nonzero()[:, 0]
        log_probs = self.token_log_probs(states[real], labels[real], conditioning, rows)
        return log_probs.new_zeros(len(labels)).index_add(0, rows, log_probs)

    def decoder_inputs(self, input_ids: Tensor | None, labels: Tensor | None, context: Context) -> Tensor:
        """Those given, or else the shifted labels, or else the start token alone."""
        if input_ids is not None:
            return input_ids
        if labels is not None:
            return self.prepare_decoder_input_ids_from_labels(labels)
        return context["input_ids"].new_full((len(context["mask"]), 1), self.config.decoder_start_token_id)

    def _get_logits_processor(
        self,
        generation_config: GenerationConfig,
        model_kwargs: dict[str, Any],
        encoder_input_ids: Tensor,
        **kwargs: Any,
    ) -> LogitsProcessorList:
        # This hook runs once, after the inputs are repeated for beams and returned sequences: the place to settle
        # each row's intent and emotion.
        if self.max_reply_length:
            generation_config.max_length = min(generation_config.max_length, self.max_reply_length)
        context, inputs = model_kwargs["encoder_outputs"], len(encoder_input_ids)
        draw, beams = bool(generation_config.do_sample), generation_config.num_beams
        intent = self.intent_ids(model_kwargs.pop("intent", None), context, inputs, draw, beams)
        emotion = self.emotion_ids(model_kwargs.pop("emotion", None), context, inputs)
        model_kwargs["conditioning"] = self.condition(context, intent, emotion)
        return super()._get_logits_processor(
            generation_config, model_kwargs=model_kwargs, encoder_input_ids=encoder_input_ids, **kwargs
        )
