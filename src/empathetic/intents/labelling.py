"""Which intents and emotions a model should have for some data, and each example's labels."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ..data.collation import one_hot
from ..data.conversations import Example
from ..models.labels import INTENTS, fold
from .recogniser import Recogniser

NO_EMOTIONS = ["unknown"]


def names_in(examples: Sequence[Example], kind: str) -> list[str]:
    return sorted({fold(row[kind]): row[kind] for row in examples if row.get(kind)}.values())


def covers(known: Sequence[str], names: Sequence[str]) -> bool:
    return set(map(fold, names)) <= set(map(fold, known))


def choose_emotions(examples: Sequence[Example], current: Sequence[str] = ()) -> list[str]:
    """A trained model keeps its `current` names unless the data has others."""
    names = names_in(examples, "emotion")
    return list(current) if current and covers(current, names) else names or NO_EMOTIONS


def choose_intents(examples: Sequence[Example], recogniser: str | None, current: Sequence[str] = ()) -> list[str]:
    names = names_in(examples, "intent")
    if recogniser:
        labels = Recogniser(recogniser).labels
        names = labels + [name for name in names if not covers(labels, [name])]
    if current and covers(current, names):
        return list(current)
    is_labelled = recogniser or all(row.get("intent") for row in examples)
    if covers(INTENTS, names) and (not is_labelled or covers(names, INTENTS)):
        return list(INTENTS)
    return names


def recogniser_for(intents: Sequence[str], source: Any = None) -> Recogniser | None:
    """The one given; or else the bundled one, for a model that has the nine intents."""
    if source is None:
        return Recogniser() if covers(intents, INTENTS) else None
    recogniser = source if isinstance(source, Recogniser) else Recogniser(source)
    if intents and not covers(intents, recogniser.labels):
        raise ValueError(f"The recogniser's intents are {recogniser.labels}, and the model's are {list(intents)}.")
    return recogniser


def intent_distributions(examples: Sequence[Example], intents: Sequence[str], recogniser: Recogniser | None) -> Tensor:
    """[examples, intents]: the gold label, or else q(z|X). With neither, the row is zeros."""
    labels = one_hot([row.get("intent") for row in examples], intents)
    rows = [index for index, row in enumerate(examples) if not row.get("intent")]
    if rows and recogniser:
        recognised = recogniser.cached_probabilities([examples[index]["reply"] for index in rows])
        labels[rows] = recognised @ one_hot(recogniser.labels, intents)
    return labels
