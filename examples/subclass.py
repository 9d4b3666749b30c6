"""Changes EmpHi without a fork: adds a loss, trains the model and scores it.

python examples/subclass.py examples/helpline.csv runs/distinct-intents
"""

import sys

import torch

import empathetic


class DistinctIntents(empathetic.EmpHiForConditionalGeneration):
    """Pushes the intents' embeddings apart."""

    def forward(self, *args, **kwargs):
        output = super().forward(*args, **kwargs)
        if output.loss is not None:
            directions = torch.nn.functional.normalize(self.intent_embeddings.weight, dim=1)
            output.losses["overlap"] = (directions @ directions.T).triu(1).square().sum()  # each term there is logged
            output.loss = output.loss + 0.1 * output.losses["overlap"]
        return output


source, folder = sys.argv[1:]
data = empathetic.load_dialogues(source)
args = empathetic.recipe_arguments(
    "emphi", output_dir=folder, embeddings="random", teacher_weight=0.0, num_train_epochs=3, logging_steps=1
)
model, tokenizer = empathetic.new_model(data["train"], args, model_class=DistinctIntents)
empathetic.train(model, tokenizer, data, args)
print(empathetic.evaluate(model, tokenizer, data["validation"], "perplexity,distinct").scores)
