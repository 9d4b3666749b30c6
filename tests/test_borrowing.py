"""Replies borrowed from other conversations, in training."""

from collections import Counter

import pytest
import torch
from tiny import batch_for

import empathetic
from empathetic.training.borrowing import ReplyLender

SAD, GLAD = [1.0, 0.0], [0.0, 1.0]
CONGRATULATIONS, GOOD_LUCK, QUESTION, TOPICAL, LONG, UNCLEAR = [3, 1], [4, 1], [5, 1], [6, 1], [5] * 9, [5, 5]


def row(labels, intent, emotion):
    return {"labels": labels, "intent_labels": intent, "emotion_labels": emotion}


def lent(emotion):
    rows = 20 * [row(CONGRATULATIONS, [1.0, 0.0], GLAD)] + 10 * [row(GOOD_LUCK, [1.0, 0.0], one) for one in (SAD, GLAD)]
    rows += 80 * [row(QUESTION, [0.0, 1.0], one) for one in (SAD, GLAD)]
    rows += [row(TOPICAL, [0.0, 1.0], SAD), row(LONG, [0.0, 1.0], SAD), row(UNCLEAR, [0.4, 0.6], SAD)]
    torch.manual_seed(0)
    drawn = ReplyLender(rows, 8)(torch.tensor([emotion] * 1000))
    return Counter(
        (intent, *labels)
        for intent, labels in zip(*(drawn[f"borrowed_{name}"].tolist() for name in ("intents", "labels")))
    )


def test_plain_replies_of_rare_intents_are_lent_where_they_suit():
    sad, glad = lent(SAD), lent(GLAD)
    assert sad.keys() | glad.keys() == {(0, *CONGRATULATIONS), (0, *GOOD_LUCK), (1, *QUESTION)}
    assert sad[1, *QUESTION] == pytest.approx(200, abs=40)  # four fifths of the rows, and so a fifth of the draws
    assert sad[0, *CONGRATULATIONS] < 20 and glad[0, *CONGRATULATIONS] > 300


def test_nothing_is_lent_where_no_intent_is_known():
    assert ReplyLender([row(QUESTION, [0.0, 0.0], SAD)], 8)(torch.tensor([SAD])) == {}


@pytest.mark.parametrize("tiny", ["emphi", "bart"], indirect=True)
def test_a_borrowed_reply_is_scored_as_a_true_one_and_spares_the_encoder(tiny):
    model, tokenizer = tiny
    batch, intents = batch_for(model, tokenizer), torch.tensor([2, 0])
    labels, first = batch["labels"][-2:], {name: batch[name][:2] for name in ("input_ids", "attention_mask")}
    expected = -model(**first, labels=labels, intent=intents).reply_log_likelihood.sum() / (batch["labels"] >= 0).sum()
    output = model(**batch, borrowed_labels=labels, borrowed_intents=intents)
    torch.testing.assert_close(output.loss - model(**batch).loss, expected)
    wanted = [output.encoder_last_hidden_state, model.intent_embeddings.weight]
    to_encoder, to_intents = torch.autograd.grad(output.losses["borrowed"], wanted, allow_unused=True)
    assert to_encoder is None and to_intents[intents].any(1).all()


@pytest.mark.parametrize("name, value", [("borrowed_share", 1.5), ("borrowing_epochs", -1)])
def test_a_setting_out_of_range_is_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .*, not {value}"):
        empathetic.recipe_arguments("emphi", output_dir="unused", **{name: value})
