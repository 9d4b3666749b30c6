"""From a stream of conversations to their replies: the guard first, and then batches of like length."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import cached_property
from itertools import islice
from typing import Any

import torch
from safetensors.torch import load
from transformers import PreTrainedTokenizerBase

from .batch import Batch, Job, Result
from .companions import GUARD, shipped_file
from .context import conversation_ids
from .guard import CRISIS_MESSAGE, CrisisDetector, watched_texts
from .messages import as_messages
from .modeling_base import EmpatheticModel
from .packing import packed
from .reply_options import ALL, ReplyOptions

BATCHES_PER_WINDOW = 8  # inputs are sorted by length within a window, and given back in their own order
TOKENS_PER_ROW = 40  # a batch of longer contexts has fewer rows, which wastes less on padding and needs less memory


def batches(order: list[int], lengths: list[int], most_rows: int, batch_size: int) -> Iterator[list[int]]:
    """Cuts up `order`, whose rows have rising lengths."""
    rows: list[int] = []
    for row in order:
        if rows and (len(rows) == most_rows or (len(rows) + 1) * lengths[row] > batch_size * TOKENS_PER_ROW):
            yield rows
            rows = []
        rows.append(row)
    if rows:
        yield rows


class Replier:
    """Does the pipeline's work. It stands apart from that class, whose import a command line should not wait for."""

    def __init__(
        self,
        model: EmpatheticModel,
        tokenizer: PreTrainedTokenizerBase,
        crisis_detector: Callable[[list[str]], Sequence[bool]] | None = None,
        crisis_message: str = CRISIS_MESSAGE,
    ) -> None:
        self.model, self.tokenizer, self.crisis_message = model, tokenizer, crisis_message
        self.weights = list(model.parameters())
        self.twin: tuple[Any, EmpatheticModel] = (None, model)
        if crisis_detector is not None:
            self.crisis_detector = crisis_detector

    @cached_property
    def crisis_detector(self) -> Callable[[list[str]], Sequence[bool]]:
        return CrisisDetector(load(shipped_file(GUARD, self.model)))

    def fast_model(self) -> EmpatheticModel:
        """The packed twin, made again if the model has been trained or moved since."""
        state = [(weight.is_inference() or weight._version, weight.data_ptr()) for weight in self.weights]
        if state != self.twin[0]:
            self.twin = (state, packed(self.model))
        return self.twin[1]

    def in_crisis(self, jobs: Sequence[Job]) -> set[int]:
        watched = [(row, text) for row, job in enumerate(jobs) for text in watched_texts(job.messages)]
        verdicts = self.crisis_detector([text for _, text in watched])
        if not isinstance(verdicts, Sized) or len(verdicts) != len(watched):
            raise ValueError("A `crisis_detector` takes a list of texts, and returns True or False for each.")
        return {row for (row, _), verdict in zip(watched, verdicts) if verdict}

    def __call__(self, conversation: Any, **options: Any) -> list[Result]:
        return next(self.stream([conversation], **options))

    def stream(self, conversations: Iterable[Any], **given: Any) -> Iterator[list[Result]]:
        """Each conversation's results, in order. `ReplyOptions` has the options; the rest are for `generate()`."""
        model, options = self.fast_model(), ReplyOptions.of(given, self.model.generation_config)
        options.check(model, len(conversations) if isinstance(conversations, Sized) else None)
        # Each input has a seed of its own, so that its intent does not depend on the batch that it lands in.
        seeds = random.Random(int(torch.randint(2**62, ())) if options.seed is None else options.seed)
        jobs = (
            Job(
                as_messages(conversation),
                options.intent_of(index, model.intents),
                options.emotion_of(index, model.config.emotions),
                seeds.getrandbits(62),
            )
            for index, conversation in enumerate(conversations)
        )
        windows = iter(lambda: list(islice(jobs, options.batch_size * BATCHES_PER_WINDOW)), [])
        return (results for window in windows for results in self.window(model, window, options))

    @torch.inference_mode()
    def window(self, model: EmpatheticModel, jobs: list[Job], options: ReplyOptions) -> list[list[Result]]:
        crisis: Result = {"generated_text": self.crisis_message, "intent": None, "emotion": None, "safety": "crisis"}
        results = {row: [dict(crisis)] for row in (self.in_crisis(jobs) if options.guard else ())}
        ids = conversation_ids(self.tokenizer, [job.messages for job in jobs], model.max_context_length)
        order = sorted(set(range(len(jobs))) - results.keys(), key=lambda row: (len(ids[row]), row))
        each = len(model.intents) if any(job.intent == ALL for job in jobs) else options.suggestions or 1
        for rows in batches(order, [len(row) for row in ids], max(1, options.batch_size // each), options.batch_size):
            width, pad = len(ids[rows[-1]]), model.config.pad_token_id
            input_ids = torch.tensor([ids[row] + [pad] * (width - len(ids[row])) for row in rows], device=model.device)
            batch = Batch(model, self.tokenizer, model.encode(input_ids), [jobs[row] for row in rows], options)
            results |= zip(rows, batch.results())
        if options.streamer is not None:  # only a reply that has passed the guard and the filter is streamed
            options.streamer.on_finalized_text("\n".join(one["generated_text"] for one in results[0]), stream_end=True)
        return [results[row] for row in range(len(jobs))]
