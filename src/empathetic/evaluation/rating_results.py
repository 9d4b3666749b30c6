"""Reading filled sheets: means or wins, agreement between raters, and significance."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from nltk.metrics import AnnotationTask, binary_distance, interval_distance
from scipy.stats import binomtest, wilcoxon

from ..data.conversations import at
from ..data.names import key as name_key
from ..data.records import read_lines, table_records
from ..models.labels import fold
from .rating_sheets import CHOICE, CRITERIA

TIES = ("tie", "t", "same", "equal")

type Ratings = dict[tuple[str, str], Any]  # by sheet and item


def rating(cell: str, column: str) -> int | str:
    text = fold(cell)
    if column == CHOICE:
        if (text := text.removeprefix("reply ")) not in ("a", "b", *TIES):
            raise ValueError(f"{CHOICE} must be A, B or tie, not {cell!r}.")
        return "tie" if text in TIES else text
    whole, _, fraction = text.replace(",", ".").partition(".")
    if whole not in list("12345") or fraction.strip("0"):
        raise ValueError(f"{column} must be a whole number from 1 to 5, not {cell!r}.")
    return int(whole)


def read_sheets(sheets: Sequence[str], items: dict[str, Any], columns: Sequence[str]) -> dict[str, Ratings]:
    """An empty cell is a rating that was not given."""

    def check(header: list[str]) -> str | None:
        missing = [name for name in ("item", *columns) if name not in map(name_key, header)]
        return f"there is no column called {missing[0]}." if missing else None

    ratings: dict[str, Ratings] = {column: {} for column in columns}
    if len({Path(sheet).resolve() for sheet in sheets}) < len(sheets):
        raise ValueError("A sheet is given twice.")
    for sheet in sheets:
        seen = set()
        for where, record in table_records(read_lines(sheet), sheet, check):
            with at(where):
                cells = {name_key(name): cell for name, cell in record.items()}
                if (item := fold(cells["item"])) not in items or item in seen:
                    raise ValueError(
                        f"the item {cells['item']!r} is {'there twice' if item in seen else 'not in the key'}."
                    )
                seen.add(item)
                for column in filter(cells.get, columns):
                    ratings[column][sheet, item] = rating(cells[column], column)
    if not any(ratings.values()):
        raise ValueError("The sheets hold no ratings yet.")
    return ratings


def agreement(ratings: Ratings, distance: Any) -> float | None:
    """Krippendorff's alpha, where two raters share an item and the ratings vary."""
    raters = Counter(item for _, item in ratings)
    shared = [(sheet, item, value) for (sheet, item), value in ratings.items() if raters[item] > 1]
    return AnnotationTask(shared, distance).alpha() if len({value for *_, value in shared}) > 1 else None


def scale_results(ratings: Ratings, key: dict[str, Any]) -> dict[str, Any]:
    """The unit of the Wilcoxon test is a context, with its raters averaged: their ratings are not independent."""
    given: dict[str, defaultdict[int, list[int]]] = {name: defaultdict(list) for name in key["systems"]}
    for (_, item), value in ratings.items():
        given[key["items"][item]["systems"][0]][key["items"][item]["context"]].append(value)
    means = {name: {context: fmean(values) for context, values in rows.items()} for name, rows in given.items() if rows}
    p_values = {}
    for (first, ours), (second, theirs) in combinations(means.items(), 2):
        differences = [round(ours[context] - theirs[context], 9) for context in ours.keys() & theirs.keys()]
        p_values[f"{first} / {second}"] = float(wilcoxon(differences).pvalue) if any(differences) else 1.0
    return {
        "means": {name: fmean(rows.values()) for name, rows in means.items()},
        "p_values": p_values,
        "agreement": agreement(ratings, interval_distance),
        "ratings": len(ratings),
    }


def choice_results(ratings: Ratings, key: dict[str, Any]) -> dict[str, Any]:
    """The shares count every vote. The sign test counts each context once, by its majority."""
    first, second = key["systems"]
    margins: Counter[str] = Counter()
    outcomes = {}
    for (sheet, item), choice in ratings.items():
        vote = 0 if choice == "tie" else 1 if key["items"][item]["systems"]["ab".index(choice)] == first else -1
        outcomes[sheet, item] = ("tie", "win", "loss")[vote]
        margins[item] += vote
    decided, votes = [margin > 0 for margin in margins.values() if margin], Counter(outcomes.values())
    return {
        "system": first,
        "against": second,
        **{outcome: 100 * votes[outcome] / len(ratings) for outcome in ("win", "loss", "tie")},
        "p_value": float(binomtest(sum(decided), len(decided)).pvalue) if decided else 1.0,
        "agreement": agreement(outcomes, binary_distance),
        "ratings": len(ratings),
    }


def score_sheets(sheets: Sequence[str], key_file: Path) -> dict[str, Any]:
    with at(str(key_file)):
        key = json.loads(key_file.read_bytes())
        if not isinstance(key, dict) or not {"ab", "systems", "items"} <= key.keys():
            raise ValueError("this is not a key that `empathetic ratings make` wrote.")
    ratings = read_sheets(sheets, key["items"], [CHOICE] if key["ab"] else CRITERIA)
    if key["ab"]:
        return choice_results(ratings[CHOICE], key)
    return {criterion: scale_results(given, key) for criterion, given in ratings.items() if given}
