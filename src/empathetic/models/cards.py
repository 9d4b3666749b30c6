"""A model's card, from its config and the record of its training."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

import torch
import transformers
from huggingface_hub import EvalResult, ModelCard, ModelCardData

PAPERS = {
    "emphi": "Chen, Li and Yang (2022), *EmpHi: Generating Empathetic Responses with Human-like Intents*",
    "empdgm": "Pan, Zou, Zhang, Yu and Feng, *Improving Empathetic Dialogue Generation with Semantics Decoupling*",
}
CORPORA = {
    "EmpatheticDialogues": "Rashkin et al. (2019), EmpatheticDialogues",
    "EmpatheticIntents": "Welivita and Pu (2020), EmpatheticIntents",
}
DIALOGUES_ID = "facebook/empathetic_dialogues"
SCORES = {
    "perplexity_per_word": "Per-word perplexity",
    "perplexity_per_word_given_intent": "Per-word perplexity, given the intent",
    "emotion_accuracy": "Emotion accuracy, %",
    "distinct_1": "Distinct-1, %",
    "distinct_2": "Distinct-2, %",
    "intent_accuracy": "Intent accuracy, %",
    "intent_kl": "Intent KL",
    "intent_control": "Intent control, %",
    "intent_control_lowest": "Intent control of the worst intent, %",
    "bleu_f1": "BLEU F1",
    "wrong_tone": "Wrong tone, %",
}
LIMITS = """\
It is for research, and for drafting short English replies that a person reviews. **It is no counsellor.** It can
misread what happened, and it knows no facts. The pipeline answers a message that indicates suicide, self-harm or
immediate danger with a fixed pointer to help, and **that guard can miss**. Bare `generate()` is the raw model, with no
guard, and so is what `empathetic evaluate` scores."""
STAMP = re.compile(rb"(.*)<!-- card (\w{12}) -->\s*", re.DOTALL)


def stamp(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:12].encode()


def is_generated(card: bytes) -> bool:
    """Whether the card is as `model_card` wrote it, so that replacing it loses nobody's work."""
    return bool((match := STAMP.fullmatch(card)) and stamp(match[1]) == match[2])


def as_text(names: Iterable[Any]) -> str:
    """Users' names, which stay text in Markdown and in HTML."""
    return ", ".join(re.sub(r"[^\w ,-]|_", lambda match: f"&#{ord(match[0])};", str(name)) for name in names)


def licence(record: dict[str, Any]) -> tuple[str | None, str]:
    corpora = record.get("corpora", [])
    own = " It also learnt from its trainer's own data, whose terms apply." if record.get("own_data") else ""
    if "EmpatheticIntents" in corpora:
        reason = "it learns from EmpatheticIntents, which has no licence; EmpatheticDialogues is CC BY 4.0"
        return "cc-by-nc-4.0", f"The weights are CC BY-NC 4.0, because {reason}.{own}"
    if corpora:
        reason = "as ParlAI distributes EmpatheticDialogues; its older standalone repository still says CC BY-NC"
        return None if own else "cc-by-4.0", f"What the weights learnt from the corpus is CC BY 4.0, {reason}.{own}"
    return None, "The weights' licence follows the data that they learnt from, and is for their trainer to state."


def usage(config: Any, name: str | None, bundled: bool) -> str:
    intents = config.intents if getattr(config, "use_intent", False) else []
    intent = "Questioning" if "Questioning" in intents else "sample"
    steering = f', intent="{intent}"' if intents else ""
    if bundled:
        opening = f'import empathetic\n\npipe = empathetic.pipeline("{name}")'
    else:
        source = f'"{name}"' if name else '"."'
        note = "" if name else "  # this folder"
        opening = "from transformers import pipeline\n\n"
        opening += f'pipe = pipeline("empathetic-reply", {source}, trust_remote_code=True){note}'
    return f'```python\n{opening}\nprint(pipe("I failed my exam."{steering}))\n```'


