import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import EXAMPLES, arguments
from transformers import AutoTokenizer

import empathetic
from empathetic.data.tokenization import ASSISTANT, USER
from empathetic.data.words import word_tokens
from empathetic.intents.keywords import keyword_token_ids


@pytest.fixture(scope="session")
def reloaded(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    tiny[0].save_pretrained(folder)
    return tiny[0].config, AutoTokenizer.from_pretrained(folder)


@given(st.lists(st.sampled_from(["<s>", "</s>", "<pad>", USER, ASSISTANT, "user", "a", " "]), min_size=1).map("".join))
def test_text_that_spells_a_special_token_stays_text(reloaded, text):
    config, tokenizer = reloaded
    *words, end = tokenizer.apply_chat_template([{"role": "user", "content": text}])["input_ids"]
    control = {config.pad_token_id, config.eos_token_id, config.user_role_id, config.assistant_role_id}
    assert end == config.user_role_id and not control & set(words)


def test_plain_text_is_one_user_turn(reloaded):
    tokenizer, parts = reloaded[1], [{"type": "text", "text": "A storm"}, {"type": "text", "text": "is coming."}]
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": parts}]
    assert tokenizer.apply_chat_template(messages)["input_ids"] == tokenizer("A storm is coming.")["input_ids"]


@given(st.lists(st.text("aZ9é😀日,.'", min_size=1), min_size=1).map(" ".join))
def test_no_text_is_unknown(emphi, text):
    assert emphi[1].decode(emphi[1](text, add_special_tokens=False)["input_ids"]) == text


def test_a_keyword_is_copied_only_as_a_whole_word(emphi):
    tokenizer = emphi[1]
    [ids] = keyword_token_ids({"A": ["good", "zebra"]}, tokenizer)
    assert [tokenizer.decode(token) for token in ids] == ["good", "Good"]


def test_word_level_tokens_are_the_papers():
    text = "I'm sure it's \"fine\", but I can't go... She hasn't paid $3.50 for Tom's well-known dog!"
    tokenizer = empathetic.new_model([EXAMPLES[0] | {"reply": text}], arguments("empdgm", vocabulary="words"))[1]
    assert tuple(tokenizer.tokenize(text)) == word_tokens(text)
