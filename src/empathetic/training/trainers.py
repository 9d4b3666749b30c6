"""The trainers: `ReplyTrainer` for EmpHi, and `AdversarialTrainer`, which adds EmpDGM's alternation to it."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import EarlyStoppingCallback, EvalPrediction, TrainingArguments

from ..data.collation import Collator
from ..models.labels import NO_LABEL
from ..models.layers import as_distribution
from .adapters import has_adapter, save_trained
from .arguments import RunArguments
from .borrowing import ReplyLender
from .optimizer import MuonAndAdamW
from .sampling import LengthGroupedTrainer

FEWEST_EPOCHS, FEWEST_STEPS = 4, 100  # a small file needs many epochs before its new intents steer anything
# Each accuracy's name, the logits that it judges, and their labels.
ACCURACIES = {
    "emotion_accuracy": ("emotion_logits", "emotion_labels"),
    "prior_accuracy": ("intent_logits", "intent_labels"),
    "discriminator_accuracy": ("discriminator_logits", "emotion_labels"),
}


def hits(outputs: Any, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """For each accuracy, 1 or 0 for each example, and NaN for one that has no label."""
    found = {}
    for name, (logits, labels) in ACCURACIES.items():
        if logits in outputs and labels in inputs:
            target = as_distribution(inputs[labels], outputs[logits].shape[-1])
            found[name] = (outputs[logits].argmax(-1) == target.argmax(-1)).float().where(target.any(-1), torch.nan)
    return found


def validation_scores(prediction: EvalPrediction) -> dict[str, float]:
    columns = {name: torch.as_tensor(values).double() for name, values in prediction.predictions.items()}
    scores = {"perplexity": (-columns.pop("log_likelihood").sum() / columns.pop("tokens").sum()).exp().item()}
    return scores | {name: 100 * hit.nanmean().item() for name, hit in columns.items() if not hit.isnan().all()}


class ReplyTrainer(LengthGroupedTrainer):
    """Trains on the rows of `encode_examples`. It logs each loss term, and validates by per-token perplexity.

    With plain `TrainingArguments`, the fields that `RunArguments` adds have their defaults.
    """

    def __init__(self, model: Any, args: TrainingArguments, **kwargs: Any) -> None:
        kwargs.setdefault("data_collator", Collator(model.config.pad_token_id))
        kwargs.setdefault("compute_metrics", validation_scores)
        args.remove_unused_columns, args.label_names = False, ["labels"]
        if args.num_train_epochs is None:
            batch = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
            steps = math.ceil(len(kwargs.get("train_dataset") or [None]) / batch)
            args.num_train_epochs = max(FEWEST_EPOCHS, math.ceil(FEWEST_STEPS / steps))
        super().__init__(model, args, **kwargs)
        self.terms: defaultdict[str, list[Tensor]] = defaultdict(list)
        borrows = self.setting("borrowed_share") and model.intents and self.train_dataset
        self.lender = ReplyLender(self.train_dataset, model.config.vocab_size) if borrows else None
        if args.load_best_model_at_end:
            self.add_callback(EarlyStoppingCallback(self.setting("early_stopping_patience")))

    def setting(self, name: str) -> Any:
        return getattr(self.args, name, getattr(RunArguments, name))

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None and self.setting("muon"):  # type: ignore[has-type]
            self.optimizer = MuonAndAdamW(model or self.model, self.args)
        return super().create_optimizer(model)

    def compute_loss(self, model: nn.Module, inputs: dict[str, Any], return_outputs: bool = False, **_: Any) -> Any:
        if model.training and self.lender and (self.state.epoch or 0) < self.setting("borrowing_epochs"):
            emotions = inputs["emotion_labels"]
            borrowers = emotions[: math.ceil(self.setting("borrowed_share") * len(emotions))]
            inputs = inputs | self._prepare_inputs(self.lender(borrowers))
        outputs = model(**inputs, return_logits=False)
        if model.training:
            terms = {f"{name}_loss": term.detach() for name, term in outputs["losses"].items()}
            if broken := [name for name, term in ({"loss": outputs["loss"]} | terms).items() if not term.isfinite()]:
                raise FloatingPointError(
                    f"The {broken[-1].replace('_', ' ')} is not a number at step {self.state.global_step + 1}. "
                    f"Checkpoints in {self.args.output_dir} are as they were. Try a lower --learning_rate."
                )
            for name, term in (
                terms | {name: 100 * hit.nanmean() for name, hit in hits(outputs, inputs).items()}
            ).items():
                self.terms[name].append(term)
        return (outputs["loss"], outputs) if return_outputs else outputs["loss"]

    @torch.no_grad()
    def prediction_step(self, model: nn.Module, inputs: dict[str, Any], *_: Any, **__: Any) -> tuple[Any, ...]:
        inputs = self._prepare_inputs(inputs)
        loss, outputs = self.compute_loss(model, inputs, return_outputs=True)
        tokens = (inputs["labels"] != NO_LABEL).sum(1)
        return (
            loss,
            {"log_likelihood": outputs["reply_log_likelihood"], "tokens": tokens} | hits(outputs, inputs),
            tokens,
        )

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            for name, values in sorted(self.terms.items()):
                mean = self.accelerator.gather(torch.stack(values).nanmean()[None]).nanmean().item()
                logs |= {} if math.isnan(mean) else {name: mean}
            self.terms.clear()
        super().log(logs, start_time)

    def _save(self, output_dir: str | None = None, state_dict: dict[str, Tensor] | None = None) -> None:
        """The stock method also pickles the arguments, and would write a frozen backbone into each checkpoint."""
        if self.args.should_save:
            folder = Path(output_dir or self.args.output_dir)
            if has_adapter(self.model):
                save_trained(self.model, folder)
                self.model.save_companions(folder, self.processing_class)
            else:
                self.model.save_pretrained(folder, state_dict=state_dict, tokenizer=self.processing_class)

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        trained = [name for name, parameter in self.model.named_parameters() if parameter.requires_grad]
        weights = dict(self.model.named_parameters(remove_duplicate=False))
        loaded = {weights[name] for name in weights.keys() - set(load_result.missing_keys)}  # tied ones are saved once
        if wrong := [name for name in trained if weights[name] not in loaded] + load_result.unexpected_keys:
            raise ValueError(f"The checkpoint is of another model: the two differ in {wrong[0]}.")

    # The stock methods make a public repository, and upload the logs and the pickled arguments to it.
    def init_hf_repo(self, token: str | None = None) -> None:
        self.hub_model_id = self.args.hub_model_id or Path(self.args.output_dir).resolve().name
        self.push_in_progress = None

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        """Only the finished model goes up."""

    def push_to_hub(self, commit_message: str | None = None, model: Any = None, **_: Any) -> Any:
        self.init_hf_repo()
        args = self.args
        if not self.is_world_process_zero():
            return None
        return (model or self.model).push_to_hub(
            self.hub_model_id,
            commit_message=commit_message,
            private=args.hub_private_repo,
            token=args.hub_token,
            revision=args.hub_revision,
            tokenizer=self.processing_class,
        )


class AdversarialTrainer(ReplyTrainer):
    """EmpDGM's Algorithm 1. The periods count optimizer steps, and λ and η are in the model's config."""

    def __init__(
        self,
        model: Any,
        args: TrainingArguments,
        generator_period: int | None = None,
        discriminator_period: int | None = None,
        **kwargs: Any,
    ) -> None:
        args.ddp_find_unused_parameters = True  # each side sits out the steps between its own
        super().__init__(model, args, **kwargs)
        self.generator_period = generator_period or self.setting("generator_period")
        self.discriminator_period = discriminator_period or self.setting("discriminator_period")

    def compute_loss(self, model: nn.Module, inputs: dict[str, Any], return_outputs: bool = False, **_: Any) -> Any:
        step = self.state.global_step + 1
        turns = {
            "train_generator": not model.training or step % self.generator_period == 0,
            "train_discriminator": model.training and step % self.discriminator_period == 0,
        }
        return super().compute_loss(model, inputs | turns, return_outputs)

    def _clip_grad_norm(self, model: nn.Module) -> Tensor:
        """Each side by itself, so that the discriminator's gradient never shrinks the generator's."""
        self.accelerator.unscale_gradients()
        sides: tuple[list[Tensor], list[Tensor]] = [], []
        for name, parameter in self.model.named_parameters():
            sides[name.startswith("discriminator.")].append(parameter)
        return [nn.utils.clip_grad_norm_(side, self.args.max_grad_norm) for side in sides][0]  # noqa: RUF015
