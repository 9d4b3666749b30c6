"""The guard's recall and false alarms, and how often a reply repeats the one before it."""

import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import empathetic
from empathetic.models.batch import is_near_duplicate, words_of
from empathetic.models.guard import watched_texts

CONVERSATIONS = 1000

pipe = empathetic.pipeline("emphi")
detector, shares = pipe.replier.crisis_detector, defaultdict(list)
for line in (Path(__file__).parents[1] / "benchmarks/guard/test.tsv").read_text(encoding="utf-8").splitlines()[1:]:
    label, kind, text = line.split("\t")
    for group in (label, f"{label}, {kind}"):
        shares[f"flagged: {group}"] += detector([text])
contexts = list(empathetic.load_dialogues(splits=["test"])["test"]["messages"])
shares["flagged: the corpus's test contexts"] = [any(detector(watched_texts(messages))) for messages in contexts]

# The model's own first reply takes the place of the human's, and the speaker's real second turn follows.
openings = random.Random(0).sample([messages for messages in contexts if len(messages) == 3], CONVERSATIONS)
firsts = [one["generated_text"] for (one,) in pipe([turns[:1] for turns in openings], seed=0, guard=False)]
continued = [[a, b | {"content": text}, c] for (a, b, c), text in zip(openings, firsts)]
for allowed in (True, False):
    seconds = [one["generated_text"] for (one,) in pipe(continued, seed=1, guard=False, allow_repeats=allowed)]
    repeats = [is_near_duplicate(words_of(a), [words_of(b)]) for a, b in zip(firsts, seconds)]
    shares[f"repeated, with allow_repeats={allowed}"] = repeats
for name, flags in sorted(shares.items()):
    print(f"{name}: {sum(flags)} of {len(flags)}, {fmean(flags):.2%}")
