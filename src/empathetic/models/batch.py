"""One batch's replies: choosing intents, decoding, and trying again where a reply is rejected."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import GenerationConfig, PreTrainedTokenizerBase

from .context import Context
from .decoding import greedy, is_greedy
from .messages import Message
from .reply_options import ALL, SAMPLE, ReplyOptions

OPENINGS = 6  # how many first words are tried for a reply that is rejected
NEAR_DUPLICATE = 0.7  # shared words, over the words of either

Result = dict[str, Any]


def words_of(text: str) -> set[str]:
    return set(re.findall(r"[\w']+", text.casefold()))


def is_near_duplicate(words: set[str], others: Iterable[set[str]]) -> bool:
    return any(len(words & other) >= NEAR_DUPLICATE * len(words | other) for other in others)


@dataclass
class Job:
    """One conversation, and what was asked for it."""

    messages: list[Message]
    intent: int | str
    emotion: int | None
    seed: int


class Batch:
    """Some conversations that the encoder has read."""

    def __init__(
        self, model: Any, tokenizer: PreTrainedTokenizerBase, context: Context, jobs: list[Job], options: ReplyOptions
    ) -> None:
        self.model, self.tokenizer, self.context, self.jobs, self.options = model, tokenizer, context, jobs, options
        self.allowed = options.allowed(model.intents)
        self.priors, self.feelings = (
            [[]] * len(jobs) if logits is None else logits.float().softmax(-1).tolist()
            for logits in (context.intent_logits, context.emotion_logits)
        )
        # Beams give several sequences for one intent. Otherwise each sequence is a row, and draws its own.
        self.settings = dict(options.decoding)
        has_beams = self.settings.get("num_beams", 1) > 1
        self.draws = 1 if has_beams else self.settings.pop("num_return_sequences", 1)

    def text(self, ids: list[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True).strip()

    def write(self, asked: list[tuple[int, int | None]], banned_openings: Sequence[int] = ()) -> list[list[list[int]]]:
        """The sequences for each pair of a row and an intent."""
        model, options, rows = self.model, self.options, [row for row, _ in asked]
        context = self.context if rows == list(range(len(self.jobs))) else self.context.select(torch.tensor(rows))
        intents = [intent for _, intent in asked] if model.intents else None
        emotions = None if options.emotion is None else [self.jobs[row].emotion for row in rows]
        settings = self.settings
        if banned_openings:
            settings = settings | {
                "begin_suppress_tokens": [*settings.get("begin_suppress_tokens", ()), *banned_openings]
            }
        if is_greedy(settings):
            intent = torch.tensor(intents, device=model.device) if intents else None
            conditioning = model.condition(context, intent, model.emotion_ids(emotions, context, len(rows)))
            show = options.on_text if len(rows) == 1 and not options.reply_filter else None
            return [[ids] for ids in greedy(model, conditioning, settings, show and (lambda ids: show(self.text(ids))))]
        with torch.random.fork_rng(devices=[model.device] if model.device.type == "cuda" else []):
            torch.manual_seed(self.jobs[rows[0]].seed + len(banned_openings))
            model.generation_config = GenerationConfig()  # the twin's: `settings` holds all that is stored
            inputs = {"input_ids": context["input_ids"], "encoder_outputs": Context(**context)}
            sequences = model.generate(**inputs, intent=intents, emotion=emotions, **settings)
        return sequences[:, 1:].unflatten(0, (len(rows), -1)).tolist()

    def plan(self, row: int) -> tuple[list[Any], list[int]]:
        """The intents to write for, and those to fall back on."""
        job, prior = self.jobs[row], self.priors[row]
        if not prior:
            return [None] * self.draws, []
        ranked = sorted(self.allowed, key=lambda intent: -prior[intent])
        if count := self.options.suggestions:
            return ranked[:count], ranked[count:]
        if job.intent == SAMPLE:
            drawn = random.Random(job.seed).choices(
                self.allowed, [prior[i] + 1e-30 for i in self.allowed], k=self.draws
            )
            return drawn, [intent for intent in ranked if intent not in drawn]
        return [intent for intent in (ranked if job.intent == ALL else [job.intent]) for _ in range(self.draws)], []

    def attempts(self, row: int, intent: int | None, ids: list[int] | None) -> Iterator[str]:
        """The reply, and then others that each open with a new word, but for those that are empty or vetoed."""
        banned: list[int] = []
        for _ in range(OPENINGS):
            ids = self.write([(row, intent)], banned)[0][0] if banned or ids is None else ids
            if (text := self.text(ids)) and (self.options.reply_filter is None or self.options.reply_filter(text)):
                yield text
            banned.append(ids[0] if ids else self.model.config.eos_token_id)

    def settle(self, row: int, written: list[tuple[Any, list[int] | None]], spare: list[int]) -> list[Result]:
        options = self.options
        results: list[Result] = []
        said = [words_of(turn["content"]) for turn in self.jobs[row].messages if turn["role"] == "assistant"]
        said, count = [] if options.allow_repeats else said, options.suggestions or len(written)
        for intent, ids in written + [(intent, None) for intent in spare]:
            if len(results) == count:
                break
            text = None
            for text in self.attempts(row, intent, ids):
                if not is_near_duplicate(words_of(text), said):
                    break
            else:  # with no other intent to turn to, a repeat is better than silence
                text = None if spare or options.suggestions else text
            if text:
                results.append(self.result(row, intent, text))
                said += [words_of(text)] if options.suggestions else []
        return results

    def result(self, row: int, intent: int | None, text: str) -> Result:
        job, prior, feelings = self.jobs[row], self.priors[row], self.feelings[row]
        intents, emotions = self.model.intents, self.model.config.emotions
        emotion = feelings.index(max(feelings)) if job.emotion is None and feelings else job.emotion
        result: Result = {
            "generated_text": text,
            "intent": None if intent is None else intents[intent],
            "emotion": None if emotion is None else emotions[emotion],
            "safety": None,
        }
        if intent is not None and (job.intent == ALL or self.options.suggestions):
            result["intent_probability"] = prior[intent]
        if self.options.probabilities:
            result["intent_probabilities"] = dict(zip(intents, prior))
            result["emotion_probabilities"] = dict(zip(emotions, feelings))
        return result

    def results(self) -> Iterator[list[Result]]:
        plans = [self.plan(row) for row in range(len(self.jobs))]
        written = iter(self.write([(row, intent) for row, (intents, _) in enumerate(plans) for intent in intents]))
        for row, (intents, spare) in enumerate(plans):
            kept = slice(1 if self.options.suggestions else None)
            yield self.settle(row, [(intent, ids) for intent in intents for ids in next(written)[kept]], spare)
