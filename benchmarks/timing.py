"""Timing contenders in turn, so that a slow minute on the machine falls on all of them."""

import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple


class Row(NamedTuple):
    work: str
    ours: str
    against: str = ""
    theirs: str = ""
    ratio: str = ""


def seconds(work: Callable[..., Any], *args: Any) -> float:
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start


def race(
    contenders: Mapping[str, Callable[[Any], Any]], inputs: Sequence[Any], warm_up: Any = None
) -> dict[str, float]:
    """Each contender's median seconds for an input."""
    for work in contenders.values() if warm_up is not None else ():
        work(warm_up)
    rounds = [{name: seconds(work, one) for name, work in contenders.items()} for one in inputs]
    return {name: median(times[name] for times in rounds) for name in contenders}


def compared(work: str, times: Mapping[str, float], count: int | None = None) -> list[Row]:
    """The first contender against each other. With a `count` of items, times are shown as rates."""
    (_, ours), *others = times.items()
    shown = {name: f"{count / time:.0f}/s" if count else f"{1000 * time:.1f} ms" for name, time in times.items()}
    return [Row(work, next(iter(shown.values())), name, shown[name], f"{time / ours:.2f}") for name, time in others]
