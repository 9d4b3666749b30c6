"""What the layouts of conversation files call things. A layout that differs only in names needs only a row here."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ..models.labels import fold, label_id

# Where a record has two of a field's names, the earlier wins. ESConv's `situation` and EmpatheticDialogues' `prompt`
# are left out on purpose: the listener never saw them.
FIELDS = {
    "conversation_id": ("conversation_id", "conv_id", "dialog_id", "dialogue_id", "chat_id", "id"),
    "messages": ("messages", "conversations", "dialog", "dialogue", "conversation"),
    "role": ("role", "from", "speaker"),
    "content": ("content", "value", "text", "utterance", "message"),
    "emotion": ("emotion", "emotion_type"),
    "intent": ("intent", "strategy"),
    "position": ("position", "utterance_idx", "turn_index", "turn"),
    "reply": ("reply", "reference"),
    "split": ("split",),
}
ROLES = {
    "user": ("user", "human", "speaker", "seeker", "usr", "customer"),
    "assistant": ("assistant", "gpt", "listener", "supporter", "sys", "agent"),
    "skip": ("system", "developer", "tool", "function"),
}
SPLITS = {"train": ("train", "training"), "validation": ("validation", "valid", "val", "dev"), "test": ("test",)}


@lru_cache(1024)
def key(name: str) -> str:
    """`Conversation ID`, `conversationId` and `conversation_id` are one name."""
    return re.sub(r"[\s_-]", "", fold(name))


def is_empathetic_dialogues(names: Any) -> bool:
    return {"convid", "utteranceidx", "utterance"} <= set(map(key, names))


def split_named(name: str) -> str | None:
    """The split that a name such as `dev` or `train-00000-of-00002` speaks of."""
    words = set(re.findall("[a-z]+", fold(name)))
    found = [split for split, names in SPLITS.items() if words.intersection(names)]
    return found[0] if len(found) == 1 else None


class Names:
    """The tables above, with a user's own names. Each mapping goes from the user's name to ours."""

    def __init__(self, columns: Mapping[str, str] | None = None, roles: Mapping[str, str] | None = None) -> None:
        self.fields = {field: [key(name) for name in names] for field, names in FIELDS.items()}
        self.roles = {name: role for role, names in ROLES.items() for name in names}
        for theirs, field in self.oriented(columns, FIELDS, "field"):
            for names in self.fields.values():
                names[:] = [name for name in names if name != key(theirs)]
            self.fields[field].insert(0, key(theirs))
        self.roles |= {fold(theirs): role for theirs, role in self.oriented(roles, ROLES, "role")}

    @staticmethod
    def oriented(mapping: Mapping[str, str] | None, table: Mapping[str, Any], kind: str) -> list[tuple[str, str]]:
        """Pairs of their name and ours. One written the other way round is plain enough to take."""
        ours = list(table)
        pairs = [(b, a) if fold(b) not in ours and fold(a) in ours else (a, b) for a, b in (mapping or {}).items()]
        return [(theirs, ours[label_id(name, ours, kind)]) for theirs, name in pairs]

    def rename(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """The fields of `record` that are known, under our names."""
        given = {key(name): value for name, value in record.items()}
        if isinstance(given.get("annotation"), dict):  # where ESConv keeps the strategy
            given = {key(name): value for name, value in given["annotation"].items()} | given
        found = {field: given[name] for field, names in self.fields.items() for name in names[::-1] if name in given}
        if "utteranceidx" in given and is_empathetic_dialogues(given):
            position = str(given["utteranceidx"]).strip()
            if not position.isdecimal():
                raise ValueError(f"utterance_idx must be a whole number, not {position!r}.")
            found |= {
                "role": "user" if int(position) % 2 else "assistant",
                "content": str(given["utterance"] or "").replace("_comma_", ","),
                "emotion": given.get("context"),
            }
        return found

    def role(self, name: object) -> str:
        if (role := self.roles.get(fold(str(name)))) is None:
            raise ValueError(f"unknown role {name!r}. Accepted: {', '.join(self.roles)}. Map others with --roles.")
        return role
