"""Stock `generate()`, on every architecture."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from tiny import EXAMPLES, STORIES, batch_for, build, inputs_for
from transformers import TextIteratorStreamer

import empathetic


def texts(tiny, inputs=None, **options):
    model, tokenizer = tiny
    return tokenizer.batch_decode(
        model.generate(**inputs or inputs_for(tokenizer), **options), skip_special_tokens=True
    )


def test_generate_uses_the_distribution_that_training_uses(tiny):
    model, inputs = tiny[0], inputs_for(tiny[1])
    options = {"max_new_tokens": 4, "no_repeat_ngram_size": 0, "eos_token_id": None}
    output = model.generate(**inputs, **options, output_scores=True, return_dict_in_generate=True)
    scores, labels = torch.stack(output.scores, 1), output.sequences[:, 1:]
    if model.intents:
        torch.testing.assert_close(scores.exp().sum(-1), torch.ones(4, 4))
    used = scores.log_softmax(-1)
    torch.testing.assert_close(model(**inputs, labels=labels).logits.log_softmax(-1), used, atol=1e-3, rtol=1e-3)
    trained = model(**inputs, labels=labels, return_logits=False).reply_log_likelihood
    torch.testing.assert_close(trained, used.gather(2, labels[..., None]).sum((1, 2)), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("beams", [1, 3])
def test_cache_padding_and_threads_change_nothing(tiny, beams):
    expected = texts(tiny, num_beams=beams)
    assert texts(tiny, num_beams=beams, use_cache=False) == expected
    assert texts(tiny, inputs_for(tiny[1], tokenizer_kwargs={"padding_side": "left"}), num_beams=beams) == expected
    alone = [inputs_for(tiny[1], [story]) for story in STORIES]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda inputs: texts(tiny, inputs, num_beams=beams)[0], alone)) == expected


def test_static_cache(tiny):
    assert texts(tiny, cache_implementation="static") == texts(tiny)


def test_a_later_target_changes_no_earlier_logit(tiny):
    batch = batch_for(*tiny)
    before = tiny[0](**batch).logits
    batch["labels"][:, 2] = 9
    after = tiny[0](**batch).logits
    assert torch.equal(before[:, :3], after[:, :3]) and not torch.equal(before[:, 3], after[:, 3])


def test_the_reply_does_not_reach_the_encoder(tiny):
    first, second = (tiny[0](**batch_for(*tiny, [example])) for example in EXAMPLES[:2])
    assert torch.equal(first.encoder_last_hidden_state, second.encoder_last_hidden_state)


def test_labels_from_the_plain_tokenizer_end_with_the_end_token(tiny):
    model, tokenizer = tiny
    batch = batch_for(model, tokenizer, EXAMPLES[:1])
    plain = tokenizer(text_target=[EXAMPLES[0]["reply"]], return_tensors="pt")["input_ids"]
    assert model(**batch | {"labels": plain}).loss == model(**batch).loss


def test_a_long_conversation_keeps_its_latest_turns(tiny):
    model, tokenizer = tiny
    first, second = (
        inputs_for(tokenizer, [opening + " A storm is coming." * 60]) for opening in ("Hello.", "My dog died.")
    )
    assert torch.equal(model(**first).logits, model(**second).logits)


def test_emotion_overrides_the_prediction(tiny):
    model, inputs = tiny[0], inputs_for(tiny[1])
    options = {"max_new_tokens": 1, "output_scores": True, "return_dict_in_generate": True}
    sad, proud = (model.generate(**inputs, emotion=name, **options).scores[0] for name in ("SAD", "proud"))
    assert not torch.allclose(sad, proud)
    with pytest.raises(ValueError, match=r"Did you mean 'proud'\? Choose from: afraid, proud, sad"):
        model.generate(**inputs, emotion="prowd")


def test_streamer(tiny):
    inputs, streamer = inputs_for(tiny[1], ["A storm."]), TextIteratorStreamer(tiny[1], skip_special_tokens=True)
    assert texts(tiny, inputs, streamer=streamer)[0] == tiny[1].decode(tiny[0].generate(**inputs)[0], True)
    assert "".join(streamer)


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"do_sample": True}])
def test_a_banned_keyword_stays_banned(emphi, options):
    model, inputs = emphi[0], inputs_for(emphi[1])
    keywords = model.config.keyword_token_ids[0]
    hook = model.copy.copy_rate.register_forward_hook(lambda module, given, rate: rate + 12)
    try:
        assert set(model.generate(**inputs, intent=0, **options)[:, 1].tolist()) <= set(keywords)
        banned = model.generate(**inputs, intent=0, bad_words_ids=[[token] for token in keywords], **options)
    finally:
        hook.remove()
    assert not set(banned.flatten().tolist()) & set(keywords)


def test_intents_by_name_and_by_list(emphi):
    names = ["questioning", "WISHING", "Sympathizing", "Wishing"]
    options = {"num_beams": 2, "num_return_sequences": 2}
    alone = [texts(emphi, inputs_for(emphi[1], [story]), intent=name, **options) for story, name in zip(STORIES, names)]
    assert texts(emphi, intent=names, **options) == [text for pair in alone for text in pair]
    with pytest.raises(ValueError, match="2 entries for 4 input"):
        texts(emphi, intent=names[:2])


def test_sample_draws_for_each_sequence_and_the_default_is_the_likeliest(emphi):
    model, inputs = emphi[0], inputs_for(emphi[1], ["A storm is coming."])
    each = [texts(emphi, inputs, intent=name)[0] for name in model.intents]
    assert texts(emphi, inputs) == [each[model(**inputs).intent_logits.argmax()]]
    torch.manual_seed(0)
    assert set(texts(emphi, inputs, intent="sample", do_sample=True, top_k=1, num_return_sequences=100)) == set(each)


def test_an_unfed_copy_processor_changes_nothing(emphi):
    assert texts(emphi, logits_processor=[empathetic.IntentCopyLogitsProcessor()]) == texts(emphi)


def test_intent_strength_spreads_the_intents_outside_training_only():
    model, tokenizer = build("emphi", overrides="intent_strength=2")
    context = model.encode(**inputs_for(tokenizer, list(STORIES)[:3]))
    strong, plain = (
        model.train(flag).condition(context, torch.arange(3), None)["steering"][:, 8:] for flag in (False, True)
    )
    torch.testing.assert_close(strong, 2 * plain - plain.mean(0))


@pytest.mark.parametrize("tiny", ["emphi", "bart"], indirect=True)
def test_copy_strength_scales_the_odds_of_copying_in_a_reply_and_not_in_a_likelihood(tiny):
    model, tokenizer = copy.deepcopy(tiny[0]), tiny[1]
    batch, options = batch_for(model, tokenizer), {"return_dict_in_generate": True, "output_scores": True}
    model.config.copy_strength = 1
    shifted, loss = copy.deepcopy(model), model(**batch).loss
    shifted.copy.copy_rate.bias.data -= 2
    model.config.copy_strength = math.exp(-2)
    torch.testing.assert_close(*(one.generate(**inputs_for(tokenizer), **options).scores for one in (model, shifted)))
    assert model(**batch).loss == loss
