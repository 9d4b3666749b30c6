"""Fine-tunes `emphi` on your conversations, with their own intents if they have any.

python examples/fine_tune.py examples/helpline.csv runs/helpline
"""

import sys

import empathetic

source, folder = sys.argv[1:]
data = empathetic.load_dialogues(source)  # holds out a tenth of the conversations, unless it has splits
args = empathetic.recipe_arguments("emphi", fine_tuning=True, output_dir=folder)

model, tokenizer = empathetic.load("emphi")
print("Before:", empathetic.evaluate(model, tokenizer, data["validation"], "perplexity").scores)
model = empathetic.fit_labels(model, tokenizer, data["train"], args)
empathetic.train(model, tokenizer, data, args)
print("After:", empathetic.evaluate(model, tokenizer, data["validation"], "perplexity").scores)

for result in empathetic.pipeline(folder)("I can't stop worrying about my job.", intent="all"):
    print(f"{result['intent']}: {result['generated_text']}")
