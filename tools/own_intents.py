"""Fine-tunes `emphi` on one topic of the corpus, with intents that a rule defines, and scores it before and after."""

import json
import re
import tempfile
import time
from typing import Any

import empathetic

TOPIC = re.compile(r"\b(dogs?|puppy|puppies)\b", re.IGNORECASE)
CONVERSATIONS = 400


def intent_of(reply: str) -> str:
    if reply.rstrip().endswith("?"):
        return "Asking"
    if re.search(r"\b(my|mine)\b", reply, re.IGNORECASE):
        return "Sharing"
    return "Cheering" if "!" in reply else "Remarking"


def on_topic(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    ids = list(dict.fromkeys(row["id"] for row in rows if TOPIC.search(row["messages"][0]["content"])))
    return [row | {"intent": intent_of(row["reply"])} for row in rows if row["id"] in ids[:CONVERSATIONS]]


def measure(model: Any) -> dict[str, float]:
    every = empathetic.pipeline(model, tokenizer)([row["messages"] for row in data["test"]], intent="all", guard=False)
    obeyed = [intent_of(one["generated_text"]) == one["intent"] for results in every for one in results]
    return empathetic.evaluate(model, tokenizer, data["test"], "perplexity").scores | {
        "control": 100 * sum(obeyed) / len(obeyed)
    }


data = {name: on_topic(rows.to_list()) for name, rows in empathetic.load_dialogues().items()}
model, tokenizer = empathetic.load("emphi")
unlabelled = [row | {"intent": None} for row in data["test"]]
results: dict[str, Any] = {name: len(rows) for name, rows in data.items()}
results["bundled"] = empathetic.evaluate(model, tokenizer, unlabelled, "perplexity").scores["perplexity_per_word"]
with tempfile.TemporaryDirectory() as folder:
    args = empathetic.recipe_arguments("emphi", fine_tuning=True, output_dir=folder)
    model = empathetic.fit_labels(model, tokenizer, data["train"], args)
    results["before"], start = measure(model), time.perf_counter()
    empathetic.train(model, tokenizer, data, args)
    results |= {"seconds": time.perf_counter() - start, "after": measure(model)}
print(json.dumps(results))
