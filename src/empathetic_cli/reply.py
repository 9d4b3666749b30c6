"""`empathetic reply`"""

import csv
import json
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from tqdm.auto import tqdm

from empathetic.data.sheets import as_cell
from empathetic.data.storage import check_target, staged
from empathetic.models.messages import Message
lazy from empathetic.data.sources import read_conversations

from .main import decoding
from .opening import open_replier

COLUMNS = ("id", "generated_text", "intent", "emotion", "safety")
SUFFIXES = (".jsonl", ".csv")


def up_to_last_user_turn(conversation: dict[str, Any]) -> list[Message]:
    messages = conversation["messages"]
    ends = [index for index, turn in enumerate(messages, 1) if turn["role"] == "user"]
    if not ends:
        raise ValueError(f"{conversation['where']}: the conversation has no message from the user.")
    return messages[: ends[-1]]


def replies(args: Namespace) -> Iterator[dict[str, Any]]:
    options = {name: getattr(args, name) for name in ("intent", "emotion", "seed", "suggestions", "intents")}
    options |= decoding(args)
    if args.input is None:
        yield from open_replier(args.model)(args.text, **options)
        return
    ids: deque[Any] = deque()
    conversations = read_conversations(args.input, args.columns, args.roles)

    def contexts() -> Iterator[list[Message]]:
        for conversation in conversations:
            ids.append(conversation["id"])
            yield up_to_last_user_turn(conversation)

    stream, results = open_replier(args.model).stream(contexts(), **options), None
    for results in tqdm(stream, desc="Replying", unit=" conversations", disable=None):
        identifier = ids.popleft()
        yield from ({"id": identifier} | result for result in results)
    if results is None:
        raise ValueError(f"{args.input} holds no conversation.")


def as_line(result: dict[str, Any]) -> str:
    text = " ".join(result["generated_text"].split())
    if "intent_probability" in result:
        text = f"{result['intent']:<14}{result['intent_probability']:>4.0%}  {text}"
    return f"{result['id']}\t{text}" if "id" in result else text


def write_csv(results: Iterable[dict[str, Any]], file: TextIO, columns: list[str]) -> None:
    writer = csv.writer(file)
    writer.writerow(columns)
    writer.writerows([as_cell(result.get(column)) for column in columns] for result in results)


@contextmanager
def output_file(args: Namespace) -> Iterator[TextIO]:
    if args.output is None:
        yield sys.stdout
        return
    target = Path(args.output)
    if target.suffix.lower() not in SUFFIXES:
        raise ValueError(f"--output must end in {' or '.join(SUFFIXES)}.")
    check_target(target, [args.input])
    encoding = "utf-8-sig" if target.suffix.lower() == ".csv" else "utf-8"  # Excel needs the mark to read UTF-8
    with staged(target) as partial, partial.open("w", encoding=encoding, newline="") as file:
        yield file


def run(args: Namespace) -> None:
    with output_file(args) as file:
        if args.output and args.output.lower().endswith(".csv"):
            ranked = args.suggestions or (args.intent or "").casefold() == "all"
            write_csv(replies(args), file, [*COLUMNS, *["intent_probability"] * bool(ranked)])
            return
        for result in replies(args):
            as_json = args.json or args.output
            print(json.dumps(result, ensure_ascii=False, default=str) if as_json else as_line(result), file=file)
