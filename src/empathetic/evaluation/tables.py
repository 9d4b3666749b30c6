"""Scores as a table: plain text, Markdown, LaTeX and JSON."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from ..models.cards import as_text as markdown_text
from .scoring import Evaluation, paired_test

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
NOTE = "In brackets: 95% bootstrap intervals. p: the paired bootstrap's, against the first system."


def p_values(systems: Sequence[Evaluation]) -> list[dict[str, float]]:
    return [{}, *(paired_test(systems[0], other) for other in systems[1:])]


def cells(systems: Sequence[Evaluation]) -> list[list[str]]:
    def cell(system: Evaluation, tests: dict[str, float], key: str) -> str:
        if key not in system.scores:
            return ""
        interval = " [{:.4g}, {:.4g}]".format(*system.intervals[key]) if key in system.intervals else ""
        return f"{system.scores[key]:.4g}{interval}" + (f" p={tests[key]:.3f}" if key in tests else "")

    keys, tests = dict.fromkeys(key for system in systems for key in system.scores), p_values(systems)
    rows = [[key, *(cell(system, p, key) for system, p in zip(systems, tests))] for key in keys]
    return [["metric", *(system.name for system in systems)], *rows]


def signature_lines(systems: Sequence[Evaluation]) -> list[tuple[str, str, str]]:
    """A system, some of its scores, and the signature that they share."""
    lines = []
    for system in systems:
        for signature in dict.fromkeys(system.signatures.values()):
            keys = [key for key, own in system.signatures.items() if own == signature]
            lines.append((system.name, ", ".join(keys if len(keys) < 5 else [keys[0], "...", keys[-1]]), signature))
    return lines


def as_text(systems: Sequence[Evaluation]) -> str:
    rows = cells(systems)
    widths = [max(map(len, column)) for column in zip(*rows)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*table, "", NOTE, *(f"{name}: {keys}: {text}" for name, keys, text in signature_lines(systems))])


def as_markdown(systems: Sequence[Evaluation]) -> str:
    header, *rows = cells(systems)
    rows = [
        [markdown_text([name]) for name in header],
        ["---"] * len(header),
        *([markdown_text(r[:1]) if re.search(r"[^\w ]", r[0]) else r[0], *r[1:]] for r in rows),
    ]
    signatures = [
        f"- {markdown_text([name])}: `{keys.replace('`', '')}`: `{text}`"
        for name, keys, text in signature_lines(systems)
    ]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", NOTE, "", *signatures, ""])


def as_latex(systems: Sequence[Evaluation]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\~^&%$#_{}]", lambda match: LATEX.get(match[0], f"\\{match[0]}"), text)

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in cells(systems))
    return "\n".join([rf"\begin{{tabular}}{{l{'r' * len(systems)}}}", header, r"\hline", *rows, r"\end{tabular}", ""])


def as_json(systems: Sequence[Evaluation]) -> str:
    fields = ("name", "scores", "intervals", "signatures")
    rows = [
        {name: getattr(system, name) for name in fields} | {"p_values": p}
        for system, p in zip(systems, p_values(systems))
    ]
    return json.dumps(rows, indent=2) + "\n"


def write_tables(systems: Sequence[Evaluation], folder: Path) -> None:
    for suffix, render in ((".md", as_markdown), (".tex", as_latex), (".json", as_json)):
        (folder / f"scores{suffix}").write_text(render(systems), encoding="utf-8")
