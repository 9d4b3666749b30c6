"""Putting measured scores into a saved model's record and card."""

import json
from pathlib import Path

from transformers import AutoConfig

from ..data.storage import staged
from ..models.cards import is_generated, model_card
from ..models.companions import CARD, RECORD
from .bundled import FOLDER


def read_record(folder: Path) -> dict:
    return json.loads((folder / RECORD).read_bytes()) if (folder / RECORD).exists() else {}


def card_for(folder: Path) -> bytes:
    is_bundled = folder.parent == FOLDER
    return model_card(
        AutoConfig.from_pretrained(folder), read_record(folder), folder.name if is_bundled else None, is_bundled
    )


def record_scores(folder: Path, scores: dict[str, float], signatures: dict[str, str], scored_on: str) -> None:
    """Adds to the scores that are there if those are on the corpus's same split, and otherwise replaces them."""
    record = read_record(folder)
    adds = record.get("scored_on") == scored_on and scored_on.endswith("EmpatheticDialogues")
    record["scores"] = (record["scores"] if adds else {}) | {key: round(value, 4) for key, value in scores.items()}
    record["signatures"], record["scored_on"] = (record["signatures"] if adds else {}) | signatures, scored_on
    with staged(folder / RECORD) as partial:
        partial.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    if (folder / CARD).exists() and is_generated((folder / CARD).read_bytes()):
        (folder / CARD).write_bytes(card_for(folder))
