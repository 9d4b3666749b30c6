"""Users' files, in every layout and as people really save them."""

import csv
import io
import json
import os
from pathlib import Path

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

from empathetic import load_dialogues, read_conversations

ROWS = [
    ("c1", "user", 'Zoë said "no"; twice, too.', "sad"),
    ("c1", "assistant", "null", "sad"),
    ("c2", "assistant", "NA", "proud"),
    ("c2", "user", "007", "proud"),
    ("c2", "user", "1.10", "proud"),
    ("c2", "assistant", "Well done!", "proud"),
]
HEADER = ("conversation_id", "role", "content", "emotion")
EXPECTED = [
    {"emotion": emotion, "messages": [{"role": row[1], "content": row[2]} for row in ROWS if row[0] == name]}
    for name, emotion in (("c1", "sad"), ("c2", "proud"))
]
ED = "conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags\n"


def table(rows=ROWS, header=HEADER, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows([header, *rows])
    return text.getvalue()


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def layout(turns, role, content, roles, emotion="emotion", **extra):
    names = dict(zip(("user", "assistant"), roles))
    return [
        {
            emotion: row["emotion"],
            turns: [{role: names[turn["role"]], content: turn["content"]} for turn in row["messages"]],
            **extra,
        }
        for row in EXPECTED
    ]


def read(source, **options):
    return [{key: row[key] for key in ("emotion", "messages")} for row in read_conversations(source, **options)]


def written(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


PARTS = [
    row
    | {
        "messages": [
            {"role": "system", "content": "Be kind."},
            {"role": "assistant", "content": None, "tool_calls": [1]},
            *(
                turn | {"content": [{"type": "image"}, {"type": "text", "text": turn["content"]}]}
                for turn in row["messages"]
            ),
        ]
    }
    for row in EXPECTED
]
SPOKEN = [
    (name, {"user": "Speaker", "assistant": " LISTENER"}[role], text, emotion.title())
    for name, role, text, emotion in ROWS
]
SAME = {
    "chat.jsonl": lines(EXPECTED),
    "spaced.JSONL": "\ufeff\r\n" + lines(EXPECTED).replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(EXPECTED),
    "pretty.json": json.dumps(EXPECTED, indent=2),
    "parts.jsonl": lines(PARTS),
    "numbers.jsonl": lines(EXPECTED).replace('"1.10"', "1.10"),
    "sharegpt.json": json.dumps(layout("conversations", "from", "value", ("human", "gpt"))),
    "esconv.json": json.dumps(
        layout("dialog", "speaker", "content", ("seeker", "supporter"), "emotion_type", situation="x")
    ),
    "esconv.txt": lines(layout("dialog", "speaker", "text", ("usr", "sys"), "emotion_type")),
    "turns.jsonl": lines(dict(zip(HEADER, row)) for row in ROWS),
    "plain.csv": table(),
    "tabs.tsv": table(delimiter="\t"),
    "tabs.txt": table(delimiter="\t"),
    "excel.csv": "\ufeffsep=;\r\nChats, 2026;;;\r\n"
    + table([*SPOKEN[:2], [""] * 4, *SPOKEN[2:]], ("Conversation ID", "Role", " Content", "EMOTION"), delimiter=";"),
    "interleaved.csv": table([ROWS[index] for index in (0, 2, 3, 4, 5, 1)]),
    "joined.csv": table(ROWS[:2]) + table(ROWS[2:]),
    "numbered.csv": table([(*ROWS[index], index) for index in (1, 0, 5, 2, 4, 3)], (*HEADER, "turn")),
}
REFUSED = {
    "role.jsonl": (
        lines([EXPECTED[0], {"messages": [{"role": "narrator", "content": "x"}]}]),
        "line 2: unknown role 'narrator'. Accepted: user",
    ),
    "broken.jsonl": (lines(EXPECTED) + '{"messages": [}\n', "line 3: not valid JSON"),
    "cut.json": (json.dumps(EXPECTED)[:-1], "line 1: not valid JSON"),
    "deep.json": ("[" * 200_000, "nested 100 levels"),
    "deeper.jsonl": ('{"a": ' + "[" * 101 + "]" * 101 + "}", "nested 100 levels"),
    "long.csv": (table([("c", "user", "x" * 100_001, "")]), "line 2: A message can have 100,000"),
    "turns.csv": (table([ROWS[1]] * 10_001), "line 10002: A conversation can have 10,000"),
    "blank.csv": (table([("c", "user", " ", "")]), "line 2: The message is empty"),
    "merged.csv": (table([ROWS[0], ("", *ROWS[1][1:])]), "line 3: the conversation_id is empty"),
    "unquoted.csv": (table([]) + "c,user,Well, then,sad\n", "line 2: the row has more fields"),
    "open.csv": (table([]) + 'c,user,"Well,sad\nc,agent,Oh,sad\n', "line 2: a quotation mark"),
    "names.csv": (table(header=("conversation_id", "who", "content", "x")), "no role among.*--columns"),
    "latin.csv": (table().encode("latin-1"), "not UTF-8"),
    "wide.csv": (table().encode("utf-16-le"), "not UTF-8"),
    "half.jsonl": (lines([{"messages": [{"role": "user", "content": "\ud83d"}]}]), "not valid Unicode"),
    "book.xlsx": (b"PK", "workbook"),
    "cut.parquet": (b"PAR1", "not a whole Parquet"),
}


@pytest.mark.parametrize("name", SAME)
def test_every_layout_gives_the_same_conversations(tmp_path, name):
    assert read(written(tmp_path, name, SAME[name])) == EXPECTED


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        read(written(tmp_path, name, content))


def test_datasets_and_parquet(tmp_path):
    turns = datasets.Dataset.from_list([dict(zip(HEADER, row)) for row in ROWS])
    turns.to_parquet(tmp_path / "turns.parquet")
    datasets.Dataset.from_list(EXPECTED).class_encode_column("emotion").save_to_disk(tmp_path / "saved")
    assert read(turns) == read(tmp_path / "turns.parquet") == read(tmp_path / "saved") == EXPECTED


def test_own_names(tmp_path):
    path = written(tmp_path, "own.csv", table(header=("ticket", "who", "body", "emotion")).replace("user", "Caller"))
    columns = {"ticket": "conversation_id", "role": "who", "body": "content"}
    assert read(path, columns=columns, roles={"caller": "user"}) == EXPECTED


def test_strategies_are_intents(tmp_path):
    turns = [{"speaker": "seeker", "content": "Hi", "annotation": {}}]
    turns += [{"speaker": "supporter", "content": "Oh?", "annotation": {"strategy": "Self-disclosure"}}]
    turns += [{"speaker": "sys", "text": "I see.", "strategy": "self-Disclosure"}]
    rows = load_dialogues(written(tmp_path, "a.json", json.dumps([{"dialog": turns}])))["all"]
    assert list(rows["intent"]) == ["Self-disclosure"] * 2 and list(rows["emotion"]) == [None] * 2


def test_the_corpus_layout_has_no_quoting_and_hides_the_situation(tmp_path):
    rows = 'h,1,proud,SITUATION,7,"A 30 inch shelf_comma_ level,5|5,\nh,2,proud,SITUATION,9,Nice!",5|5,,a|b\n'
    [example] = load_dialogues(written(tmp_path, "ed.csv", ED + rows))["all"]
    context = [{"role": "user", "content": '"A 30 inch shelf, level'}]
    assert example == {"id": "h", "messages": context, "reply": 'Nice!"', "emotion": "proud", "intent": None}


def test_plain_text_is_a_message_a_line(tmp_path):
    found = read(written(tmp_path, "a.txt", "[sigh] Hi, there\n\n007\n"))
    assert [row["messages"][0]["content"] for row in found] == ["[sigh] Hi, there", "007"]


def test_supplied_splits_are_kept_and_others_hold_out_whole_conversations(tmp_path):
    twice = {"messages": EXPECTED[0]["messages"] * 2}
    data = load_dialogues(written(tmp_path, "Train.jsonl", lines([twice] * 20)))
    assert data.num_rows == {"train": 36, "validation": 4, "all": 40}
    assert not set(data["train"]["id"]) & set(data["validation"]["id"])
    written(tmp_path, "dev.csv", table())
    assert load_dialogues(tmp_path).num_rows == {"train": 40, "validation": 2}


TEXTS = st.text(st.characters(exclude_categories=("Cs",), exclude_characters="\0\r"), min_size=1).filter(str.strip)


@given(st.lists(TEXTS, min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_text_survives_a_table_and_json(tmp_path_factory, texts, separator):
    folder, messages = tmp_path_factory.getbasetemp(), [{"role": "user", "content": text} for text in texts]
    sheet = written(folder, "any.csv", table([("c", "user", text, "") for text in texts], delimiter=separator))
    chat = written(folder, "any.jsonl", json.dumps({"messages": messages}, ensure_ascii=False))
    expected = [{"emotion": None, "messages": [{"role": "user", "content": text.strip()} for text in texts]}]
    assert read(sheet) == read(chat) == expected


@given(
    st.recursive(
        st.none() | st.integers() | st.sampled_from(["user", "x"]),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(st.sampled_from(["messages", "role", "content", "emotion", "id", "reply"]), inner)
        ),
    )
)
def test_any_json_is_read_or_refused_with_its_line(tmp_path_factory, value):
    try:
        read(written(tmp_path_factory.getbasetemp(), "any.json", json.dumps(value)))
    except ValueError as error:
        assert "any.json, line 1" in str(error)


@pytest.mark.corpus
def test_the_corpus_has_the_papers_examples():
    assert load_dialogues().num_rows == {"train": 40256, "validation": 5734, "test": 5255}


@pytest.mark.corpus
def test_published_replies_can_serve_as_examples():
    path = Path(os.environ["EMPATHETIC_DATA"]) / "published-replies/mime.jsonl"
    assert len(load_dialogues(path, splits=["all"])["all"]) == 5255
