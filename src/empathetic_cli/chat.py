"""`empathetic chat`"""

import random
from argparse import Namespace
from contextlib import suppress
from typing import Any

from empathetic.models.messages import Message
from empathetic.models.reply_options import ALL, ReplyOptions
from empathetic.models.replying import Replier

from .main import decoding
from .opening import open_replier
from .reply import as_line

HELP = """\
Type a message, or:
  /intent NAME   steer the replies; /intent sample lets the model choose
  /emotion NAME  replace the predicted emotion; /emotion alone predicts it again
  /all           show every intent's reply to your last message
  /reset         start again
  /quit
This is a small model, and no counsellor."""


class Chat:
    def __init__(self, replier: Replier, options: dict[str, Any], seed: int | None) -> None:
        self.replier, self.seeds = replier, random.Random(seed)
        self.messages: list[Message] = []
        self.options: dict[str, Any] = {}
        self.change(options)

    def change(self, options: dict[str, Any]) -> None:
        model = self.replier.model
        ReplyOptions.of(self.options | options, model.generation_config).check(model, 1)
        self.options |= options

    def say(self, text: str) -> str:
        messages = [*self.messages, {"role": "user", "content": text}]
        results = self.replier(messages, seed=self.seeds.getrandbits(32), **self.options)
        self.messages = messages + [{"role": "assistant", "content": one["generated_text"]} for one in results[:1]]
        if len(results) != 1:
            return "\n".join(map(as_line, results))
        labels = ", ".join(filter(None, (results[0][key] for key in ("intent", "emotion", "safety"))))
        return as_line(results[0]) + (f"  [{labels}]" if labels else "")

    def answer(self, line: str) -> str:
        command, _, name = line.partition(" ")
        match command.casefold():
            case "/intent" if not name and self.replier.model.intents:
                return f"Choose from: sample, {', '.join(self.replier.model.intents)}."
            case "/intent" | "/emotion":
                self.change({command[1:].casefold(): name.strip() or None})
                return f"The {command[1:]} is now {name.strip() or 'up to the model'}."
            case "/all" if self.messages:
                return "\n".join(map(as_line, self.replier(self.messages[:-1], **self.options | {"intent": ALL})))
            case "/all":
                return "Type a message first."
            case "/reset":
                self.messages = []
                return "Starting again."
        return HELP if command.startswith("/") and not name else self.say(line)


def run(args: Namespace) -> None:
    with suppress(ImportError):  # line editing, where Python has it
        import readline  # noqa: F401
    options = {"intent": args.intent, "emotion": args.emotion} | decoding(args)
    chat = Chat(open_replier(args.model), options, args.seed)
    print(HELP)
    with suppress(EOFError):
        while (line := input("> ").strip()).casefold() not in ("/quit", "/exit"):
            try:
                print(chat.answer(line) if line else "", end="\n" * bool(line))
            except ValueError as error:
                print(error)
