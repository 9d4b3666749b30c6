"""Publishes a model to a private repository, and loads it back. Run `hf auth login` first.

python examples/publish.py runs/helpline my-org/helpline
"""

import sys

import empathetic

source, repo_id = sys.argv[1:]
model, _ = empathetic.load(source)
print(model.push_to_hub(repo_id).commit_url)  # the tokenizer, the code, the guard and the card go with it
print(empathetic.pipeline(repo_id)("I lost my job."))
