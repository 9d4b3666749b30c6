import copy
from itertools import combinations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import EXAMPLES, STORIES, inputs_for
from transformers import NoRepeatNGramLogitsProcessor, TextIteratorStreamer

import empathetic
from empathetic.models.batch import is_near_duplicate, words_of
from empathetic.models.decoding import repeating
from empathetic.models.packing import round_to_fp16
from empathetic.models.replying import TOKENS_PER_ROW, batches
from empathetic_cli.chat import Chat

SAD = "I failed my exam."


@pytest.fixture(scope="module")
def pipe():
    return empathetic.pipeline("emphi")


def texts(results):
    return [result["generated_text"] for result in results]


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"no_repeat_ngram_size": 2}, {"repetition_penalty": 2.0}])
def test_the_pipeline_chat_and_evaluate_write_what_generate_writes(tiny, options):
    model, tokenizer = round_to_fp16(copy.deepcopy(tiny[0])), tiny[1]
    steering = {"intent": "Wishing"} if model.intents else {}
    ids = model.generate(**inputs_for(tokenizer), **steering, **options)
    expected = [text.strip() for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]
    pipe = empathetic.pipeline(model, tokenizer, guard=False)
    assert [texts(results)[0] for results in pipe(list(STORIES), **steering, **options)] == expected
    chat = Chat(pipe.replier, steering | options, 0)
    chat.say(EXAMPLES[-1]["messages"][0]["content"])
    assert chat.messages[-1]["content"] == expected[-1]
    rows = empathetic.evaluate(model, tokenizer, EXAMPLES[::3], "bleu", **options).predictions
    each = [texts(results) for results in pipe(list(STORIES), intent="all" if steering else None, **options)]
    assert all(set(row["replies"]) <= set(replies) for row, replies in zip(rows, each))


@pytest.mark.parametrize("name", ["emphi", "empdgm", "emphi-base"])
def test_the_lean_loop_equals_generate_on_the_bundled_models(name):
    pipe, stories = empathetic.pipeline(name), [*STORIES, SAD, "We are getting married!"]
    intent = list(empathetic.INTENTS[:6]) if pipe.model.intents else None
    ids = pipe.model.generate(**inputs_for(pipe.tokenizer, stories), intent=intent)
    expected = [[text.strip()] for text in pipe.tokenizer.batch_decode(ids, skip_special_tokens=True)]
    assert list(map(texts, pipe(stories, intent=intent))) == expected


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12), st.integers(1, 4))
def test_the_ban_on_repeats_is_the_stock_one(tokens, size):
    scores = NoRepeatNGramLogitsProcessor(size)(torch.tensor([tokens]), torch.zeros(1, 4))
    assert set(repeating(tokens, size)) == set(scores[0].isinf().nonzero()[:, 0].tolist())


@given(st.lists(st.integers(1, 160), max_size=40), st.integers(1, 8))
def test_batches_hold_every_row_once_and_keep_to_their_budget(lengths, size):
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    parts = list(batches(order, lengths, size, size))
    assert [row for part in parts for row in part] == order
    for part in parts:
        assert 0 < len(part) <= size
        assert len(part) == 1 or len(part) * lengths[part[-1]] <= size * TOKENS_PER_ROW


def test_the_pipeline_follows_training(emphi):
    model = round_to_fp16(copy.deepcopy(emphi[0]))
    pipe = empathetic.pipeline(model, emphi[1], intent="Wishing")
    before = pipe(SAD)
    with torch.no_grad():
        model.network.from_word.weight.neg_()
    assert before != pipe(SAD) == empathetic.pipeline(model, emphi[1])(SAD, intent="Wishing")


def test_a_result(pipe):
    [result] = pipe(SAD, intent="questioning")
    assert result.keys() == {"generated_text", "intent", "emotion", "safety"}
    assert (result["intent"], result["safety"]) == ("Questioning", None) and "?" in result["generated_text"]
    assert pipe([{"role": "user", "content": [{"type": "text", "text": SAD}]}], intent="Questioning") == [result]


def test_all(pipe):
    results = pipe(SAD, intent="all")
    probabilities = [result["intent_probability"] for result in results]
    assert sorted(result["intent"] for result in results) == sorted(empathetic.INTENTS)
    assert probabilities == sorted(probabilities, reverse=True) and sum(probabilities) == pytest.approx(1)
    assert texts(results) == [texts(pipe(SAD, intent=result["intent"]))[0] for result in results]


def test_drawn_intents_follow_the_seed_and_not_the_batch(pipe):
    stories = list(STORIES) * 5
    results = pipe(stories, seed=3)
    assert results == list(pipe(iter(stories), seed=3, batch_size=1)) != pipe(stories, seed=4)
    assert len({result["intent"] for result in pipe(SAD, num_return_sequences=20, seed=0)}) > 2
    assert pipe(SAD, do_sample=True, seed=1) == pipe(SAD, do_sample=True, seed=1) != pipe(SAD, do_sample=True, seed=2)


def test_suggestions(pipe):
    results = pipe(SAD, suggestions=9)
    assert not any(is_near_duplicate(words_of(a), [words_of(b)]) for a, b in combinations(texts(results), 2))
    assert pipe(SAD, suggestions=3) == results[:3]
    limited = pipe(SAD, suggestions=2, intents=["wishing", "Suggesting"])
    assert {result["intent"] for result in limited} == {"Wishing", "Suggesting"}


def test_a_filter_vetoes(pipe):
    first = texts(pipe(SAD, suggestions=3))
    others = texts(pipe(SAD, suggestions=3, reply_filter=lambda text: text not in first))
    assert len(others) == 3 and not set(others) & set(first)
    assert pipe(SAD, reply_filter=lambda text: False) == []


def test_a_conversation_does_not_repeat_itself(pipe):
    def conversation(**options):
        messages = []
        for _ in range(4):
            messages.append({"role": "user", "content": "My dog died."})
            messages.append(
                {"role": "assistant", "content": texts(pipe(messages, intent="Sympathizing", **options))[0]}
            )
        return {message["content"] for message in messages[1::2]}

    assert len(conversation(allow_repeats=True)) < len(conversation()) == 4


def test_streaming(pipe):
    seen, streamer = [], TextIteratorStreamer(pipe.tokenizer)
    [text] = texts(pipe(SAD, on_text=seen.append, streamer=streamer, seed=0))
    assert seen[0] != seen[-1] == text == "".join(streamer)


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        (" ", {}, "empty"),
        ("x" * 100_001, {}, "100,000 characters"),
        (SAD, {"intent": "Consolling"}, "Did you mean 'Consoling'"),
        (SAD, {"emotion": "sadd"}, "Did you mean 'sad'"),
        ([SAD] * 3, {"intent": ["Wishing"]}, "1 entries for 3"),
        (SAD, {"suggestions": 10}, "9 at most"),
        (SAD, {"suggestions": 2, "intent": "Wishing"}, "chooses the intents"),
        (SAD, {"intnet": "Wishing"}, "intnet"),
        ([{"role": "narrator", "content": "x"}], {}, "Unknown role"),
        ([{"role": "assistant", "content": "x"}], {}, "no message from the user"),
        (None, {}, "must be a text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input(pipe, inputs, options, cause):
    with pytest.raises(ValueError, match=cause):
        pipe(inputs, **options)
