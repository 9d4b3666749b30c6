"""EmpDGM against a slow transcription of equations 1 to 25, and which weights each loss moves."""

import pytest
import torch
import torch.nn.functional as F
from tiny import EXAMPLES, batch_for, build, inputs_for

TURNS = [
    {"role": "user", "content": "A storm."},
    {"role": "assistant", "content": "Oh?"},
    {"role": "user", "content": "Yes."},
]


def attend(module, queries, memory, causal=False):
    keys, values = module.key_value(memory).chunk(2, 1)
    heads = []
    for q, k, v in zip(*(part.chunk(module.heads, 1) for part in (module.query(queries), keys, values))):
        scores = q @ k.T / q.shape[1] ** 0.5
        heads.append((scores + torch.full_like(scores, -torch.inf).triu(1) if causal else scores).softmax(1) @ v)
    return module.output(torch.cat(heads, 1))


def norm(module, states):
    return F.layer_norm(states, states.shape[1:], module.weight, module.bias)


def feed(layer, states):
    return norm(layer.feed_forward_norm, states + layer.feed_forward.outer(layer.feed_forward.inner(states).relu()))


def encode(encoder, states):
    for layer in encoder.layers:  # equations 2 and 3
        states = feed(layer, norm(layer.attention_norm, states + attend(layer.attention, states, states)))
    return states


def transcription(model, context, speakers, reply, gold):
    config, tables, scale = model.config, model.embeddings, model.config.hidden_size**0.5
    words, positions = tables.words.weight, tables.positions.weight
    cls = (tables.cls.weight + positions[0]) * scale
    inputs = (words[context] + positions[1 : len(context) + 1] + tables.speakers.weight[speakers]) * scale  # 1
    states = encode(model.decoupler, torch.cat([cls, inputs]))
    content, terms = states[1:], {}
    if config.use_emotion:
        feelings = model.emotion_classifier(states[0]).softmax(0)  # 4
        terms["emotion"] = -feelings[gold].log()[None]  # 6
    if hasattr(model, "emotion_embeddings"):
        emotion = model.emotion_embeddings.weight[feelings.argmax()] * scale  # 5
    if config.use_decoupling:
        guess = model.discriminator.classifier(
            encode(model.discriminator.encoder, torch.cat([cls, content]))[0]
        ).softmax(0)
        terms["adversarial"] = (guess * guess.log()).sum()[None]  # 7: minus the entropy, so that descent raises it
        terms["discriminator"] = -guess[gold].log()[None]  # 8 to 10
        rebuilt = encode(model.reconstructor, content + emotion) @ words.T + model.reconstructor_head.bias
        terms["reconstruction"] = F.cross_entropy(rebuilt, context, reduction="none")  # 11 to 13
    previous = torch.cat([torch.tensor([config.decoder_start_token_id]), reply[:-1]])
    states = (words[previous] + positions[: len(reply)] + tables.speakers.weight[1]) * scale  # 14
    states = states + emotion if config.emotion_fusion == "input" else states
    for layer in model.generator:
        own = norm(layer.attention_norm, states + attend(layer.attention, states, states, causal=True))  # 15
        fused = attend(layer.cross_attention, own, content)  # 16
        if fusion := layer.fusion:
            said, felt = fusion.content(fused).tanh(), fusion.emotion(emotion).tanh().expand_as(fused)  # 17, 18
            weight = torch.cat([fusion.gate_from_content.weight, fusion.gate_from_emotion.weight], 1)
            gate = (torch.cat([said, felt], 1) @ weight.T).sigmoid()  # 19
            fused = gate * said + (1 - gate) * felt  # 20
        states = feed(layer, norm(layer.fusion_norm, own + fused))  # 21, 22
    logits = states @ words.T + model.lm_head.bias  # 23
    return logits, terms | {"reply": F.cross_entropy(logits, reply, reduction="none")}  # 24


