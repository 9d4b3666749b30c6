"""Files as streams of records, each with the place that an error should name."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

lazy import pyarrow.parquet

from .names import is_empathetic_dialogues, key

MAX_LINE = 50_000_000  # characters
MAX_NESTING = 100
MAX_TITLE_ROWS = 50
JSON_SUFFIXES, TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson"), (".csv", ".tsv", ".tab")
SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".parquet", ".txt")
STANDARD_INPUT = "-"
OPENS_JSON = re.compile(r'\s*(\[\s*)?(\{\s*("|$)|$)')
SPACE = re.compile(r"\s*")


class Number(float):
    """A number that remembers its spelling, since 1.10 may be a message."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


DECODER = json.JSONDecoder(parse_float=Number)

type Record = tuple[str, Any]  # where, and what
type HeaderCheck = Callable[[list[str]], str | None]  # says why these cells are no header


def read_lines(path: str | Path) -> Iterator[str]:
    source = sys.stdin.fileno() if path == STANDARD_INPUT else path
    with open(source, encoding="utf-8-sig", closefd=path != STANDARD_INPUT) as file:
        try:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    raise ValueError(f"{path}, line {number}: a line can have {MAX_LINE:,} characters.")
                if "\0" in line:
                    raise UnicodeError
                yield line
        except UnicodeError:
            raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8; in Excel, as 'CSV UTF-8'.") from None


def decode(text: str, start: int, name: str, line: int) -> tuple[Any, int]:
    """The JSON value at `start`, which is on `line` of the file, and where it ends."""
    too_deep = ValueError(f"{name}, line {line}: JSON can be nested {MAX_NESTING} levels deep.")
    try:
        value, end = DECODER.raw_decode(text, start)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        line += text.count("\n", start, min(getattr(error, "pos", start), len(text.rstrip())))
        raise ValueError(f"{name}, line {line}: not valid JSON ({getattr(error, 'msg', error)}).") from None
    level = [value]
    for _ in range(MAX_NESTING + 1):
        if not (level := [part for part in level if isinstance(part, dict | list)]):
            return value, end
        level = [child for part in level for child in (part.values() if isinstance(part, dict) else part)]
    raise too_deep


def json_values(text: str, name: str, line: int) -> Iterator[Record]:
    """The items of an array, or values that follow one another."""
    position = 0

    def advance(to: int) -> str:
        nonlocal position, line
        end = SPACE.match(text, to).end()  # type: ignore[union-attr]
        position, line = end, line + text.count("\n", position, end)
        return text[end : end + 1]

    mark = advance(0)
    if is_array := mark == "[":
        mark = advance(position + 1)
    while mark and not (is_array and mark == "]"):
        value, end = decode(text, position, name, line)
        yield f"{name}, line {line}", value
        if (mark := advance(end)) == ",":
            mark = advance(position + 1)
    if is_array and (not mark or advance(position + 1)):
        raise ValueError(f"{name}, line {line}: not valid JSON (one array must hold the whole file, and be closed).")


def json_records(lines: Iterator[tuple[int, str]], name: str) -> Iterator[Record]:
    """JSON Lines are streamed. An array, or JSON that is spread over lines, is read whole."""
    for number, line in lines:
        if line.strip() and not (line.lstrip().startswith("{") and line.rstrip().endswith("}")):
            yield from json_values(line + "".join(rest for _, rest in lines), name, number)
        else:
            yield from json_values(line, name, number)


def find_header(top: list[str], name: str, check: HeaderCheck) -> tuple[int, str]:
    """The header's index among the first lines, and the separator."""
    tried = []
    for index, line in enumerate(top):
        splits = [(next(csv.reader([line], delimiter=mark, skipinitialspace=True), []), mark) for mark in ",;\t|"]
        cells, separator = max(splits, key=lambda split: len(split[0]))
        if (problem := check(cells)) is None:
            return index, separator
        tried.append((-sum(bool(cell.strip()) for cell in cells), index, problem))
    if not any(count for count, *_ in tried):
        raise ValueError(f"{name} is empty.")
    _, index, problem = next((row for row in tried if row[0] < -1), min(tried))
    raise ValueError(f"{name}, line {index + 1}: {problem}")


def table_records(lines: Iterator[str], name: str, check: HeaderCheck) -> Iterator[Record]:
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    top = list(islice(lines, MAX_TITLE_ROWS))
    start, separator = find_header(top, name, check)
    # EmpatheticDialogues is not quoted CSV: `"` is an ordinary character there, and a row may have a ninth field.
    is_raw = separator == "," and is_empathetic_dialogues(top[start].split(","))
    rest, quoting = chain(top[start:], lines), csv.QUOTE_NONE if is_raw else csv.QUOTE_MINIMAL
    reader = csv.reader(rest, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)  # type: ignore[arg-type]
    where = f"{name}, line {start + 1}"
    try:
        header = [cell.strip() for cell in next(reader)]
        keys = [key(cell) for cell in header if cell]
        if len(set(keys)) < len(keys):
            raise ValueError(f"{where}: the column {max(keys, key=keys.count)!r} is there twice.")
        while header and not header[-1]:
            header.pop()
        where = f"{name}, line {start + reader.line_num + 1}"
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            record = {column: cell for column, cell in zip(header, chain(cells, [""] * len(header))) if column}
            if re.search(r"[^\d|_]", record.get("selfeval", "")) if is_raw else any(cells[len(header) :]):
                advice = "Write a comma in a text as _comma_" if is_raw else f"Quote a text that holds {separator!r}"
                raise ValueError(f"{where}: the row has more fields than the header. {advice}.")
            if any(cells) and cells[: len(header)] != header:  # joined exports repeat their header
                yield where, record
            where = f"{name}, line {start + reader.line_num + 1}"
    except csv.Error as error:
        raise ValueError(f'{where}: a quotation mark is not closed, or not doubled as "" ({error}).') from None


def numbered(rows: Iterable[Any], name: str) -> Iterator[Record]:
    return ((f"{name}, row {number}", row) for number, row in enumerate(rows, 1))


def read_records(path: str | Path, check_header: HeaderCheck) -> Iterator[Record]:
    """A record is what JSON holds, a table's row as a dict, or a line of plain text as a string."""
    name, suffix = "standard input" if path == STANDARD_INPUT else str(path), Path(path).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise ValueError(f"{name} is a workbook. Save its sheet as 'CSV UTF-8'.")
    if suffix == ".parquet":
        try:
            with pyarrow.parquet.ParquetFile(path) as file:
                yield from numbered((row for batch in file.iter_batches(1024) for row in batch.to_pylist()), name)
        except pyarrow.ArrowInvalid as error:
            raise ValueError(f"{name} is not a whole Parquet file: {error}") from None
        return
    lines = read_lines(path)
    if suffix in TABLE_SUFFIXES:
        yield from table_records(lines, name, check_header)
        return
    rows = enumerate(lines, 1)
    for number, first in rows:
        if not first.strip():
            continue
        if suffix in JSON_SUFFIXES or OPENS_JSON.match(first):
            yield from json_records(chain([(number, first)], rows), name)
        elif any(mark in first and check_header(first.split(mark)) is None for mark in ",;\t"):
            yield from table_records(chain(["\n"] * (number - 1), [first], lines), name, check_header)
        else:
            texts = chain([(number, first)], rows)
            yield from ((f"{name}, line {number}", line) for number, line in texts if line.strip())
