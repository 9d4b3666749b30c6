"""Is EmpDGM decoupled? python tools/probe.py MODEL...

Fits a fresh linear probe for the emotion on each frozen model's content semantics, averaged over the tokens. It also
counts how often another `emotion=` changes the reply.
"""

import json
import random
import sys
from itertools import batched
from typing import Any

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import empathetic

FITTED_ON, STEERED = 8000, 500


@torch.inference_mode()
def semantics(model: Any, tokenizer: Any, examples: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    contents, emotions = [], []
    for rows in batched(empathetic.encode_examples(examples, model, tokenizer), 64, strict=False):
        batch = empathetic.Collator(tokenizer.pad_token_id)(rows)
        context = model.encode(batch["input_ids"], batch["attention_mask"])
        contents.append((context.last_hidden_state * context.mask[..., None]).sum(1) / context.mask.sum(1, True))
        emotions.append(context.summary)
    return {"content": torch.cat(contents), "emotion": torch.cat(emotions)}


draw, data = random.Random(0), empathetic.load_dialogues(splits=["train", "test"])
splits = draw.sample(data["train"].to_list(), FITTED_ON), data["test"].to_list()
splits = [sorted(rows, key=lambda row: len(str(row["messages"]))) for rows in splits]
labels = [[row["emotion"] for row in rows] for rows in splits]
contexts = [row["messages"] for row in draw.sample(splits[1], STEERED)]
for name in sys.argv[1:]:
    pipe = empathetic.pipeline(name, guard=False, allow_repeats=True)
    train, test = (semantics(pipe.model, pipe.tokenizer, rows) for rows in splits)
    scores = {}
    for kind in train:
        probe = make_pipeline(StandardScaler(), LogisticRegression(alpha=100, max_iter=300)).fit(train[kind], labels[0])
        scores[f"probe_on_{kind}"] = 100 * probe.score(test[kind], labels[1])
    own = [results[0] for results in pipe(contexts)]
    others = [draw.choice([name for name in pipe.model.config.emotions if name != one["emotion"]]) for one in own]
    changed = [a["generated_text"] != b["generated_text"] for a, (b,) in zip(own, pipe(contexts, emotion=others))]
    print(json.dumps({"model": name, **scores, "replies_changed": 100 * sum(changed) / len(changed)}))