def training(config: Any, record: dict[str, Any]) -> str:
    if "recipe" not in record:
        return "These weights come with no record of their training."
    used = {name: value for name, value in record["settings"].items() if value not in (-1, 0)}
    if "borrowed_share" not in used:
        used.pop("borrowing_epochs", None)
    settings = ", ".join(f"`{name}` {value}" for name, value in used.items())
    data = "its trainer's own data" if record["own_data"] else "EmpatheticDialogues"
    verb = "Fine-tuned" if record["fine_tuned"] else "Trained"
    text = f"{verb} with the recipe {as_text([record['recipe']])} for {record['steps']:,} steps"
    text += f", on {record['examples']:,} examples of {data}."
    if "EmpatheticIntents" in record["corpora"]:
        text += " The replies' intents are model-labelled, by a recogniser that learnt from EmpatheticIntents."
    if record["validation_perplexity"]:
        given = ", given the intent" if getattr(config, "use_intent", False) else ""
        text += f" Per-token perplexity on the validation split{given}: {record['validation_perplexity']}."
    return f"{text}\n\nSettings: {settings}."


def scores(record: dict[str, Any]) -> str:
    if "scores" not in record:
        return "No test score has been recorded for these weights. `empathetic evaluate --record` adds them."
    found, signatures = record["scores"], record["signatures"]
    rows = [
        f"| {title} | {found[key]:.4g} | `{signatures[key].replace('|', ' ')}` |"
        for key, title in SCORES.items()
        if key in found
    ]
    return "\n".join([f"On {record['scored_on']}.", "", "| Metric | Score | Protocol |", "|---|---|---|", *rows])


def model_card(config: Any, record: dict[str, Any], name: str | None = None, bundled: bool = False) -> bytes:
    title = "EmpHi" if config.model_type == "emphi" else "EmpDGM"
    backbone, (licence_id, terms) = getattr(config, "backbone", None), licence(record)
    dataset = (
        (DIALOGUES_ID, "EmpatheticDialogues")
        if "EmpatheticDialogues" in record.get("scored_on", "")
        else ("custom", "Own data")
    )
    results = [
        EvalResult("text-generation", *dataset, key, round(record["scores"][key], 4), metric_name=metric)
        for key, metric in SCORES.items()
        if key in record.get("scores", {})
    ]
    metadata = ModelCardData(
        language="en" if record.get("corpora") else None,
        license=licence_id,
        library_name="transformers",
        tags=["empathetic", config.model_type, "dialogue"],
        datasets=[DIALOGUES_ID] if "EmpatheticDialogues" in record.get("corpora", []) else None,
        base_model=backbone if backbone and "/" in backbone else None,
        model_name=name or title,
        eval_results=results or None,
    )
    labels = [f"Intents: {as_text(config.intents)}."] if getattr(config, "use_intent", False) else []
    versions = f"transformers {transformers.__version__} and torch {torch.__version__.split('+')[0]}"
    sources = [PAPERS[config.model_type], *(CORPORA[corpus] for corpus in record.get("corpora", []))]
    sections = [
        f"---\n{metadata.to_yaml()}\n---",
        f"# {name or title}",
        f"{title}{f' on {as_text([backbone])}' if backbone else ''}: it writes the listener's next turn.",
        *labels,
        f"Emotions: {as_text(config.emotions)}.",
        "## Use",
        usage(config, name, bundled),
        f"The code was run with {versions}. "
        "With the `empathetic` package imported, `AutoModel.from_pretrained` needs no `trust_remote_code`.",
        *("## Intended use and limits", LIMITS, "## Training", training(config, record), "## Scores", scores(record)),
        *("## Licence", f"{terms} The code is Apache-2.0.", "## Cite", "\n".join(f"- {source}." for source in sources)),
    ]
    content = (str(ModelCard("\n\n".join(sections))) + "\n\n").encode()
    return content + b"<!-- card " + stamp(content) + b" -->\n"
