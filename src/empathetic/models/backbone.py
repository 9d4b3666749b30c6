"""A pretrained encoder-decoder in the place of EmpHi's GRUs."""

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForSeq2SeqLM, EncoderDecoderCache

from .configuration_emphi import EmpHiConfig
from .context import Conditioning, Context, speaker_ids
from .layers import Gates
from .modeling_base import decode_in_groups


class PretrainedNetwork(nn.Module):
    """The gated emotion and intent embeddings are added to each of the decoder's input embeddings.

    A Transformer has no state before its input, so the gates read the word and the context's summary.
    """

    def __init__(self, config: EmpHiConfig, steering_size: int) -> None:
        super().__init__()
        size, self.config = config.hidden_size, config
        self.speaker_embeddings = nn.Embedding(2, size)
        self.gates = Gates(size, size, steering_size) if config.use_gate else None
        self.from_steering = nn.Linear(steering_size, size, bias=False)
        settings = AutoConfig.for_model(**(config.backbone_config or {}))
        self.backbone = AutoModelForSeq2SeqLM.from_config(settings, trust_remote_code=False)
        positions = getattr(settings, "max_position_embeddings", None)
        self.max_reply_length = positions and positions - len(config.decoder_prefix_ids)
        self.output_scale = size**-0.5 if getattr(settings, "scale_decoder_outputs", False) else 1.0  # T5's

    @property
    def embeddings(self) -> nn.Module:
        return self.backbone.get_input_embeddings()

    @property
    def lm_head(self) -> nn.Module:
        return self.backbone.get_output_embeddings()

    def encode(self, input_ids: Tensor, mask: Tensor) -> Context:
        config, start = self.config, getattr(self.backbone.config, "bos_token_id", None)
        speakers = speaker_ids(input_ids, config)
        # The backbone has no role tokens. It sees its own end token there, and a learnt embedding says who spoke.
        is_end = (input_ids == config.user_role_id) | (input_ids == config.assistant_role_id)
        input_ids = input_ids.masked_fill(is_end, config.eos_token_id)
        if start is not None:
            input_ids = nn.functional.pad(input_ids, (1, 0), value=start)
            speakers, mask = nn.functional.pad(speakers, (1, 0)), nn.functional.pad(mask, (1, 0), value=True)
        encoder = self.backbone.get_encoder()
        words = encoder.get_input_embeddings()(input_ids)
        inputs = words + self.speaker_embeddings(speakers).to(words.dtype)
        memory = encoder(inputs_embeds=inputs, attention_mask=mask).last_hidden_state
        mean = (memory * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        # BART's states are a tenth of the size that new heads learn well from.
        return Context(memory, mask, summary=nn.functional.layer_norm(mean, mean.shape[1:]))

    def condition(self, context: Context) -> Conditioning:
        gate = {"summary_gate": self.gates.from_surroundings(context["summary"])[:, None]} if self.gates else {}
        return {"memory": context.last_hidden_state, "mask": context["mask"]} | gate

    def decode(
        self,
        input_ids: Tensor,
        conditioning: Conditioning,
        cache: EncoderDecoderCache | None,
        lengths: list[int] | None,
    ) -> Tensor:
        if lengths:
            return decode_in_groups(self.decode, input_ids, conditioning, lengths)
        decoder, count = self.backbone.get_decoder(), input_ids.shape[1]
        if cache is None or not cache.get_seq_length():
            prefix = input_ids.new_tensor(self.config.decoder_prefix_ids)
            input_ids = torch.cat([prefix.expand(len(input_ids), -1), input_ids], 1)
        words, steering = decoder.get_input_embeddings()(input_ids), conditioning["steering"][:, None]
        if self.gates:
            steering = self.gates(steering, self.gates.from_word(words), conditioning["summary_gate"])
        states = decoder(
            inputs_embeds=words + self.from_steering(steering).to(words.dtype),
            encoder_hidden_states=conditioning["memory"],
            encoder_attention_mask=conditioning["mask"],
            cache=cache,
            use_cache=cache is not None,
        ).last_hidden_state[:, -count:]
        return states if self.output_scale == 1 else states * self.output_scale

    @torch.no_grad()
    def check_supported(self) -> None:
        """Refuses a backbone that does more between its embeddings and its logits than this class repeats."""
        ids, backbone = torch.tensor([[5, 6, 7]]), self.backbone.eval()
        encoder, decoder = backbone.get_encoder(), backbone.get_decoder()
        memory = encoder(inputs_embeds=encoder.get_input_embeddings()(ids)).last_hidden_state
        states = decoder(inputs_embeds=decoder.get_input_embeddings()(ids), encoder_hidden_states=memory)[0]
        expected = backbone(input_ids=ids, decoder_input_ids=ids).logits
        if not torch.allclose(self.lm_head(states * self.output_scale), expected, atol=1e-2, rtol=1e-3):
            raise ValueError(
                f"The backbone {self.config.backbone} scales its embeddings or shifts its logits in a way that EmpHi "
                "does not repeat. BART and T5 models work."
            )
