"""What a caller may ask of a reply, checked before any work is done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from transformers import GenerationConfig

from .labels import fold, label_id

SAMPLE, ALL = "sample", "all"


@dataclass
class ReplyOptions:
    """
    Args:
        intent: A name, "sample" (the default) or "all"; or a list with one for each input.
        emotion: Replaces the predicted emotion: a name, or a list with one for each input.
        suggestions: How many replies of different intents to give, the most probable first.
        intents: The only intents that may be used.
        reply_filter: Given a reply's text, returns False to veto it. Another is then tried.
        seed: Fixes the drawn intents, and sampling.
        guard: False turns the crisis guard off.
        allow_repeats: True lets a reply repeat what the assistant has said.
        probabilities: Adds `emotion_probabilities` and `intent_probabilities` to each result.
        on_text: Is given the text so far as one greedy reply grows. It starts again if that reply is rejected.
        decoding: The rest, which is for `generate()`.
    """

    intent: str | Sequence[str] | None = None
    emotion: str | Sequence[str] | None = None
    suggestions: int | None = None
    intents: Sequence[str] | None = None
    reply_filter: Callable[[str], bool] | None = None
    seed: int | None = None
    guard: bool = True
    allow_repeats: bool = False
    probabilities: bool = False
    batch_size: int = 128
    on_text: Callable[[str], None] | None = None
    streamer: Any = None
    decoding: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, options: dict[str, Any], stored: GenerationConfig) -> "ReplyOptions":
        """`decoding` ends up with every setting: those in `options`, over those of the `stored` config."""
        own = {option.name for option in fields(cls)}
        given = {name: value for name, value in options.items() if name in own and value is not None}
        settings = vars(options.get("generation_config") or stored) | options
        other = own | {"generation_config", "transformers_version"}
        decoding = {k: v for k, v in settings.items() if v is not None and k not in other and not k.startswith("_")}
        return cls(**given, decoding=decoding)

    def check(self, model: Any, inputs: int | None) -> None:
        for name in ("suggestions", "batch_size"):
            if (value := getattr(self, name)) is not None and (not isinstance(value, int) or value < 1):
                raise ValueError(f"`{name}` must be a whole number of at least 1, not {value!r}.")
        if not model.intents and (self.intent, self.intents, self.suggestions) != (None, None, None):
            model.intent_ids(SAMPLE, None, 1)  # the model says why it has none
        for name in ("intent", "emotion"):
            given = getattr(self, name)
            is_list = isinstance(given, Sequence) and not isinstance(given, str)
            if is_list and len(given) != inputs:
                count = "a stream of" if inputs is None else inputs
                raise ValueError(
                    f"`{name}` has {len(given)} entries for {count} input(s). Give one name, or one for each."
                )
        allowed = self.allowed(model.intents)
        for index in range(inputs or 1):
            self.emotion_of(index, model.config.emotions)
            if isinstance(intent := self.intent_of(index, model.intents), int) and intent not in allowed:
                raise ValueError(f"The intent {model.intents[intent]!r} is not among `intents`.")
            if self.suggestions and intent != SAMPLE:
                raise ValueError("`suggestions` chooses the intents itself. Limit them with `intents`, not `intent`.")
        if self.suggestions and self.suggestions > len(allowed):
            raise ValueError(f"`suggestions` can be {len(allowed)} at most: each has an intent of its own.")
        if self.streamer is not None and inputs != 1:
            raise ValueError("A `streamer` takes one conversation.")

    def allowed(self, names: Sequence[str]) -> list[int]:
        if self.intents is None:
            return list(range(len(names)))
        if not self.intents:
            raise ValueError("`intents` is empty, so no reply is possible.")
        listed = [self.intents] if isinstance(self.intents, str) else self.intents
        return sorted({label_id(name, names, "intent") for name in listed})

    def intent_of(self, index: int, names: Sequence[str]) -> int | str:
        name = entry(self.intent, index)
        word = SAMPLE if name is None else fold(str(name))
        return word if word in (SAMPLE, ALL) else label_id(name, names, "intent")

    def emotion_of(self, index: int, names: Sequence[str]) -> int | None:
        return None if self.emotion is None else label_id(entry(self.emotion, index), names, "emotion")


def entry(choice: Any, index: int) -> Any:
    return choice[index] if isinstance(choice, Sequence) and not isinstance(choice, str) else choice
