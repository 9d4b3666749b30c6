"""python -m benchmarks [replies] [training] [processes]"""

import random
import sys

import torch
from transformers.utils import logging

import empathetic

from . import processes, replies, training

SECTIONS = {"replies": replies, "training": training, "processes": processes}

logging.set_verbosity_error()
logging.disable_progress_bar()
examples = empathetic.load_dialogues(splits=["test"])["test"].to_list()
random.Random(0).shuffle(examples)
print(f"torch {torch.__version__}, {torch.get_num_threads()} threads. Over 1, a ratio is in our favour.\n")
print("| Work | Ours | Against | Theirs | Ratio |\n|---|---|---|---|---|")
for name in sys.argv[1:] or SECTIONS:
    for row in SECTIONS[name].rows(examples):
        print(f"| {' | '.join(row)} |", flush=True)
