"""Replying, in this process."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import torch

import empathetic

from . import peers
from .plain import STEPS, Plain, context_ids
from .timing import Row, compared, race

SINGLES, SLOW_SINGLES, FILE, PARTS = 24, 6, 5000, 5


def work_for(pipe: Any, conversations: Sequence[Any], alone: bool) -> list[Any]:
    """Pieces of work: the conversations, each with the length of our reply, its end token included."""
    pieces = (
        [[one] for one in conversations]
        if alone
        else map(list, batched(conversations, len(conversations) // PARTS, strict=False))
    )
    return [
        [
            (one, len(pipe.tokenizer(result["generated_text"])["input_ids"]))
            for one, (result,) in zip(piece, pipe(piece, seed=0, guard=False))
        ]
        for piece in pieces
    ]


def through(pipe: Any, **options: Any) -> peers.Contender:
    return lambda work: pipe([messages for messages, _ in work], seed=0, **options)


def plain_contenders() -> dict[str, peers.Contender]:
    model = Plain().eval()

    @torch.no_grad()
    def reply(work: peers.Work, stops_early: bool) -> None:
        for batch in batched(work, peers.BATCH, strict=False):
            steps = min(STEPS, max(length for _, length in batch)) if stops_early else STEPS
            model(context_ids([{"messages": messages} for messages, _ in batch]), steps).tolist()

    return {"Plain": lambda work: reply(work, False), "Plain, stopping early": lambda work: reply(work, True)}


def rows(examples: Sequence[dict[str, Any]]) -> Iterator[Row]:
    conversations = [row["messages"] for row in examples[:FILE]]
    short = [messages for messages in conversations if len(messages) == 1][:SINGLES]
    long = [messages for messages in conversations if len(messages) >= 5][:SINGLES]
    emphi, empdgm = map(empathetic.pipeline, ("emphi", "empdgm"))
    bart = peers.stock_bart(empdgm.model.config)
    stock = {"Stock": peers.stock(bart, empdgm.tokenizer), "CTranslate2": peers.converted(bart, empdgm.tokenizer)}
    for name, pipe, others in (("EmpHi", emphi, plain_contenders()), ("EmpDGM", empdgm, stock)):
        contenders = {"ours": through(pipe)} | others
        for size, inputs in (("short", short), ("long", long)):
            work = work_for(pipe, inputs, alone=True)
            yield from compared(f"{name}, one reply, {size} context", race(contenders, work, work[0]))
        work = work_for(pipe, conversations, alone=False)
        yield from compared(f"{name}, {len(conversations):,} contexts", race(contenders, work), len(work[0]))

    work = work_for(emphi, conversations[:SINGLES], alone=True)
    features = {
        '`intent="all"`': through(emphi, intent="all"),
        "`suggestions=3`": through(emphi, suggestions=3),
        "stock `generate()` on the same model": lambda piece: emphi.model.generate(
            **emphi.tokenizer.apply_chat_template(piece[0][0], return_tensors="pt"), intent="sample"
        ),
        "the guard alone": lambda piece: emphi.replier.crisis_detector([turn["content"] for turn in piece[0][0][::2]]),
    }
    yield from compared("EmpHi, one reply", race({"ours": through(emphi)} | features, work, work[0]))
    for name, pipe, other, contender in (
        ("EmpHi", emphi, "SmolLM2-135M-Instruct", peers.small_llm),
        ("emphi-base", empathetic.pipeline("emphi-base"), "stock bart-base", peers.bart_base),
    ):
        work = work_for(pipe, short[:SLOW_SINGLES] + long[:SLOW_SINGLES], alone=True)
        yield from compared(f"{name}, one reply", race({"ours": through(pipe), other: contender()}, work, work[0]))