@pytest.mark.parametrize(
    "switches",
    [
        "",
        "use_decoupling=false",
        "emotion_fusion=input",
        "use_decoupling=false,emotion_fusion=none",
        "use_decoupling=false,emotion_fusion=none,use_emotion=false",
    ],
)
def test_logits_and_losses(switches):
    weights = "adversarial_loss_weight=0.3,reconstruction_loss_weight=0.7"
    model, tokenizer = build("empdgm", overrides=f"dropout=0,word_dropout=0,{weights},{switches}")
    examples = [*EXAMPLES[::4], EXAMPLES[0] | {"messages": TURNS}]
    batch, terms = batch_for(model, tokenizer, examples), {}
    logits = model(**batch).logits
    for row, example in enumerate(examples):
        turns = [
            (turn["role"] == "assistant", tokenizer.apply_chat_template([turn])["input_ids"])
            for turn in example["messages"]
        ]
        context = torch.tensor([token for _, ids in turns for token in ids])
        speakers = [int(speaker) for speaker, ids in turns for _ in ids]
        reply = batch["labels"][row][batch["labels"][row] >= 0]
        expected, own = transcription(model, context, speakers, reply, batch["emotion_labels"][row].argmax())
        torch.testing.assert_close(logits[row, : len(reply)], expected, atol=1e-4, rtol=1e-3)
        terms = {name: [*terms.get(name, []), values] for name, values in own.items()}
    losses = {name: torch.cat(values).mean() for name, values in terms.items()}
    output = model.train()(**batch)
    torch.testing.assert_close(output.losses, losses, atol=1e-4, rtol=1e-4)
    total = sum({"adversarial": 0.3, "reconstruction": 0.7}.get(name, 1) * loss for name, loss in losses.items())
    torch.testing.assert_close(output.loss, total)  # 25, and the discriminator's own


@pytest.mark.parametrize(
    ("loss", "parts"),
    [
        ("adversarial", {"embeddings", "decoupler"}),
        ("discriminator", {"discriminator"}),
        ("emotion", {"embeddings", "decoupler", "emotion_classifier"}),
        ("reconstruction", {"embeddings", "decoupler", "emotion_embeddings", "reconstructor", "reconstructor_head"}),
        ("reply", {"embeddings", "decoupler", "emotion_embeddings", "generator", "lm_head"}),
    ],
)
def test_each_loss_moves_only_its_own_parts(empdgm, loss, parts):
    model, names = empdgm[0], dict(empdgm[0].named_parameters())
    gradients = torch.autograd.grad(model(**batch_for(*empdgm)).losses[loss], list(names.values()), allow_unused=True)
    assert {name.split(".")[0] for name, gradient in zip(names, gradients) if gradient is not None} == parts


def test_replying_runs_neither_the_discriminator_nor_the_reconstructor(empdgm):
    model, tokenizer = build("empdgm")
    model.discriminator = model.reconstructor = None
    assert torch.equal(model.generate(**inputs_for(tokenizer)), empdgm[0].generate(**inputs_for(tokenizer)))


def test_forward_returns_the_semantics_and_the_gates(empdgm):
    batch = batch_for(*empdgm)
    output = empdgm[0](**batch, output_gates=True)
    assert output.emotion_semantics.shape == (6, 16)
    assert output.content_semantics.shape == (*batch["input_ids"].shape, 16)
    assert output.gates.shape == (6, 2, batch["labels"].shape[1], 16)


def test_intent_is_refused(empdgm):
    with pytest.raises(ValueError, match=r"EmpDGM has no intents.*emphi"):
        empdgm[0].generate(**inputs_for(empdgm[1]), intent="Questioning")


def test_the_position_table_bounds_context_and_reply():
    model, tokenizer = build("empdgm", overrides="max_position_embeddings=16")
    inputs = inputs_for(tokenizer, ["A storm is coming. " * 20])
    replies = model.generate(**inputs, max_new_tokens=100, suppress_tokens=[tokenizer.eos_token_id])
    assert replies.shape == (1, 16)
    assert torch.equal(model.encode(inputs["input_ids"]).input_ids, inputs["input_ids"][:, -15:])
