"""The report's plots: intent distributions (the EmpHi paper's figures 4 and 6), and two confusion matrices."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ..data.collation import one_hot
from ..models.labels import fold
from .intent_metrics import Intent, IntentControl, intent_kl
from .scoring import Evaluation

PANELS_ACROSS = 4


def statistics_of(system: Evaluation, kind: type) -> Any:
    return next(
        ((metric.recogniser.labels, rows) for metric, rows in system.statistics if isinstance(metric, kind)), None
    )  # type: ignore[attr-defined]


def emotions_of(system: Evaluation) -> np.ndarray:
    return np.array([fold(row.get("emotion") or "") for row in system.predictions])


def draw_intents(axes: Any, systems: Sequence[Evaluation], emotion: str | None) -> None:
    labels, tables = statistics_of(systems[0], Intent)[0], [statistics_of(system, Intent)[1] for system in systems]
    rows = slice(None) if emotion is None else emotions_of(systems[0]) == emotion
    pairs = [[table[side][rows].sum(0) for side in ("human", "system")] for table in tables]
    counts, divergences = [pairs[0][0], *(own for _, own in pairs)], [f"{intent_kl(*pair):.3f}" for pair in pairs]
    width = 0.8 / len(counts)
    for index, (name, count) in enumerate(zip(["humans", *(system.name for system in systems)], counts)):
        axes.bar(np.arange(len(labels)) - 0.4 + width * (index + 0.5), 100 * count / count.sum(), width, label=name)
    axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
    axes.set(
        ylabel="% of replies",
        title=f"{emotion or 'all emotions'} (n={counts[0].sum():.0f})\nKL {', '.join(divergences)}",
    )


def intent_figures(systems: Sequence[Evaluation]) -> dict[str, Figure]:
    overall = Figure((9, 4.5), layout="constrained")
    draw_intents(overall.subplots(), systems, None)
    overall.legend(loc="outside right upper")
    if not (emotions := sorted(set(emotions_of(systems[0])) - {""})):
        return {"intents": overall}
    down = math.ceil(len(emotions) / PANELS_ACROSS)
    each = Figure((4.2 * PANELS_ACROSS, 3 * down), layout="constrained")
    for index, emotion in enumerate(emotions, 1):
        draw_intents(each.add_subplot(down, PANELS_ACROSS, index), systems, emotion)
    each.legend(*each.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(systems) + 1)
    return {"intents": overall, "intents-by-emotion": each}


def confusion(counts: np.ndarray, labels: Sequence[str], title: str, down: str, across: str) -> Figure:
    side = 3.5 + 0.25 * len(labels)
    figure = Figure((side + 1, side), layout="constrained")
    axes, shares = figure.subplots(), 100 * counts / counts.sum(1, keepdims=True).clip(1)
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=100), label="% of the row", shrink=0.7)
    for (row, column), share in np.ndenumerate(shares):
        if share >= (1 if len(labels) < 12 else 10):
            axes.text(
                column, row, f"{share:.0f}", ha="center", va="center", size=7, color="white" if share > 55 else "black"
            )
    axes.set_xticks(range(len(labels)), labels, rotation=90)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(title=title, ylabel=down, xlabel=across)
    return figure


@rc_context({"text.parse_math": False})  # a user's label with a $ in it stays text
def write_plots(systems: Sequence[Evaluation], folder: Path) -> None:
    """Those that the scored metric groups allow. A system's own are numbered by its place in the table."""
    recognised = [system for system in systems if statistics_of(system, Intent)]
    figures = intent_figures(recognised) if recognised else {}
    for number, system in enumerate(systems, 1):
        if control := statistics_of(system, IntentControl):
            counts = control[1]["confusion"].sum(0)
            figures[f"control-{number}"] = confusion(counts, control[0], system.name, "asked for", "recognised")
        if "emotion_accuracy" in system.scores:
            gold, found = list(emotions_of(system)), [fold(row["predicted_emotion"]) for row in system.predictions]
            names = sorted({*gold, *found} - {""})
            counts = (one_hot(gold, names).T @ one_hot(found, names)).numpy()
            figures[f"emotions-{number}"] = confusion(counts, names, system.name, "gold", "predicted")
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=110)
