"""The papers' intents and emotions, and looking up a name that a person typed."""

from collections.abc import Sequence
from difflib import get_close_matches

INTENTS = (
    "Agreeing", "Acknowledging", "Encouraging", "Consoling", "Sympathizing", "Suggesting", "Questioning", "Wishing",
    "Neutral",
)  # fmt: skip
EMOTIONS = (
    "afraid", "angry", "annoyed", "anticipating", "anxious", "apprehensive", "ashamed", "caring", "confident",
    "content", "devastated", "disappointed", "disgusted", "embarrassed", "excited", "faithful", "furious", "grateful",
    "guilty", "hopeful", "impressed", "jealous", "joyful", "lonely", "nostalgic", "prepared", "proud", "sad",
    "sentimental", "surprised", "terrified", "trusting",
)  # fmt: skip
NO_LABEL = -100


def fold(name: str) -> str:
    """The form in which two spellings of one name are equal."""
    return name.strip().casefold()


def label_id(name: str, names: Sequence[str], kind: str) -> int:
    """The position of `name` in `names`, in any letter case."""
    folded = [fold(known) for known in names]
    wanted = fold(str(name))
    if wanted in folded:
        return folded.index(wanted)
    nearest = get_close_matches(wanted, folded, n=1)
    hint = f" Did you mean {names[folded.index(nearest[0])]!r}?" if nearest else ""
    raise ValueError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")
