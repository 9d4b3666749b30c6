"""A conversation as callers give it, checked and in one form."""

from collections.abc import Mapping, Sequence
from typing import Any

MAX_CHARACTERS = 100_000  # in one message
MAX_TURNS = 10_000
SKIPPED_ROLES = ("system", "developer", "tool")

Message = dict[str, Any]


def message_text(content: Any) -> str:
    """The text of a message's `content`: a string, or a list of `{"type": "text", "text": ...}` parts."""
    if isinstance(content, list | tuple):
        parts = [part if isinstance(part, Mapping) else {"text": part} for part in content]
        texts = [part.get("text") for part in parts if part.get("type", "text") == "text"]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError('Each part of a message must be {"type": "text", "text": "..."}.')
        content = " ".join(map(str, texts))
    if content is not None and not isinstance(content, str):
        raise ValueError(f"A message must be text or a list of text parts, not {type(content).__name__}.")
    if content and len(content) > MAX_CHARACTERS:
        raise ValueError(f"A message can have {MAX_CHARACTERS:,} characters, not {len(content):,}.")
    if not content or not content.strip():
        raise ValueError("The message is empty.")
    try:
        content.encode()
    except UnicodeEncodeError:
        raise ValueError("The message is not valid Unicode text.") from None
    return content.strip()


def check_turns(count: int) -> None:
    if count > MAX_TURNS:
        raise ValueError(f"A conversation can have {MAX_TURNS:,} turns, and this one has more.")


def is_tool_call(message: Mapping[str, Any]) -> bool:
    return not message.get("content") and bool(message.get("tool_calls") or message.get("function_call"))


def as_messages(conversation: str | Sequence[Mapping[str, Any]]) -> list[Message]:
    """The user's and the assistant's turns. A string is one turn of the user's."""
    if isinstance(conversation, str):
        return [{"role": "user", "content": message_text(conversation)}]
    if not isinstance(conversation, Sequence):
        raise ValueError(f"A conversation must be a text or a list of messages, not {type(conversation).__name__}.")
    check_turns(len(conversation))
    messages = []
    for message in conversation:
        if not isinstance(message, Mapping) or "role" not in message:
            raise ValueError("Each message needs a `role` and a `content`.")
        role = str(message["role"]).strip().casefold()
        if role in SKIPPED_ROLES or is_tool_call(message):
            continue
        if role not in ("user", "assistant"):
            raise ValueError(
                f"Unknown role {message['role']!r}. Choose from: user, assistant, {', '.join(SKIPPED_ROLES)}."
            )
        messages.append({"role": role, "content": message_text(message.get("content"))})
    if not any(message["role"] == "user" for message in messages):
        raise ValueError("The conversation has no message from the user.")
    return messages
