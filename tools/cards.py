"""`make cards`: writes `model_cards/` from the bundled checkpoints' records."""

from pathlib import Path

from empathetic.hub.bundled import FOLDER, MODELS
from empathetic.hub.records import card_for

for name in MODELS:
    (Path(__file__).parents[1] / "model_cards" / f"{name}.md").write_bytes(card_for(FOLDER / name))
