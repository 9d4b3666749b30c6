"""Records of any layout as conversations, and conversations as examples.

A conversation is `{"id", "messages": [{"role", "content"}], "emotion"}`, and a turn may have an `intent`. An example
is `{"id", "messages", "reply", "emotion", "intent"}`: one turn of the assistant's, and what came before it.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, tee
from pathlib import Path
from typing import Any

from ..models.labels import INTENTS, fold
from ..models.messages import Message, check_turns, is_tool_call, message_text
from .names import Names, is_empathetic_dialogues, key, split_named
from .records import Record, read_records

CONTEXT_TURNS = 64  # what an example keeps: more than a model reads, and few enough that memory stays linear

type Conversation = dict[str, Any]
type Example = dict[str, Any]


@contextmanager
def at(where: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None


def label(value: object) -> str | None:
    if isinstance(value, dict | list):
        raise ValueError(f"a label must be one name, not {value!r}.")
    return None if value is None else " ".join(str(value).split()) or None


class Reader:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.intents = {fold(name): name for name in INTENTS}  # an intent keeps the spelling that is met first

    def missing_columns(self, columns: list[str]) -> str | None:
        """Why these are not the columns of a table of turns, or of one that holds a message a row."""
        present = {key(column) for column in columns if column.strip()}
        has = {field for field, names in self.names.fields.items() if present.intersection(names)}
        missing = [field for field in ("conversation_id", "role", "content") if field not in has]
        known = {name for field in ("conversation_id", "content", "emotion") for name in self.names.fields[field]}
        if not missing or is_empathetic_dialogues(columns) or ("content" in has and present <= known):
            return None
        found = ", ".join(column.strip()[:40] for column in columns[:20])
        return f"there is no {' or '.join(missing)} among: {found}. Map other names with --columns."

    def intent(self, value: object) -> str | None:
        name = label(value)
        return name and self.intents.setdefault(fold(name), name)

    def fields(self, record: Any) -> dict[str, Any]:
        if not isinstance(record, Mapping):
            raise ValueError(f"expected an object with named fields, not {str(record)[:40]!r}.")
        return self.names.rename(record)

    def turn(self, record: Any, fields: dict[str, Any]) -> Message | None:
        if "role" not in fields:
            raise ValueError(f"a turn has no role among: {', '.join(record)}. Map other names with --columns.")
        role, content = self.names.role(fields["role"]), fields.get("content")
        if role == "skip" or is_tool_call(record):
            return None
        if "content" not in fields:
            raise ValueError(f"a turn has no content among: {', '.join(record)}. Map other names with --columns.")
        turn = {"role": role, "content": message_text(str(content) if isinstance(content, int | float) else content)}
        labels = {"intent": self.intent(fields.get("intent")), "emotion": fold(label(fields.get("emotion")) or "")}
        return turn | {name: value for name, value in labels.items() if value}

    def conversation(self, where: str, fields: dict[str, Any], number: int, turns: list[Message]) -> Conversation:
        felt = [turn["emotion"] for turn in sorted(turns, key=lambda turn: turn["role"] != "user") if "emotion" in turn]
        emotion = fold(label(fields.get("emotion")) or "") if "messages" in fields else None
        emotion = emotion or next(iter(felt), None)
        if set(felt) <= {emotion}:  # turns keep their own emotions only where those differ
            turns = [{name: value for name, value in turn.items() if name != "emotion"} for turn in turns]
        identifier = fields.get("conversation_id")
        found = {"id": number if identifier is None else identifier, "messages": turns, "emotion": emotion}
        if fields.get("reply") is not None:
            found |= {"reply": message_text(fields["reply"]), "intent": self.intent(fields.get("intent"))}
        if split := label(fields.get("split")):
            found["split"] = split_named(split)
            if not found["split"]:
                raise ValueError(f"unknown split {split!r}. Accepted: train, validation, test.")
        return found | {"where": where}

    def whole(self, records: Iterable[Record]) -> Iterator[Conversation]:
        """Each record is a conversation."""
        for number, (where, record) in enumerate(records, 1):
            with at(where):
                if isinstance(record, str):
                    record = {"messages": [{"role": "user", "content": record}]}
                fields = self.fields(record)
                if not isinstance(fields.get("messages"), list):
                    raise ValueError(f"there is no list of messages among: {', '.join(record)}.")
                check_turns(len(fields["messages"]))
                turns = [self.turn(turn, self.fields(turn)) for turn in fields["messages"]]
                conversation = self.conversation(where, fields, number, [turn for turn in turns if turn])
            yield conversation

    def identifier(self, fields: dict[str, Any], row: int) -> str:
        if not (identifier := label(fields.get("conversation_id", row))):
            raise ValueError("the conversation_id is empty. Fill it in on every row.")
        return identifier

    def grouped(self, records: Iterable[Record], again: Iterable[Record]) -> Iterator[Conversation]:
        """Each record is a turn. A first pass counts them, since conversations' rows may be interleaved."""
        remaining: Counter[str] = Counter()
        for row, (where, record) in enumerate(again, 1):
            with at(where):
                fields = self.fields(record)
                remaining[identifier := self.identifier(fields, row)] += 1
                check_turns(remaining[identifier])
                if remaining[identifier] > 1 and "role" not in fields:
                    raise ValueError(f"{identifier!r} has several rows, and there is no role column to say who speaks.")
        started: OrderedDict[str, tuple[str, dict[str, Any], int, list[tuple[str, Message]]]] = OrderedDict()
        for row, (where, record) in enumerate(records, 1):
            with at(where):
                fields = {"role": "user"} | self.fields(record)
                remaining[identifier := self.identifier(fields, row)] -= 1
                turns = started.setdefault(identifier, (where, fields, row, []))[-1]
                if turn := self.turn(record, fields):
                    turns.append((str(fields.get("position")), turn))
            while started and not remaining[next(iter(started))]:
                first, fields, number, turns = started.popitem(last=False)[1]
                if all(position.isdecimal() for position, _ in turns):
                    turns.sort(key=lambda pair: int(pair[0]))
                with at(first):
                    conversation = self.conversation(first, fields, number, [turn for _, turn in turns])
                yield conversation

    def read(self, records: Iterator[Record], reopen: Callable[[], Iterable[Record]] | None) -> Iterator[Conversation]:
        for where, first in records:
            records = chain([(where, first)], records)
            with at(where):
                is_turn = not isinstance(first, str) and "messages" not in self.fields(first)
                if is_turn and (problem := self.missing_columns(list(first))):
                    raise ValueError(f"there is no list of messages, and {problem}")
            return self.grouped(*((records, reopen()) if reopen else tee(records))) if is_turn else self.whole(records)
        return iter(())

    def read_file(self, path: str | Path) -> Iterator[Conversation]:
        def records() -> Iterator[Record]:
            return read_records(path, self.missing_columns)

        return self.read(records(), records if Path(path).is_file() else None)


def examples_of(conversation: Conversation) -> Iterator[Example]:
    """One for each turn of the assistant's after the user's first; or only its `reply`, if it comes with one."""
    turns, emotion, has_user = conversation["messages"], conversation["emotion"], False
    if "reply" in conversation:
        turns = [*turns, {"role": "assistant", "content": conversation["reply"], "intent": conversation["intent"]}]
    context: list[Message] = []
    for turn in turns:
        if turn["role"] == "user":
            emotion, has_user = turn.get("emotion", emotion), True
        elif has_user and ("reply" not in conversation or turn is turns[-1]):
            yield {
                "id": str(conversation["id"]),
                "messages": context[-CONTEXT_TURNS:],
                "reply": turn["content"],
                "emotion": emotion,
                "intent": turn.get("intent"),
            }
        context.append({"role": turn["role"], "content": turn["content"]})
