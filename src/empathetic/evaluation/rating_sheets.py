"""Blind, shuffled sheets for the two papers' human studies."""

import csv
import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.sheets import as_cell
from ..data.storage import staged
from .predictions import Prediction, read_predictions
from .scoring import Evaluation, check_aligned

KEY = "key.json"
CRITERIA = ("empathy", "relevance", "fluency")  # each from 1 to 5
CHOICE = "better"  # A, B or tie


def transcript(row: Prediction) -> str:
    if not row.get("messages"):
        raise ValueError('Raters need the conversations, and the first file has no "messages".')
    return "\n".join(
        f"{'Speaker' if turn['role'] == 'user' else 'Listener'}: {turn['content']}" for turn in row["messages"]
    )


def make_sheets(
    files: Sequence[str], folder: Path, is_ab: bool = False, contexts: int = 100, raters: int = 3, seed: int = 0
) -> None:
    """Every rater gets the same items in an order of their own. Only the key says which system wrote which reply."""
    names = [Path(file).stem for file in files]
    if len(set(names)) < len(names) or (is_ab and len(names) != 2):
        raise ValueError("The files need different names, and an A/B study takes two of them.")
    if folder.exists():
        raise FileExistsError(f"{folder} exists, and may hold ratings. Choose a new folder.")
    systems = [Evaluation(name, read_predictions(file)) for name, file in zip(names, files)]
    for other in systems[1:]:
        check_aligned(systems[0], other)
    draw, size = random.Random(seed), len(systems[0].predictions)
    chosen = draw.sample(range(size), min(contexts, size))
    if is_ab:
        items = [(row, draw.sample(systems, 2)) for row in chosen]
    else:
        items = [(row, [system]) for row in chosen for system in systems]
    draw.shuffle(items)
    key: dict[str, Any] = {"ab": is_ab, "systems": names, "items": {}}
    rows = []
    for number, (row, shown) in enumerate(items, 1):
        key["items"][f"q{number}"] = {"context": row, "systems": [system.name for system in shown]}
        replies = [system.predictions[row]["replies"][0] for system in shown]
        rows.append([f"q{number}", *map(as_cell, [transcript(systems[0].predictions[row]), *replies])])
    header = ["item", "conversation", *(("reply A", "reply B", CHOICE) if is_ab else ("reply", *CRITERIA))]
    with staged(folder) as partial:
        (partial / "sheets").mkdir(parents=True)
        (partial / KEY).write_text(json.dumps(key) + "\n", encoding="utf-8")
        for rater in range(1, raters + 1):
            with (partial / "sheets" / f"rater-{rater}.csv").open("w", encoding="utf-8-sig", newline="") as file:
                padded = [row + [""] * (len(header) - len(row)) for row in draw.sample(rows, len(rows))]
                csv.writer(file).writerows([header, *padded])
