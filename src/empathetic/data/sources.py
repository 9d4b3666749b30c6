"""Where conversations come from: a file, a folder of splits, a `datasets` set, or EmpatheticDialogues."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

lazy import datasets

from .conversations import Conversation, Example, Reader, examples_of
from .corpora import dialogues_folder
from .names import SPLITS, Names, split_named
from .records import STANDARD_INPUT, SUFFIXES, numbered

HELD_OUT = 0.1

type Source = str | Path | datasets.Dataset | datasets.DatasetDict | None
type Part = tuple[str | None, Iterator[Conversation]]  # a split's name if it has one, and its conversations


def dataset_parts(data: Any, name: str, reader: Reader) -> Iterator[Part]:
    for split, rows in data.items() if isinstance(data, Mapping) else [(None, data)]:
        if split is not None and not split_named(split):
            raise ValueError(f"{name} has a split called {split!r}. Accepted: {', '.join(SPLITS)}.")
        for column, feature in rows.features.items():
            if isinstance(feature, datasets.ClassLabel):
                names = [None if index is None or index < 0 else feature.names[index] for index in rows[column]]
                rows = rows.remove_columns(column).add_column(column, names)
        where = f"{name}, {split}" if split else name
        yield split and split_named(split), reader.read(numbered(rows, where), None)


def folder_parts(folder: Path, reader: Reader) -> Iterator[Part]:
    inside = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.suffix.lower() in SUFFIXES]
    files = {path: split_named(str(path)) for path in inside if not any(part.startswith(".") for part in path.parts)}
    if not files:
        raise ValueError(f"{folder} holds no file that ends in one of: {', '.join(SUFFIXES)}.")
    if any(files.values()):  # what lies beside the splits, such as a licence, is not data
        files = {path: split for path, split in files.items() if split}
    return ((split, reader.read_file(folder / path)) for path, split in files.items())


def parts(source: Source, names: Names) -> Iterable[Part]:
    reader = Reader(names)
    if source is None:
        source = dialogues_folder()
    if not isinstance(source, str | Path):
        return dataset_parts(source, "the dataset", reader)
    path = Path(source).expanduser()
    if (path / "dataset_dict.json").exists() or (path / "state.json").exists():
        return dataset_parts(datasets.load_from_disk(str(path)), str(source), reader)
    if path.is_dir():
        return folder_parts(path, reader)
    if source == STANDARD_INPUT or path.exists():
        return [(None, reader.read_file(source if source == STANDARD_INPUT else path))]
    if len(path.parts) != 2 or path.suffix.lower() in SUFFIXES or path.parent.is_dir():
        raise FileNotFoundError(f"There is no file or folder at {source}.")
    return dataset_parts(datasets.load_dataset(str(source)), str(source), reader)


def read_conversations(
    source: Source, columns: Mapping[str, str] | None = None, roles: Mapping[str, str] | None = None
) -> Iterator[Conversation]:
    """Streams every conversation of `source`, in order. `columns` and `roles` map its names to ours."""
    return (conversation for _, part in parts(source, Names(columns, roles)) for conversation in part)


def hold_out(examples: list[Example]) -> dict[str, list[Example]]:
    """Sets aside a tenth of the conversations, whole. The choice rests on their ids, and so is the same in each run."""
    ids = sorted({row["id"] for row in examples}, key=lambda name: hashlib.sha256(name.encode()).digest())
    held = set(ids[: max(1, round(HELD_OUT * len(ids)))] if len(ids) > 1 else ())
    splits = {"train": [row for row in examples if row["id"] not in held]}
    return splits | ({"validation": [row for row in examples if row["id"] in held]} if held else {})


def load_dialogues(
    source: Source = None,
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    splits: Iterable[str] = (*SPLITS, "all"),
) -> datasets.DatasetDict:
    """The examples of `source`, by split. With no source it is EmpatheticDialogues (Rashkin et al., 2019).

    Supplied splits are kept. Where none is for validation, whole conversations are held out of the training ones.
    Data with no splits is also there whole, as `all`. `splits` limits what is read.
    """
    wanted = set(splits)
    found: defaultdict[str, list[Example]] = defaultdict(list)
    given = list(parts(source, Names(columns, roles)))
    supplied = {split for split, _ in given}
    needed = wanted | ({"train"} if "validation" in wanted - supplied else set())
    for split, conversations in given:
        for conversation in conversations if split is None or split in needed else ():
            found[split or conversation.get("split") or "all"].extend(examples_of(conversation))
    if (found or supplied == {None}) and not any(found.values()):
        raise ValueError(f"{source} has no example: no turn of the assistant's follows one of the user's.")
    if "all" in found:
        unnamed = found["all"] if len(found) == 1 else found.pop("all")
        found["train"].extend(unnamed)
    if "train" in found and "validation" not in supplied | set(found):
        found |= hold_out(found["train"])
    text = datasets.Value("string")
    turns = datasets.List({"role": text, "content": text})
    features = datasets.Features({"id": text, "messages": turns, "reply": text, "emotion": text, "intent": text})
    kept = [name for name in (*SPLITS, "all") if name in wanted and found.get(name)]
    return datasets.DatasetDict({name: datasets.Dataset.from_list(found[name], features) for name in kept})
