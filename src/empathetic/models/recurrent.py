"""EmpHi's encoder and decoder as the paper has them: GRUs with attention (equations 3 and 8)."""

import torch
from torch import Tensor, nn
from transformers import EncoderDecoderCache

from .configuration_emphi import EmpHiConfig
from .context import Conditioning, Context, drop_words
from .layers import ROW_STEP, Dropout, Gates, round_up
from .repeated import repeated_attention, repeated_linear


def gru_step(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    """One step of `nn.GRUCell`, given both of its linear maps, so that callers can batch or hoist them."""
    size = state.shape[-1]
    input_gates, input_new = from_input.split_with_sizes((2 * size, size), -1)
    state_gates, state_new = from_state.split_with_sizes((2 * size, size), -1)
    reset, update = (input_gates + state_gates).sigmoid_().chunk(2, -1)
    return input_new.addcmul(reset, state_new).tanh_().lerp(state, update)


class GRUMaps(nn.Module):
    """A GRU's two linear maps, each to the reset gate, the update gate and the new state."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.from_input, self.from_state = nn.Linear(inputs, 3 * size), nn.Linear(size, 3 * size)


class BidirectionalGRU(nn.Module):
    """One layer. Each direction reads a row's real tokens first, so padding reaches no state that is used."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.ahead, self.back, self.size = GRUMaps(inputs, size), GRUMaps(inputs, size), size

    def forward(self, inputs: Tensor, reverse: Tensor, last: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Takes [tokens, batch, inputs]. Gives each direction's outputs, and the mean of their final states."""

        def mirrored(states: Tensor) -> Tensor:
            return states.flatten(0, 1).index_select(0, reverse).view(states.shape)

        # The directions run as one batch of twice the rows, which halves the count of small operations.
        from_input = torch.cat([self.ahead.from_input(inputs), self.back.from_input(mirrored(inputs))], 1)
        ahead, back = repeated_linear(self.ahead.from_state), repeated_linear(self.back.from_state)
        state, states = from_input.new_zeros(from_input.shape[1], self.size), []
        for step in from_input.unbind():
            first, second = state.chunk(2)
            state = gru_step(step, torch.cat([ahead(first), back(second)]), state)
            states.append(state)
        forwards, backwards = torch.stack(states).chunk(2, 1)
        rows = torch.arange(len(last), device=last.device)
        return forwards, mirrored(backwards), (forwards[last, rows] + backwards[last, rows]) / 2


class RecurrentNetwork(nn.Module):
    max_reply_length = None

    def __init__(self, config: EmpHiConfig, steering_size: int) -> None:
        super().__init__()
        size, self.config = config.hidden_size, config
        self.embeddings = nn.Embedding(config.vocab_size, size)
        self.encoder = nn.ModuleList(BidirectionalGRU(2 * size if i else size, size) for i in range(config.num_layers))
        self.gates = Gates(size, 2 * size, steering_size) if config.use_gate else None
        # The first layer reads [word; context; emotion; intent]. The word's share of that map is `from_word`.
        self.from_word = nn.Linear(size, 3 * size, bias=False)
        self.decoder = nn.ModuleList(
            GRUMaps(size if i else size + steering_size, size) for i in range(config.num_layers)
        )
        self.lm_head = nn.Linear(size, config.vocab_size)
        self.dropout = Dropout(config.dropout)

    def encode(self, input_ids: Tensor, mask: Tensor) -> Context:
        if self.training:
            input_ids = drop_words(input_ids, self.config.word_dropout, self.config, self.config.pad_token_id)
        batch, tokens = input_ids.shape
        last, position = mask.sum(1) - 1, torch.arange(tokens, device=mask.device)[:, None]
        reverse = torch.where(mask.T, last - position, position) * batch + torch.arange(batch, device=mask.device)
        states, finals = self.embeddings(input_ids.T), []
        for layer in self.encoder:
            forwards, backwards, final = layer(self.dropout(states), reverse.flatten(), last)
            states = torch.cat([forwards, backwards], -1)
            finals.append(final)
        memory = ((forwards + backwards) / 2).transpose(0, 1).contiguous()
        return Context(memory, summary=finals[-1], state=torch.stack(finals, 1))

    def condition(self, context: Context) -> Conditioning:
        memory = context.last_hidden_state
        bias = torch.where(context["mask"], 0.0, -torch.inf).to(memory.dtype)
        return {"memory": memory, "memory_bias": bias[:, None], "first_state": context["state"]}

    def decode(
        self,
        input_ids: Tensor,
        conditioning: Conditioning,
        cache: EncoderDecoderCache | None,
        lengths: list[int] | None,
    ) -> Tensor:
        """[batch, tokens, hidden]. Given falling `lengths`, rows leave the batch soon after they end."""
        slot = None if cache is None else cache.self_attention_cache.layers[0]
        is_started = slot is not None and slot.is_recurrent_states_initialized[0]
        states = list((slot.recurrent_states[0] if slot and is_started else conditioning["first_state"]).unbind(1))
        attend = repeated_attention(conditioning["memory"], conditioning["memory_bias"])
        steering, gates = conditioning["steering"].to(states[0].dtype), self.gates
        layers = [tuple(map(repeated_linear, maps.children())) for maps in self.decoder.children()]
        words = self.dropout(self.embeddings(input_ids.T))
        word_inputs = word_gates = self.from_word(words).unbind()
        if gates:
            word_gates, from_surroundings = gates.from_word(words).unbind(), repeated_linear(gates.from_surroundings)
        outputs = []
        for step, (word_input, word_gate) in enumerate(zip(word_inputs, word_gates)):
            if lengths:
                rows = round_up(sum(length > step for length in lengths), ROW_STEP // 2)
                word_input, word_gate = word_input[:rows], word_gate[:rows]
                if rows < len(steering):
                    steering, *states = (part[:rows] for part in (steering, *states))
            attended, gated = attend(states[-1]), steering
            if gates:
                gated = gates(steering, word_gate, from_surroundings(torch.cat([attended, states[-1]], -1)))
            below = torch.cat([attended, gated], -1)
            for depth, (from_input, from_state) in enumerate(layers):  # equation 8
                inputs = from_input(self.dropout(below)) if depth else from_input(below) + word_input
                below = states[depth] = gru_step(inputs, from_state(states[depth]), states[depth])
            outputs.append(below)
        if slot is not None:
            slot.recurrent_states[0], slot.is_recurrent_states_initialized[0] = torch.stack(states, 1), True
        if lengths:
            outputs = [nn.functional.pad(output, (0, 0, 0, len(lengths) - len(output))) for output in outputs]
        return self.dropout(torch.stack(outputs, 1))
