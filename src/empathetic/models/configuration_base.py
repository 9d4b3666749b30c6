"""What the two models' configs share."""

from dataclasses import field
from typing import Any

from transformers import PreTrainedConfig

from .labels import EMOTIONS, fold

FORMAT_VERSION = 1


def check_names(names: list[str], kind: str) -> None:
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError(f"`{kind}` must be a list of one or more names, not {names!r}.")
    if len({fold(name) for name in names}) < len(names):
        raise ValueError(f"`{kind}` holds a name twice, letter case aside: {names!r}.")


class EmpatheticConfig(PreTrainedConfig):
    """
    Args:
        format_version: The layout of the checkpoint. A newer one than this code knows is refused.
        emotions: The emotions' names, in the order of the classifier's outputs.
        max_context_length: How many of the conversation's latest tokens the encoder reads.
        word_dropout: The share of the context's tokens that training hides.
        user_role_id, assistant_role_id: The tokens that end each side's turns.
    """

    keys_to_ignore_at_inference = ["cache"]

    format_version: int = FORMAT_VERSION
    emotions: list[str] = field(default_factory=lambda: list(EMOTIONS))
    vocab_size: int = 8000
    hidden_size: int = 300
    dropout: float | int = 0.1
    word_dropout: float | int = 0.0
    max_context_length: int = 160
    pad_token_id: int = 0
    decoder_start_token_id: int = 1
    bos_token_id: int | None = None
    eos_token_id: int = 2
    user_role_id: int = 3
    assistant_role_id: int = 4
    is_encoder_decoder: bool = True
    tie_word_embeddings: bool = True
    use_cache: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"This checkpoint has format version {self.format_version}, and this code reads up to "
                f"{FORMAT_VERSION}. Upgrade the `empathetic` package."
            )
        check_names(self.emotions, "emotions")
        for name in ("vocab_size", "hidden_size", "max_context_length"):
            if getattr(self, name) < 1:
                raise ValueError(f"`{name}` must be at least 1, not {getattr(self, name)}.")
        for name in ("dropout", "word_dropout"):
            if not 0 <= getattr(self, name) < 1:
                raise ValueError(f"`{name}` must be at least 0 and under 1, not {getattr(self, name)}.")
        super().__post_init__(**kwargs)

    def get_text_config(self, decoder: bool | None = None, encoder: bool | None = None) -> PreTrainedConfig:
        return self  # the stock method deep-copies the config, several times for each `generate()`
