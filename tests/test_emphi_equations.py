"""EmpHi against a slow transcription of equations 1 to 12: one example, and one token, at a time."""

import pytest
import torch
from tiny import EXAMPLES, batch_for, build
from torch.func import functional_call


def gru(inputs, state, weight, maps):
    cell = torch.nn.GRUCell(len(inputs), len(state))
    own = {
        "weight_ih": weight,
        "bias_ih": maps.from_input.bias,
        "weight_hh": maps.from_state.weight,
        "bias_hh": maps.from_state.bias,
    }
    return functional_call(cell, own, (inputs, state))


def read(inputs, maps):
    states = [torch.zeros(maps.from_state.in_features)]
    for word in inputs:
        states.append(gru(word, states[-1], maps.from_input.weight, maps))
    return torch.stack(states[1:])


def transcription(model, context, reply, intents, emotion):
    config, network = model.config, model.network
    inputs, states = network.embeddings.weight[context], []
    for layer in network.encoder:  # equation 3
        ahead, back = read(inputs, layer.ahead), read(inputs.flip(0), layer.back).flip(0)
        inputs = torch.cat([ahead, back], 1)
        states.append((ahead[-1] + back[0]) / 2)
    memory = (ahead + back) / 2

    def classify(head):
        return head.outer(head.inner(states[-1]).relu()).softmax(0)

    feelings, intent = classify(model.emotion_classifier), int(intents.argmax())  # equation 6
    terms = {"emotion": [-feelings[emotion.argmax()].log()], "reply": []}  # equation 7
    labels = feelings @ model.emotion_embeddings.weight
    if config.use_intent:
        terms["intent"] = [(intents * (intents / classify(model.prior)).log()).sum()]  # equations 4 and 5
        labels = torch.cat([labels, model.intent_embeddings.weight[intent]])
    distributions = []
    for previous, target in zip([config.decoder_start_token_id, *reply], reply):
        word = network.embeddings.weight[previous]
        attended, gated = (memory @ states[-1]).softmax(0) @ memory, labels
        if config.use_gate:  # equation 9
            weight = torch.cat([network.gates.from_word.weight, network.gates.from_surroundings.weight], 1)
            gated = (weight @ torch.cat([word, attended, states[-1]]) + network.gates.from_word.bias).sigmoid() * labels
        first, second = network.decoder  # equation 8
        weight = torch.cat([network.from_word.weight, first.from_input.weight], 1)
        lower = gru(torch.cat([word, attended, gated]), states[0], weight, first)
        states = [lower, gru(lower, states[1], second.from_input.weight, second)]
        words = (network.embeddings.weight @ states[-1] + network.lm_head.bias).softmax(0)
        if config.use_intent and config.use_copy:  # equations 10 and 11
            keywords, rate = config.keyword_token_ids[intent], model.copy.copy_rate(states[-1]).sigmoid()[0]
            scores = model.copy.keyword_scores(states[-1]).view(len(config.intents), -1)[intent, : len(keywords)]
            words = (1 - rate) * words + rate * torch.zeros_like(words).index_add(
                0, torch.tensor(keywords), scores.softmax(0)
            )
            terms.setdefault("copy", []).append(-(rate if target in keywords else 1 - rate).log())
        distributions.append(words)
        terms["reply"].append(-words[target].log())
    return torch.stack(distributions), terms


@pytest.mark.parametrize("ablation", ["", "use_intent=false", "use_gate=false", "use_copy=false"])
def test_distributions_losses_and_gradients(ablation):
    model, tokenizer = build("emphi", overrides=f"dropout=0,word_dropout=0,{ablation}")
    batch = batch_for(model, tokenizer, EXAMPLES[:11])  # enough rows for some to leave the batch early
    batch["intent_labels"] = torch.rand(11, 3).softmax(1)
    logits, terms = model(**batch).logits, {}
    for row in range(11):
        context, reply = batch["input_ids"][row][batch["attention_mask"][row].bool()], batch["labels"][row]
        labels = batch["intent_labels"][row], batch["emotion_labels"][row]
        expected, own = transcription(model, context, reply[reply >= 0].tolist(), *labels)
        torch.testing.assert_close(logits[row, : len(expected)].exp(), expected, atol=1e-5, rtol=1e-3)
        terms = {name: terms.get(name, []) + values for name, values in own.items()}
    losses = {name: torch.stack(values).mean() for name, values in terms.items()}
    total = sum({"reply": 1, "intent": 0.5, "emotion": 0.5, "copy": 1}[name] * loss for name, loss in losses.items())

    output = model.train()(**batch)
    torch.testing.assert_close(output.losses, losses, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(output.loss, total)  # equation 12
    gradients = [torch.autograd.grad(loss, list(model.parameters())) for loss in (output.loss, total)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
